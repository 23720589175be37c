# Linux with glibc or musl.
TLS ?= initial-exec
COMPONENTS := base mutex stackdepot thread_registry thread_wrapper signal_wrapper modules unwind \
    symbolize report runtime
PLATFORM_FLAGS := -DSCI_HOSTED=1
PLATFORM_SOURCES := $(wildcard $(addprefix src/platform/, \
    $(ARCH)/*.c linux/*.c linux-libc/*.c libc/*.c))

# The table unwinder and the symbolizer read only 64-bit ELF.
ifneq ($(filter i%86,$(ARCH)),)
include src/platform/core.mk
COMPONENTS += $(FRAME_POINTER_COMPONENTS)
PLATFORM_FLAGS += -fno-omit-frame-pointer -Wno-psabi
PLATFORM_SOURCES := $(FRAME_POINTER_SOURCES) $(wildcard $(addprefix src/platform/, \
    i686/*.c x86_64/instructions.c linux/*.c \
    $(patsubst %,linux-libc/%.c,describe_thread race_detector thread_exit)))
PLATFORM_EXAMPLES := lock_order
endif
