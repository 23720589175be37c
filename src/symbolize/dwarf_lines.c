/* Reads a unit's line table (DWARF 5, section 6.2): a header that lists folders and files, and a
 * program that generates the rows. The program is run once, and only a row now and then is kept,
 * as a mark to run on from. */
#include "base/bytes.h"
#include "symbolize/dwarf.h"

/* ---- The header ---- */

/* A folder or a file. */
struct line_path {
    struct sci_dwarf_value name;
    uint64_t folder_index;
};

struct line_header {
    /* It has no ranges. Its records are the folders and then the files, each counted from 0. */
    struct sci_range_table paths;
    size_t folder_count;

    uint32_t program_offset, end; /* In .debug_line. Both are 0 if the header is corrupt. */
    uint8_t minimum_instruction_length, line_range, opcode_base;
    int8_t line_base;
    uint8_t standard_opcode_lengths[UINT8_MAX];
};

struct header_reader {
    struct sci_cache *cache;
    struct sci_cursor cursor;
    struct sci_dwarf_format format;
    uintptr_t section_start; /* The address that offset 0 would have. */
};

/* A cached item must not point into another, so a pointer to text becomes an offset. */
static bool add_line_path(struct header_reader *reader, struct line_path path)
{
    if (path.name.kind == SCI_VALUE_STRING)
        path.name = (struct sci_dwarf_value){path.name.number - reader->section_start,
                                             SCI_VALUE_LINE_TABLE_OFFSET};
    return sci_table_add_record(reader->cache, &path, sizeof path) != SCI_NO_VALUE;
}

/* These lists count from 1, so an empty path stands in for number 0. */
static bool read_version_4_paths(struct header_reader *reader, bool are_files)
{
    for (struct line_path path = {0}; add_line_path(reader, path);) {
        const char *name = sci_cursor_string(&reader->cursor);
        if (!name || !name[0])
            return name != NULL;
        path.name = (struct sci_dwarf_value){(uintptr_t)name, SCI_VALUE_STRING};
        if (are_files) {
            path.folder_index = sci_cursor_leb(&reader->cursor);
            sci_cursor_leb(&reader->cursor); /* The file's time. */
            sci_cursor_leb(&reader->cursor); /* Its size. */
        }
    }
    return false;
}

static bool read_version_5_paths(struct header_reader *reader)
{
    enum { MAX_FIELDS = 16 };
    struct {
        uint64_t content_type, form;
    } fields[MAX_FIELDS];
    struct sci_cursor *cursor = &reader->cursor;
    size_t field_count = sci_cursor_byte(cursor);
    if (field_count > MAX_FIELDS)
        return false;
    for (size_t i = 0; i < field_count; i++) {
        fields[i].content_type = sci_cursor_leb(cursor);
        fields[i].form = sci_cursor_leb(cursor);
    }
    for (uint64_t left = sci_cursor_leb(cursor); left > 0; left--) {
        struct line_path path = {0};
        for (size_t i = 0; i < field_count; i++) {
            struct sci_dwarf_value value = sci_read_form(cursor, fields[i].form, reader->format);
            if (fields[i].content_type == DW_LNCT_path)
                path.name = value;
            else if (fields[i].content_type == DW_LNCT_directory_index)
                path.folder_index = value.number;
        }
        if (!path.name.kind || sci_cursor_failed(cursor) || !add_line_path(reader, path))
            return false;
    }
    return !sci_cursor_failed(cursor);
}

static bool read_line_paths(struct header_reader *reader, bool are_files)
{
    return reader->format.version == 5 ? read_version_5_paths(reader)
                                       : read_version_4_paths(reader, are_files);
}

