/* Decodes UTF-8 as RFC 3629 defines it: no overlong forms, no surrogates. */
#include "base/utf8.h"

#include "base/bytes.h"

size_t sci_utf8_decode(const char *text, uint32_t *code_point)
{
    static const uint32_t smallest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    uint32_t value = (uint8_t)text[0];
    if (value < 0x80) {
        *code_point = value;
        return 1;
    }
    if (value < 0xc0 || value >= 0xf8)
        return 0;
    size_t length = value < 0xe0 ? 2 : value < 0xf0 ? 3 : 4;
    value &= 0x7fu >> length;
    for (size_t at = 1; at < length; at++) {
        if (!sci_utf8_continues(text[at]))
            return 0;
        value = value << 6 | ((uint8_t)text[at] & 0x3fu);
    }
    if (value < smallest[length] || value > 0x10ffff || (value >= 0xd800 && value < 0xe000))
        return 0;
    *code_point = value;
    return length;
}

size_t sci_utf8_fit(const char *text, size_t limit)
{
    size_t length = sci_string_length_within(text, limit);
    for (size_t backed = 0; backed < 3 && length > 0 && sci_utf8_continues(text[length]); backed++)
        length--;
    return length;
}

void sci_utf8_abridge(char *out, size_t capacity, const char *text)
{
    static const char cut_mark[] = "...";
    size_t length = sci_string_length_within(text, capacity);
    if (length < capacity) {
        sci_copy(out, text, length + 1);
        return;
    }
    length = sci_utf8_fit(text, capacity - sizeof cut_mark);
    sci_copy(out, text, length);
    sci_copy(out + length, cut_mark, sizeof cut_mark);
}
