# Takes the stack at every malloc of three real programs, beside libunwind and glibc.

UNWIND_BENCH := $(BUILD)/tests/bench
UNWIND_COPIES := $(UNWIND_BENCH)/unwind_lists.so $(UNWIND_BENCH)/unwind_captures.so
UNWIND_PRELOAD := $(UNWIND_BENCH)/unwind_preload.so
SHARED_BENCH = $(CC) $(TEST_FLAGS) -O2 -g -fPIC -fno-plt -shared

$(UNWIND_COPIES): tests/bench/unwind_copy.c tests/bench/unwind_methods.h $(LIBRARY)
	@mkdir -p $(@D)
	$(SHARED_BENCH) $(if $(findstring captures,$(@F)),-DCAPTURES) $< $(LIBRARY) -o $@

$(UNWIND_PRELOAD): tests/bench/unwind_preload.c tests/bench/measure.c $(UNWIND_COPIES)
	$(SHARED_BENCH) $^ -lunwind -o $@

define compare_with_libunwind
	@LD_PRELOAD=$(UNWIND_PRELOAD) $$(g++ -print-prog-name=cc1plus) -quiet -O2 -D_GNU_SOURCE \
	    -imultiarch $$(g++ -print-multiarch) tests/bench/unwind_workload.cpp -o /dev/null
	@LD_PRELOAD=$(UNWIND_PRELOAD) PYTHONMALLOC=malloc /usr/bin/python3 tests/bench/unwind_workload.py
	@LD_PRELOAD=$(UNWIND_PRELOAD) gdb -batch -nx -ex 'info functions printf' -ex 'info scope malloc' \
	    $$(gcc -print-file-name=libc.so.6) > /dev/null
endef

UNWIND_PEERS = $(and $(call if_installed,libunwind.h,yes),$(wildcard /usr/bin/python3), \
    $(shell command -v gdb))

bench-unwind: $$(if $$(UNWIND_PEERS),$(UNWIND_PRELOAD))
	$(if $^,$(compare_with_libunwind),@echo 'unwind: needs libunwind-dev, python3 and gdb')

.PHONY: check-unwind-libunwind
check-unwind-libunwind: $(UNWIND_PRELOAD) ## Compare our stacks with libunwind's in real programs
	$(compare_with_libunwind)
