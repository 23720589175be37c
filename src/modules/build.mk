# These run once for each module, or spend their time in the kernel.
$(patsubst %,$(BUILD)/src/modules/%.o,eh_numbers image_layout image_file record_memory \
    records) \
$(patsubst %,$(BUILD)/src/platform/linux-libc/%.o,link_map start_objects) \
$(BUILD)/src/platform/linux/mapped_files.o: FILE_FLAGS := $(FOR_SIZE)

# Of announced code, only the lists and their lookup are hot.
$(patsubst %,$(BUILD)/src/modules/jit%.o,_frames _function _gdb _gdb_object _memory _object) \
$(BUILD)/src/modules/jit.o: FILE_FLAGS := $(FOR_SIZE)
