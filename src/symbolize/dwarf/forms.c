/* Knows the size of every form, and the meaning of those that lead to a name or a line. */
#include "symbolize/dwarf/forms.h"

static const struct sci_form standard_forms[] = {
    [0x00] = {SCI_ENCODING_UNKNOWN, SCI_VALUE_NONE},
    [0x01] = {SCI_ENCODING_ADDRESS, SCI_VALUE_ADDRESS},           /* addr */
    [0x02] = {SCI_ENCODING_UNKNOWN, SCI_VALUE_NONE},              /* reserved */
    [0x03] = {SCI_ENCODING_BLOCK_2, SCI_VALUE_NONE},              /* block2 */
    [0x04] = {SCI_ENCODING_BLOCK_4, SCI_VALUE_NONE},              /* block4 */
    [0x05] = {2, SCI_VALUE_NUMBER},                               /* data2 */
    [0x06] = {4, SCI_VALUE_NUMBER},                               /* data4 */
    [0x07] = {8, SCI_VALUE_NUMBER},                               /* data8 */
    [0x08] = {SCI_ENCODING_TEXT, SCI_VALUE_TEXT},                 /* string */
    [0x09] = {SCI_ENCODING_BLOCK, SCI_VALUE_NONE},                /* block */
    [0x0a] = {SCI_ENCODING_BLOCK_1, SCI_VALUE_NONE},              /* block1 */
    [0x0b] = {1, SCI_VALUE_NUMBER},                               /* data1 */
    [0x0c] = {1, SCI_VALUE_NONE},                                 /* flag */
    [0x0d] = {SCI_ENCODING_SIGNED_LEB, SCI_VALUE_NUMBER},         /* sdata */
    [0x0e] = {SCI_ENCODING_OFFSET, SCI_VALUE_STRING_OFFSET},      /* strp */
    [0x0f] = {SCI_ENCODING_LEB, SCI_VALUE_NUMBER},                /* udata */
    [0x10] = {SCI_ENCODING_OFFSET, SCI_VALUE_REFERENCE},          /* ref_addr */
    [0x11] = {1, SCI_VALUE_UNIT_REFERENCE},                       /* ref1 */
    [0x12] = {2, SCI_VALUE_UNIT_REFERENCE},                       /* ref2 */
    [0x13] = {4, SCI_VALUE_UNIT_REFERENCE},                       /* ref4 */
    [0x14] = {8, SCI_VALUE_UNIT_REFERENCE},                       /* ref8 */
    [0x15] = {SCI_ENCODING_LEB, SCI_VALUE_UNIT_REFERENCE},        /* ref_udata */
    [0x16] = {SCI_ENCODING_INDIRECT, SCI_VALUE_NONE},             /* indirect */
    [0x17] = {SCI_ENCODING_OFFSET, SCI_VALUE_NUMBER},             /* sec_offset */
    [0x18] = {SCI_ENCODING_BLOCK, SCI_VALUE_NONE},                /* exprloc */
    [0x19] = {0, SCI_VALUE_NONE},                                 /* flag_present */
    [0x1a] = {SCI_ENCODING_LEB, SCI_VALUE_STRING_INDEX},          /* strx */
    [0x1b] = {SCI_ENCODING_LEB, SCI_VALUE_ADDRESS_INDEX},         /* addrx */
    [0x1c] = {4, SCI_VALUE_NONE},                                 /* ref_sup4 */
    [0x1d] = {SCI_ENCODING_OFFSET, SCI_VALUE_NONE},               /* strp_sup */
    [0x1e] = {16, SCI_VALUE_NONE},                                /* data16 */
    [0x1f] = {SCI_ENCODING_OFFSET, SCI_VALUE_LINE_STRING_OFFSET}, /* line_strp */
    [0x20] = {8, SCI_VALUE_NONE},                                 /* ref_sig8 */
    [0x21] = {SCI_ENCODING_IMPLICIT, SCI_VALUE_NUMBER},           /* implicit_const */
    [0x22] = {SCI_ENCODING_LEB, SCI_VALUE_NONE},                  /* loclistx */
    [0x23] = {SCI_ENCODING_LEB, SCI_VALUE_RANGES_INDEX},          /* rnglistx */
    [0x24] = {8, SCI_VALUE_NONE},                                 /* ref_sup8 */
    [0x25] = {1, SCI_VALUE_STRING_INDEX},                         /* strx1 */
    [0x26] = {2, SCI_VALUE_STRING_INDEX},                         /* strx2 */
    [0x27] = {3, SCI_VALUE_STRING_INDEX},                         /* strx3 */
    [0x28] = {4, SCI_VALUE_STRING_INDEX},                         /* strx4 */
    [0x29] = {1, SCI_VALUE_ADDRESS_INDEX},                        /* addrx1 */
    [0x2a] = {2, SCI_VALUE_ADDRESS_INDEX},                        /* addrx2 */
    [0x2b] = {3, SCI_VALUE_ADDRESS_INDEX},                        /* addrx3 */
    [0x2c] = {4, SCI_VALUE_ADDRESS_INDEX},                        /* addrx4 */
};

