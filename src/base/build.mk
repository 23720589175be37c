# Every program links these, and little of their time is spent in them.
$(patsubst %,$(BUILD)/src/base/%.o,check digits fork format lock out place thread): FILE_FLAGS := $(FOR_SIZE)

# These are rare, or spend their time in the kernel.
$(patsubst %,$(BUILD)/src/base/%.o,arena array bytes compare format_float kept_writer lock_fork \
    map_once memory out_widen printf sort status utf8 utf8_fit writer) \
$(BUILD)/src/platform/libc/process.o \
$(patsubst %,$(BUILD)/src/platform/linux/%.o,file_path files futex memory read_memory \
    thread_status threads working_directory write) \
$(patsubst %,$(BUILD)/src/platform/linux-libc/%.o,describe_thread next_function race_detector \
    thread_exit): \
    FILE_FLAGS := $(FOR_SIZE)
