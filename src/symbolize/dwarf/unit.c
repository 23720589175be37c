/* Finds units and reads their headers (DWARF 5, section 7.5.1). */
#include "symbolize/dwarf/unit.h"

enum { MAX_UNIT_HEADER_BYTES = 40 };

static bool read_next_unit_slot(struct sci_dwarf *dwarf, uint32_t offset)
{
    struct sci_section *info = &dwarf->sections[SCI_DEBUG_INFO];
    uint8_t bytes[12], offset_bytes;
    if (!sci_section_read(info, offset, bytes, sizeof bytes))
        return false;
    struct sci_cursor cursor = {bytes, bytes + sizeof bytes};
    uint64_t length = sci_cursor_length(&cursor, &offset_bytes);
    uint32_t start = offset + (uint32_t)(cursor.at - bytes);
    if (length == 0 || length > info->size - start)
        return false;
    struct sci_unit_slot *slot = sci_store_add(dwarf->store, &dwarf->units, sizeof *slot, 1);
    if (slot)
        *slot = (struct sci_unit_slot){.offset = offset, .end = start + (uint32_t)length};
    return slot != NULL;
}

static uint32_t end_of_known_units(const struct sci_dwarf *dwarf)
{
    const struct sci_unit_slot *slots = dwarf->units.items;
    return dwarf->units.count ? slots[dwarf->units.count - 1].end : 0;
}

struct sci_unit_slot *sci_unit_slot_holding(struct sci_dwarf *dwarf, uint64_t offset)
{
    while (end_of_known_units(dwarf) <= offset) {
        if (!read_next_unit_slot(dwarf, end_of_known_units(dwarf)))
            return NULL;
    }
    struct sci_unit_slot *slot = dwarf->units.items;
    for (size_t count = dwarf->units.count; count > 1; count -= count / 2)
        slot += slot[count / 2].offset <= offset ? count / 2 : 0;
    return slot;
}

static bool read_unit_header(struct sci_dwarf_unit *unit)
{
    enum { COMPILE_UNIT = 1, PARTIAL_UNIT = 3, SKELETON_UNIT = 4 };
    struct sci_cursor cursor = sci_section_view(&unit->dwarf->sections[SCI_DEBUG_INFO],
                                                unit->offset, MAX_UNIT_HEADER_BYTES);
    const uint8_t *start = cursor.at;
    struct sci_dwarf_format *format = &unit->format;
    sci_cursor_length(&cursor, &format->offset_bytes);
    uint64_t version = sci_cursor_number(&cursor, 2);
    uint64_t type = version == 5 ? sci_cursor_number(&cursor, 1) : COMPILE_UNIT;
    if (version == 5)
        format->address_bytes = sci_cursor_byte(&cursor);
    uint64_t abbreviations = sci_cursor_number(&cursor, format->offset_bytes);
    if (version < 5)
        format->address_bytes = sci_cursor_byte(&cursor);
    if (type == SKELETON_UNIT)
        sci_cursor_skip(&cursor, 8);
    if (sci_cursor_failed(&cursor) || version < 2 || version > 5 || format->address_bytes != 8 ||
        (type != COMPILE_UNIT && type != PARTIAL_UNIT && type != SKELETON_UNIT))
        return false;
    format->version = (uint8_t)version;
    unit->root_offset = unit->offset + (uint32_t)(cursor.at - start);
    unit->abbreviations = sci_abbreviations_at(unit->dwarf, abbreviations, *format);
    return unit->abbreviations != NULL;
}

static bool read_unit_root(struct sci_dwarf_unit *unit)
{
    struct sci_dwarf_entry root;
    if (!sci_entry_at(unit, unit->root_offset, &root))
        return false;
    unit->strings_base = root.values[SCI_ATTRIBUTE_STRINGS_BASE].number;
    unit->addresses_base = root.values[SCI_ATTRIBUTE_ADDRESSES_BASE].number;
    unit->ranges_base = root.values[SCI_ATTRIBUTE_RANGES_BASE].number;
    unit->line_table = root.values[SCI_ATTRIBUTE_LINE_TABLE];
    unit->folder = root.values[SCI_ATTRIBUTE_FOLDER];
    struct sci_dwarf_value base = root.values[SCI_ATTRIBUTE_LOW_PC];
    return !base.kind || sci_unit_address(unit, base, &unit->base_address);
}

struct sci_dwarf_unit *sci_unit_holding(struct sci_dwarf *dwarf, uint64_t offset)
{
    struct sci_unit_slot *slot = sci_unit_slot_holding(dwarf, offset);
    if (slot && !slot->unit) {
        struct sci_dwarf_unit *unit = slot->unit = sci_store_take(dwarf->store, sizeof *unit);
        if (!unit)
            return NULL;
        *unit = (struct sci_dwarf_unit){.dwarf = dwarf, .offset = slot->offset, .end = slot->end};
        if (!read_unit_header(unit) || !read_unit_root(unit))
            unit->abbreviations = NULL;
    }
    return slot && slot->unit->abbreviations ? slot->unit : NULL;
}
