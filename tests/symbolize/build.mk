# The plugin that the tests name, in each layout. plugin_flags.NAME gives $(SYMBOL_PLUGINS)/NAME.so.

SYMBOL_PLUGINS := $(BUILD)/tests/symbolize/plugins
SYMBOL_SOURCES := $(abspath tests/symbolize/programs)
plugin_flags.dwarf2 := -gdwarf-2
plugin_flags.dwarf3 := -gdwarf-3
plugin_flags.dwarf4 := -gdwarf-4
plugin_flags.dwarf5 := -gdwarf-5
plugin_flags.dwarf64 := -gdwarf-5 -gdwarf64
plugin_flags.split4 := -gdwarf-4 -gsplit-dwarf
plugin_flags.split5 := -gdwarf-5 -gsplit-dwarf
plugin_flags.unoptimized := -O0
# lld cannot load gcc's plugin.
plugin_flags.lto = -flto $(if $(filter LLD,$(LINKER_VERSION)),-fuse-ld=bfd)
plugin_flags.zlib := -Wl,--compress-debug-sections=zlib
plugin_flags.zstd := -Wl,--compress-debug-sections=zstd
plugin_flags.dead4 := -gdwarf-4 -DWITH_DEAD_CODE -ffunction-sections -Wl,--gc-sections
plugin_flags.dead5 := -gdwarf-5 -DWITH_DEAD_CODE -ffunction-sections -Wl,--gc-sections
plugin_flags.deep := -DWITH_DEEP_CHAIN
plugin_flags.nodebug := -g0
plugin_flags.stripped := -s
plugin_flags.noid := -Wl,--build-id=none
plugin_flags.other := -DENTRY=other
plugin_flags.other_noid := -DENTRY=other -Wl,--build-id=none
plugin_flags.padded := -DWITH_PADDING
# Start files may put a note beside the debug data, which a search for the id would then read.
plugin_flags.padded_noid := -DWITH_PADDING -nostartfiles -Wl,--build-id=none
plugin_flags.gnu_hash := -Wl,--hash-style=gnu
plugin_flags.sysv_hash := -Wl,--hash-style=sysv
plugin_flags.lazy_plt := -DWITH_IMPORTS -Wl,-z,lazy
plugin_flags.bound_plt := -DWITH_IMPORTS -Wl,-z,now
plugin_flags.guarded_plt = -DWITH_IMPORTS -Wl,-z,$(if $(filter aarch64,$(CPU)),pac-plt,$(IBT_PLT))
IBT_PLT = $(if $(filter LLD,$(LINKER_VERSION)),force-ibt,ibtplt)

$(SYMBOL_PLUGINS)/%.so: $(SYMBOL_SOURCES)/symbols_plugin.c $(BUILD)/settings
	@mkdir -p $(@D)
	@# In two steps, since older compilers would give every .dwo file the source's name.
	cd $(@D) && $(CC) -O2 -g -fPIC $(filter-out -Wl% -s -fuse-ld%,$(plugin_flags.$*)) -c $< -o $*.o && \
	    $(CC) -O2 -g -fPIC -shared -Wl,--build-id $(plugin_flags.$*) $*.o -o $(@F)

$(SYMBOL_PLUGINS)/zdebug.so: $(SYMBOL_PLUGINS)/dwarf5.so
	$(shell $(CC) -print-prog-name=objcopy) --compress-debug-sections=zlib-gnu $< $@

$(SYMBOL_PLUGINS)/made: tests/symbolize/make-plugins $(wildcard $(SYMBOL_SOURCES)/*) $(BUILD)/settings
	@mkdir -p $(@D)
	cd $(@D) && CC='$(CC)' CXX='$(CXX)' $(abspath $<) && touch made

# Some tests look for their own lines.
$(BUILD)/tests/symbolize/%.o: FILE_FLAGS := -g

SYMBOLS_SELF := $(call programs,symbols_self-sha1 symbols_self-none)
$(SYMBOLS_SELF): $(PLAIN_LIBRARY)
flags.symbols_self-sha1 := -Wl,-z,now,--build-id=sha1
flags.symbols_self-none := -Wl,-z,now,--build-id=none -rdynamic

.PHONY: symbol-scratch check-symbolize
symbol-scratch:
	@rm -rf $(BUILD)/tests/symbolize/scratch && mkdir -p $(BUILD)/tests/symbolize/scratch

test-symbolize: symbol-scratch $(SYMBOL_PLUGINS)/made $(SYMBOL_PLUGINS)/zdebug.so $(BUILD)/examples/symbolize $(SYMBOLS_SELF) \
    $(patsubst plugin_flags.%,$(SYMBOL_PLUGINS)/%.so,$(filter plugin_flags.%,$(.VARIABLES)))

# Real programs in each format, for the check and the benchmark. SYMBOLIZE_FILES names others.

SAMPLES := $(BUILD)/samples
$(SAMPLES)/made: tests/symbolize/make-samples $(SYMBOL_SOURCES)/symbols_sample.cpp
	$< $(@D) && touch $@

check-symbolize: $(BUILD)/examples/symbolize $(if $(SYMBOLIZE_FILES),,$(SAMPLES)/made) ## Compare frames with llvm-symbolizer's
	@tests/symbolize/compare $< $(or $(SYMBOLIZE_FILES),$$(cat $(SAMPLES)/list))

# Each fuzzer's input is at most this long. The reader's own limits are in docs/symbols.md.
fuzz_bytes.dwarf := 16384
fuzz_bytes.elf := 65536
$(addprefix $(BUILD)/seeds/,dwarf elf): tests/symbolize/make-seeds $(wildcard $(SYMBOL_SOURCES)/*)
	CLANG=$(FUZZ_CC) $< $@

BENCHMARKS += symbolize
$(PROGRAMS)/symbolize_tools $(PROGRAMS)/symbolize: $(MEASURE)
$(PROGRAMS)/symbolize: $(LIBRARY)
flags.symbolize := -lbacktrace -lstdc++
# The header comes with gcc.
tidy/tests/bench/symbolize.c: FILE_FLAGS = -idirafter $(shell gcc -print-file-name=include)

bench-symbolize: $(call programs,symbolize symbolize_tools) $(BUILD)/examples/symbolize $(SAMPLES)/made
	@tests/symbolize/bench $(BUILD) $(SYMBOLIZE_FILES)
