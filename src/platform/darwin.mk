# macOS. It has no TLS option: _Thread_local aborts early in a process, and then calls malloc.
include src/platform/core.mk
override TLS := none
COMPONENTS += $(FRAME_POINTER_COMPONENTS)
PLATFORM_FLAGS := -DSCI_HOSTED=1 -fno-omit-frame-pointer -Wno-unused-command-line-argument
PLATFORM_SOURCES := $(FRAME_POINTER_SOURCES) $(wildcard src/platform/darwin/*.c) \
    src/platform/$(patsubst arm64%,aarch64,$(ARCH))/instructions.c
PLATFORM_EXAMPLES := lock_order
