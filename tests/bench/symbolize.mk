# SYMBOLIZE_BENCH_FILES may name any ELF files. libbacktrace has a row for shared objects only.

SYMBOLIZE_BENCH := $(BUILD)/tests/bench/symbolize
SYMBOLIZE_BENCH_FILES ?= $(realpath $(wildcard /lib/$(ARCH)-linux-gnu/libc.so.6)) \
    $(addprefix $(BUILD)/samples/,c-gcc-dwarf5 c++-gcc-dwarf5 c++-clang-dwarf5)

$(SYMBOLIZE_BENCH): $(SYMBOLIZE_BENCH).o $(BENCH_SUPPORT)
	$(CC) $(CFLAGS) $^ -o $@

$(SYMBOLIZE_BENCH)_backtrace: tests/bench/symbolize_backtrace.c
	@mkdir -p $(@D)
	gcc -O2 -D_GNU_SOURCE $< -lbacktrace -lstdc++ -o $@

# The header comes with gcc.
tidy/tests/bench/symbolize_backtrace.c: FILE_FLAGS = -idirafter $(shell gcc -print-file-name=include)

bench-symbolize: $(SYMBOLIZE_BENCH) $(SYMBOLIZE_BENCH)_backtrace $(BUILD)/examples/symbolize \
    $(SYMBOLIZE_BENCH_FILES)
	@for file in $(SYMBOLIZE_BENCH_FILES); do for count in 30 5000; do \
	    tests/symbolize/call_sites.sh $$file $$count > $<.sites; \
	    echo "symbolize: $$(wc -l < $<.sites) call sites in $$(basename $$file)"; \
	    $< $(BUILD)/examples/symbolize $<_backtrace $$file $<.sites || exit; \
	done; done
