/* Measures and compares terminated strings. */
#include "base/bytes.h"

#include "platform/cpu.h"

/* Long strings are scanned a word at a time. An aligned word never crosses into another page, so
 * it is safe to read although it may run past the terminator. */
#define EACH_BYTE(value) (UINTPTR_MAX / 0xff * (value))

/* Each of these sets the top bit of the first byte that ends a run, and of no earlier byte. */

static inline uintptr_t find_terminator(uintptr_t word)
{
    return (word - EACH_BYTE(1)) & ~word & EACH_BYTE(0x80);
}

static inline uintptr_t find_unprintable(uintptr_t word)
{
    return ((word - EACH_BYTE(' ')) | (word + EACH_BYTE(0x7f - '~')) | word) & EACH_BYTE(0x80);
}

SCI_INLINE size_t measure_run(const char *text, size_t limit, uintptr_t (*find_end)(uintptr_t))
{
    if (limit == 0)
        return 0;
    /* The bytes of the first word that come before the text become letters. */
    size_t before = (uintptr_t)text % sizeof(uintptr_t);
    uintptr_t address = (uintptr_t)text - before, skipped = ((uintptr_t)1 << 8 * before) - 1;
    uintptr_t ends = find_end((sci_peek(address) & ~skipped) | (EACH_BYTE('a') & skipped));
    while (!ends && address + sizeof(uintptr_t) - (uintptr_t)text < limit)
        ends = find_end(sci_peek(address += sizeof(uintptr_t)));
    if (!ends)
        return limit;
    size_t length = address + (size_t)__builtin_ctzl(ends) / 8 - (uintptr_t)text;
    return SCI_MIN(length, limit);
}

size_t sci_string_length_within(const char *text, size_t limit)
{
    return measure_run(text, limit, find_terminator);
}

size_t sci_count_printable_ascii(const char *text)
{
    return measure_run(text, SIZE_MAX, find_unprintable);
}

bool sci_string_equals(const char *a, const char *b)
{
    for (; *a && *a == *b; a++)
        b++;
    return *a == *b;
}

bool sci_string_starts_with(const char *text, const char *prefix)
{
    for (; *prefix && *prefix == *text; prefix++)
        text++;
    return !*prefix;
}

const char *sci_base_name(const char *path)
{
    const char *name = path;
    for (; *path; path++)
        if (*path == '/')
            name = path + 1;
    return name;
}
