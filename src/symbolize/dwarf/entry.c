/* Reads one entry, and follows its values into the sections that they point at. */
#include "base/bytes.h"
#include "symbolize/dwarf/unit.h"

const struct sci_abbreviation *sci_unit_search_abbreviation(const struct sci_dwarf_unit *unit,
                                                            uint64_t code)
{
    const struct sci_abbreviations *table = unit->abbreviations;
    for (size_t i = 0; i < table->count && sci_store_spend(unit->dwarf->store, 1); i++) {
        if (table->items[i].code == code)
            return &table->items[i];
    }
    return NULL;
}

void sci_entry_read(const struct sci_dwarf_unit *unit, const struct sci_abbreviation *abbreviation,
                    struct sci_cursor *cursor, struct sci_dwarf_entry *entry)
{
    sci_fill(entry, 0, sizeof *entry);
    for (size_t i = 0; i < abbreviation->step_count; i++) {
        const struct sci_attribute_step *step = &abbreviation->steps[i];
        sci_cursor_skip(cursor, step->skipped_bytes);
        entry->values[step->attribute] =
            step->form.encoding == SCI_ENCODING_IMPLICIT
                ? (struct sci_dwarf_value){step->implicit_value, SCI_VALUE_NUMBER}
                : sci_form_read(cursor, step->form, unit->format);
    }
    sci_cursor_skip(cursor, abbreviation->trailing_bytes);
}

bool sci_entry_at(const struct sci_dwarf_unit *unit, uint64_t offset, struct sci_dwarf_entry *entry)
{
    if (offset < unit->root_offset || offset >= unit->end)
        return false;
    /* An entry does not state its size, and nearly all are small. */
    for (uint64_t size = 256; size <= SCI_MAX_NAME_BYTES; size *= 16) {
        struct sci_cursor cursor = sci_section_view(&unit->dwarf->sections[SCI_DEBUG_INFO], offset,
                                                    SCI_MIN(size, unit->end - offset));
        const struct sci_abbreviation *abbreviation =
            sci_unit_abbreviation(unit, sci_cursor_leb(&cursor));
        if (!abbreviation)
            return false;
        sci_entry_read(unit, abbreviation, &cursor, entry);
        if (!sci_cursor_failed(&cursor))
            return true;
    }
    return false;
}

bool sci_unit_table_item(const struct sci_dwarf_unit *unit, enum sci_dwarf_section section,
                         uint64_t base, size_t item_bytes, uint64_t *number)
{
    /* A table follows a header, so a base of 0 means that the unit gave none. */
    if (base == 0 || base > UINT32_MAX || *number > UINT32_MAX)
        return false;
    struct sci_cursor cursor =
        sci_section_view(&unit->dwarf->sections[section], base + *number * item_bytes, item_bytes);
    *number = sci_cursor_number(&cursor, item_bytes);
    return !sci_cursor_failed(&cursor);
}

bool sci_unit_address(const struct sci_dwarf_unit *unit, struct sci_dwarf_value value,
                      uint64_t *address)
{
    *address = value.number;
    if (value.kind == SCI_VALUE_ADDRESS_INDEX)
        return sci_unit_table_item(unit, SCI_DEBUG_ADDR, unit->addresses_base,
                                   unit->format.address_bytes, address);
    return value.kind == SCI_VALUE_ADDRESS;
}

const char *sci_unit_string(const struct sci_dwarf_unit *unit, struct sci_dwarf_value value)
{
    struct sci_dwarf *dwarf = unit->dwarf;
    switch (value.kind) {
    case SCI_VALUE_TEXT: {
        const char *text = (const char *)(uintptr_t)value.number;
        return sci_string_length_within(text, SCI_MAX_NAME_BYTES) < SCI_MAX_NAME_BYTES ? text
                                                                                       : NULL;
    }
    case SCI_VALUE_STRING_INDEX:
        if (!sci_unit_table_item(unit, SCI_DEBUG_STR_OFFSETS, unit->strings_base,
                                 unit->format.offset_bytes, &value.number))
            return NULL;
        break;
    case SCI_VALUE_STRING_OFFSET:
        break;
    case SCI_VALUE_ALTERNATE_STRING_OFFSET:
        dwarf = dwarf->alternate;
        break;
    case SCI_VALUE_LINE_STRING_OFFSET:
        return sci_section_string(&dwarf->sections[SCI_DEBUG_LINE_STR], value.number);
    default:
        return NULL;
    }
    return dwarf ? sci_section_string(&dwarf->sections[SCI_DEBUG_STR], value.number) : NULL;
}
