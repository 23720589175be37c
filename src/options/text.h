/* Text that people typed, and the files that hold it, which options and suppressions read alike. */
#ifndef SCI_OPTIONS_TEXT_H
#define SCI_OPTIONS_TEXT_H

#include "output/out.h"

#include <sancommon/log.h>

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
/* Drops `prefix` from the start of the text, and says whether it was there. */
bool sci_text_skip(struct sci_text *text, const char *prefix);
/* Returns the first line, and drops it and its LF, CRLF or CR from the text. */
struct sci_text sci_text_take_line(struct sci_text *text);
/* Returns the first of `bytes` in the text, or its end. */
const char *sci_text_find(struct sci_text text, const char *bytes);

/* Drops white space from both ends, counting no-break spaces and byte order marks as such. */
struct sci_text sci_text_trim(struct sci_text text);
/* Drops a pair of straight quotes from around the whole text. */
struct sci_text sci_text_unquote(struct sci_text text);
/* True if it opens with a word processor's quote, which is never meant as part of a value. */
bool sci_text_has_curly_quote(struct sci_text text);

/* In these, case is ignored and - equals _. The second returns the place of `word` in a list such
 * as "a|b|c", or -1. */
bool sci_text_is_word(struct sci_text text, const char *word);
int sci_text_choice(struct sci_text word, const char *choices);

/* Prints the text escaped and in quotes, and shortened if it is long. */
void sci_out_quoted(struct sci_out *out, struct sci_text text);

/* Writes the running program's path, or "" if it is unknown. Returns its base name. */
const char *sci_program_path(char path[SC_PATH_BYTES]);

/* Why an input cannot be used, in words too. */
struct sci_refusal {
    sc_status status;
    const char *reason;
};

/* Refuses a text that is too large, or is no text at all. */
struct sci_refusal sci_text_check(struct sci_text text, size_t max_bytes);

struct sci_text_file {
    struct sci_text text;
    size_t mapped_bytes;
};

/* Reads and checks a whole file. One that is missing from the working directory is also looked for
 * beside the program. After a refusal, `file` is zeroed. */
struct sci_refusal sci_text_file_read(struct sci_text_file *file, const char *path,
                                      size_t max_bytes);
void sci_text_file_release(struct sci_text_file *file);

#endif
