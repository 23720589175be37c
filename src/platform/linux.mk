# Linux with glibc or musl.
TLS ?= initial-exec
COMPONENTS := base mutex stackdepot thread_registry thread_wrapper modules unwind symbolize report runtime
PLATFORM_FLAGS := -DSCI_HOSTED=1
PLATFORM_SOURCES := $(wildcard $(addprefix src/platform/, \
    $(ARCH)/*.c linux/*.c linux-libc/*.c libc/*.c))
