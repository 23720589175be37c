# No OS. The program supplies the seam; docs/porting.md lists its functions.
include src/platform/core.mk
override TLS := none
PLATFORM_FLAGS := -DSCI_HOSTED=0 -fno-stack-protector \
    $(if $(filter aarch64,$(ARCH)),-mno-outline-atomics)
PLATFORM_SOURCES := src/reduced/no_names.c
PLATFORM_OMITS += src/base/kept_writer.c src/base/window.c src/report/color.c
PLATFORM_EXAMPLES :=
