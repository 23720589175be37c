/* Follows the values of attributes into the sections of addresses, strings and ranges. */
#include "base/bytes.h"
#include "symbolize/dwarf.h"

/* ---- Addresses and strings (DWARF 5, sections 7.26 and 7.27) ---- */

/* Replaces an index into a table of numbers with the item there. */
static bool read_table_item(struct sci_section *section, struct sci_dwarf_value base,
                            size_t item_bytes, uint64_t *number)
{
    if (base.kind != SCI_VALUE_NUMBER || base.number > UINT32_MAX || *number > UINT32_MAX)
        return false;
    struct sci_cursor cursor =
        sci_section_view(section, base.number + *number * item_bytes, item_bytes);
    *number = sci_cursor_number(&cursor, item_bytes);
    return !sci_cursor_failed(&cursor);
}

/* Addresses need relocating, so a split unit leaves them with its skeleton. */
static struct sci_elf_object *file_with_addresses(const struct sci_unit *unit)
{
    return unit->is_split ? unit->query->file : unit->file;
}

bool sci_unit_address(const struct sci_unit *unit, struct sci_dwarf_value value, uint64_t *address)
{
    *address = value.number;
    if (value.kind == SCI_VALUE_ADDRESS_INDEX)
        return read_table_item(&file_with_addresses(unit)->sections[SCI_DEBUG_ADDR],
                               unit->addr_base, SCI_DWARF_ADDRESS_BYTES, address);
    return value.kind == SCI_VALUE_ADDRESS;
}

const char *sci_unit_string(const struct sci_unit *unit, struct sci_dwarf_value value)
{
    struct sci_elf_object *file = unit->file;
    switch (value.kind) {
    case SCI_VALUE_STRING:
        return (const char *)(uintptr_t)value.number;
    case SCI_VALUE_STRING_OFFSET:
        break;
    case SCI_VALUE_STRING_INDEX:
        if (!read_table_item(&file->sections[SCI_DEBUG_STR_OFFSETS], unit->str_offsets_base,
                             unit->format.offset_bytes, &value.number))
            return NULL;
        break;
    case SCI_VALUE_SUPPLEMENTARY_STRING_OFFSET:
        file = sci_supplementary_file(unit->query->binary, file);
        break;
    case SCI_VALUE_LINE_STRING_OFFSET:
        return sci_section_string(&file->sections[SCI_DEBUG_LINE_STR], value.number);
    case SCI_VALUE_LINE_TABLE_OFFSET:
        return sci_section_string(&file->sections[SCI_DEBUG_LINE], value.number);
    default:
        return NULL;
    }
    return file ? sci_section_string(&file->sections[SCI_DEBUG_STR], value.number) : NULL;
}

/* ---- Ranges (DWARF 5, section 2.17) ---- */

enum { MAX_RANGE_LIST_ENTRY_BYTES = 32 };

struct range_list_entry {
    /* One of DW_RLE_end_of_list, DW_RLE_base_address, DW_RLE_offset_pair and DW_RLE_start_end. */
    uint8_t kind;
    uint64_t low, high;
};

bool sci_add_live_range(const struct sci_dwarf_query *query, uint64_t low, uint64_t high,
                        uint32_t value)
{
    if (low >= high || !sci_span_holds(query->file->code, low))
        return true;
    return sci_table_add_range(query->file->cache, low, high, value);
}

static uint64_t read_listed_address(const struct sci_unit *unit, struct sci_cursor *cursor,
                                    bool is_index)
{
    if (!is_index)
        return sci_cursor_number(cursor, SCI_DWARF_ADDRESS_BYTES);
    struct sci_dwarf_value index = {sci_cursor_leb(cursor), SCI_VALUE_ADDRESS_INDEX};
    uint64_t address;
    sci_cursor_fail_if(cursor, !sci_unit_address(unit, index, &address));
    return address;
}

/* In .debug_ranges. */
static struct range_list_entry read_version_4_range(struct sci_cursor *cursor)
{
    uint64_t low = sci_cursor_number(cursor, SCI_DWARF_ADDRESS_BYTES);
    uint64_t high = sci_cursor_number(cursor, SCI_DWARF_ADDRESS_BYTES);
    if (low == UINT64_MAX)
        return (struct range_list_entry){.kind = DW_RLE_base_address, .low = high};
    return (struct range_list_entry){low || high ? DW_RLE_offset_pair : DW_RLE_end_of_list, low,
                                     high};
}

