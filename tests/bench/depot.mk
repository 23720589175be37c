# CORPUS lists files of stacks, plain or compressed with xz; see corpus.h. By default it is one
# recorded from the command RECORD.
RECORD ?= printf '\#include <regex>\nstd::regex r("a+");' | $(CXX) -x c++ -O1 -S -o /dev/null -
CORPUS ?= $(BUILD)/tests/bench/recorded.stacks

$(BUILD)/tests/bench/record_stacks.o: FILE_FLAGS := -fPIC
$(BUILD)/tests/bench/record_stacks.so: $(BUILD)/tests/bench/record_stacks.o $(LIBRARY)
	$(CC) $(CFLAGS) -shared -pthread $^ $(LDFLAGS) -o $@

$(BUILD)/tests/bench/recorded.stacks: $(BUILD)/tests/bench/record_stacks.so FORCE
	rm -f $@
	export STACKS_FILE=$(abspath $@) LD_PRELOAD=$(abspath $<); $(RECORD)

$(BUILD)/tests/bench/depot: $(addprefix $(BUILD)/tests/bench/,depot.o corpus.o) $(BENCH_SUPPORT) \
    $(LIBRARY)
	$(CC) $(CFLAGS) -pthread $^ $(LDFLAGS) -lm \
	    $(if $(LLVM_RUNTIME),-u _ZN11__sanitizer13StackDepotPutENS_10StackTraceE $(LLVM_RUNTIME)) -o $@

bench-depot: $(BUILD)/tests/bench/depot $(CORPUS)
	$^
