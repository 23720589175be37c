/* Splits an option string into settings. It reads the string twice, first to check and then to
 * store, so that a bad one changes nothing. */
#include "base/bytes.h"
#include "options/option_value.h"
#include "output/log.h"

#define OPTION_SEPARATORS ":,; \t\r\n"

enum { OPTION_MAX_MESSAGES = 10 };

struct option_setting {
    struct sci_text name, value;
    const char *mistake; /* In its form, or NULL. */
};

/* Takes `text` up to the first of `stops`, and the blanks after that. */
static struct sci_text take_option_word(struct sci_text *text, const char *stops)
{
    struct sci_text word = {text->start, sci_text_find(*text, stops)};
    *text = sci_text_trim((struct sci_text){word.end, text->end});
    return sci_text_trim(word);
}

static bool starts_with_setting(struct sci_text text)
{
    take_option_word(&text, "=" OPTION_SEPARATORS);
    return sci_text_starts_with(text, "=");
}

/* `text` starts at the equals sign. */
static void take_option_value(struct sci_text *text, struct option_setting *setting)
{
    const char *after_equals = ++text->start;
    *text = sci_text_trim(*text);
    if (sci_text_starts_with(*text, "\"") || sci_text_starts_with(*text, "'")) {
        const char quote[] = {*text->start++, '\0'};
        setting->value = (struct sci_text){text->start, sci_text_find(*text, quote)};
        text->start = setting->value.end;
        if (text->start == text->end)
            setting->mistake = "has a quote that is never closed";
        else
            text->start++;
    } else if (text->start != after_equals && starts_with_setting(*text)) {
        setting->value = (struct sci_text){after_equals, after_equals}; /* As in "a= b=1". */
    } else {
        setting->value = take_option_word(text, OPTION_SEPARATORS);
        if (sci_text_has_curly_quote(setting->value))
            setting->mistake = "has a curly quote; use ' or \"";
    }
}

static bool take_option_setting(struct sci_text *text, struct option_setting *setting)
{
    for (;; text->start++) {
        *text = sci_text_trim(*text);
        if (text->start == text->end)
            return false;
        if (sci_text_find((struct sci_text){text->start, text->start + 1}, ":,;") != text->start)
            break;
    }
    *setting = (struct option_setting){.name = take_option_word(text, "=" OPTION_SEPARATORS)};
    if (sci_text_starts_with(*text, "="))
        take_option_value(text, setting);
    else
        setting->mistake = "is not name=value; quote a value that holds a space or one of :,;";
    return true;
}

static const sc_option *find_option(const sc_options *options, struct sci_text name,
                                    const sc_option *help)
{
    for (size_t i = 0; i < options->count; i++)
        if (sci_text_choice(name, options->list[i].name) == 0)
            return &options->list[i];
    return sci_text_choice(name, help->name) == 0 ? help : NULL;
}

static void explain_bad_setting(sc_writer *messages, const sc_options *options,
                                const struct option_setting *setting, const sc_option *option)
{
    struct sci_out out;
    sci_out_begin(&out, messages);
    sci_out_format(&out, "%s: ", options->variable);
    sci_out_quoted(&out, setting->name);
    if (setting->mistake) {
        sci_out_format(&out, " %s", setting->mistake);
    } else if (!option) {
        sci_out_text(&out, " is an unknown option; help=1 lists the known ones");
    } else {
        sci_out_text(&out, " cannot be ");
        sci_out_quoted(&out, setting->value);
        sci_out_text(&out, "; it takes ");
        sci_out_option_range(&out, option);
    }
    sci_out_text(&out, "\n");
    sci_out_end(&out);
}

/* Returns whether every setting is good. */
static bool read_settings(const sc_options *options, struct sci_text text, sc_writer *messages,
                          bool store)
{
    bool wants_help = false;
    const sc_option help = SC_OPTION_FLAG("help", &wants_help, "");
    unsigned bad_count = 0;
    struct option_setting setting;
    while (bad_count < OPTION_MAX_MESSAGES && take_option_setting(&text, &setting)) {
        const sc_option *option = find_option(options, setting.name, &help);
        if (setting.mistake || !option ||
            !sci_option_read(option, setting.value, store || option == &help)) {
            explain_bad_setting(messages, options, &setting, option);
            bad_count++;
        }
    }
    if (wants_help && (store || bad_count > 0))
        sc_print_options(messages, options);
    return bad_count == 0;
}

sc_status sc_options_parse(const sc_options *options, const char *text, sc_writer *messages)
{
    if (!text)
        return SC_OK;
    size_t size = sci_string_length_within(text, SC_OPTIONS_MAX_BYTES + 1);
    const char *refusal = NULL;
    if (size > SC_OPTIONS_MAX_BYTES)
        refusal = "is longer than 65536 bytes";
    else if ((uint8_t)*text >= 0xfe)
        refusal = "is UTF-16; write it as UTF-8";
    if (refusal) {
        struct sci_out out;
        sci_out_begin(&out, messages);
        sci_out_format(&out, "%s %s\n", options->variable, refusal);
        sci_out_end(&out);
        return size > SC_OPTIONS_MAX_BYTES ? SC_LIMIT_REACHED : SC_BAD_FORMAT;
    }
    /* An environment file may leave its quotes around the whole value. */
    struct sci_text all = sci_text_unquote(sci_text_trim((struct sci_text){text, text + size}));
    return read_settings(options, all, messages, false) &&
                   read_settings(options, all, messages, true)
               ? SC_OK
               : SC_BAD_FORMAT;
}

sc_status sc_options_load(const sc_options *options)
{
    sc_status status = sc_options_parse(options, sci_os_environment(options->variable), NULL);
    for (size_t i = 0; status == SC_OK && i < options->count; i++)
        if (options->list[i].log)
            sci_log_keep_stream(options->list[i].log);
    return status;
}

sc_status sc_print_options(sc_writer *writer, const sc_options *options)
{
    struct sci_out out;
    sci_out_begin(&out, writer);
    sci_out_format(&out, "%s takes name=value:name=value. The options are now:\n",
                   options->variable);
    for (const sc_option *option = options->list; option < options->list + options->count;
         option++) {
        sci_out_format(&out, "  %s=", option->name);
        sci_out_option_value(&out, option);
        sci_out_text(&out, " (");
        sci_out_option_range(&out, option);
        sci_out_format(&out, ")\n      %s\n", option->help);
    }
    return sci_out_end(&out);
}
