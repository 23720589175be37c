/* Reads little-endian numbers and strings from untrusted bytes.
 * A read past the end gives 0 and fails the cursor for good, so callers check once, afterwards. */
#ifndef SCI_FORMATS_CURSOR_H
#define SCI_FORMATS_CURSOR_H

#include "base/bytes.h"

/* Zeroed, it has failed. */
struct sci_cursor {
    const uint8_t *at, *end;
};

SCI_INLINE struct sci_cursor sci_cursor_over(uintptr_t start, uintptr_t end)
{
    return (struct sci_cursor){(const uint8_t *)start, (const uint8_t *)end};
}

SCI_INLINE bool sci_cursor_failed(const struct sci_cursor *cursor)
{
    return cursor->end == NULL;
}

SCI_INLINE size_t sci_cursor_left(const struct sci_cursor *cursor)
{
    return (uintptr_t)cursor->end - (uintptr_t)cursor->at;
}

SCI_INLINE void sci_cursor_fail(struct sci_cursor *cursor)
{
    *cursor = (struct sci_cursor){0};
}

SCI_INLINE void sci_cursor_fail_if(struct sci_cursor *cursor, bool is_bad)
{
    if (is_bad)
        sci_cursor_fail(cursor);
}

SCI_INLINE void sci_cursor_skip(struct sci_cursor *cursor, uint64_t size)
{
    if (SCI_LIKELY(size <= sci_cursor_left(cursor) && cursor->end))
        cursor->at += size;
    else
        sci_cursor_fail(cursor);
}

uint64_t sci_cursor_number_by_bytes(struct sci_cursor *cursor, size_t size);
/* Returns NULL if the string has no terminator. */
const char *sci_cursor_string(struct sci_cursor *cursor);
/* Reads a DWARF initial length, and sets the size of the offsets that follow it: 4 or 8. */
uint64_t sci_cursor_length(struct sci_cursor *cursor, uint8_t *offset_bytes);

SCI_INLINE uint8_t sci_cursor_byte(struct sci_cursor *cursor)
{
    if (SCI_LIKELY(cursor->at != cursor->end))
        return *cursor->at++;
    sci_cursor_fail(cursor);
    return 0;
}

/* Reads `size` bytes, of which at most the first 8 count. */
static inline uint64_t sci_cursor_number(struct sci_cursor *cursor, size_t size)
{
    uint64_t value;
    if (SCI_UNLIKELY(sci_cursor_left(cursor) < sizeof value || size > sizeof value))
        return sci_cursor_number_by_bytes(cursor, size);
    sci_copy(&value, cursor->at, sizeof value);
    cursor->at += size;
    return size == sizeof value ? value : value & ((UINT64_C(1) << 8 * size) - 1);
}

struct sci_leb {
    uint64_t value;
    const uint8_t *next; /* NULL if the number is cut or too long. The value is then 0. */
};

/* It takes no cursor, so that a caller's can stay in registers. */
struct sci_leb sci_decode_leb(const uint8_t *at, const uint8_t *end, bool is_signed);

SCI_INLINE uint64_t sci_cursor_long_leb(struct sci_cursor *cursor, bool is_signed)
{
    struct sci_leb number = sci_decode_leb(cursor->at, cursor->end, is_signed);
    cursor->at = number.next;
    sci_cursor_fail_if(cursor, !number.next);
    return number.value;
}

SCI_INLINE uint64_t sci_cursor_any_leb(struct sci_cursor *cursor, bool is_signed)
{
    uint64_t sign = is_signed ? 0x40 : 0;
    if (SCI_LIKELY(cursor->at != cursor->end && *cursor->at < 0x80))
        return (*cursor->at++ ^ sign) - sign;
    return sci_cursor_long_leb(cursor, is_signed);
}

/* These read LEB128 numbers. */
SCI_INLINE uint64_t sci_cursor_leb(struct sci_cursor *cursor)
{
    return sci_cursor_any_leb(cursor, false);
}

SCI_INLINE uint64_t sci_cursor_signed_leb(struct sci_cursor *cursor)
{
    return sci_cursor_any_leb(cursor, true);
}

/* Reads from 1 to 8 bytes, and extends their sign if asked to. */
SCI_INLINE uintptr_t sci_cursor_integer(struct sci_cursor *cursor, size_t size, bool is_signed)
{
    uint64_t sign = (uint64_t)is_signed << (8 * size - 1);
    return (uintptr_t)((sci_cursor_number(cursor, size) ^ sign) - sign);
}

/* Steps over `size` bytes, and returns a cursor over them. */
SCI_INLINE struct sci_cursor sci_cursor_take(struct sci_cursor *cursor, uint64_t size)
{
    const uint8_t *first = cursor->at;
    sci_cursor_skip(cursor, size);
    return sci_cursor_failed(cursor) ? *cursor : (struct sci_cursor){first, cursor->at};
}

/* Does so for as many bytes as a leading LEB128 number says. */
SCI_INLINE struct sci_cursor sci_cursor_block(struct sci_cursor *cursor)
{
    return sci_cursor_take(cursor, sci_cursor_leb(cursor));
}

#endif
