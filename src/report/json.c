/* Quotes text as RFC 8259 asks. What could act on a terminal is escaped too. */
#include "report/json.h"

#include "base/utf8.h"

enum { REPLACEMENT_CHARACTER = 0xfffd };

void sci_json_string(struct sci_out *out, const char *text)
{
    if (!text) {
        sci_out_text(out, "null");
        return;
    }
    sci_out_text(out, "\"");
    while (*text) {
        uint32_t code_point = REPLACEMENT_CHARACTER;
        size_t length = sci_utf8_decode(text, &code_point);
        if (code_point == '"' || code_point == '\\')
            sci_out_text(out, "\\");
        if (length > 0 && sci_prints_as_itself(code_point))
            sci_out_bytes(out, text, length);
        else
            sci_out_format(out, "\\u%04x", (unsigned)code_point);
        text += SCI_MAX(length, 1);
    }
    sci_out_text(out, "\"");
}

void sci_json_member(struct sci_out *out, const char *key, const char *text)
{
    if (text) {
        sci_out_format(out, ",\"%s\":", key);
        sci_json_string(out, text);
    }
}
