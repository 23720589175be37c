/* The number formats of .eh_frame. */
#include "formats/eh_numbers.h"

struct sci_cursor sci_cursor_take(struct sci_cursor *cursor, uint64_t size)
{
    const uint8_t *first = cursor->at;
    sci_cursor_skip(cursor, size);
    return sci_cursor_failed(cursor) ? *cursor : (struct sci_cursor){first, cursor->at};
}

struct sci_cursor sci_cursor_block(struct sci_cursor *cursor)
{
    return sci_cursor_take(cursor, sci_cursor_leb(cursor));
}

uintptr_t sci_cursor_integer(struct sci_cursor *cursor, size_t size, bool is_signed)
{
    uint64_t sign = (uint64_t)is_signed << (8 * size - 1);
    return (uintptr_t)((sci_cursor_number(cursor, size) ^ sign) - sign);
}

uintptr_t sci_eh_number(struct sci_cursor *cursor, uint8_t encoding)
{
    /* The formats from 2 to 4 are 2, 4 and 8 bytes. */
    enum { WORD = 0, LEB128 = 1, WIDEST = 4, FORMAT_MASK = 7, IS_SIGNED = 8 };
    unsigned format = encoding & FORMAT_MASK;
    sci_cursor_fail_if(cursor, format > WIDEST);
    if (format == LEB128 || format > WIDEST)
        return (uintptr_t)sci_cursor_long_leb(cursor, encoding & IS_SIGNED);
    size_t size = format == WORD ? sizeof(uintptr_t) : (size_t)1 << (format - 1);
    return sci_cursor_integer(cursor, size, encoding & IS_SIGNED);
}

uintptr_t sci_eh_address(struct sci_cursor *cursor, uint8_t encoding)
{
    enum { ABSOLUTE = 0x00, PC_RELATIVE = 0x10, RELATION_MASK = 0xf0 };
    unsigned relation = encoding & RELATION_MASK;
    uintptr_t base = relation == PC_RELATIVE ? (uintptr_t)cursor->at : 0;
    sci_cursor_fail_if(cursor, relation != ABSOLUTE && relation != PC_RELATIVE);
    return base + sci_eh_number(cursor, encoding);
}
