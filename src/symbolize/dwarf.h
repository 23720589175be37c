/* Finds the source frames at an address in DWARF 2 to 5.
 * Only the unit that holds the address is read, and of its functions only the one that does. */
#ifndef SCI_SYMBOLIZE_DWARF_H
#define SCI_SYMBOLIZE_DWARF_H

#include "formats/dwarf_constants.h"
#include "symbolize/binary.h"
#include "symbolize/ranges.h"

struct sci_dwarf_query {
    const struct sci_binary *binary;
    struct sci_elf_object *file; /* The one whose units describe the code. */
    uint64_t address;
    /* Linkers leave the descriptions of discarded code in place, at addresses outside file->code.
     * But gold leaves each discarded function at its offset in its section, where it may overlap
     * live code. Where there may be such strays, only what agrees with `symbol` is believed. */
    bool has_strays;
    struct sci_span symbol;
    bool skips_outermost_name; /* The caller has one. */
};

/* Writes the frames, innermost first, and returns their number. A longer chain than
 * SCI_MAX_INLINE_FRAMES loses the frames just inside the outermost. */
size_t sci_dwarf_find(const struct sci_dwarf_query *query, struct sci_source_frame *frames);
/* Returns the text that names the compiler of the function at the address, or NULL. */
const char *sci_dwarf_producer(const struct sci_dwarf_query *query);

/* Returns the offset of the first unit from `floor` on that claims the address, or SCI_NO_VALUE.
 * It may unpin the cache's contents. */
uint32_t sci_dwarf_next_claim(const struct sci_dwarf_query *query, uint32_t floor);

/* The rest is for the dwarf_*.c files. */

/* How many units, or sequences of lines, that claim one address are tried. */
enum { SCI_MAX_CLAIMS = 16 };

/* ---- Values and entries (dwarf_entries.c) ---- */

/* What the sizes of forms depend on. Addresses always take 8 bytes. */
struct sci_dwarf_format {
    uint8_t version, offset_bytes;
};

enum { SCI_DWARF_ADDRESS_BYTES = 8 };

enum sci_value_kind {
    SCI_VALUE_NONE, /* Absent, or of no use here. */
    SCI_VALUE_NUMBER,
    SCI_VALUE_ADDRESS,
    SCI_VALUE_ADDRESS_INDEX,
    SCI_VALUE_RANGES_INDEX,
    SCI_VALUE_STRING, /* The number is a pointer to pinned text. */
    SCI_VALUE_STRING_OFFSET,
    SCI_VALUE_STRING_INDEX,
    SCI_VALUE_LINE_STRING_OFFSET,
    SCI_VALUE_LINE_TABLE_OFFSET, /* Of a string in .debug_line itself. */
    SCI_VALUE_SUPPLEMENTARY_STRING_OFFSET,
    SCI_VALUE_UNIT_REFERENCE,
    SCI_VALUE_REFERENCE,
    SCI_VALUE_SUPPLEMENTARY_REFERENCE,
};

struct sci_dwarf_value {
    uint64_t number;
    enum sci_value_kind kind;
};

/* Reads a value in the form with this DW_FORM_ code. Fails the cursor for an unknown one. */
struct sci_dwarf_value sci_read_form(struct sci_cursor *cursor, uint64_t code,
                                     struct sci_dwarf_format format);

/* The attributes that are read, numbered densely. GNU's older names for them count as the same. */
enum sci_attribute {
    SCI_AT_OTHER,
    SCI_AT_NAME,
    SCI_AT_LINKAGE_NAME,
    SCI_AT_ABSTRACT_ORIGIN,
    SCI_AT_SPECIFICATION,
    SCI_AT_LOW_PC,
    SCI_AT_HIGH_PC,
    SCI_AT_RANGES,
    SCI_AT_CALL_FILE,
    SCI_AT_CALL_LINE,
    SCI_AT_CALL_COLUMN,
    SCI_AT_STMT_LIST,
    SCI_AT_COMP_DIR,
    SCI_AT_PRODUCER,
    SCI_AT_STR_OFFSETS_BASE,
    SCI_AT_ADDR_BASE,
    SCI_AT_RNGLISTS_BASE,
    SCI_AT_DWO_NAME,
    SCI_AT_DWO_ID,
    SCI_ATTRIBUTE_COUNT
};

