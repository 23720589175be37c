# Each folder here is one example. Those in PRELOADED build to a shared object.

PRELOADED := thread_history heap_profiler guard_sanitizer cpu_profiler
PLATFORM_EXAMPLES ?= $(filter-out freestanding,$(notdir $(patsubst %/,%,$(wildcard examples/*/))))
EXAMPLE_NAMES := $(PLATFORM_EXAMPLES)
EXAMPLES := $(addprefix $(BUILD)/examples/, $(filter-out $(PRELOADED),$(EXAMPLE_NAMES)) \
    $(addsuffix .so,$(filter $(PRELOADED),$(EXAMPLE_NAMES))))
EXAMPLE_FLAGS := -std=c11 -D_GNU_SOURCE -Iinclude $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -pthread

examples: $(EXAMPLES)

$(BUILD)/examples/%.so: $$(wildcard examples/%/*.[ch]) $(LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(EXAMPLE_FLAGS) -fPIC -shared -Wl,-z,now,-z,nodelete $(filter %.c,$^) $(LIBRARY) \
	    $(LDFLAGS) -o $@
$(BUILD)/examples/guard_sanitizer.so: EXAMPLE_FLAGS += -Wl,-z,initfirst

$(filter-out %.so,$(EXAMPLES)): $(BUILD)/examples/%: $$(wildcard examples/%/*.[ch]) $(LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(EXAMPLE_FLAGS) $(filter %.c,$^) $(LIBRARY) $(LDFLAGS) -o $@

# GDB looks these up by name, and a stripped program has only the names that it exports.
GDB_SYMBOL_FLAGS := -Wl,--export-dynamic-symbol=__jit_debug_descriptor \
    -Wl,--export-dynamic-symbol=__jit_debug_register_code
$(BUILD)/examples/jit: EXAMPLE_FLAGS += $(GDB_SYMBOL_FLAGS)

# Built by `make PLATFORM=linux-raw`.
$(BUILD)/examples/freestanding: EXAMPLE_FLAGS := -std=c11 -Iinclude $(WARNINGS) $(CPPFLAGS) \
    $(CFLAGS) -ffreestanding -fno-stack-protector -nostdlib -static -Wl,--eh-frame-hdr
