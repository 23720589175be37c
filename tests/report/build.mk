REPORT_PROGRAMS := $(addprefix $(BUILD)/tests/programs/, report_script report_crash \
    report_alpha.so report_omega.so thread_tree thread_history.so)
test-report: $(REPORT_PROGRAMS)

# The tests look for their own frames and lines.
$(BUILD)/tests/report/%.o: FILE_FLAGS := -O1 -g -fno-optimize-sibling-calls -fno-lto

REPORT_PROGRAM_FLAGS := -O2 -g -D_GNU_SOURCE -Iinclude $(WARNINGS) -pthread

$(BUILD)/tests/programs/report_script: $(BUILD)/tests/programs/report_script.o $(LIBRARY)
	$(CC) $(CFLAGS) -pthread $^ $(LDFLAGS) -o $@

$(BUILD)/tests/programs/report_crash: tests/programs/report_crash.cpp $(PLAIN_LIBRARY)
	@mkdir -p $(@D)
	$(CXX) -std=c++17 $(REPORT_PROGRAM_FLAGS) -Wl,--build-id $^ -o $@

$(BUILD)/tests/programs/report_%.so: tests/programs/report_plugin.c
	@mkdir -p $(@D)
	$(CC) -O0 -g -DENTRY=$*_entry -fPIC -shared -Wl,--build-id $< -o $@

$(BUILD)/tests/programs/thread_history.so: $(wildcard examples/thread_history/*.c) $(PLAIN_LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(REPORT_PROGRAM_FLAGS) -fPIC -shared $^ -o $@

.PHONY: check-history
check-history: $(BUILD)/examples/thread_history.so ## Check thread histories of xz, sort, python3 and node against strace and gdb
	/usr/bin/python3 tests/report/check_history.py $(abspath $<)
