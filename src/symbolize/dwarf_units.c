/* Finds the unit that holds an address or an entry, and the split unit of a skeleton. */
#include "symbolize/dwarf.h"

/* ---- Headers (DWARF 5, section 7.5.1) ---- */

enum { MAX_UNIT_HEADER_BYTES = 32, MAX_INITIAL_LENGTH_BYTES = 12 };

/* Returns the offset after the unit, or other table, whose length is at `offset`, or returns 0. */
static uint32_t end_of_unit(struct sci_section *section, uint64_t offset)
{
    uint8_t bytes[MAX_INITIAL_LENGTH_BYTES], offset_bytes;
    if (!sci_section_peek(section, offset, bytes, sizeof bytes) ||
        !sci_cache_spend(section->file->cache, sizeof bytes))
        return 0;
    struct sci_cursor cursor = {bytes, bytes + sizeof bytes};
    uint64_t length = sci_cursor_length(&cursor, &offset_bytes);
    uint64_t start = offset + (uint64_t)(cursor.at - bytes);
    return length > 0 && length <= section->size - start ? (uint32_t)(start + length) : 0;
}

/* The offset of its abbreviations counts from `abbreviations_origin`. */
static bool read_unit_header(struct sci_unit *unit, uint64_t abbreviations_origin)
{
    struct sci_section *info = &unit->file->sections[SCI_DEBUG_INFO];
    struct sci_cursor cursor = sci_section_view(info, unit->offset, MAX_UNIT_HEADER_BYTES);
    const uint8_t *start = cursor.at;
    uint64_t length = sci_cursor_length(&cursor, &unit->format.offset_bytes);
    uint64_t end = unit->offset + (unit->format.offset_bytes == 8 ? 12u : 4u) + length;
    uint64_t version = sci_cursor_number(&cursor, 2);
    uint8_t type = version == 5 ? sci_cursor_byte(&cursor) : DW_UT_compile;
    uint8_t address_bytes = version == 5 ? sci_cursor_byte(&cursor) : 0;
    uint64_t abbreviations = sci_cursor_number(&cursor, unit->format.offset_bytes);
    if (version < 5)
        address_bytes = sci_cursor_byte(&cursor);
    bool has_id = type == DW_UT_skeleton || type == DW_UT_split_compile;
    if (has_id)
        unit->dwo_id = sci_cursor_number(&cursor, sizeof unit->dwo_id);
    if (sci_cursor_failed(&cursor) || length > info->size || end > info->size || version < 2 ||
        version > 5 || address_bytes != SCI_DWARF_ADDRESS_BYTES ||
        !(has_id || type == DW_UT_compile || type == DW_UT_partial))
        return false;
    unit->format.version = (uint8_t)version;
    unit->root_offset = unit->offset + (uint32_t)(cursor.at - start);
    unit->end = (uint32_t)end;
    unit->abbreviations_offset = abbreviations_origin + abbreviations;
    unit->abbreviations =
        sci_abbreviations_at(unit->file, unit->abbreviations_offset, unit->format);
    return unit->abbreviations != NULL;
}

static bool read_unit_root(struct sci_unit *unit, struct sci_entry *root)
{
    if (!sci_entry_at(unit, unit->root_offset, root))
        return false;
    if (unit->format.version < 5)
        unit->dwo_id = sci_entry_value(root, SCI_AT_DWO_ID).number;
    unit->str_offsets_base = sci_entry_value(root, SCI_AT_STR_OFFSETS_BASE);
    unit->addr_base = sci_entry_value(root, SCI_AT_ADDR_BASE);
    unit->rnglists_base = sci_entry_value(root, SCI_AT_RNGLISTS_BASE);
    unit->stmt_list = sci_entry_value(root, SCI_AT_STMT_LIST);
    unit->comp_dir = sci_entry_value(root, SCI_AT_COMP_DIR);
    unit->dwo_name = sci_entry_value(root, SCI_AT_DWO_NAME);
    return true;
}

static bool read_unit(struct sci_unit *unit, struct sci_entry *root)
{
    if (!read_unit_header(unit, 0) || !read_unit_root(unit, root))
        return false;
    struct sci_dwarf_value base = sci_entry_value(root, SCI_AT_LOW_PC);
    return !base.kind || sci_unit_address(unit, base, &unit->base_address);
}

