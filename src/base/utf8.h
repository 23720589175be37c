/* Reads UTF-8 that may be invalid. */
#ifndef SCI_BASE_UTF8_H
#define SCI_BASE_UTF8_H

#include "base/base.h"

static inline bool sci_utf8_continues(char byte)
{
    return ((uint8_t)byte & 0xc0) == 0x80;
}

/* Returns the length of the character that starts the terminated `text`, or 0 if it is invalid. */
size_t sci_utf8_decode(const char *text, uint32_t *code_point);

/* Returns the greatest length within `limit` that does not split a character of `text`. */
size_t sci_utf8_fit(const char *text, size_t limit);

/* Copies `text`, terminated. One that does not fit is cut between characters and ends in "...". */
void sci_utf8_abridge(char *out, size_t capacity, const char *text);

#endif
