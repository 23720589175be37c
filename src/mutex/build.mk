# All but the short paths are built for size: a program that uses only the mutex should stay small.
$(patsubst %,$(BUILD)/src/mutex/%.o,assert enrol held order queue table table_tools \
    violation violation_text): FILE_FLAGS := $(FOR_SIZE)
# The short paths are a few instructions long, so where they start matters.
$(BUILD)/src/mutex/mutex.o: FILE_FLAGS := -falign-functions=16
