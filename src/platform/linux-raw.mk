# Linux with no libc. The program supplies memcpy, memmove, memset and memcmp.
override TLS := none
COMPONENTS := base mutex stackdepot thread_registry modules unwind symbolize report runtime
PLATFORM_FLAGS := -DSCI_HOSTED=0 -fno-stack-protector \
    $(if $(filter aarch64,$(ARCH)),-mno-outline-atomics)
PLATFORM_SOURCES := $(wildcard $(addprefix src/platform/,$(ARCH)/*.c linux/*.c linux-raw/*.c))
PLATFORM_EXAMPLES := freestanding
