# Reports are rare, and spend their time in the symbolizer and the kernel.
$(BUILD)/src/report/%.o: FILE_FLAGS := $(FOR_SIZE)
