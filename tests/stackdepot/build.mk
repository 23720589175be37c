$(PROGRAMS)/suspended_put: $(PLAIN_LIBRARY)
flags.suspended_put := -Wl,-z,now
test-stackdepot: $(if $(filter x86_64,$(CPU)),$(PROGRAMS)/suspended_put)

# CORPUS lists files of stacks, plain or compressed with xz; see tests/bench/corpus.h. By default it
# is one recorded from the command RECORD.
RECORD ?= printf '\#include <regex>\nstd::regex r("a+");' | $(CXX) -x c++ -O1 -S -o /dev/null -
CORPUS ?= $(BUILD)/tests/recorded.stacks

$(PROGRAMS)/record_stacks.so: $(LIBRARY)
$(BUILD)/tests/recorded.stacks: $(PROGRAMS)/record_stacks.so FORCE
	rm -f $@
	export STACKS_FILE=$(abspath $@) LD_PRELOAD=$(abspath $<); $(RECORD)

BENCHMARKS += depot
$(PROGRAMS)/depot: $(PROGRAMS)/corpus.o $(MEASURE) $(LIBRARY)
flags.depot := -lm $(if $(LLVM_RUNTIME),-u _ZN11__sanitizer13StackDepotPutENS_10StackTraceE $(LLVM_RUNTIME))
bench-depot: $(PROGRAMS)/depot $(CORPUS)
	$^