bool sci_unit_at(const struct sci_dwarf_query *query, struct sci_elf_object *file, uint64_t offset,
                 struct sci_unit *unit)
{
    /* The pointers in the cached copy are stale, and are set anew. */
    struct sci_cache_key key = {SCI_CACHED_UNIT, file->serial, offset};
    struct sci_unit *cached = sci_cache_find(file->cache, key);
    *unit = cached ? *cached : (struct sci_unit){.offset = (uint32_t)offset};
    unit->query = query;
    unit->file = file;
    if (cached) {
        unit->abbreviations = sci_abbreviations_at(file, unit->abbreviations_offset, unit->format);
        return unit->abbreviations != NULL;
    }
    struct sci_entry root;
    if (!read_unit(unit, &root))
        return false;
    bool points_to_text =
        unit->comp_dir.kind == SCI_VALUE_STRING || unit->dwo_name.kind == SCI_VALUE_STRING;
    cached = points_to_text ? NULL : sci_cache_take(file->cache, key, sizeof *cached);
    if (cached)
        *cached = *unit;
    sci_cache_publish(file->cache, cached);
    return true;
}

/* ---- Batches ----
 * Units can only be found one after another. They are indexed a batch at a time, and only as far
 * as a lookup needs. Each batch leads to the next. */

struct unit_batch {
    struct sci_range_table table; /* A value is a unit's offset. */
    uint32_t next;                /* The first unit after it, or 0 if there is none. */
};

/* Adds the ranges for the unit from `offset` to `end` to the table being built. */
typedef void unit_indexer(const struct sci_dwarf_query *query, uint32_t offset, uint32_t end);

/* Batches grow with the offset, so that they are few, and yet little is read in vain. */
static uint64_t end_of_batch(uint64_t first)
{
    enum { SMALLEST_BATCH_BYTES = 64 << 10, LARGEST_BATCH_BYTES = 32 << 20 };
    return first + SCI_MIN(SCI_MAX(first / 4, SMALLEST_BATCH_BYTES), LARGEST_BATCH_BYTES);
}

static const struct unit_batch *batch_of_units(const struct sci_dwarf_query *query,
                                               struct sci_elf_object *file, enum sci_cached kind,
                                               uint32_t first, unit_indexer *index_unit)
{
    struct sci_cache_key key = {kind, file->serial, first};
    struct unit_batch *batch = sci_cache_find(file->cache, key);
    if (batch)
        return batch;
    sci_table_begin(file->cache);
    uint32_t offset = first;
    do {
        uint32_t end = end_of_unit(&file->sections[SCI_DEBUG_INFO], offset);
        if (end)
            index_unit(query, offset, end);
        offset = end;
    } while (offset && offset < end_of_batch(first) && file->cache->trouble == SC_OK);
    batch = sci_table_take(file->cache, key, sizeof *batch, 0);
    if (batch)
        batch->next = offset;
    return sci_cache_publish(file->cache, batch);
}

static void index_unit_extent(const struct sci_dwarf_query *query, uint32_t offset, uint32_t end)
{
    sci_table_add_range(query->file->cache, offset, end, offset);
}

bool sci_unit_holding(const struct sci_dwarf_query *query, struct sci_elf_object *file,
                      uint64_t offset, struct sci_unit *unit)
{
    const struct unit_batch *batch;
    uint32_t first = 0;
    do {
        batch = batch_of_units(query, file, SCI_CACHED_UNIT_EXTENTS, first, index_unit_extent);
        first = batch ? batch->next : 0;
    } while (first && first <= offset);
    const struct sci_range *extent = batch ? sci_range_holding(&batch->table, offset) : NULL;
    return extent && sci_unit_at(query, file, extent->value, unit);
}

/* ---- By address ----
 * .debug_aranges lists the units that gcc made. Any others are scanned for the ranges in their
 * first entry. */

/* Reads one unit's set of ranges (DWARF 5, section 6.1.2). */
static bool add_listed_unit(const struct sci_dwarf_query *query, struct sci_cursor set)
{
    enum { RANGE_BYTES = 2 * SCI_DWARF_ADDRESS_BYTES };
    uint8_t offset_bytes;
    sci_cursor_length(&set, &offset_bytes);
    uint64_t version = sci_cursor_number(&set, 2);
    uint64_t offset = sci_cursor_number(&set, offset_bytes);
    uint8_t address_bytes = sci_cursor_byte(&set), segment_bytes = sci_cursor_byte(&set);
    if (version != 2 || address_bytes != SCI_DWARF_ADDRESS_BYTES || segment_bytes ||
        offset >= UINT32_MAX)
        return true;
    uint32_t unit = (uint32_t)offset;
    sci_cursor_skip(&set, offset_bytes == 8 ? 8 : 4); /* To a multiple of a range's size. */
    while (sci_cursor_left(&set) >= RANGE_BYTES) {
        uint64_t low = sci_cursor_number(&set, SCI_DWARF_ADDRESS_BYTES);
        uint64_t high = low + sci_cursor_number(&set, SCI_DWARF_ADDRESS_BYTES);
        if (!sci_add_live_range(query, low, high, unit))
            return false;
    }
    return sci_table_add_record(query->file->cache, &unit, sizeof unit) != SCI_NO_VALUE;
}

