/* Trims, compares and quotes typed text. */
#include "options/text.h"

#include "base/bytes.h"

struct sci_text sci_text_of(const char *terminated)
{
    return (struct sci_text){terminated, terminated + sci_string_length(terminated)};
}

bool sci_text_starts_with(struct sci_text text, const char *prefix)
{
    for (; *prefix; prefix++, text.start++)
        if (text.start == text.end || *text.start != *prefix)
            return false;
    return true;
}

const char *sci_text_find(struct sci_text text, const char *bytes)
{
    for (; text.start != text.end; text.start++)
        for (const char *wanted = bytes; *wanted; wanted++)
            if (*text.start == *wanted)
                return text.start;
    return text.end;
}

struct sci_text sci_text_trim(struct sci_text text)
{
    /* The last three are a no-break space, a zero-width space and a byte order mark. */
    static const char blanks[][4] = {" ",  "\t",       "\r",           "\n",
                                     "\f", "\xc2\xa0", "\xe2\x80\x8b", "\xef\xbb\xbf"};
    for (size_t i = 0; i < SCI_COUNT(blanks);) {
        size_t length = sci_string_length(blanks[i]), before = sci_text_size(text);
        if (sci_text_starts_with(text, blanks[i]))
            text.start += length;
        else if (length <= before && !sci_compare(text.end - length, blanks[i], length))
            text.end -= length;
        i = sci_text_size(text) == before ? i + 1 : 0;
    }
    return text;
}

struct sci_text sci_text_unquote(struct sci_text text)
{
    if (sci_text_size(text) >= 2 && (*text.start == '"' || *text.start == '\'') &&
        text.end[-1] == *text.start)
        return (struct sci_text){text.start + 1, text.end - 1};
    return text;
}

bool sci_text_has_curly_quote(struct sci_text text)
{
    /* U+2018 to U+201F. */
    return sci_text_size(text) >= 3 && sci_text_starts_with(text, "\xe2\x80") &&
           ((uint8_t)text.start[2] & 0xf8) == 0x98;
}

static int folded_letter(char letter)
{
    if (letter >= 'A' && letter <= 'Z')
        return letter - 'A' + 'a';
    return letter == '-' ? '_' : letter;
}

int sci_text_choice(struct sci_text word, const char *choices)
{
    for (int place = 0;; place++, choices++) {
        const char *at = word.start;
        bool same = true;
        for (; *choices && *choices != '|'; choices++)
            same = same && at != word.end && folded_letter(*at++) == folded_letter(*choices);
        if (same && at == word.end)
            return place;
        if (!*choices)
            return -1;
    }
}

void sci_out_quoted(struct sci_out *out, struct sci_text text)
{
    char shown[201];
    size_t size = SCI_MIN(sci_text_size(text), sizeof shown - 1);
    sci_copy(shown, text.start, size);
    shown[size] = '\0';
    sci_out_text(out, "\"");
    sci_out_escaped(out, shown);
    sci_out_text(out, size < sci_text_size(text) ? "...\"" : "\"");
}
