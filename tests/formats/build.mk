# Real data for the check, the benchmark and the seeds: the library's own debug information.
$(BUILD)/check/debug_info: $(LIBRARY)
	@mkdir -p $(@D)
	$(CC) -shared -Wl,--whole-archive $< -Wl,--no-whole-archive -o $@.so
	objcopy --decompress-debug-sections $@.so && objcopy --dump-section .debug_info=$@ $@.so

FORMATS_FILES ?= $(BUILD)/check/debug_info $(shell $(CC) -print-file-name=libc.so.6) README.md \
    $(wildcard /usr/aarch64-linux-gnu/lib/libc.so.6)

$(call programs,expand formats): $(LIBRARY)

.PHONY: check-formats
check-formats: ## Expand what zlib, zstd and xz pack at many settings
check-formats: $(PROGRAMS)/expand $(BUILD)/check/debug_info
	@PYTHON=$(PYTHON) sh tests/formats/compare.sh $< $(FORMATS_FILES)

BENCHMARKS += $(call if_installed,zstd.h,formats)
flags.formats := -lz -lzstd -llzma
$(PROGRAMS)/formats: $(MEASURE)
bench-formats: $(PROGRAMS)/formats $(BUILD)/check/debug_info
	@$^

# Each fuzzer compares with the standard library. 80 KB is more than inflate reads at once.
fuzz_bytes.inflate := 81920
fuzz_libs.inflate := -lz
fuzz_libs.zstd := -lzstd
fuzz_libs.xz := -llzma

pack_seed.inflate := { printf '\170\234'; gzip -n | tail -c +11 | head -c -8; }
pack_seed.zstd := zstd --no-check --zstd=wlog=10
pack_seed.xz := xz -0 -T1 --check=none
$(addprefix $(BUILD)/seeds/,inflate zstd xz): $(BUILD)/seeds/%: $(BUILD)/check/debug_info
	@mkdir -p $@
	for size in 40 700 8000; do \
	    head -c $$size $< | $(pack_seed.$*) > $@/binary$$size; \
	    head -c $$size README.md | $(pack_seed.$*) > $@/text$$size; \
	done
