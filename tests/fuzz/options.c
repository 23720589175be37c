/* Fuzzes the option parser. A refused text must say why and change nothing. */
#include <sancommon/options.h>

#include <assert.h>
#include <stdlib.h>
#include <string.h>

static struct {
    bool verbose;
    uint64_t top;
    int64_t code;
    unsigned format;
    char title[8], path[200];
    sc_log output;
} values;

static const sc_option list[] = {
    SC_OPTION_FLAG("verbose", &values.verbose, ""),
    SC_OPTION_NUMBER("top", &values.top, 0, UINT64_C(1) << 60, ""),
    SC_OPTION_SIGNED("code", &values.code, -5, INT64_MAX, ""),
    SC_OPTION_CHOICE("format", &values.format, "pprof|folded", ""),
    SC_OPTION_TEXT("title", values.title, ""),
    SC_OPTION_PATH("path", values.path, ""),
    SC_OPTION_LOG_PATH(&values.output),
};

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static const unsigned char zeroes[sizeof values];
    memset(&values, 0, sizeof values);
    char *text = strndup((const char *)bytes, size), messages[256];
    sc_writer writer = sc_writer_to_buffer(messages, sizeof messages);
    sc_options options = SC_OPTIONS("FUZZ", list);
    options.ignores_unknown = size % 2;
    if (sc_options_parse(&options, text, &writer) != SC_OK)
        assert(writer.length > 0 && memcmp((const char *)&values, zeroes, sizeof values) == 0);
    assert(values.top <= UINT64_C(1) << 60 && values.format < 2 && values.code >= -5);
    assert(memchr(values.title, 0, sizeof values.title) && !strchr(messages, '\x1b'));
    free(text);
    return 0;
}