/* Reads as far as header_length, and leaves the reader's cursor over the rest of the header. */
static bool locate_line_program(struct sci_section *section, uint64_t offset,
                                struct header_reader *reader, struct line_header *header)
{
    enum { MAX_OPENING_BYTES = 24 };
    struct sci_cursor cursor = sci_section_view(section, offset, MAX_OPENING_BYTES);
    const uint8_t *start = cursor.at;
    uint64_t length = sci_cursor_length(&cursor, &reader->format.offset_bytes);
    uint64_t after_length = offset + (reader->format.offset_bytes == 8 ? 12 : 4);
    uint64_t version = sci_cursor_number(&cursor, 2);
    if (version == 5)
        sci_cursor_skip(&cursor, 2); /* address_size and segment_selector_size. */
    uint64_t header_length = sci_cursor_number(&cursor, reader->format.offset_bytes);
    if (sci_cursor_failed(&cursor) || version < 2 || version > 5)
        return false;
    uint64_t rest = offset + (uint64_t)(cursor.at - start);
    uint64_t end = after_length + SCI_MIN(length, section->size - after_length);
    if (rest > end || header_length > end - rest)
        return false;
    reader->format.version = (uint8_t)version;
    reader->cursor = sci_section_stream(section, rest, header_length);
    reader->section_start = (uintptr_t)reader->cursor.at - rest;
    header->program_offset = (uint32_t)(rest + header_length);
    header->end = (uint32_t)end;
    return true;
}

/* Leaves the paths in the table being built. */
static bool read_line_header(const struct sci_unit *unit, struct line_header *header)
{
    struct header_reader reader = {.cache = unit->file->cache};
    struct sci_cursor *cursor = &reader.cursor;
    if (!locate_line_program(&unit->file->sections[SCI_DEBUG_LINE], unit->stmt_list.number, &reader,
                             header))
        return false;
    header->minimum_instruction_length = sci_cursor_byte(cursor);
    uint8_t operations_per_instruction = reader.format.version >= 4 ? sci_cursor_byte(cursor) : 1;
    sci_cursor_skip(cursor, 1); /* default_is_stmt. */
    header->line_base = (int8_t)sci_cursor_byte(cursor);
    header->line_range = sci_cursor_byte(cursor);
    header->opcode_base = sci_cursor_byte(cursor);
    for (size_t opcode = 1; opcode < header->opcode_base; opcode++)
        header->standard_opcode_lengths[opcode] = sci_cursor_byte(cursor);
    if (operations_per_instruction > 1 || !header->line_range || !header->opcode_base ||
        !read_line_paths(&reader, false))
        return false;
    header->folder_count = reader.cache->scratch[SCI_SCRATCH_RECORDS].count;
    return read_line_paths(&reader, true);
}

/* Returns NULL if the unit has no sound table. */
static const struct line_header *line_header_of(const struct sci_unit *unit)
{
    if (unit->stmt_list.kind != SCI_VALUE_NUMBER)
        return NULL;
    struct sci_cache *cache = unit->file->cache;
    struct sci_cache_key key = {SCI_CACHED_LINE_HEADER, unit->file->serial, unit->stmt_list.number};
    struct line_header *kept = sci_cache_find(cache, key);
    if (!kept) {
        struct line_header header = {0};
        sci_table_begin(cache);
        bool is_sound = read_line_header(unit, &header);
        kept = sci_table_take(cache, key, sizeof *kept, sizeof(struct line_path));
        if (kept && is_sound) {
            header.paths = kept->paths;
            *kept = header;
        }
        sci_cache_publish(cache, kept);
    }
    return kept && kept->end ? kept : NULL;
}

/* Returns false if there is such a part, and it cannot be read. */
static bool read_path_part(const struct sci_unit *unit, struct sci_dwarf_value value,
                           const char **part)
{
    *part = sci_unit_string(unit, value);
    return *part || !value.kind;
}

