/* Measures and compares terminated strings. */
#include "base/bytes.h"

/* Strings are scanned in aligned blocks. A block never crosses into another page, so it is safe to
 * read although it may start before the string, or run past its end. */
enum { TEXT_BLOCK_BYTES = 16 };
typedef int8_t text_block __attribute__((vector_size(TEXT_BLOCK_BYTES), may_alias));

/* For each byte of a block, 0xff if it ends the run, in the order of memory. */
struct run_ends {
    uint64_t first_half, second_half;
};

__attribute__((no_sanitize("address", "thread"))) static inline struct run_ends
find_run_ends(uintptr_t address, bool printable_only)
{
    text_block block = *(const text_block *)address;
    union {
        text_block bytes;
        struct run_ends ends;
    } result;
    if (printable_only)
        result.bytes = (block < ' ') | (block > '~');
    else
        result.bytes = block == 0;
    return result.ends;
}

/* Returns the index of the first byte that is not 0. There must be one. It looks at 32 bits at a
 * time, since a 32-bit CPU would need libgcc for more. */
static inline size_t first_marked_byte(uint64_t bits)
{
    uint32_t low = (uint32_t)bits;
    return (size_t)(low ? __builtin_ctz(low) : 32 + __builtin_ctz((uint32_t)(bits >> 32))) / 8;
}

/* Returns the length of the run that starts `text`, or `limit` if that is less. A run ends at the
 * terminator or, if `printable_only`, at any byte that is not printable ASCII. */
SCI_INLINE size_t measure_run(const char *text, size_t limit, bool printable_only)
{
    if (limit == 0)
        return 0;
    size_t before = (uintptr_t)text % TEXT_BLOCK_BYTES;
    struct run_ends ends = find_run_ends((uintptr_t)text - before, printable_only);
    /* Ignore the bytes of the first block that lie before the text. */
    ends.first_half &= before < 8 ? UINT64_MAX << 8 * before : 0;
    ends.second_half &= UINT64_MAX << 8 * (before < 8 ? 0 : before - 8);
    size_t block = 0 - before; /* Its offset from the text. The first one's wraps round. */
    while (!(ends.first_half | ends.second_half)) {
        block += TEXT_BLOCK_BYTES;
        if (block >= limit)
            return limit;
        ends = find_run_ends((uintptr_t)text + block, printable_only);
    }
    size_t length = block + (ends.first_half ? first_marked_byte(ends.first_half)
                                             : 8 + first_marked_byte(ends.second_half));
    return SCI_MIN(length, limit);
}

size_t sci_string_length_within(const char *text, size_t limit)
{
    return measure_run(text, limit, false);
}

size_t sci_count_printable_ascii(const char *text)
{
    return measure_run(text, SIZE_MAX, true);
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
