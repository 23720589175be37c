# The tests look for their own frames and lines.
$(BUILD)/tests/report/%.o: FILE_FLAGS := -O1 -g -fno-optimize-sibling-calls -fno-lto

test-report: $(call programs,report_script report_crash report_plugin-alpha.so report_plugin-omega.so \
    thread_tree thread_history.so)
$(PROGRAMS)/report_script: $(TEST_LIBRARY)
flags.report_script := $(INSTRUMENTATION)
$(PROGRAMS)/report_crash: $(PLAIN_LIBRARY)
flags.report_crash := -Wl,--build-id
flags.report_plugin = -O0 -DENTRY=$(lastword $(subst -, ,$(basename $*)))$(if $(findstring alpha,$*)$(findstring omega,$*),_entry) -Wl,--build-id
flags.thread_tree := -O0

$(PROGRAMS)/thread_history.so: examples/thread_history/main.c $(PLAIN_LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(TEST_FLAGS) -O2 -g -fPIC -shared $^ -o $@

.PHONY: check-history
check-history: $(BUILD)/examples/thread_history.so ## Check thread histories of xz, sort, python3 and node against strace and gdb
	$(PYTHON) tests/report/check_history.py $(abspath $<)

BENCHMARKS += report
$(PROGRAMS)/report: $(MEASURE) $(LIBRARY)
flags.report := -lbacktrace
tidy/tests/bench/report.cpp: FILE_FLAGS = -idirafter $(shell gcc -print-file-name=include)
bench-report: $(PROGRAMS)/report
	@$<
