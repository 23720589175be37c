/* Reads the header of a line table, and puts the paths of its files together. */
#include "symbolize/dwarf/lines.h"

static bool add_line_path(struct sci_store *store, struct sci_line_path path)
{
    struct sci_line_path *added = sci_store_add(store, &store->new_records, sizeof *added, 1);
    if (added)
        *added = path;
    return added != NULL;
}

/* These lists count from 1, so an empty path stands in for number 0. */
static bool read_version_4_paths(struct sci_store *store, struct sci_cursor *cursor, bool are_files)
{
    for (struct sci_line_path path = {0}; add_line_path(store, path);) {
        const char *name = sci_cursor_string(cursor);
        if (!name || !name[0])
            return name != NULL;
        path.name = (struct sci_dwarf_value){(uintptr_t)name, SCI_VALUE_TEXT};
        if (are_files) {
            path.folder_index = sci_cursor_leb(cursor);
            sci_cursor_leb(cursor); /* The file's time. */
            sci_cursor_leb(cursor); /* Its size. */
        }
    }
    return false;
}

static bool read_version_5_paths(struct sci_store *store, struct sci_cursor *cursor,
                                 struct sci_dwarf_format format)
{
    enum { PATH_FIELD = 1, FOLDER_FIELD = 2, MAX_FIELDS = 16 };
    struct {
        uint64_t meaning;
        struct sci_form form;
    } fields[MAX_FIELDS];
    size_t field_count = sci_cursor_byte(cursor);
    if (field_count > MAX_FIELDS)
        return false;
    for (size_t i = 0; i < field_count; i++) {
        fields[i].meaning = sci_cursor_leb(cursor);
        fields[i].form = sci_form_of(sci_cursor_leb(cursor), format);
    }
    for (uint64_t left = sci_cursor_leb(cursor); left > 0; left--) {
        struct sci_line_path path = {0};
        for (size_t i = 0; i < field_count; i++) {
            struct sci_dwarf_value value = sci_form_read(cursor, fields[i].form, format);
            if (fields[i].meaning == PATH_FIELD)
                path.name = value;
            else if (fields[i].meaning == FOLDER_FIELD)
                path.folder_index = value.number;
        }
        if (!path.name.kind || sci_cursor_failed(cursor) || !add_line_path(store, path))
            return false;
    }
    return !sci_cursor_failed(cursor);
}

static bool read_line_paths(struct sci_store *store, struct sci_cursor *cursor,
                            struct sci_lines *lines, bool are_files)
{
    return lines->format.version == 5 ? read_version_5_paths(store, cursor, lines->format)
                                      : read_version_4_paths(store, cursor, are_files);
}

static bool read_folders_and_files(struct sci_store *store, struct sci_cursor *cursor,
                                   struct sci_lines *lines)
{
    store->new_records.count = 0;
    if (!read_line_paths(store, cursor, lines, false))
        return false;
    lines->folder_count = store->new_records.count;
    if (!read_line_paths(store, cursor, lines, true))
        return false;
    lines->paths = sci_store_take_records(store, sizeof *lines->paths);
    lines->file_count = lines->paths ? store->new_records.count - lines->folder_count : 0;
    return lines->paths != NULL;
}

/* Returns a cursor over the table, from just after its length. */
static struct sci_cursor view_line_table(const struct sci_dwarf_unit *unit, uint8_t *offset_bytes)
{
    struct sci_section *section = &unit->dwarf->sections[SCI_DEBUG_LINE];
    uint64_t offset = unit->line_table.number;
    struct sci_cursor cursor = sci_section_view(section, offset, 12);
    uint64_t length = sci_cursor_length(&cursor, offset_bytes);
    return sci_section_view(section, offset + (*offset_bytes == 8 ? 12 : 4), length);
}

bool sci_lines_read_header(const struct sci_dwarf_unit *unit, struct sci_lines *lines)
{
    if (unit->line_table.kind != SCI_VALUE_NUMBER)
        return false;
    lines->format = unit->format;
    struct sci_cursor cursor = view_line_table(unit, &lines->format.offset_bytes);
    uint64_t version = sci_cursor_number(&cursor, 2);
    lines->format.version = (uint8_t)version;
    if (version == 5)
        sci_cursor_skip(&cursor, 2); /* The sizes of an address and of a segment. */
    uint64_t header_bytes = sci_cursor_number(&cursor, lines->format.offset_bytes);
    lines->program = cursor;
    sci_cursor_skip(&lines->program, header_bytes);

    lines->instruction_bytes = sci_cursor_byte(&cursor);
    uint64_t operations_per_instruction = version >= 4 ? sci_cursor_number(&cursor, 1) : 1;
    sci_cursor_skip(&cursor, 1); /* Whether rows begin as statements. */
    lines->line_base = (int8_t)sci_cursor_number(&cursor, 1);
    lines->line_range = (uint8_t)sci_cursor_number(&cursor, 1);
    lines->opcode_base = (uint8_t)sci_cursor_number(&cursor, 1);
    lines->operand_counts = cursor.at;
    sci_cursor_skip(&cursor, lines->opcode_base - 1u);
    return version >= 2 && version <= 5 && operations_per_instruction <= 1 && lines->line_range &&
           lines->opcode_base && read_folders_and_files(unit->dwarf->store, &cursor, lines);
}

/* Returns false if there is such a part, and it cannot be read. */
static bool read_path_part(const struct sci_dwarf_unit *unit, struct sci_dwarf_value value,
                           const char **part)
{
    *part = sci_unit_string(unit, value);
    return *part || !value.kind;
}

void sci_lines_set_path(const struct sci_dwarf_unit *unit, uint64_t file,
                        struct sci_source_frame *frame)
{
    const struct sci_lines *lines = unit->lines;
    if (!lines || file >= lines->file_count)
        return;
    const struct sci_line_path *path = &lines->paths[lines->folder_count + file];
    const char *name = sci_unit_string(unit, path->name), *folder = NULL, *root = NULL;
    if (!name)
        return;
    /* Part of a path would name another file. */
    if (name[0] != '/' && (path->folder_index >= lines->folder_count ||
                           !read_path_part(unit, lines->paths[path->folder_index].name, &folder)))
        return;
    /* From version 5, folder 0 is itself the one that the compiler ran in. */
    bool is_whole = name[0] == '/' || (folder && (folder[0] == '/' || path->folder_index == 0));
    if (!is_whole && !read_path_part(unit, unit->folder, &root))
        return;
    frame->path[0] = root;
    frame->path[1] = folder;
    frame->path[2] = name;
}
