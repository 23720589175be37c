#include "printed.h"

#include <ctype.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

char printed[4 << 20];

sc_writer *fresh_writer(const sc_report_options *options)
{
    static sc_writer writer;
    writer = sc_writer_to_buffer(printed, sizeof printed);
    writer.options = options;
    return &writer;
}

const char *functions_in(const char *text)
{
    static char names[1 << 16];
    size_t length = 0;
    unsigned long expected = 0;
    names[0] = '\0';
    for (const char *line = text; (line = strstr(line, "    #")); line++) {
        char *rest;
        unsigned long number = strtoul(line + strlen("    #"), &rest, 10);
        cr_assert(number == 0 || number == expected, "frames skip a number in:\n%s", text);
        expected = number + 1;
        rest += 1 + strcspn(rest + 1, " \n");
        const char *name = strncmp(rest, " in ", 4) == 0 ? rest + 4 : "?";
        length += (size_t)snprintf(names + length, sizeof names - length, "%.*s ",
                                   (int)strcspn(name, " \n"), name);
    }
    return names;
}

static bool skip(const char **text, const char *word)
{
    bool found = strncmp(*text, word, strlen(word)) == 0;
    *text += found ? strlen(word) : 0;
    return found;
}

static bool skip_string(const char **text)
{
    if (!skip(text, "\""))
        return false;
    while (!skip(text, "\"")) {
        if (skip(text, "\\u")  ? strspn(*text, "0123456789abcdefABCDEF") < 4
            : skip(text, "\\") ? !**text || !strchr("\"\\/bfnrt", **text)
                               : (unsigned char)**text < ' ')
            return false;
        ++*text;
    }
    return true;
}

static bool skip_value(const char **text)
{
    if (skip(text, "null") || skip(text, "true") || skip(text, "false") || skip(text, "0"))
        return true;
    bool is_object = skip(text, "{");
    if (is_object || skip(text, "[")) {
        const char *end = is_object ? "}" : "]";
        if (skip(text, end))
            return true;
        do {
            if ((is_object && !(skip_string(text) && skip(text, ":"))) || !skip_value(text))
                return false;
        } while (skip(text, ","));
        return skip(text, end);
    }
    if (!isdigit((unsigned char)**text))
        return skip_string(text);
    *text += strspn(*text, "0123456789");
    return true;
}

bool is_json(const char *text)
{
    cr_assert_not_null(setlocale(LC_CTYPE, "C.UTF-8"));
    if (mbstowcs(NULL, text, 0) == (size_t)-1 || !skip_value(&text))
        return false;
    return text[strspn(text, "\n")] == '\0';
}
