/* Says which unit holds an address. .debug_aranges lists the units that gcc made. Any others are
 * scanned in order, only their first entry, and only until the address turns up. */
#include "symbolize/dwarf/unit.h"

enum { FEWEST_UNITS_PER_SCAN = 8, MOST_UNITS_PER_SCAN = 256 };

/* Reads one unit's set of ranges (DWARF 5, section 6.1.2), and returns its size, or 0. */
static uint64_t add_listed_unit(struct sci_dwarf *dwarf, uint64_t offset)
{
    enum { LISTED_RANGE_BYTES = 16 };
    struct sci_section *section = &dwarf->sections[SCI_DEBUG_ARANGES];
    struct sci_cursor cursor = sci_section_view(section, offset, 12);
    uint8_t offset_bytes;
    uint64_t length = sci_cursor_length(&cursor, &offset_bytes);
    if (length == 0 || length > section->size)
        return 0;
    uint64_t size = length + (offset_bytes == 8 ? 12 : 4);
    cursor = sci_section_view(section, offset, size);
    sci_cursor_skip(&cursor, size - length);
    uint64_t version = sci_cursor_number(&cursor, 2);
    uint64_t unit = sci_cursor_number(&cursor, offset_bytes);
    uint64_t address_and_segment_bytes = sci_cursor_number(&cursor, 2);
    if (version != 2 || address_and_segment_bytes != 8 || unit > UINT32_MAX)
        return size;
    sci_cursor_skip(&cursor, offset_bytes == 8 ? 8 : 4); /* To a multiple of a range's size. */
    while (sci_cursor_left(&cursor) >= LISTED_RANGE_BYTES) {
        uint64_t low = sci_cursor_number(&cursor, 8), high = low + sci_cursor_number(&cursor, 8);
        if (!sci_dwarf_add_range(dwarf, &dwarf->unit_ranges, low, high, (uint32_t)unit))
            return 0;
    }
    return size;
}

static struct sci_ranges indexed_unit_ranges(const struct sci_dwarf *dwarf)
{
    return (struct sci_ranges){dwarf->unit_ranges.items, dwarf->unit_ranges.count};
}

static void mark_listed_units(struct sci_dwarf *dwarf)
{
    struct sci_ranges listed = indexed_unit_ranges(dwarf);
    for (size_t i = 0; i < listed.count && dwarf->store->trouble == SC_OK; i++) {
        struct sci_unit_slot *slot = sci_unit_slot_holding(dwarf, listed.items[i].value);
        if (slot)
            slot->is_listed = true;
    }
}

/* Returns false after the last unit. */
static bool scan_next_unit(struct sci_dwarf *dwarf)
{
    const struct sci_unit_slot *slots = dwarf->units.items;
    uint32_t offset = dwarf->scanned_unit_count ? slots[dwarf->scanned_unit_count - 1].end : 0;
    const struct sci_unit_slot *slot = sci_unit_slot_holding(dwarf, offset);
    if (!slot)
        return false;
    dwarf->scanned_unit_count++;
    const struct sci_dwarf_unit *unit = slot->is_listed ? NULL : sci_unit_holding(dwarf, offset);
    struct sci_dwarf_entry root;
    if (unit && sci_entry_at(unit, unit->root_offset, &root))
        sci_entry_add_ranges(unit, &root, &dwarf->unit_ranges, offset);
    return true;
}

/* Batches grow, so that sorting after each stays cheap. */
static void scan_more_units(struct sci_dwarf *dwarf)
{
    size_t count = SCI_MAX(dwarf->scanned_unit_count / 2, (size_t)FEWEST_UNITS_PER_SCAN);
    for (count = SCI_MIN(count, (size_t)MOST_UNITS_PER_SCAN); count > 0; count--) {
        if (!scan_next_unit(dwarf)) {
            dwarf->index_stage = SCI_INDEX_WHOLE;
            return;
        }
    }
}

bool sci_dwarf_index_towards(struct sci_dwarf *dwarf, uint64_t address)
{
    if (!sci_span_holds(dwarf->code, address) || dwarf->index_stage == SCI_INDEX_WHOLE ||
        dwarf->store->trouble != SC_OK)
        return false;
    /* A scanned unit's claim may be a stray one, with the true one still to come. */
    if (sci_ranges_find(indexed_unit_ranges(dwarf), address) &&
        !(dwarf->has_strays && dwarf->index_stage == SCI_INDEX_SCANNING))
        return false;
    size_t known_count = dwarf->unit_ranges.count;
    if (dwarf->index_stage == SCI_INDEX_EMPTY) {
        for (uint64_t offset = 0, size; (size = add_listed_unit(dwarf, offset)) != 0;)
            offset += size;
        dwarf->index_stage = SCI_INDEX_LISTED;
    } else if (dwarf->index_stage == SCI_INDEX_LISTED) {
        mark_listed_units(dwarf);
        dwarf->index_stage = SCI_INDEX_SCANNING;
    } else {
        scan_more_units(dwarf);
    }
    if (dwarf->unit_ranges.count != known_count)
        sci_ranges_sort(dwarf->store, &dwarf->unit_ranges);
    return true;
}

uint32_t sci_unit_next_claim(const struct sci_dwarf *dwarf, uint64_t address, uint32_t from_offset)
{
    return sci_ranges_least_value(indexed_unit_ranges(dwarf), address, from_offset);
}
