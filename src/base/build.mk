# Every program links these, and little of their time is spent in them.
$(patsubst %,$(BUILD)/src/%.o,base/check base/digits base/fork base/format base/out base/place base/thread \
    platform/linux/write platform/linux-libc/thread_exit): FILE_FLAGS := -Os
