/* Pieces of text that people typed, which options and suppressions read alike. */
#ifndef SCI_OPTIONS_TEXT_H
#define SCI_OPTIONS_TEXT_H

#include "output/out.h"

/* Not terminated. */
struct sci_text {
    const char *start, *end;
};

static inline size_t sci_text_size(struct sci_text text)
{
    return (size_t)(text.end - text.start);
}

struct sci_text sci_text_of(const char *terminated);
bool sci_text_starts_with(struct sci_text text, const char *prefix);
/* Returns the first of `bytes` in the text, or its end. */
const char *sci_text_find(struct sci_text text, const char *bytes);

/* Drops white space from both ends, counting no-break spaces and byte order marks as such. */
struct sci_text sci_text_trim(struct sci_text text);
/* Drops a pair of straight quotes from around the whole text. */
struct sci_text sci_text_unquote(struct sci_text text);
/* True if it opens with a word processor's quote, which is never meant as part of a value. */
bool sci_text_has_curly_quote(struct sci_text text);

/* Returns the place of `word` in a list such as "a|b|c", or -1. Case is ignored, and - equals _. */
int sci_text_choice(struct sci_text word, const char *choices);

/* Prints the text escaped and in quotes, and shortened if it is long. */
void sci_out_quoted(struct sci_out *out, struct sci_text text);

#endif
