# Mapping and unmapping are rare.
$(BUILD)/src/stackdepot/store.o: FILE_FLAGS := $(FOR_SIZE)
