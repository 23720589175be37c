/* Measures terminated strings. */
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
