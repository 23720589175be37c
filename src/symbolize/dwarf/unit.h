/* A unit of .debug_info, and the entries in it. All of this lives in the cache. */
#ifndef SCI_SYMBOLIZE_DWARF_UNIT_H
#define SCI_SYMBOLIZE_DWARF_UNIT_H

#include "symbolize/dwarf/abbreviations.h"

struct sci_dwarf_unit {
    struct sci_dwarf *dwarf;
    uint32_t offset, root_offset, end; /* In .debug_info. */
    struct sci_dwarf_format format;
    const struct sci_abbreviations *abbreviations;
    uint64_t base_address, strings_base, addresses_base, ranges_base;
    struct sci_dwarf_value line_table, folder;

    /* NULL until they are first needed. */
    struct sci_scopes *functions;
    struct sci_lines *lines;
};

struct sci_unit_slot {
    uint32_t offset, end;
    bool is_listed; /* In .debug_aranges. */
    struct sci_dwarf_unit *unit;
};

struct sci_dwarf_entry {
    struct sci_dwarf_value values[SCI_ATTRIBUTE_COUNT];
};

/* Reads unit headers until one holds `offset`. The result moves when more are read. */
struct sci_unit_slot *sci_unit_slot_holding(struct sci_dwarf *dwarf, uint64_t offset);
/* Returns NULL if there is no such unit, or it is corrupt or of an unknown kind. */
struct sci_dwarf_unit *sci_unit_holding(struct sci_dwarf *dwarf, uint64_t offset);

const struct sci_abbreviation *sci_unit_search_abbreviation(const struct sci_dwarf_unit *unit,
                                                            uint64_t code);

/* Compilers number abbreviations from 1, in order. Returns NULL for an unknown code. */
static inline const struct sci_abbreviation *
sci_unit_abbreviation(const struct sci_dwarf_unit *unit, uint64_t code)
{
    const struct sci_abbreviations *table = unit->abbreviations;
    if (SCI_LIKELY(code - 1 < table->count && table->items[code - 1].code == code))
        return &table->items[code - 1];
    return sci_unit_search_abbreviation(unit, code);
}

/* Reads the attributes that follow an entry's code. */
void sci_entry_read(const struct sci_dwarf_unit *unit, const struct sci_abbreviation *abbreviation,
                    struct sci_cursor *cursor, struct sci_dwarf_entry *entry);
/* Reads the entry at an offset in .debug_info. */
bool sci_entry_at(const struct sci_dwarf_unit *unit, uint64_t offset,
                  struct sci_dwarf_entry *entry);

/* Replaces an index into a table of numbers with the item there. */
bool sci_unit_table_item(const struct sci_dwarf_unit *unit, enum sci_dwarf_section section,
                         uint64_t base, size_t item_bytes, uint64_t *number);
bool sci_unit_address(const struct sci_dwarf_unit *unit, struct sci_dwarf_value value,
                      uint64_t *address);
/* Returns NULL if the value is no string. */
const char *sci_unit_string(const struct sci_dwarf_unit *unit, struct sci_dwarf_value value);

/* Adds the ranges of an entry's code to `ranges`, each with `value`.
 * Returns false if any cannot be read: without it, its lines would pass for an outer function's. */
bool sci_entry_add_ranges(const struct sci_dwarf_unit *unit, const struct sci_dwarf_entry *entry,
                          struct sci_array *ranges, uint32_t value);
/* Adds one range, unless it is empty or of discarded code. */
bool sci_dwarf_add_range(struct sci_dwarf *dwarf, struct sci_array *ranges, uint64_t low,
                         uint64_t high, uint32_t value);

/* Returns the offset of the next indexed unit that claims `address`, or SCI_NO_VALUE. */
uint32_t sci_unit_next_claim(const struct sci_dwarf *dwarf, uint64_t address, uint32_t from_offset);

#endif