/* A debugging information entry. */
struct sci_entry {
    uint64_t numbers[SCI_ATTRIBUTE_COUNT]; /* Set only where there is a kind. */
    uint8_t kinds[SCI_ATTRIBUTE_COUNT];    /* Each is a sci_value_kind. */
};

static inline struct sci_dwarf_value sci_entry_value(const struct sci_entry *entry,
                                                     enum sci_attribute attribute)
{
    enum sci_value_kind kind = entry->kinds[attribute];
    return (struct sci_dwarf_value){kind ? entry->numbers[attribute] : 0, kind};
}

/* What it points to is pinned. */
struct sci_unit {
    const struct sci_dwarf_query *query;
    struct sci_elf_object *file;
    uint32_t offset, root_offset, end; /* In .debug_info. */
    struct sci_dwarf_format format;
    uint64_t abbreviations_offset;
    const struct sci_abbreviations *abbreviations;
    bool is_split; /* It is in a .dwo or .dwp file, and its skeleton is in the query's. */
    uint64_t dwo_id;

    uint64_t base_address;
    /* Where its tables start. Each has no kind if the unit has none. */
    struct sci_dwarf_value str_offsets_base, addr_base, rnglists_base, stmt_list;
    uint64_t ranges_origin; /* What its DW_AT_ranges offsets count from. */
    struct sci_dwarf_value comp_dir, dwo_name;
};

/* Returns the pinned table at `offset`, or NULL. */
const struct sci_abbreviations *sci_abbreviations_at(struct sci_elf_object *file, uint64_t offset,
                                                     struct sci_dwarf_format format);
/* Reads the entry at an offset in .debug_info. */
bool sci_entry_at(const struct sci_unit *unit, uint64_t offset, struct sci_entry *entry);

/* A function, or a call that was inlined. */
struct sci_scope {
    uint32_t offset, end; /* Of its entry and that entry's children, in .debug_info. */
    uint32_t depth;
    uint32_t to_outer; /* How many scopes back the one is that it lies in, or 0. */
};

/* These return a pinned table whose records are scopes in the order of their entries, or NULL if
 * the entries are corrupt. */
const struct sci_range_table *sci_functions_of(const struct sci_unit *unit);
const struct sci_range_table *sci_calls_inlined_in(const struct sci_unit *unit,
                                                   const struct sci_scope *function);

/* ---- What values point to (dwarf_values.c) ---- */

bool sci_unit_address(const struct sci_unit *unit, struct sci_dwarf_value value, uint64_t *address);
/* Returns pinned text, or NULL if the value is no string. */
const char *sci_unit_string(const struct sci_unit *unit, struct sci_dwarf_value value);

/* Adds a range to the table being built, unless it is empty or of discarded code. */
bool sci_add_live_range(const struct sci_dwarf_query *query, uint64_t low, uint64_t high,
                        uint32_t value);
/* Does so for all of an entry's code. Returns false if any range cannot be read: without it, its
 * lines would pass for an outer function's. */
bool sci_add_entry_ranges(const struct sci_unit *unit, const struct sci_entry *entry,
                          uint32_t value);

/* ---- Units (dwarf_units.c). These return false for a unit that is corrupt or unknown. ---- */

bool sci_unit_at(const struct sci_dwarf_query *query, struct sci_elf_object *file, uint64_t offset,
                 struct sci_unit *unit);
/* Finds the unit of `file` that holds an entry. */
bool sci_unit_holding(const struct sci_dwarf_query *query, struct sci_elf_object *file,
                      uint64_t offset, struct sci_unit *unit);
/* Finds the rest of a skeleton unit. */
bool sci_split_unit_of(const struct sci_unit *skeleton, struct sci_unit *split);

/* ---- Line tables (dwarf_lines.c). A split unit uses its skeleton's. ---- */

/* If the unit's table has the query's address, sets the path, line and column. */
bool sci_find_line(const struct sci_unit *unit, struct sci_source_frame *frame);
/* Sets the path to that of a file, if the unit's table lists it. */
void sci_set_source_path(const struct sci_unit *unit, uint64_t file,
                         struct sci_source_frame *frame);

#endif