/* The table's records are the offsets of the units, in the order in which they are listed. */
static const struct sci_range_table *listed_units(const struct sci_dwarf_query *query)
{
    struct sci_elf_object *file = query->file;
    struct sci_cache_key key = {SCI_CACHED_LISTED_UNITS, file->serial, 0};
    struct sci_range_table *table = sci_cache_find(file->cache, key);
    if (table)
        return table;
    struct sci_section *sets = &file->sections[SCI_DEBUG_ARANGES];
    sci_table_begin(file->cache);
    for (uint32_t offset = 0, end; (end = end_of_unit(sets, offset)) != 0; offset = end) {
        if (!add_listed_unit(query, sci_section_stream(sets, offset, end - offset)))
            break;
    }
    table = sci_table_take(file->cache, key, sizeof *table, sizeof(uint32_t));
    return sci_cache_publish(file->cache, table);
}

/* Linkers list units in order. If one did not, a listed unit is merely scanned too. */
static bool unit_is_listed(const struct sci_range_table *listed, uint32_t offset)
{
    const uint32_t *unit = listed->records;
    for (size_t count = listed->record_count; count > 1; count -= count / 2)
        unit += unit[count / 2] <= offset ? count / 2 : 0;
    return listed->record_count > 0 && *unit == offset;
}

static void index_unlisted_unit(const struct sci_dwarf_query *query, uint32_t offset, uint32_t end)
{
    (void)end;
    struct sci_unit unit = {.query = query, .file = query->file, .offset = offset};
    struct sci_entry root;
    /* The caller has pinned the list, so this builds no other table. */
    if (!unit_is_listed(listed_units(query), offset) && read_unit(&unit, &root))
        sci_add_entry_ranges(&unit, &root, offset);
    sci_cache_unpin_contents(query->file->cache);
}

uint32_t sci_dwarf_next_claim(const struct sci_dwarf_query *query, uint32_t floor)
{
    struct sci_elf_object *file = query->file;
    const struct sci_range_table *listed =
        sci_span_holds(file->code, query->address) ? listed_units(query) : NULL;
    if (!listed || file->cache->trouble != SC_OK)
        return SCI_NO_VALUE;
    uint32_t first = 0, claim = sci_least_value_at(listed, query->address, floor);
    if (claim != SCI_NO_VALUE || sci_range_holding(listed, query->address))
        return claim;
    do {
        const struct unit_batch *batch =
            batch_of_units(query, file, SCI_CACHED_SCANNED_UNITS, first, index_unlisted_unit);
        if (batch)
            claim = sci_least_value_at(&batch->table, query->address, floor);
        first = batch ? batch->next : 0;
    } while (first && claim == SCI_NO_VALUE);
    return claim;
}

/* ---- Split units (DWARF 5, sections 3.1.3 and 7.3.5, and GNU's forerunner for version 4) ---- */

/* Where a unit's part of each section starts. In a .dwo file, all but the first are 0. */
struct contributions {
    uint32_t info, abbrev, str_offsets, rnglists;
};

struct split_search {
    const struct sci_unit *skeleton;
    struct sci_unit *split;
};

/* Returns 0 past the end. */
static uint64_t number_in_section(struct sci_section *section, uint64_t offset, size_t size)
{
    struct sci_cursor cursor = sci_section_view(section, offset, size);
    return sci_cursor_number(&cursor, size);
}

