# Every program links these, and none is hot.
$(patsubst %,$(BUILD)/src/base/%.o,fork format out place check): FILE_FLAGS := -Os
