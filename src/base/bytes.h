/* What the core needs of <string.h>. Compilers already require the four mem* functions of a
 * freestanding program, so the core uses them, as builtins. */
#ifndef SCI_BASE_BYTES_H
#define SCI_BASE_BYTES_H

#include "base/base.h"

#define sci_copy __builtin_memcpy
#define sci_move __builtin_memmove
#define sci_fill __builtin_memset
#define sci_compare __builtin_memcmp

size_t sci_string_length(const char *text);
/* Reads at most `limit` bytes. */
size_t sci_string_length_within(const char *text, size_t limit);
bool sci_string_equals(const char *a, const char *b);
bool sci_string_starts_with(const char *text, const char *prefix);
/* Returns what follows the last '/'. */
const char *sci_base_name(const char *path);

#endif
