# The hot loops inflate, copy names, and pass over a unit's entries and lines. The rest is kept small.
SYMBOLIZE_HOT := inflate checksums place dwarf/entry dwarf/scopes dwarf/line_program
$(patsubst %.c,$(BUILD)/%.o,$(filter-out $(SYMBOLIZE_HOT:%=src/symbolize/%.c), \
    $(wildcard src/symbolize/*.c src/symbolize/dwarf/*.c))): FILE_FLAGS := -Os
include src/symbolize/demangle/build.mk