/* In .debug_rnglists. */
static struct range_list_entry read_version_5_range(const struct sci_unit *unit,
                                                    struct sci_cursor *cursor)
{
    uint8_t kind = sci_cursor_byte(cursor);
    struct range_list_entry entry = {.kind = DW_RLE_start_end};
    switch (kind) {
    case DW_RLE_end_of_list:
        entry.kind = kind;
        break;
    case DW_RLE_offset_pair:
        entry.kind = kind;
        entry.low = sci_cursor_leb(cursor);
        entry.high = sci_cursor_leb(cursor);
        break;
    case DW_RLE_base_address:
    case DW_RLE_base_addressx:
        entry.kind = DW_RLE_base_address;
        entry.low = read_listed_address(unit, cursor, kind == DW_RLE_base_addressx);
        break;
    case DW_RLE_start_end:
    case DW_RLE_startx_endx:
        entry.low = read_listed_address(unit, cursor, kind == DW_RLE_startx_endx);
        entry.high = read_listed_address(unit, cursor, kind == DW_RLE_startx_endx);
        break;
    case DW_RLE_start_length:
    case DW_RLE_startx_length:
        entry.low = read_listed_address(unit, cursor, kind == DW_RLE_startx_length);
        entry.high = entry.low + sci_cursor_leb(cursor);
        break;
    default:
        sci_cursor_fail(cursor);
    }
    return entry;
}

static bool add_range_list(const struct sci_unit *unit, uint64_t offset, uint32_t value)
{
    bool is_version_5 = unit->format.version == 5;
    struct sci_section *lists = is_version_5
                                    ? &unit->file->sections[SCI_DEBUG_RNGLISTS]
                                    : &file_with_addresses(unit)->sections[SCI_DEBUG_RANGES];
    struct sci_span code = unit->query->file->code;
    uint64_t base = unit->base_address;
    /* Only version 4 writes whole addresses as offsets from a unit's base of 0. */
    bool base_is_live = (base == 0 && !is_version_5) || sci_span_holds(code, base);
    while (sci_cache_spend(unit->file->cache, MAX_RANGE_LIST_ENTRY_BYTES / 4)) {
        struct sci_cursor cursor = sci_section_view(lists, offset, MAX_RANGE_LIST_ENTRY_BYTES);
        const uint8_t *start = cursor.at;
        struct range_list_entry entry =
            is_version_5 ? read_version_5_range(unit, &cursor) : read_version_4_range(&cursor);
        if (sci_cursor_failed(&cursor))
            return false;
        if (entry.kind == DW_RLE_end_of_list)
            return true;
        offset += (size_t)(cursor.at - start);
        if (entry.kind == DW_RLE_base_address) {
            base = entry.low;
            base_is_live = sci_span_holds(code, base);
        } else if (entry.kind == DW_RLE_start_end || base_is_live) {
            uint64_t from = entry.kind == DW_RLE_start_end ? 0 : base;
            if (!sci_add_live_range(unit->query, from + entry.low, from + entry.high, value))
                return false;
        }
    }
    return false;
}

bool sci_add_entry_ranges(const struct sci_unit *unit, const struct sci_entry *entry,
                          uint32_t value)
{
    struct sci_dwarf_value list = sci_entry_value(entry, SCI_AT_RANGES);
    if (list.kind == SCI_VALUE_RANGES_INDEX)
        return read_table_item(&unit->file->sections[SCI_DEBUG_RNGLISTS], unit->rnglists_base,
                               unit->format.offset_bytes, &list.number) &&
               add_range_list(unit, unit->rnglists_base.number + list.number, value);
    if (list.kind)
        return list.kind == SCI_VALUE_NUMBER &&
               add_range_list(unit, unit->ranges_origin + list.number, value);

    struct sci_dwarf_value end = sci_entry_value(entry, SCI_AT_HIGH_PC);
    if (!end.kind)
        return true;
    uint64_t low, high;
    if (!sci_unit_address(unit, sci_entry_value(entry, SCI_AT_LOW_PC), &low))
        return false;
    if (end.kind == SCI_VALUE_NUMBER)
        high = low + end.number;
    else if (!sci_unit_address(unit, end, &high))
        return false;
    return sci_add_live_range(unit->query, low, high, value);
}
