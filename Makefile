# Builds the library and the examples. `make help` lists the other targets.

BUILD ?= build
CFLAGS ?= -O2 -g
CXXFLAGS ?= -O2 -g

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
.SECONDEXPANSION:
MAKEFLAGS += --no-builtin-rules --no-print-directory

TARGET_WORDS := $(subst -, ,$(shell $(CC) -dumpmachine))
ARCH := $(firstword $(TARGET_WORDS))
PLATFORM ?= $(if $(filter apple macos%,$(TARGET_WORDS)),darwin,linux)
WARNINGS := -Wall -Wextra
STRICT_WARNINGS := -Wpedantic -Wshadow -Wconversion -Wstrict-prototypes -Wmissing-prototypes \
    -Wundef -Wvla -Wformat=2 -Wwrite-strings -Werror
DEPFLAGS := -MMD -MP

# Makes one word for the shell.
quote = '$(subst ','\'',$(1))'
# Stops unless the variable named $(1) is one of the words in $(2).
require_one_of = $(if $(filter $(2),$($(1))),,$(error $(1) is "$($(1))", but must be one of: $(2)))

# The library. The platform's file sets PLATFORM_SOURCES, PLATFORM_FLAGS, COMPONENTS and TLS.
# It may leave out files with PLATFORM_OMITS, and choose examples with PLATFORM_EXAMPLES.

$(call require_one_of,PLATFORM,linux linux-raw darwin bare)
include src/platform/$(PLATFORM).mk
$(call require_one_of,TLS,initial-exec none)

LIBRARY := $(BUILD)/libsancommon.a
SOURCES := $(sort $(PLATFORM_SOURCES) \
    $(filter-out $(PLATFORM_OMITS), \
        $(wildcard $(COMPONENTS:%=src/%/*.c) $(COMPONENTS:%=src/%/*/*.c))))
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o)
PRIVATE_FLAGS := -Iinclude -Isrc -DSCI_TLS=$(if $(filter none,$(TLS)),0,1) $(PLATFORM_FLAGS)
# Padding before functions and jump targets would be 6% of the code. Loops are still aligned.
# clang pads no jump target, and lacks that option.
if_accepted = $(shell $(CC) -Werror $(1) -E -xc /dev/null >/dev/null 2>&1 && echo $(1))
NO_PADDING := -falign-functions=1 $(call if_accepted,-falign-jumps=1)
# For rarely run files. These passes of gcc's make such code 3% larger even under -Os.
FOR_SIZE := -Os $(call if_accepted,-fno-tree-sra -fno-tree-forwprop -fno-move-loop-invariants \
    -fno-expensive-optimizations)
# -fno-plt: lazy binding would enter the loader, on a signal stack, at a function's first call.
LIBRARY_FLAGS := -std=c11 -ffreestanding -fPIC -fno-plt -fvisibility=hidden -ffunction-sections \
    -fdata-sections -fasynchronous-unwind-tables $(NO_PADDING) $(PRIVATE_FLAGS) $(WARNINGS)

.PHONY: all library examples clean help
all: library examples ## Build the library and the examples
library: $(LIBRARY)

# Changes when the settings do, so that `make TLS=none` or a new CC rebuilds everything.
SETTINGS := $(call quote,$(CC) $(LIBRARY_FLAGS) $(CPPFLAGS) $(CFLAGS) $(FOR_SIZE))
$(BUILD)/settings: FORCE
	@mkdir -p $(@D)
	@echo $(SETTINGS) | cmp -s - $@ || echo $(SETTINGS) > $@
.PHONY: FORCE

# These files may include libc's headers. The others start with base/hidden.h.
LIBC_USERS := src/platform/% src/thread_wrapper/% src/signal_wrapper/%
HIDE_DECLARATIONS = $(if $(filter $(LIBC_USERS),$<),,-include src/base/hidden.h)

$(BUILD)/src/%.o: src/%.c src/base/hidden.h $(BUILD)/settings
	@mkdir -p $(@D)
	$(CC) $(LIBRARY_FLAGS) $(HIDE_DECLARATIONS) $(CPPFLAGS) $(CFLAGS) $(FILE_FLAGS) $(DEPFLAGS) -c $< -o $@

$(LIBRARY): $(OBJECTS)
	@rm -f $@
	$(AR) qcs $@ $^

clean: ## Remove the build folder
	rm -rf $(BUILD)

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' $(filter-out %.d,$(MAKEFILE_LIST)) | sort | expand -t 24

include $(wildcard $(COMPONENTS:%=src/%/build.mk))
include examples/build.mk examples/demo.mk tests/build.mk $(wildcard tools/*.mk)
-include $(shell find $(BUILD)/src $(BUILD)/tests -name '*.d' 2>/dev/null)
