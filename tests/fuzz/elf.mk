# Limits: 64 KB of input. The reader's own are in docs/symbols.md.
fuzz-elf: FUZZ_FLAGS := -max_len=65536
ELF_SEED_FLAGS := -O2 -g -fPIC -shared -Wl,--build-id,-z,noseparate-code,-z,norelro

$(BUILD)/seeds/elf: tests/programs/symbols_plugin.c
	@mkdir -p $@
	gcc $(ELF_SEED_FLAGS) $< -o $@/gcc
	$(FUZZ_CC) $(ELF_SEED_FLAGS) -gz $< -o $@/clang
	gcc -O2 -g -fPIC -shared -fuse-ld=gold $< -o $@/gold
	objcopy --compress-debug-sections=zlib-gnu $@/gcc $@/zdebug
	objcopy --strip-all --add-gnu-debuglink=$@/gcc $@/gcc $@/stripped
