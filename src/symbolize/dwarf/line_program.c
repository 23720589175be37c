/* Runs the program that generates the rows of a line table. */
#include "symbolize/dwarf/lines.h"

enum { ROWS_PER_LINE_MARK = 16 };

enum line_opcode {
    LINE_EXTENDED,
    LINE_COPY,
    LINE_ADVANCE_PC,
    LINE_ADVANCE_LINE,
    LINE_SET_FILE,
    LINE_SET_COLUMN,
    LINE_NEGATE_STATEMENT,
    LINE_CONSTANT_ADD_PC = 8,
    LINE_FIXED_ADVANCE_PC,
};
enum line_extended_opcode { LINE_END_SEQUENCE = 1, LINE_SET_ADDRESS };

/* A row, with all that it takes to go on to the next. */
struct sci_line_row {
    uint64_t address;
    uint32_t file, line, column;
    uint32_t program_bytes_left;
};

enum line_event { LINE_ROW, LINE_SEQUENCE_ENDS, LINE_PROGRAM_ENDS, LINE_NO_ROW_YET };

static enum line_event run_extended_opcode(struct sci_cursor *cursor, struct sci_line_row *row)
{
    uint64_t length = sci_cursor_leb(cursor);
    uint8_t opcode = length ? sci_cursor_byte(cursor) : 0;
    if (opcode == LINE_SET_ADDRESS)
        row->address = sci_cursor_number(cursor, SCI_MIN(length - 1, sizeof row->address));
    else if (length)
        sci_cursor_skip(cursor, length - 1);
    return opcode == LINE_END_SEQUENCE ? LINE_SEQUENCE_ENDS : LINE_NO_ROW_YET;
}

static enum line_event run_line_opcode(const struct sci_lines *lines, struct sci_cursor *cursor,
                                       struct sci_line_row *row)
{
    uint8_t opcode = sci_cursor_byte(cursor);
    if (opcode >= lines->opcode_base) {
        uint8_t special = opcode - lines->opcode_base;
        row->address += (uint64_t)(special / lines->line_range) * lines->instruction_bytes;
        row->line += (uint32_t)(lines->line_base + special % lines->line_range);
        return LINE_ROW;
    }
    switch (opcode) {
    case LINE_EXTENDED:
        return run_extended_opcode(cursor, row);
    case LINE_COPY:
        return LINE_ROW;
    case LINE_ADVANCE_PC:
        row->address += sci_cursor_leb(cursor) * lines->instruction_bytes;
        break;
    case LINE_ADVANCE_LINE:
        row->line += (uint32_t)sci_cursor_long_leb(cursor, true);
        break;
    case LINE_SET_FILE:
        row->file = (uint32_t)sci_cursor_leb(cursor);
        break;
    case LINE_SET_COLUMN:
        row->column = (uint32_t)sci_cursor_leb(cursor);
        break;
    case LINE_NEGATE_STATEMENT:
        break;
    case LINE_CONSTANT_ADD_PC:
        row->address +=
            (uint64_t)((255 - lines->opcode_base) / lines->line_range) * lines->instruction_bytes;
        break;
    case LINE_FIXED_ADVANCE_PC:
        row->address += sci_cursor_number(cursor, 2);
        break;
    default:
        for (uint8_t left = lines->operand_counts[opcode - 1]; left > 0; left--)
            sci_cursor_leb(cursor);
    }
    return LINE_NO_ROW_YET;
}

static enum line_event next_line_row(const struct sci_lines *lines, struct sci_line_row *row)
{
    if (row->program_bytes_left == 0)
        return LINE_PROGRAM_ENDS;
    struct sci_cursor cursor = {lines->program.end - row->program_bytes_left, lines->program.end};
    enum line_event event = LINE_NO_ROW_YET;
    while (event == LINE_NO_ROW_YET && sci_cursor_left(&cursor) > 0)
        event = run_line_opcode(lines, &cursor, row);
    row->program_bytes_left = (uint32_t)sci_cursor_left(&cursor);
    return event == LINE_NO_ROW_YET || sci_cursor_failed(&cursor) ? LINE_PROGRAM_ENDS : event;
}

