/* Measures and compares terminated strings. */
#include "base/bytes.h"

size_t sci_string_length(const char *text)
{
    return sci_string_length_within(text, SIZE_MAX);
}

size_t sci_string_length_within(const char *text, size_t limit)
{
    size_t length = 0;
    while (length < limit && text[length])
        length++;
    return length;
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
