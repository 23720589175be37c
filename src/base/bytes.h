/* What the core needs of <string.h>. Compilers already require the four mem* functions of a
 * freestanding program, so the core uses them, as builtins. */
#ifndef SCI_BASE_BYTES_H
#define SCI_BASE_BYTES_H

#include "base/base.h"

#define sci_copy __builtin_memcpy
#define sci_move __builtin_memmove
#define sci_fill __builtin_memset
#define sci_compare __builtin_memcmp

/* `text` needs no terminator if it has `limit` bytes. */
size_t sci_string_length_within(const char *text, size_t limit);

SCI_INLINE size_t sci_string_length(const char *text)
{
    /* The compiler knows the length of a literal. */
    return __builtin_constant_p(__builtin_strlen(text)) ? __builtin_strlen(text)
                                                        : sci_string_length_within(text, SIZE_MAX);
}

/* Counts the bytes from ' ' to '~' that `text` starts with. */
size_t sci_count_printable_ascii(const char *text);
bool sci_string_equals(const char *a, const char *b);
bool sci_string_starts_with(const char *text, const char *prefix);
/* Returns what follows the last '/'. */
const char *sci_base_name(const char *path);

#endif
