# All but the short paths are built for size: a program that uses only the mutex should stay small.
$(patsubst %,$(BUILD)/src/mutex/%.o,enrol held order queue table table_tools violation \
    violation_text): FILE_FLAGS := -Os
