/* Compares strings. */
#include "base/bytes.h"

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
