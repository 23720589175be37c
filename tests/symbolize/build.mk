# The plugin that the tests name, in each layout of debug data.

SYMBOL_PLUGINS := $(BUILD)/tests/symbolize/plugins
SYMBOL_PLUGIN_SOURCE := tests/symbolize/programs/symbols_plugin.c
SYMBOL_PLUGIN_FLAGS := -O2 -g -fPIC -shared -Wl,--build-id
symbol_flags.dwarf2 := -gdwarf-2
symbol_flags.dwarf3 := -gdwarf-3
symbol_flags.dwarf4 := -gdwarf-4
symbol_flags.dwarf5 := -gdwarf-5
symbol_flags.dwarf64 := -gdwarf-5 -gdwarf64
symbol_flags.unoptimized := -O0
symbol_flags.lto := -flto
symbol_flags.zlib := -Wl,--compress-debug-sections=zlib-gabi
symbol_flags.zdebug := -Wl,--compress-debug-sections=zlib-gnu
symbol_flags.dead4 := -gdwarf-4 -DWITH_DEAD_CODE -ffunction-sections -Wl,--gc-sections
symbol_flags.dead5 := -gdwarf-5 -DWITH_DEAD_CODE -ffunction-sections -Wl,--gc-sections
symbol_flags.deep := -DWITH_DEEP_CHAIN
symbol_flags.split := -gsplit-dwarf
symbol_flags.nodebug := -g0
symbol_flags.stripped := -s
symbol_flags.other := -DENTRY=other
symbol_flags.noid := -Wl,--build-id=none
symbol_flags.other_noid := -DENTRY=other -Wl,--build-id=none
SYMBOL_PLUGIN_KINDS := mixed uses_shared rivals4 rivals5 \
    $(patsubst symbol_flags.%,%,$(filter symbol_flags.%,$(.VARIABLES)))

$(SYMBOL_PLUGINS)/%.so: $(SYMBOL_PLUGIN_SOURCE) $(BUILD)/settings
	@mkdir -p $(@D)
	cd $(@D) && $(CC) $(SYMBOL_PLUGIN_FLAGS) $(symbol_flags.$*) $(abspath $<) -o $(@F)

# g++ lists its unit in .debug_aranges. If CC is clang, the other unit is not listed.
$(SYMBOL_PLUGINS)/mixed.so: $(SYMBOL_PLUGIN_SOURCE) tests/symbolize/programs/symbols_plugin_more.cpp \
    $(BUILD)/settings
	@mkdir -p $(@D)
	$(CXX) -O2 -g -fPIC -fno-exceptions -c $(word 2,$^) -o $@.o
	$(CC) $(SYMBOL_PLUGIN_FLAGS) $< $@.o -o $@

# gold's traces of discarded and folded code are the hardest to tell from live code.
RIVAL_FLAGS := -O1 -fPIC -fno-exceptions -fno-unwind-tables -fno-asynchronous-unwind-tables
$(SYMBOL_PLUGINS)/rivals%.so: tests/symbolize/programs/symbols_rivals.cpp $(BUILD)/settings
	@mkdir -p $(@D)
	$(CC) $(RIVAL_FLAGS) -gdwarf-$* -DONLY_DEAD_CODE -c $< -o $@.o
	$(CC) $(RIVAL_FLAGS) -gdwarf-$* -shared -nostdlib -fuse-ld=gold -Wl,--gc-sections,--icf=all \
	    $@.o $< -o $@

$(SYMBOL_PLUGINS)/uses_shared.so: tests/symbolize/programs/symbols_shared.S
	@mkdir -p $(@D)
	$(CC) -c -DSHARED_PART $< -o $(@D)/shared.debug
	$(CC) -shared -nostdlib $< -o $@

SYMBOLS_SELF := $(call programs,symbols_self-sha1 symbols_self-none)
$(SYMBOLS_SELF): $(PLAIN_LIBRARY)
flags.symbols_self-sha1 := -Wl,-z,now,--build-id=sha1
flags.symbols_self-none := -Wl,-z,now,--build-id=none

.PHONY: symbol-scratch
symbol-scratch:
	@rm -rf $(BUILD)/tests/symbolize/scratch && mkdir -p $(BUILD)/tests/symbolize/scratch

test-symbolize: symbol-scratch \
    $(SYMBOL_PLUGIN_KINDS:%=$(SYMBOL_PLUGINS)/%.so) $(BUILD)/examples/symbolize $(SYMBOLS_SELF)

# Real programs for check-symbolize and the benchmark: the library with these tests, and C++.

SAMPLES := $(BUILD)/samples
SAMPLE_CLANG ?= clang-22
SYSTEM_LIBC := $(realpath $(wildcard /lib/$(ARCH)-linux-gnu/libc.so.6))
sample_flags = -O2 -g $(if $(findstring dwarf4,$*),-gdwarf-4) $(if $(findstring lto,$*),-flto)
sample_compiler = $(if $(findstring clang,$*),$(SAMPLE_CLANG),gcc)
SAMPLE_BUILDS := $(foreach language,c c++,$(foreach compiler,gcc clang, \
    $(addprefix $(SAMPLES)/$(language)-$(compiler)-,dwarf4 dwarf5 lto)))

