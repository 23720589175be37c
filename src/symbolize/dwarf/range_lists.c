/* Reads the addresses that an entry covers (DWARF 5, section 2.17). */
#include "symbolize/dwarf/unit.h"

enum range_list_item {
    RANGE_LIST_END,
    RANGE_LIST_BASE_INDEX,
    RANGE_LIST_START_INDEX_END_INDEX,
    RANGE_LIST_START_INDEX_LENGTH,
    RANGE_LIST_OFFSET_PAIR,
    RANGE_LIST_BASE,
    RANGE_LIST_START_END,
    RANGE_LIST_START_LENGTH,
    RANGE_LIST_UNKNOWN
};

enum { MAX_RANGE_LIST_ITEM_BYTES = 32 };

bool sci_dwarf_add_range(struct sci_dwarf *dwarf, struct sci_array *ranges, uint64_t low,
                         uint64_t high, uint32_t value)
{
    if (low >= high || !sci_span_holds(dwarf->code, low))
        return true;
    return sci_ranges_add(dwarf->store, ranges, low, high, value);
}

static uint64_t read_listed_address(const struct sci_dwarf_unit *unit, struct sci_cursor *cursor,
                                    bool is_index)
{
    if (!is_index)
        return sci_cursor_number(cursor, unit->format.address_bytes);
    struct sci_dwarf_value index = {sci_cursor_leb(cursor), SCI_VALUE_ADDRESS_INDEX};
    uint64_t address;
    if (!sci_unit_address(unit, index, &address))
        sci_cursor_fail(cursor);
    return address;
}

/* Both readers return END, BASE, OFFSET_PAIR, START_END or UNKNOWN. */
static enum range_list_item read_version_4_item(const struct sci_dwarf_unit *unit,
                                                struct sci_cursor *cursor, struct sci_range *range)
{
    range->low = read_listed_address(unit, cursor, false);
    range->high = read_listed_address(unit, cursor, false);
    if (range->low != UINT64_MAX)
        return range->low || range->high ? RANGE_LIST_OFFSET_PAIR : RANGE_LIST_END;
    range->low = range->high;
    return RANGE_LIST_BASE;
}

static enum range_list_item read_version_5_item(const struct sci_dwarf_unit *unit,
                                                struct sci_cursor *cursor, struct sci_range *range)
{
    enum range_list_item item = sci_cursor_byte(cursor);
    if (item == RANGE_LIST_END || item >= RANGE_LIST_UNKNOWN)
        return SCI_MIN(item, RANGE_LIST_UNKNOWN);
    if (item == RANGE_LIST_OFFSET_PAIR) {
        range->low = sci_cursor_leb(cursor);
        range->high = sci_cursor_leb(cursor);
        return item;
    }
    bool is_index = item < RANGE_LIST_OFFSET_PAIR;
    range->low = read_listed_address(unit, cursor, is_index);
    if (item == RANGE_LIST_BASE || item == RANGE_LIST_BASE_INDEX)
        return RANGE_LIST_BASE;
    bool has_length = item == RANGE_LIST_START_LENGTH || item == RANGE_LIST_START_INDEX_LENGTH;
    range->high = has_length ? range->low + sci_cursor_leb(cursor)
                             : read_listed_address(unit, cursor, is_index);
    return RANGE_LIST_START_END;
}

static bool add_range_list(const struct sci_dwarf_unit *unit, uint64_t offset,
                           struct sci_array *ranges, uint32_t value)
{
    struct sci_dwarf *dwarf = unit->dwarf;
    bool is_version_5 = unit->format.version == 5;
    struct sci_section *lists =
        &dwarf->sections[is_version_5 ? SCI_DEBUG_RNGLISTS : SCI_DEBUG_RANGES];
    uint64_t base = unit->base_address;
    /* Only version 4 writes whole addresses as offsets from a unit's base of 0. */
    bool base_is_live = (base == 0 && !is_version_5) || sci_span_holds(dwarf->code, base);
    while (sci_store_spend(dwarf->store, MAX_RANGE_LIST_ITEM_BYTES / 4)) {
        struct sci_cursor cursor = sci_section_view(lists, offset, MAX_RANGE_LIST_ITEM_BYTES);
        const uint8_t *start = cursor.at;
        struct sci_range range = {0};
        enum range_list_item item = is_version_5 ? read_version_5_item(unit, &cursor, &range)
                                                 : read_version_4_item(unit, &cursor, &range);
        if (sci_cursor_failed(&cursor) || item == RANGE_LIST_UNKNOWN)
            return false;
        if (item == RANGE_LIST_END)
            return true;
        offset += (size_t)(cursor.at - start);
        if (item == RANGE_LIST_BASE) {
            base = range.low;
            base_is_live = sci_span_holds(dwarf->code, base);
        } else if (item == RANGE_LIST_START_END || base_is_live) {
            uint64_t from = item == RANGE_LIST_START_END ? 0 : base;
            if (!sci_dwarf_add_range(dwarf, ranges, from + range.low, from + range.high, value))
                return false;
        }
    }
    return false;
}

bool sci_entry_add_ranges(const struct sci_dwarf_unit *unit, const struct sci_dwarf_entry *entry,
                          struct sci_array *ranges, uint32_t value)
{
    struct sci_dwarf_value list = entry->values[SCI_ATTRIBUTE_RANGES];
    if (list.kind == SCI_VALUE_RANGES_INDEX)
        return sci_unit_table_item(unit, SCI_DEBUG_RNGLISTS, unit->ranges_base,
                                   unit->format.offset_bytes, &list.number) &&
               add_range_list(unit, unit->ranges_base + list.number, ranges, value);
    if (list.kind)
        return list.kind == SCI_VALUE_NUMBER && add_range_list(unit, list.number, ranges, value);

    struct sci_dwarf_value end = entry->values[SCI_ATTRIBUTE_HIGH_PC];
    if (!end.kind)
        return true;
    uint64_t low, high;
    if (!sci_unit_address(unit, entry->values[SCI_ATTRIBUTE_LOW_PC], &low))
        return false;
    if (end.kind == SCI_VALUE_NUMBER)
        high = low + end.number;
    else if (!sci_unit_address(unit, end, &high))
        return false;
    return sci_dwarf_add_range(unit->dwarf, ranges, low, high, value);
}
