/* An abbreviation says which attributes an entry has. Here it is compiled into steps that read the
 * few that matter and jump over the rest, so that most entries are passed with one addition. */
#ifndef SCI_SYMBOLIZE_DWARF_ABBREVIATIONS_H
#define SCI_SYMBOLIZE_DWARF_ABBREVIATIONS_H

#include "symbolize/dwarf/dwarf.h"
#include "symbolize/dwarf/forms.h"

enum sci_entry_tag { SCI_TAG_OTHER, SCI_TAG_UNIT, SCI_TAG_FUNCTION, SCI_TAG_INLINED_CALL };

enum sci_attribute {
    SCI_ATTRIBUTE_OTHER,
    SCI_ATTRIBUTE_NAME,
    SCI_ATTRIBUTE_LINKAGE_NAME,
    SCI_ATTRIBUTE_ORIGIN,
    SCI_ATTRIBUTE_SPECIFICATION,
    SCI_ATTRIBUTE_LOW_PC,
    SCI_ATTRIBUTE_HIGH_PC,
    SCI_ATTRIBUTE_RANGES,
    SCI_ATTRIBUTE_CALL_FILE,
    SCI_ATTRIBUTE_CALL_LINE,
    SCI_ATTRIBUTE_CALL_COLUMN,
    SCI_ATTRIBUTE_LINE_TABLE,
    SCI_ATTRIBUTE_FOLDER,
    SCI_ATTRIBUTE_STRINGS_BASE,
    SCI_ATTRIBUTE_ADDRESSES_BASE,
    SCI_ATTRIBUTE_RANGES_BASE,
    SCI_ATTRIBUTE_COUNT
};

struct sci_attribute_step {
    uint16_t skipped_bytes; /* Before the value. */
    struct sci_form form;
    uint8_t attribute; /* A sci_attribute. */
    uint32_t implicit_value;
};

struct sci_abbreviation {
    const struct sci_attribute_step *steps;
    uint32_t code;
    uint16_t trailing_bytes;
    uint8_t step_count;
    uint8_t tag; /* A sci_entry_tag. */
    bool has_children, has_code;
};

struct sci_abbreviations {
    uint64_t offset;
    struct sci_dwarf_format format;
    const struct sci_abbreviation *items;
    size_t count;
};

/* Returns the table at `offset`, in the cache, or NULL. */
const struct sci_abbreviations *sci_abbreviations_at(struct sci_dwarf *dwarf, uint64_t offset,
                                                     struct sci_dwarf_format format);

#endif
