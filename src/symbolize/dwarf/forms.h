/* The values of attributes, and the forms that they are stored in (DWARF 5, section 7.5.6). */
#ifndef SCI_SYMBOLIZE_DWARF_FORMS_H
#define SCI_SYMBOLIZE_DWARF_FORMS_H

#include "formats/cursor.h"

/* What the sizes of forms depend on. */
struct sci_dwarf_format {
    uint8_t version, address_bytes, offset_bytes;
};

enum sci_value_kind {
    SCI_VALUE_NONE, /* Absent, or of no use here. */
    SCI_VALUE_NUMBER,
    SCI_VALUE_ADDRESS,
    SCI_VALUE_ADDRESS_INDEX,
    SCI_VALUE_RANGES_INDEX,
    SCI_VALUE_TEXT, /* The number is a pointer. */
    SCI_VALUE_STRING_OFFSET,
    SCI_VALUE_STRING_INDEX,
    SCI_VALUE_LINE_STRING_OFFSET,
    SCI_VALUE_ALTERNATE_STRING_OFFSET,
    SCI_VALUE_UNIT_REFERENCE,
    SCI_VALUE_REFERENCE,
    SCI_VALUE_ALTERNATE_REFERENCE,
};

struct sci_dwarf_value {
    uint64_t number;
    enum sci_value_kind kind;
};

/* Up to SCI_ENCODING_MAX_FIXED, an encoding is a count of bytes. */
enum sci_form_encoding {
    SCI_ENCODING_MAX_FIXED = 16,
    SCI_ENCODING_LEB,
    SCI_ENCODING_SIGNED_LEB,
    SCI_ENCODING_TEXT,
    SCI_ENCODING_BLOCK,
    SCI_ENCODING_BLOCK_1,
    SCI_ENCODING_BLOCK_2,
    SCI_ENCODING_BLOCK_4 = SCI_ENCODING_BLOCK + 4,
    SCI_ENCODING_IMPLICIT, /* The value is in the abbreviation. */
    SCI_ENCODING_INDIRECT, /* The form comes before the value. */
    SCI_ENCODING_UNKNOWN,
    /* sci_form_of turns these into counts. */
    SCI_ENCODING_ADDRESS,
    SCI_ENCODING_OFFSET,
};

struct sci_form {
    uint8_t encoding; /* A sci_form_encoding. */
    uint8_t kind;     /* A sci_value_kind. */
};

struct sci_form sci_form_of(uint64_t code, struct sci_dwarf_format format);
/* Fails the cursor for an unknown form. */
struct sci_dwarf_value sci_form_read(struct sci_cursor *cursor, struct sci_form form,
                                     struct sci_dwarf_format format);

#endif
