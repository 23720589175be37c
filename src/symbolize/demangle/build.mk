# The tables do the work, so compiling for speed would gain little for its size.
$(BUILD)/src/symbolize/demangle/%.o: FILE_FLAGS := $(FOR_SIZE)