void sci_set_source_path(const struct sci_unit *unit, uint64_t file, struct sci_source_frame *frame)
{
    const struct line_header *header = line_header_of(unit);
    if (!header || file >= header->paths.record_count - header->folder_count)
        return;
    const struct line_path *folders = header->paths.records;
    const struct line_path *path = &folders[header->folder_count + file];
    const char *name = sci_unit_string(unit, path->name), *folder = NULL, *root = NULL;
    if (!name)
        return;
    /* Part of a path would name another file. */
    if (name[0] != '/' && (path->folder_index >= header->folder_count ||
                           !read_path_part(unit, folders[path->folder_index].name, &folder)))
        return;
    /* From version 5, folder 0 is itself the one that the compiler ran in. */
    bool is_whole = name[0] == '/' || (folder && (folder[0] == '/' || path->folder_index == 0));
    if (!is_whole && !read_path_part(unit, unit->comp_dir, &root))
        return;
    frame->path[0] = root;
    frame->path[1] = folder;
    frame->path[2] = name;
}

/* ---- The program ---- */

struct line_row {
    uint64_t address;
    uint32_t file, line, column;
};

enum line_event { LINE_NO_ROW_YET, LINE_ROW, LINE_SEQUENCE_ENDS, LINE_PROGRAM_ENDS };

SCI_INLINE enum line_event run_extended_opcode(struct sci_cursor operands, struct line_row *row)
{
    uint8_t opcode = sci_cursor_byte(&operands);
    if (opcode == DW_LNE_set_address)
        row->address = sci_cursor_number(&operands, sci_cursor_left(&operands));
    return opcode == DW_LNE_end_sequence ? LINE_SEQUENCE_ENDS : LINE_NO_ROW_YET;
}

static void advance_by_special_opcode(const struct line_header *header, uint8_t opcode,
                                      struct line_row *row)
{
    uint8_t adjusted = opcode - header->opcode_base;
    row->address += (uint64_t)(adjusted / header->line_range) * header->minimum_instruction_length;
}

SCI_INLINE enum line_event run_line_opcode(const struct line_header *header,
                                           struct sci_cursor *cursor, struct line_row *row)
{
    uint8_t opcode = sci_cursor_byte(cursor);
    if (opcode >= header->opcode_base) {
        uint8_t adjusted = opcode - header->opcode_base;
        advance_by_special_opcode(header, opcode, row);
        row->line += (uint32_t)(header->line_base + adjusted % header->line_range);
        return LINE_ROW;
    }
    /* Most rows have this one, and a branch is better predicted than the switch's jump. */
    if (SCI_LIKELY(opcode == DW_LNS_set_column)) {
        row->column = (uint32_t)sci_cursor_leb(cursor);
        return LINE_NO_ROW_YET;
    }
    switch (opcode) {
    case DW_LNS_extended_op:
        return run_extended_opcode(sci_cursor_block(cursor), row);
    case DW_LNS_copy:
        return LINE_ROW;
    case DW_LNS_advance_pc:
        row->address += sci_cursor_leb(cursor) * header->minimum_instruction_length;
        break;
    case DW_LNS_advance_line:
        row->line += (uint32_t)sci_cursor_signed_leb(cursor);
        break;
    case DW_LNS_set_file:
        row->file = (uint32_t)sci_cursor_leb(cursor);
        break;
    case DW_LNS_negate_stmt:
        break;
    case DW_LNS_const_add_pc:
        advance_by_special_opcode(header, UINT8_MAX, row);
        break;
    case DW_LNS_fixed_advance_pc:
        row->address += sci_cursor_number(cursor, sizeof(uint16_t));
        break;
    default:
        for (uint8_t left = header->standard_opcode_lengths[opcode]; left > 0; left--)
            sci_cursor_leb(cursor);
    }
    return LINE_NO_ROW_YET;
}

SCI_INLINE enum line_event next_line_row(const struct line_header *header,
                                         struct sci_cursor *program, struct line_row *row)
{
    enum line_event event = LINE_NO_ROW_YET;
    while (event == LINE_NO_ROW_YET && sci_cursor_left(program) > 0)
        event = run_line_opcode(header, program, row);
    return event == LINE_NO_ROW_YET || sci_cursor_failed(program) ? LINE_PROGRAM_ENDS : event;
}

/* ---- Marks ---- */

enum { ROWS_PER_LINE_MARK = 32 };

struct line_mark {
    struct line_row row;
    uint32_t offset, size; /* Of the part of the program that goes on to the next mark. */
    uint64_t sequence_end;
};