static struct sci_form vendor_form(uint64_t code)
{
    switch (code) {
    case 0x1f01: /* GNU_addr_index */
    case 0x1f02: /* GNU_str_index */
        return (struct sci_form){SCI_ENCODING_LEB, SCI_VALUE_NONE};
    case 0x1f20: /* GNU_ref_alt */
        return (struct sci_form){SCI_ENCODING_OFFSET, SCI_VALUE_ALTERNATE_REFERENCE};
    case 0x1f21: /* GNU_strp_alt */
        return (struct sci_form){SCI_ENCODING_OFFSET, SCI_VALUE_ALTERNATE_STRING_OFFSET};
    default:
        return (struct sci_form){SCI_ENCODING_UNKNOWN, SCI_VALUE_NONE};
    }
}

struct sci_form sci_form_of(uint64_t code, struct sci_dwarf_format format)
{
    struct sci_form form =
        code < SCI_COUNT(standard_forms) ? standard_forms[code] : vendor_form(code);
    /* Only version 2 gave references the size of an address. */
    if (form.encoding == SCI_ENCODING_ADDRESS ||
        (form.kind == SCI_VALUE_REFERENCE && format.version == 2))
        form.encoding = format.address_bytes;
    else if (form.encoding == SCI_ENCODING_OFFSET)
        form.encoding = format.offset_bytes;
    return form;
}

struct sci_dwarf_value sci_form_read(struct sci_cursor *cursor, struct sci_form form,
                                     struct sci_dwarf_format format)
{
    if (SCI_UNLIKELY(form.encoding == SCI_ENCODING_INDIRECT))
        form = sci_form_of(sci_cursor_leb(cursor), format);
    struct sci_dwarf_value value = {.kind = form.kind};
    if (form.encoding <= SCI_ENCODING_MAX_FIXED)
        value.number = sci_cursor_number(cursor, form.encoding);
    else if (form.encoding == SCI_ENCODING_BLOCK)
        sci_cursor_skip(cursor, sci_cursor_leb(cursor));
    else if (form.encoding <= SCI_ENCODING_SIGNED_LEB)
        value.number = sci_cursor_long_leb(cursor, form.encoding == SCI_ENCODING_SIGNED_LEB);
    else if (form.encoding == SCI_ENCODING_TEXT)
        value.number = (uintptr_t)sci_cursor_string(cursor);
    else if (form.encoding <= SCI_ENCODING_BLOCK_4)
        sci_cursor_skip(cursor, sci_cursor_number(cursor, form.encoding - SCI_ENCODING_BLOCK));
    else
        sci_cursor_fail(cursor);
    return value;
}
