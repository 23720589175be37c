# Chooses the sources for PLATFORM and for the compiler's CPU. docs/porting.md describes each port.

TARGET_WORDS := $(subst -, ,$(shell $(CC) -dumpmachine))
ARCH := $(firstword $(TARGET_WORDS))
CPU := $(patsubst arm64%,aarch64,$(patsubst i%86,i686,$(ARCH)))
PLATFORM ?= $(if $(filter apple macos%,$(TARGET_WORDS)),darwin,linux)
$(call require_one_of,PLATFORM,linux linux-raw darwin bare)

# Only Linux with a libc has TLS that works early and calls no malloc.
ifeq ($(PLATFORM),linux)
TLS ?= initial-exec
else
override TLS := none
endif
$(call require_one_of,TLS,initial-exec none)

sources = $(wildcard $(1:%=src/%.c))

# Every port has the core. Only 64-bit Linux has the rest, which reads 64-bit ELF.
CORE := base process output mutex stackdepot thread_registry report
EVERYTHING := $(CORE) formats demangle modules jit unwind symbolize records options profile host
# These include libc's headers.
NEEDS_LIBC := $(call sources,thread_registry/pthread_create) \
    $(filter-out $(call sources,host/array host/guard host/real),$(call sources,host/*))
NO_LIBC_FLAGS := -DSCI_HOSTED=0 -fno-stack-protector $(if $(filter aarch64,$(CPU)),-mno-outline-atomics)
# A port gets one way to name frames, and one way to walk a stack.
ALTERNATIVES := $(call sources,report/names_* unwind/capture_without_tables)
FRAME_POINTER_PORT := report/names_from_loader unwind/capture_without_tables unwind/frame_pointers \
    unwind/cache unwind/call_sites unwind/stack_reader demangle/* platform/posix/* \
    platform/call_on_stack
FRAME_POINTER_FLAGS := -DSCI_HOSTED=1 -fno-omit-frame-pointer

# Each port names its whole COMPONENTS, the files ADDED to them and OMITTED from them, and its examples.
ifeq ($(PLATFORM)-$(CPU),linux-i686)
COMPONENTS := $(CORE)
ADDED := $(FRAME_POINTER_PORT) platform/i686/* platform/x86_64/instructions platform/linux/* \
    $(addprefix platform/linux/libc/,crash_handler describe_thread link_map race_detector start_objects thread_exit unload)
PLATFORM_FLAGS := $(FRAME_POINTER_FLAGS) -Wno-psabi
EXAMPLE_NAMES := lock_order
else ifeq ($(PLATFORM),linux)
COMPONENTS := $(EVERYTHING)
ADDED := report/names_from_symbolizer platform/call_on_stack platform/$(CPU)/* platform/linux/* platform/linux/libc/* platform/posix/process
PLATFORM_FLAGS := -DSCI_HOSTED=1
EXAMPLE_NAMES := $(filter-out freestanding,$(patsubst examples/%/,%,$(sort $(dir $(wildcard examples/*/*.c)))))
else ifeq ($(PLATFORM),linux-raw)
COMPONENTS := $(EVERYTHING)
ADDED := report/names_from_symbolizer platform/call_on_stack platform/$(CPU)/* platform/linux/* platform/linux/raw/*
OMITTED := $(NEEDS_LIBC)
PLATFORM_FLAGS := $(NO_LIBC_FLAGS)
EXAMPLE_NAMES := freestanding
else ifeq ($(PLATFORM),darwin)
COMPONENTS := $(CORE)
ADDED := $(FRAME_POINTER_PORT) platform/darwin/* platform/$(CPU)/instructions
OMITTED := $(call sources,output/log)
PLATFORM_FLAGS := $(FRAME_POINTER_FLAGS) -Wno-unused-command-line-argument
EXAMPLE_NAMES := lock_order
else
COMPONENTS := $(CORE)
ADDED := report/names_none
OMITTED := $(NEEDS_LIBC) $(call sources,base/checked_read output/kept_writer output/log report/color)
PLATFORM_FLAGS := $(NO_LIBC_FLAGS)
endif

SOURCES := $(sort $(call sources,$(ADDED)) \
    $(filter-out $(ALTERNATIVES) $(OMITTED),$(call sources,$(COMPONENTS:%=%/*) $(COMPONENTS:%=%/*/*))))
