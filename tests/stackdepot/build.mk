$(PROGRAMS)/suspended_put: $(PLAIN_LIBRARY)
flags.suspended_put := -Wl,-z,now
test-stackdepot: $(if $(filter x86_64,$(CPU)),$(PROGRAMS)/suspended_put)

# CORPUS lists files of stacks, plain or compressed with xz; see tests/bench/corpus.h. By default they
# are recorded from the three commands below, or else from the command RECORD.
record.compiler := printf '\#include <regex>\nstd::regex r("a+");' | $(CXX) -x c++ -O1 -S -o /dev/null -
record.python := PYTHONMALLOC=malloc $(PYTHON) tests/bench/unwind_workload.py
record.gdb := gdb -batch -nx -ex 'info functions printf' $$($(CC) -print-file-name=libc.so.6)
record.command = $(RECORD)
CORPUS ?= $(patsubst %,$(BUILD)/tests/%.stacks,$(if $(RECORD),command,compiler python gdb))

$(PROGRAMS)/record_stacks.so: $(LIBRARY)
$(BUILD)/tests/%.stacks: $(PROGRAMS)/record_stacks.so $(if $(RECORD),FORCE)
	rm -f $@
	export STACKS_FILE=$(abspath $@) LD_PRELOAD=$(abspath $<); { $(record.$*); } > /dev/null

BENCHMARKS += depot
$(PROGRAMS)/depot: $(PROGRAMS)/corpus.o $(MEASURE) $(LIBRARY)
flags.depot := -lm $(if $(LLVM_RUNTIME),-u _ZN11__sanitizer13StackDepotPutENS_10StackTraceE $(LLVM_RUNTIME))
bench-depot: $(PROGRAMS)/depot $(CORPUS)
	$^
