/* The reads that are too long to inline. */
#include "formats/cursor.h"

uint64_t sci_cursor_number_by_bytes(struct sci_cursor *cursor, size_t size)
{
    const uint8_t *bytes = cursor->at;
    uint64_t value = 0;
    sci_cursor_skip(cursor, size);
    while (!sci_cursor_failed(cursor) && size--)
        value = value << 8 | bytes[size];
    return value;
}

struct sci_leb sci_decode_leb(const uint8_t *at, const uint8_t *end, bool is_signed)
{
    /* Constants of 128 bits take 19 bytes. Their high bits are dropped. */
    enum { MAX_LEB_BITS = 19 * 7 };
    uint64_t value = 0;
    for (unsigned shift = 0; shift < MAX_LEB_BITS && at != end; shift += 7) {
        uint64_t byte = *at++;
        if (shift < 64)
            value |= (byte & 0x7f) << shift;
        if (byte >= 0x80)
            continue;
        bool is_negative = is_signed && byte & 0x40 && shift < 57;
        return (struct sci_leb){is_negative ? value | UINT64_MAX << (shift + 7) : value, at};
    }
    return (struct sci_leb){0};
}

static bool starts_with_eight_nonzero_bytes(const uint8_t *bytes)
{
    const uint64_t ones = UINT64_MAX / 0xff;
    uint64_t word;
    sci_copy(&word, bytes, sizeof word);
    return ((word - ones) & ~word & ones << 7) == 0;
}

const char *sci_cursor_string(struct sci_cursor *cursor)
{
    const char *text = (const char *)cursor->at;
    struct sci_cursor rest = *cursor;
    while (sci_cursor_left(&rest) >= 8 && starts_with_eight_nonzero_bytes(rest.at))
        rest.at += 8;
    while (sci_cursor_byte(&rest))
        continue;
    *cursor = rest;
    return sci_cursor_failed(cursor) ? NULL : text;
}

uint64_t sci_cursor_length(struct sci_cursor *cursor, uint8_t *offset_bytes)
{
    uint64_t length = sci_cursor_number(cursor, 4);
    *offset_bytes = length == UINT32_MAX ? 8 : 4;
    return length == UINT32_MAX ? sci_cursor_number(cursor, 8) : length;
}
