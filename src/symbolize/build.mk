# The hot loops: inflating, and the passes over a unit's entries and lines. The rest is built for size.
SYMBOLIZE_HOT := inflate checksums dwarf/scopes dwarf/line_program
$(patsubst %.c,$(BUILD)/%.o,$(filter-out $(SYMBOLIZE_HOT:%=src/symbolize/%.c), \
    $(wildcard src/symbolize/*.c src/symbolize/dwarf/*.c))): FILE_FLAGS := -Os
include src/symbolize/demangle/build.mk
