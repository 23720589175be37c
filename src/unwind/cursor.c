/* The number formats of .eh_frame, on a little-endian CPU. */
#include "unwind/cursor.h"

struct sci_cfi_cursor sci_cfi_take(struct sci_cfi_cursor *cursor, uint64_t size)
{
    if (size > cursor->end - cursor->at) {
        cursor->at = cursor->end;
        cursor->failed = true;
        size = 0;
    }
    uintptr_t start = cursor->at;
    cursor->at += (uintptr_t)size;
    return (struct sci_cfi_cursor){start, cursor->at, cursor->failed};
}

uint64_t sci_cfi_unsigned(struct sci_cfi_cursor *cursor, size_t size)
{
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++)
        value |= (uint64_t)sci_cfi_byte(cursor) << 8 * i;
    return value;
}

static int64_t extend_cfi_sign(uint64_t value, size_t bits)
{
    uint64_t sign = UINT64_C(1) << (SCI_MIN(bits, 64) - 1);
    return (int64_t)((value ^ sign) - sign);
}

int64_t sci_cfi_signed(struct sci_cfi_cursor *cursor, size_t size)
{
    return extend_cfi_sign(sci_cfi_unsigned(cursor, size), 8 * size);
}

uint64_t sci_cfi_uleb(struct sci_cfi_cursor *cursor)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = sci_cfi_byte(cursor);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (!(byte & 0x80))
            return value;
    }
    cursor->failed = true;
    return 0;
}

int64_t sci_cfi_sleb(struct sci_cfi_cursor *cursor)
{
    uintptr_t start = cursor->at;
    uint64_t value = sci_cfi_uleb(cursor);
    return cursor->failed ? 0 : extend_cfi_sign(value, 7 * (cursor->at - start));
}

uintptr_t sci_cfi_number(struct sci_cfi_cursor *cursor, uint8_t encoding)
{
    enum { WORD = 0, LEB128 = 1, EIGHT_BYTES = 4, IS_SIGNED = 8 };
    unsigned format = encoding & 7;
    if (format > EIGHT_BYTES) {
        cursor->failed = true;
        return 0;
    }
    size_t size = format == WORD ? sizeof(uintptr_t) : (size_t)1 << (format - 1);
    if (encoding & IS_SIGNED)
        return (uintptr_t)(format == LEB128 ? sci_cfi_sleb(cursor) : sci_cfi_signed(cursor, size));
    return (uintptr_t)(format == LEB128 ? sci_cfi_uleb(cursor) : sci_cfi_unsigned(cursor, size));
}

uintptr_t sci_cfi_address(struct sci_cfi_cursor *cursor, uint8_t encoding)
{
    enum { ABSOLUTE = 0x00, PC_RELATIVE = 0x10 };
    unsigned relation = encoding & 0xf0;
    uintptr_t base = relation == PC_RELATIVE ? cursor->at : 0;
    cursor->failed |= relation != ABSOLUTE && relation != PC_RELATIVE;
    return base + sci_cfi_number(cursor, encoding);
}