/* Adds the marks of one sequence of rows. Returns false if the program has no more. */
static bool mark_line_sequence(const struct sci_dwarf_query *query,
                               const struct line_header *header, struct sci_cursor *rest)
{
    struct sci_cache *cache = query->file->cache;
    struct sci_array *marks = &cache->scratch[SCI_SCRATCH_RECORDS];
    size_t first = marks->count;
    struct sci_cursor program = *rest; /* A copy can stay in registers. */
    struct line_row row = {.file = 1, .line = 1};
    enum line_event event = next_line_row(header, &program, &row);
    /* The rows of discarded code count up from 0, and may reach the addresses of live code. */
    bool is_live = sci_span_holds(query->file->code, row.address);
    while (event == LINE_ROW) {
        size_t left = sci_cursor_left(&program);
        struct line_mark mark = {.row = row, .offset = header->end - (uint32_t)left};
        for (unsigned i = 0; i < ROWS_PER_LINE_MARK && event == LINE_ROW; i++)
            event = next_line_row(header, &program, &row);
        if (event == LINE_PROGRAM_ENDS || !is_live)
            continue;
        mark.size = (uint32_t)(left - sci_cursor_left(&program));
        uint32_t index = sci_table_add_record(cache, &mark, sizeof mark);
        if (index == SCI_NO_VALUE ||
            !sci_add_live_range(query, mark.row.address, row.address, index))
            return false;
    }
    for (size_t i = first; i < marks->count; i++)
        ((struct line_mark *)marks->items)[i].sequence_end = row.address;
    *rest = program;
    return event == LINE_SEQUENCE_ENDS;
}

static const struct sci_range_table *line_marks_of(const struct sci_unit *unit,
                                                   const struct line_header *header)
{
    struct sci_cache *cache = unit->file->cache;
    struct sci_cache_key key = {SCI_CACHED_LINE_MARKS, unit->file->serial, unit->stmt_list.number};
    struct sci_range_table *marks = sci_cache_find(cache, key);
    if (marks)
        return marks;
    struct sci_cursor program =
        sci_section_stream(&unit->file->sections[SCI_DEBUG_LINE], header->program_offset,
                           header->end - header->program_offset);
    sci_table_begin(cache);
    while (mark_line_sequence(unit->query, header, &program))
        continue;
    marks = sci_table_take(cache, key, sizeof *marks, sizeof(struct line_mark));
    return sci_cache_publish(cache, marks);
}

/* Functions that the linker folded into one all keep their rows, and the first is the one kept.
 * Strays come from clang, which ends a sequence with each function that another section follows. */
static const struct line_mark *choose_line_mark(const struct sci_dwarf_query *query,
                                                const struct sci_range_table *table)
{
    const struct line_mark *marks = table->records;
    uint32_t first = sci_least_value_at(table, query->address, 0), index = first;
    for (unsigned i = 0; query->has_strays && i < SCI_MAX_CLAIMS && index != SCI_NO_VALUE; i++) {
        if (marks[index].sequence_end == query->symbol.end)
            return &marks[index];
        index = sci_least_value_at(table, query->address, index + 1);
    }
    return first == SCI_NO_VALUE ? NULL : &marks[first];
}

bool sci_find_line(const struct sci_unit *unit, struct sci_source_frame *frame)
{
    const struct line_header *header = line_header_of(unit);
    const struct sci_range_table *marks = header ? line_marks_of(unit, header) : NULL;
    const struct line_mark *mark = marks ? choose_line_mark(unit->query, marks) : NULL;
    if (!mark)
        return false;
    struct sci_cursor program =
        sci_section_view(&unit->file->sections[SCI_DEBUG_LINE], mark->offset, mark->size);
    struct line_row row = mark->row, next = row;
    while (next_line_row(header, &program, &next) == LINE_ROW &&
           next.address <= unit->query->address)
        row = next;
    frame->line = row.line;
    frame->column = row.column;
    sci_set_source_path(unit, row.file, frame);
    return true;
}
