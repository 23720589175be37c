/* Cuts UTF-8 between characters. */
#include "base/bytes.h"
#include "base/utf8.h"

size_t sci_utf8_fit(const char *text, size_t limit)
{
    size_t length = sci_string_length_within(text, limit);
    for (size_t backed = 0; backed < 3 && length > 0 && sci_utf8_continues(text[length]); backed++)
        length--;
    return length;
}
