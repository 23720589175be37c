/* A unit's line table (DWARF 5, section 6.2). */
#ifndef SCI_SYMBOLIZE_DWARF_LINES_H
#define SCI_SYMBOLIZE_DWARF_LINES_H

#include "symbolize/dwarf/unit.h"

/* A folder or a file. */
struct sci_line_path {
    struct sci_dwarf_value name;
    uint64_t folder_index;
};

struct sci_lines {
    struct sci_dwarf_format format;
    uint8_t instruction_bytes, line_range, opcode_base;
    int8_t line_base;
    const uint8_t *operand_counts;
    struct sci_cursor program;

    /* The folders, then the files. Both count from 0, even before version 5. */
    const struct sci_line_path *paths;
    size_t folder_count, file_count;

    /* The program is run once, and only a row now and then is kept, to run on from. */
    const struct sci_line_row *marks;
    struct sci_ranges mark_ranges;
};

/* Sets all but the marks. */
bool sci_lines_read_header(const struct sci_dwarf_unit *unit, struct sci_lines *lines);
/* Sets the path in `frame` to that of a file, if the unit's table has been read and lists it. */
void sci_lines_set_path(const struct sci_dwarf_unit *unit, uint64_t file,
                        struct sci_source_frame *frame);

/* Reads the unit's table if need be. If it has `address`, sets path, line and column. */
bool sci_lines_find(struct sci_dwarf_unit *unit, uint64_t address, struct sci_source_frame *frame);

#endif