static bool open_split_unit(const struct split_search *search, struct sci_elf_object *file,
                            struct contributions at)
{
    const struct sci_unit *skeleton = search->skeleton;
    struct sci_unit *split = search->split;
    *split = (struct sci_unit){
        .query = skeleton->query, .file = file, .offset = at.info, .is_split = true};
    struct sci_entry root;
    if (!read_unit_header(split, at.abbrev) || !read_unit_root(split, &root) ||
        split->dwo_id != skeleton->dwo_id)
        return false;
    split->base_address = skeleton->base_address;
    split->addr_base = skeleton->addr_base;
    split->str_offsets_base = (struct sci_dwarf_value){at.str_offsets, SCI_VALUE_NUMBER};
    if (split->format.version < 5) {
        split->ranges_origin = skeleton->rnglists_base.number;
        return true;
    }
    /* gcc 8 leaves out the header of the string offsets, so they start with an offset of 0 where
     * a length should be. Each name would be another's. */
    uint64_t start = number_in_section(&file->sections[SCI_DEBUG_STR_OFFSETS], at.str_offsets, 8);
    if (start != 0 && (uint32_t)start == 0)
        return false;
    /* No attribute says where its tables start. Each follows a header, which begins with a length.
     */
    enum { REST_OF_STR_OFFSETS_HEADER = 4, REST_OF_RNGLISTS_HEADER = 8 };
    uint64_t length_bytes = split->format.offset_bytes == 8 ? 12 : 4;
    split->str_offsets_base.number += length_bytes + REST_OF_STR_OFFSETS_HEADER;
    split->rnglists_base = (struct sci_dwarf_value){
        at.rnglists + length_bytes + REST_OF_RNGLISTS_HEADER, SCI_VALUE_NUMBER};
    split->ranges_origin = at.rnglists;
    return true;
}

/* A package's index is a header, a hash table of ids, the row for each slot of that, a row that
 * names the columns, and the rows of offsets. */
static bool find_contributions(struct sci_section *index, uint64_t id, struct contributions *at)
{
    enum { WORD = 4, COLUMN_COUNT_AT = 4, SLOT_COUNT_AT = 12, HEADER_BYTES = 16, MAX_COLUMNS = 16 };
    uint64_t version = number_in_section(index, 0, WORD);
    uint64_t column_count = number_in_section(index, COLUMN_COUNT_AT, WORD);
    uint64_t slot_count = number_in_section(index, SLOT_COUNT_AT, WORD), mask = slot_count - 1;
    uint64_t rows_at = HEADER_BYTES + slot_count * sizeof id,
             columns_at = rows_at + slot_count * WORD;
    if ((version != 2 && version != 5) || column_count > MAX_COLUMNS || columns_at > index->size)
        return false;
    uint64_t slot = id & mask, step = (id >> 32 & mask) | 1, row;
    for (uint64_t left = slot_count;; left--, slot = (slot + step) & mask) {
        row = left ? number_in_section(index, rows_at + slot * WORD, WORD) : 0;
        if (row == 0)
            return false;
        if (number_in_section(index, HEADER_BYTES + slot * sizeof id, sizeof id) == id)
            break;
    }
    *at = (struct contributions){0};
    for (uint64_t column = 0; column < column_count; column++) {
        uint64_t section = number_in_section(index, columns_at + column * WORD, WORD);
        uint32_t offset = (uint32_t)number_in_section(
            index, columns_at + (row * column_count + column) * WORD, WORD);
        if (section == DW_SECT_INFO)
            at->info = offset;
        else if (section == DW_SECT_ABBREV)
            at->abbrev = offset;
        else if (section == DW_SECT_STR_OFFSETS)
            at->str_offsets = offset;
        else if (section == DW_SECT_RNGLISTS && version == 5)
            at->rnglists = offset;
    }
    return true;
}

/* Type units may come first, and gcc gives each a section of its own. */
static bool find_unit_in_dwo(struct sci_elf_object *file, void *search)
{
    do {
        struct contributions at = {0};
        do {
            if (open_split_unit(search, file, at))
                return true;
            at.info = end_of_unit(&file->sections[SCI_DEBUG_INFO], at.info);
        } while (at.info);
    } while (file->cache->trouble == SC_OK && sci_elf_object_next_section(file, SCI_DEBUG_INFO));
    return false;
}

bool sci_split_unit_of(const struct sci_unit *skeleton, struct sci_unit *split)
{
    const struct sci_binary *binary = skeleton->query->binary;
    struct split_search search = {skeleton, split};
    struct contributions at;
    struct sci_elf_object *file = sci_package_file(binary, skeleton->file);
    if (file && find_contributions(&file->sections[SCI_DEBUG_CU_INDEX], skeleton->dwo_id, &at) &&
        open_split_unit(&search, file, at))
        return true;
    struct sci_split_link link = {
        .unit_offset = skeleton->offset,
        .folder = sci_unit_string(skeleton, skeleton->comp_dir),
        .name = sci_unit_string(skeleton, skeleton->dwo_name),
        .belongs = find_unit_in_dwo,
        .context = &search,
    };
    file = link.name ? sci_split_file(binary, skeleton->file, &link) : NULL;
    return file && find_unit_in_dwo(file, &search);
}
