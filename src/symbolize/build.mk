# Only the hot loops are built for speed.
SYMBOLIZE_HOT := inflate checksums dwarf/entry dwarf/line_program
$(patsubst %.c,$(BUILD)/%.o,$(filter-out $(SYMBOLIZE_HOT:%=src/symbolize/%.c), \
    $(wildcard src/symbolize/*.c src/symbolize/dwarf/*.c))): FILE_FLAGS := $(FOR_SIZE)
include src/symbolize/demangle/build.mk
