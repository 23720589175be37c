# What the ports without the table unwinder and the symbolizer share: the four core components.
COMPONENTS := base mutex stackdepot thread_registry report
PLATFORM_OMITS := src/report/host.c

# For those of them that have a libc: frame-pointer stacks, and names from dladdr.
FRAME_POINTER_COMPONENTS := thread_wrapper symbolize/demangle
FRAME_POINTER_SOURCES := src/reduced/unwind.c src/reduced/loader_names.c $(addprefix src/unwind/, \
    frame_pointers.c capture_frame_pointers.c return_address.c stack_bounds.c) \
    src/platform/libc/process.c src/platform/dladdr/code_name.c
