# Limits: 16 KB of input. The reader's own are in docs/symbols.md.
fuzz-dwarf: FUZZ_FLAGS := -max_len=16384
DWARF_SEED_SECTIONS := info abbrev line str line_str str_offsets addr ranges rnglists aranges

$(BUILD)/seeds/dwarf: tests/programs/symbols_plugin.c tests/programs/symbols_plugin_more.cpp
	@mkdir -p $@
	for compiler in gcc $(FUZZ_CC); do for flag in -gdwarf-4 -gdwarf-5 -gdwarf64 -flto; do \
	    $$compiler -O2 -g $$flag -fPIC -shared -nostdlib -ffunction-sections -fno-exceptions \
	        -Wl,-Ttext=0x10000 $^ -o $@.so || exit; \
	    for name in $(DWARF_SEED_SECTIONS); do \
	        : > $@.part; objcopy --dump-section .debug_$$name=$@.part $@.so 2> /dev/null; \
	        cat $@.part; printf '<CUT>'; \
	    done > $@/$$(basename $$compiler)$$flag; \
	done; done
