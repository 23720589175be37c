# These run once for each module.
$(patsubst %,$(BUILD)/src/modules/%.o,image_layout image_file record_memory) \
$(patsubst %,$(BUILD)/src/platform/linux-libc/%.o,link_map start_objects) \
$(BUILD)/src/platform/linux/mapped_files.o: FILE_FLAGS := -Os
