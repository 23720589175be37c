# Limits: 80 KB of input, which is more than one read, and 256 KB of output. Needs zlib's header.
fuzz_bytes.inflate := 81920
fuzz_libs.inflate := -lz

# A compressed section is a header of 24 bytes and then a zlib stream.
$(BUILD)/seeds/inflate: tests/symbolize/programs/symbols_plugin.c
	@mkdir -p $@
	gcc -O2 -g3 -gz -DWITH_DEEP_CHAIN -fPIC -shared $< -o $@.so
	for name in info abbrev line str aranges; do \
	    objcopy --dump-section .debug_$$name=$@.part $@.so && tail -c +25 $@.part > $@/$$name; \
	done