$(SAMPLES)/c-%:
	@mkdir -p $(@D)
	$(sample_compiler) $(sample_flags) -fPIC -shared $(TEST_FLAGS) \
	    $(SOURCES) $(wildcard tests/symbolize/*.c tests/stackdepot/*.c) -o $@

$(SAMPLES)/c++-%: tests/symbolize/programs/symbols_sample.cpp
	@mkdir -p $(@D)
	$(sample_compiler) $(sample_flags) -std=c++17 -w -fPIC -shared $< -lstdc++ -lm -o $@

$(SAMPLES)/zlib-%: $(SAMPLES)/%
	objcopy --compress-debug-sections=zlib $< $@

$(SAMPLES)/linked-%: $(SAMPLES)/%
	objcopy --only-keep-debug --compress-debug-sections=zlib $< $@.debug
	objcopy --strip-debug --keep-file-symbols --add-gnu-debuglink=$@.debug $< $@

$(SAMPLES)/dwz-%: $(SAMPLES)/%
	cp $< $@ && cp $< $@.twin
	dwz --relative --multifile $@.common $@ $@.twin

SAMPLE_LAYOUTS := $(foreach build,c-gcc-dwarf5 c++-gcc-dwarf5 c++-clang-dwarf5, \
    $(SAMPLES)/zlib-$(build) $(SAMPLES)/linked-$(build))
SAMPLE_DWZ := $(addprefix $(SAMPLES)/dwz-,c-gcc-dwarf5 c++-gcc-dwarf4 c++-gcc-dwarf5 c++-gcc-lto)
SYMBOLIZE_FILES ?= $(SYSTEM_LIBC) $(SAMPLE_BUILDS) $(SAMPLE_LAYOUTS) $(SAMPLE_DWZ)

# LLVM does not follow .gnu_debugaltlink, so it reads those files as they were before dwz.
.PHONY: check-symbolize
check-symbolize: $(BUILD)/examples/symbolize $(SYMBOLIZE_FILES) ## Compare frames with llvm-symbolizer's
	@failed=0; for file in $(SYMBOLIZE_FILES); do \
	    tests/symbolize/compare.sh $< $$file $$(echo $$file | sed 's,/dwz-,/,') || failed=1; \
	done; exit $$failed

# Limits: 16 KB of input. The reader's own are in docs/symbols.md.
fuzz_bytes.dwarf := 16384
DWARF_SEED_SECTIONS := info abbrev line str line_str str_offsets addr ranges rnglists aranges

$(BUILD)/seeds/dwarf: tests/symbolize/programs/symbols_plugin.c tests/symbolize/programs/symbols_plugin_more.cpp
	@mkdir -p $@
	for compiler in gcc $(FUZZ_CC); do for flag in -gdwarf-4 -gdwarf-5 -gdwarf64 -flto; do \
	    $$compiler -O2 -g $$flag -fPIC -shared -nostdlib -ffunction-sections -fno-exceptions \
	        -Wl,-Ttext=0x10000 $^ -o $@.so || exit; \
	    for name in $(DWARF_SEED_SECTIONS); do \
	        : > $@.part; objcopy --dump-section .debug_$$name=$@.part $@.so 2> /dev/null; \
	        cat $@.part; printf '<CUT>'; \
	    done > $@/$$(basename $$compiler)$$flag; \
	done; done

# Limits: 64 KB of input. The reader's own are in docs/symbols.md.
fuzz_bytes.elf := 65536
ELF_SEED_FLAGS := -O2 -g -fPIC -shared -Wl,--build-id,-z,noseparate-code,-z,norelro

$(BUILD)/seeds/elf: tests/symbolize/programs/symbols_plugin.c
	@mkdir -p $@
	gcc $(ELF_SEED_FLAGS) $< -o $@/gcc
	$(FUZZ_CC) $(ELF_SEED_FLAGS) -gz $< -o $@/clang
	gcc -O2 -g -fPIC -shared -fuse-ld=gold $< -o $@/gold
	objcopy --compress-debug-sections=zlib-gnu $@/gcc $@/zdebug
	objcopy --strip-all --add-gnu-debuglink=$@/gcc $@/gcc $@/stripped

# SYMBOLIZE_BENCH_FILES may name any ELF files. libbacktrace has a row for shared objects only.

BENCHMARKS += symbolize
SYMBOLIZE_BENCH := $(PROGRAMS)/symbolize
SYMBOLIZE_BENCH_FILES ?= $(realpath $(wildcard /lib/$(ARCH)-linux-gnu/libc.so.6)) \
    $(addprefix $(BUILD)/samples/,c-gcc-dwarf5 c++-gcc-dwarf5 c++-clang-dwarf5)

$(SYMBOLIZE_BENCH): $(MEASURE)
flags.symbolize_backtrace := -lbacktrace -lstdc++

# The header comes with gcc.
tidy/tests/bench/symbolize_backtrace.c: FILE_FLAGS = -idirafter $(shell gcc -print-file-name=include)

bench-symbolize: $(SYMBOLIZE_BENCH) $(SYMBOLIZE_BENCH)_backtrace $(BUILD)/examples/symbolize \
    $(SYMBOLIZE_BENCH_FILES)
	@for file in $(SYMBOLIZE_BENCH_FILES); do for count in 30 5000; do \
	    tests/symbolize/call_sites.sh $$file $$count > $<.sites; \
	    echo "symbolize: $$(wc -l < $<.sites) call sites in $$(basename $$file)"; \
	    $< $(BUILD)/examples/symbolize $<_backtrace $$file $<.sites || exit; \
	done; done