static bool add_line_mark(struct sci_dwarf *dwarf, const struct sci_line_row *mark, uint64_t end)
{
    struct sci_store *store = dwarf->store;
    uint32_t index = (uint32_t)store->new_records.count;
    struct sci_line_row *added = sci_store_add(store, &store->new_records, sizeof *added, 1);
    if (added)
        *added = *mark;
    return added && sci_dwarf_add_range(dwarf, &store->new_ranges, mark->address, end, index);
}

/* Returns false if the program has no more. */
static bool mark_line_sequence(struct sci_dwarf *dwarf, const struct sci_lines *lines,
                               uint32_t *program_bytes_left)
{
    struct sci_line_row row = {.file = 1, .line = 1, .program_bytes_left = *program_bytes_left};
    enum line_event event = next_line_row(lines, &row);
    /* The rows of discarded code count up from 0, and may reach the addresses of live code. */
    bool is_live = sci_span_holds(dwarf->code, row.address);
    while (event == LINE_ROW) {
        struct sci_line_row mark = row;
        for (unsigned i = 0; i < ROWS_PER_LINE_MARK && event == LINE_ROW; i++)
            event = next_line_row(lines, &row);
        if (event != LINE_PROGRAM_ENDS && is_live && !add_line_mark(dwarf, &mark, row.address))
            return false;
    }
    *program_bytes_left = row.program_bytes_left;
    return event == LINE_SEQUENCE_ENDS;
}

static struct sci_lines *read_line_table(const struct sci_dwarf_unit *unit)
{
    struct sci_store *store = unit->dwarf->store;
    struct sci_lines *lines = sci_store_take(store, sizeof *lines);
    if (!lines || !sci_lines_read_header(unit, lines))
        return lines;
    store->new_records.count = store->new_ranges.count = 0;
    uint32_t program_bytes_left = (uint32_t)sci_cursor_left(&lines->program);
    while (mark_line_sequence(unit->dwarf, lines, &program_bytes_left))
        continue;
    lines->marks = sci_store_take_records(store, sizeof *lines->marks);
    if (lines->marks)
        lines->mark_ranges = sci_ranges_take(store);
    return lines;
}

/* Functions that the linker folded into one all keep their rows, and the first is the one kept.
 * Strays come from clang, which ends a sequence with each function that another section follows. */
static uint32_t choose_line_mark(const struct sci_dwarf *dwarf, const struct sci_lines *lines,
                                 uint64_t address)
{
    uint32_t first = sci_ranges_least_value(lines->mark_ranges, address, 0), mark = first;
    for (unsigned i = 0; dwarf->has_strays && i < SCI_MAX_RIVALS && mark != SCI_NO_VALUE; i++) {
        struct sci_line_row row = lines->marks[mark];
        while (row.address <= dwarf->symbol.end && next_line_row(lines, &row) == LINE_ROW)
            continue;
        if (row.address == dwarf->symbol.end)
            return mark;
        mark = sci_ranges_least_value(lines->mark_ranges, address, mark + 1);
    }
    return first;
}

bool sci_lines_find(struct sci_dwarf_unit *unit, uint64_t address, struct sci_source_frame *frame)
{
    if (!unit->lines)
        unit->lines = read_line_table(unit);
    const struct sci_lines *lines = unit->lines;
    uint32_t mark = lines ? choose_line_mark(unit->dwarf, lines, address) : SCI_NO_VALUE;
    if (mark == SCI_NO_VALUE)
        return false;
    struct sci_line_row row = lines->marks[mark], next = row;
    while (next_line_row(lines, &next) == LINE_ROW && next.address <= address)
        row = next;
    frame->line = row.line;
    frame->column = row.column;
    sci_lines_set_path(unit, row.file, frame);
    return true;
}
