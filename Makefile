# Builds the library and the examples. `make help` lists the other targets.

BUILD ?= build
CFLAGS ?= -O2 -g
CXXFLAGS ?= -O2 -g
# 1 turns on the library's own assertions. The tests always link such a build.
ASSERTIONS ?= 0

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
.SECONDEXPANSION:
.PHONY: all library examples demo clean help FORCE
MAKEFLAGS += --no-builtin-rules --no-print-directory

# Makes one word for the shell.
quote = '$(subst ','\'',$(1))'
# Stops unless the variable named $(1) is one of the words in $(2).
require_one_of = $(if $(filter $(2),$($(1))),,$(error $(1) is "$($(1))", but must be one of: $(2)))

include src/platform/platforms.mk

# The library. Every file gets the same flags, and CFLAGS decide the optimization.

WARNINGS := -Wall -Wextra
LIBRARY := $(BUILD)/libsancommon.a
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o)
PRIVATE_FLAGS := -Iinclude -Isrc -DSCI_TLS=$(if $(filter none,$(TLS)),0,1) $(PLATFORM_FLAGS)
# -fno-plt: lazy binding would enter the loader, on a signal stack, at a function's first call.
COMPILE_LIBRARY = $(CC) -std=c11 -ffreestanding -fPIC -fno-plt -fvisibility=hidden \
    -ffunction-sections -fdata-sections -fasynchronous-unwind-tables $(PRIVATE_FLAGS) \
    -DSCI_ASSERTIONS=$(ASSERTIONS) $(WARNINGS) $(CPPFLAGS) $(CFLAGS)

all: library examples ## Build the library and the examples
library: $(LIBRARY)

# Changes when the settings do, so that `make TLS=none` or a new CC rebuilds everything.
$(BUILD)/settings: FORCE
	@mkdir -p $(@D)
	@echo $(call quote,$(COMPILE_LIBRARY)) | cmp -s - $@ || echo $(call quote,$(COMPILE_LIBRARY)) > $@

$(BUILD)/src/%.o: src/%.c $(BUILD)/settings
	@mkdir -p $(@D)
	$(COMPILE_LIBRARY) -MMD -MP -c $< -o $@

# The folders are prerequisites so that the object of a deleted file leaves the archive.
$(LIBRARY): $(OBJECTS) $(sort $(dir $(SOURCES)))
	@rm -f $@
	$(AR) qcs $@ $(OBJECTS)

# The examples. Each folder is a program, or a shared object if it is in PRELOADED.

PRELOADED := thread_history heap_profiler guard_sanitizer cpu_profiler leak_checker crash_reporter
EXAMPLES := $(foreach name,$(EXAMPLE_NAMES),$(BUILD)/examples/$(name)$(if $(filter $(name),$(PRELOADED)),.so))
# GDB looks these up by name, and a stripped program has only the names that it exports.
GDB_SYMBOL_FLAGS := -Wl,--export-dynamic-symbol=__jit_debug_descriptor \
    -Wl,--export-dynamic-symbol=__jit_debug_register_code
example_flags.jit := $(GDB_SYMBOL_FLAGS)
example_flags.guard_sanitizer.so := -Wl,-z,initfirst
example_flags.freestanding := -ffreestanding -fno-stack-protector -nostdlib -static -Wl,--eh-frame-hdr

examples: $(EXAMPLES)
$(EXAMPLES): $(BUILD)/examples/%: $$(wildcard examples/$$(basename $$*)/*.[ch]) $(LIBRARY)
	@mkdir -p $(@D)
	$(CC) -std=c11 -D_GNU_SOURCE -Iinclude $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -pthread \
	    $(if $(suffix $*),-fPIC -shared -z now -z nodelete) $(example_flags.$*) \
	    $(filter-out %.h,$^) $(LDFLAGS) -o $@

demo: all $(BUILD)/tests/programs/thread_tree ## Catch a lock violation, and print a program's thread history
	@examples/demo $(BUILD)

clean: ## Remove the build folder
	rm -rf $(BUILD)

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' $(filter-out %.d,$(MAKEFILE_LIST)) | sort | expand -t 24

include tests/build.mk tools/checks.mk tools/package.mk
-include $(OBJECTS:.o=.d)
