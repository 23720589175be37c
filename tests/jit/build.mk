JIT_PROGRAMS := $(BUILD)/examples/jit $(call programs,jit_module.o jit_stripped jit_debuggee jit_debuggee-plugin.so)
test-jit: $(JIT_PROGRAMS) $(call programs,jit_only jit_registering $(addprefix jit_compressed.,zlib zlib-gnu zstd))

$(call programs,jit_only jit_registering jit_debuggee jit_debuggee-plugin.so): $(PLAIN_LIBRARY)
$(call programs,jit_cycles jit): $(MEASURE) $(LIBRARY)
flags.jit_module := -w -gz=none -ffunction-sections -fomit-frame-pointer -fno-stack-protector -fasynchronous-unwind-tables
# objcopy leaves a section alone unless it shrinks.
flags.jit_module-bulky := -include stdio.h -fno-eliminate-unused-debug-types
flags.jit_registering := -Wl,--no-as-needed -lgcc_s
flags.jit_debuggee := $(GDB_SYMBOL_FLAGS)
flags.jit_debuggee-plugin := -DPLUGIN -s

$(PROGRAMS)/jit_stripped: $(BUILD)/examples/jit
	@mkdir -p $(@D)
	strip $< -o $@

$(addprefix $(PROGRAMS)/jit_compressed.,zlib zlib-gnu zstd): $(PROGRAMS)/jit_compressed.%: $(PROGRAMS)/jit_module-bulky.o
	objcopy --compress-debug-sections=$* $< $@

$(PROGRAMS)/jit_placed.o: $(PROGRAMS)/jit_module.o
	objcopy --change-section-address .text.compiled_first=0x10000 \
	    --change-section-address .text.compiled_second=0x11000 $< $@

fuzz_bytes.jit := 16384
$(BUILD)/seeds/jit: $(PROGRAMS)/jit_placed.o
	@mkdir -p $@ && cp $< $@/object
	@objcopy --compress-debug-sections=zlib $< $@/compressed
	@objcopy -O binary --only-section .eh_frame $< $@/frames

.PHONY: check-jit
check-jit: $(JIT_PROGRAMS) $(PROGRAMS)/jit_cycles ## Debug generated code with gdb, and run a million announcements
	@tests/jit/check_gdb.sh $(BUILD)
	@$(PROGRAMS)/jit_cycles

BENCHMARKS += jit
# LIBGCC_DIR may name the folder of a newer libgcc_s.so.1 than the system's.
LIBGCC_DIR ?= $(wildcard $(TOOL_CACHE)/gcc-16/lib)
bench-jit: $(PROGRAMS)/jit
	@$(if $(LIBGCC_DIR),LD_LIBRARY_PATH=$(LIBGCC_DIR)) $<
