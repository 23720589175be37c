/* Reads a runtime's options. It reads the text twice, first to check and then to store, so that a
 * bad one changes nothing. */
#include "options/text.h"
#include "output/log.h"

#include <sancommon/options.h>

/* ---- One option's value ---- */

/* Each false word comes before its true one. */
static const char flag_words[] = "0|1|false|true|no|yes|off|on";

/* Returns 16 for a letter that is no digit. */
static unsigned typed_digit_value(char letter)
{
    if (letter >= '0' && letter <= '9')
        return (unsigned)(letter - '0');
    letter |= 'a' - 'A';
    return letter >= 'a' && letter <= 'f' ? (unsigned)(letter - 'a') + 10 : 16;
}

/* Returns what a suffix multiplies by, or 0 if it is none of ours. */
static uint64_t number_suffix_factor(struct sci_text suffix)
{
    static const struct {
        const char *spellings;
        uint64_t factor;
    } suffixes[] = {{"", 1}, {"k|kb|kib", 1 << 10}, {"m|mb|mib", 1 << 20}, {"g|gb|gib", 1 << 30}};
    for (size_t i = 0; i < SCI_COUNT(suffixes); i++)
        if (sci_text_choice(suffix, suffixes[i].spellings) >= 0)
            return suffixes[i].factor;
    return 0;
}

static bool read_magnitude(struct sci_text text, uint64_t *number)
{
    unsigned base = sci_text_skip(&text, "0x") || sci_text_skip(&text, "0X") ? 16 : 10, digit;
    const char *first = text.start;
    for (*number = 0; text.start != text.end && (digit = typed_digit_value(*text.start)) < base;
         text.start++)
        if (__builtin_mul_overflow(*number, base, number) ||
            __builtin_add_overflow(*number, digit, number))
            return false;
    uint64_t factor = number_suffix_factor(text);
    return text.start != first && factor && !__builtin_mul_overflow(*number, factor, number);
}

static bool read_number_option(const sc_option *option, struct sci_text value, bool stores)
{
    bool is_negative = option->signed_number && sci_text_skip(&value, "-");
    if (!is_negative)
        sci_text_skip(&value, "+");
    uint64_t magnitude;
    if (!read_magnitude(value, &magnitude))
        return false;
    if (!option->signed_number) {
        bool is_valid = magnitude >= option->least && magnitude <= option->most;
        if (is_valid && stores)
            *option->number = magnitude;
        return is_valid;
    }
    int64_t number = (int64_t)(is_negative ? 0 - magnitude : magnitude);
    bool is_valid = magnitude <= (uint64_t)INT64_MAX + is_negative &&
                    number >= (int64_t)option->least && number <= (int64_t)option->most;
    if (is_valid && stores)
        *option->signed_number = number;
    return is_valid;
}

/* Not inlined, so that each nested include does not hold its buffer on the stack. */
SCI_NOINLINE static bool read_text_option(const sc_option *option, struct sci_text value,
                                          bool stores)
{
    bool is_stream = option->log && sci_text_choice(value, "stderr|stdout") >= 0;
    if (is_stream)
        value = sci_text_of(sci_text_is_word(value, "stdout") ? "stdout" : "stderr");
    size_t size = sci_text_size(value), folder_size = 0;
    char folder[SC_PATH_BYTES];
    if (option->is_path && size > 0 && *value.start != '/' && !is_stream &&
        sci_os_working_directory(folder, sizeof folder)) {
        folder_size = sci_string_length(folder);
        folder[folder_size++] = '/';
    }
    if (folder_size + size > option->most)
        return false;
    if (stores) {
        sci_copy(option->text, folder, folder_size);
        sci_copy(option->text + folder_size, value.start, size);
        option->text[folder_size + size] = '\0';
    }
    return true;
}

/* Returns whether the option takes `value`. */
static bool read_option_value(const sc_option *option, struct sci_text value, bool stores)
{
    if (option->text)
        return read_text_option(option, value, stores);
    value = sci_text_trim(value);
    if (option->number || option->signed_number)
        return read_number_option(option, value, stores);
    int place = sci_text_choice(value, option->flag ? flag_words : option->choices);
    if (place >= 0 && stores && option->flag)
        *option->flag = place % 2;
    else if (place >= 0 && stores)
        *option->choice = (unsigned)place;
    return place >= 0;
}

static void print_option_value(struct sci_out *out, const sc_option *option)
{
    if (option->text) {
        sci_out_quoted(out, sci_text_of(option->text));
    } else if (option->choice) {
        unsigned place = 0;
        for (const char *letter = option->choices; *letter; letter++)
            if (*letter == '|')
                place++;
            else if (place == *option->choice)
                sci_out_bytes(out, letter, 1);
    } else if (option->signed_number) {
        sci_out_format(out, "%lld", (long long)*option->signed_number);
    } else {
        sci_out_format(out, "%llu",
                       (unsigned long long)(option->flag ? *option->flag : *option->number));
    }
}

static void print_option_range(struct sci_out *out, const sc_option *option)
{
    unsigned long long least = option->least, most = option->most;
    if (option->text)
        sci_out_format(out, "%s of up to %llu bytes", option->is_path ? "a path" : "text", most);
    else if (option->number)
        sci_out_format(out, "a whole number from %llu to %llu", least, most);
    else if (option->signed_number)
        sci_out_format(out, "a whole number from %lld to %lld", (long long)least, (long long)most);
    else
        sci_out_format(out, "one of %s", option->flag ? flag_words : option->choices);
}

sc_status sc_print_options(sc_writer *writer, const sc_options *options)
{
    struct sci_out out;
    sci_out_begin(&out, writer);
    sci_out_format(&out, "%s takes name=value:name=value. The options are now:\n",
                   options->variable);
    for (size_t i = 0; i < options->count; i++) {
        const sc_option *option = &options->list[i];
        sci_out_format(&out, "  %s=", option->name);
        print_option_value(&out, option);
        sci_out_text(&out, " (");
        print_option_range(&out, option);
        sci_out_format(&out, ")\n      %s\n", option->help);
    }
    sci_out_text(&out, "include=FILE and include_if_exists=FILE read more of them from a file.\n");
    return sci_out_end(&out);
}

/* ---- Splitting a text into settings ---- */

#define OPTION_SEPARATORS ":,; \t\r\n"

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

static bool starts_with_setting_or_comment(struct sci_text text)
{
    if (sci_text_starts_with(text, "#"))
        return true;
    take_option_word(&text, "=" OPTION_SEPARATORS);
    return sci_text_starts_with(text, "=");
}

/* `text` starts after the equals sign. */
static void take_option_value(struct sci_text *text, struct option_setting *setting)
{
    const char *after_equals = text->start;
    *text = sci_text_trim(*text);
    if (sci_text_starts_with(*text, "\"") || sci_text_starts_with(*text, "'")) {
        const char quote[] = {*text->start++, '\0'};
        setting->value = (struct sci_text){text->start, sci_text_find(*text, quote)};
        text->start = setting->value.end;
        if (!sci_text_skip(text, quote))
            setting->mistake = "has a quote that is never closed";
    } else if (text->start != after_equals && starts_with_setting_or_comment(*text)) {
        setting->value = (struct sci_text){after_equals, after_equals}; /* As in "a= b=1". */
    } else {
        setting->value = take_option_word(text, OPTION_SEPARATORS);
        if (sci_text_has_curly_quote(setting->value))
            setting->mistake = "has a curly quote; use ' or \"";
    }
}

static bool take_option_setting(struct sci_text *text, struct option_setting *setting)
{
    for (;;) {
        *text = sci_text_trim(*text);
        if (text->start == text->end)
            return false;
        if (*text->start == '#')
            text->start = sci_text_find(*text, "\r\n");
        else if (*text->start == ':' || *text->start == ',' || *text->start == ';')
            text->start++;
        else
            break;
    }
    *setting = (struct option_setting){.name = take_option_word(text, "=" OPTION_SEPARATORS)};
    if (sci_text_skip(text, "="))
        take_option_value(text, setting);
    else
        setting->mistake = "is not name=value; quote a value that holds a space or one of :,;";
    return true;
}

/* ---- Applying settings ---- */

enum { MAX_OPTION_MESSAGES = 10 };

struct options_reader {
    const sc_options *options;
    sc_writer *messages;
    bool stores; /* False in the first pass. */
    bool wants_help;
    unsigned bad_count;
    /* The first pass reads the included files, so that the second sees the same text. */
    size_t include_count;
    struct sci_text_file included[SC_OPTIONS_MAX_INCLUDES];
};

/* A text of settings. The path is empty unless it is a file's. */
struct options_source {
    struct sci_text path, text;
};

/* Names a setting and says `complaint`, or else which values `option` takes. It is not inlined,
 * for the same reason as read_text_option. */
SCI_NOINLINE static void explain_setting(const struct options_reader *reader,
                                         const struct options_source *source,
                                         const struct option_setting *setting,
                                         const char *complaint, const sc_option *option)
{
    struct sci_out out;
    sci_out_begin(&out, reader->messages);
    sci_out_format(&out, "%s: ", reader->options->variable);
    if (source->path.start) {
        size_t line = 1;
        for (struct sci_text rest = source->text;
             sci_text_take_line(&rest).end < setting->name.start;)
            line++;
        sci_out_quoted(&out, source->path);
        sci_out_format(&out, ", line %zu: ", line);
    }
    sci_out_quoted(&out, setting->name);
    if (complaint) {
        sci_out_format(&out, " %s", complaint);
    } else {
        sci_out_text(&out, " cannot be ");
        sci_out_quoted(&out, setting->value);
        sci_out_text(&out, "; it takes ");
        print_option_range(&out, option);
    }
    sci_out_text(&out, "\n");
    sci_out_end(&out);
}

/* Replaces %b with the program's name, %d with its folder, and %p with the process id. */
static bool expand_include_path(struct sci_text given, char path[SC_PATH_BYTES])
{
    char program[SC_PATH_BYTES];
    const char *name = sci_program_path(program);
    sc_writer writer = sc_writer_to_buffer(path, SC_PATH_BYTES);
    while (given.start != given.end) {
        if (sci_text_skip(&given, "%b"))
            sc_printf(&writer, "%s", name);
        else if (sci_text_skip(&given, "%d"))
            sc_printf(&writer, "%.*s", (int)(name - program), program);
        else if (sci_text_skip(&given, "%p"))
            sc_printf(&writer, "%llu", (unsigned long long)sci_os_process_id());
        else
            sc_printf(&writer, "%c", *given.start++);
    }
    return writer.length < SC_PATH_BYTES;
}

/* Not inlined, for the same reason as read_text_option. */
SCI_NOINLINE static void load_included_file(struct options_reader *reader,
                                            const struct options_source *source,
                                            const struct option_setting *setting,
                                            struct sci_text_file *file)
{
    char path[SC_PATH_BYTES], complaint[100];
    struct sci_refusal refusal = {SC_INVALID_ARGUMENT, "its path is too long"};
    if (expand_include_path(setting->value, path))
        refusal = sci_text_file_read(file, path, SC_OPTIONS_MAX_BYTES);
    bool may_be_missing = !sci_text_is_word(setting->name, "include");
    if (refusal.status == SC_OK || (refusal.status == SC_NOT_FOUND && may_be_missing))
        return;
    sc_snprintf(complaint, sizeof complaint, "cannot be read: %s",
                refusal.status == SC_LIMIT_REACHED ? "longer than 65536 bytes" : refusal.reason);
    explain_setting(reader, source, &(struct option_setting){.name = setting->value}, complaint,
                    NULL);
    reader->bad_count++;
}

static const sc_option *find_option(const sc_options *options, struct sci_text name)
{
    for (size_t i = 0; i < options->count; i++)
        if (sci_text_is_word(name, options->list[i].name))
            return &options->list[i];
    return NULL;
}

static void read_settings(struct options_reader *reader, const struct options_source *source);

static void include_settings(struct options_reader *reader, const struct options_source *source,
                             const struct option_setting *setting)
{
    if (reader->include_count == SC_OPTIONS_MAX_INCLUDES) {
        explain_setting(reader, source, setting,
                        "would read more than 16 files; does one include itself?", NULL);
        reader->bad_count = MAX_OPTION_MESSAGES;
        return;
    }
    struct sci_text_file *file = &reader->included[reader->include_count++];
    if (!reader->stores && sci_text_size(setting->value) > 0)
        load_included_file(reader, source, setting, file);
    if (file->text.start)
        read_settings(reader, &(struct options_source){setting->value, file->text});
}

static void read_setting(struct options_reader *reader, const struct options_source *source,
                         const struct option_setting *setting)
{
    const sc_option help = SC_OPTION_FLAG("help", &reader->wants_help, "");
    const sc_option *option = find_option(reader->options, setting->name);
    if (!option && sci_text_is_word(setting->name, help.name))
        option = &help;
    bool is_bad = false;
    const char *complaint = setting->mistake;
    if (complaint) {
        is_bad = true;
    } else if (option) {
        is_bad = !read_option_value(option, setting->value, reader->stores || option == &help);
    } else if (sci_text_choice(setting->name, "include|include_if_exists") >= 0) {
        include_settings(reader, source, setting);
    } else if (!reader->options->ignores_unknown) {
        is_bad = true;
        complaint = "is an unknown option; help=1 lists the known ones";
    } else if (reader->stores) {
        complaint = "is an unknown option, and is ignored";
    }
    if (is_bad || complaint)
        explain_setting(reader, source, setting, complaint, option);
    reader->bad_count += is_bad;
}

static void read_settings(struct options_reader *reader, const struct options_source *source)
{
    /* An environment file may leave its quotes around the whole value. */
    struct sci_text rest = sci_text_unquote(sci_text_trim(source->text));
    struct option_setting setting;
    while (reader->bad_count < MAX_OPTION_MESSAGES && take_option_setting(&rest, &setting))
        read_setting(reader, source, &setting);
}

sc_status sc_options_parse(const sc_options *options, const char *text, sc_writer *messages)
{
    if (!text)
        return SC_OK;
    size_t size = sci_string_length_within(text, SC_OPTIONS_MAX_BYTES + 1);
    if (size > SC_OPTIONS_MAX_BYTES) {
        sc_printf(messages, "%s is longer than 65536 bytes\n", options->variable);
        return SC_LIMIT_REACHED;
    }
    if ((uint8_t)*text >= 0xfe) {
        sc_printf(messages, "%s is UTF-16; write it as UTF-8\n", options->variable);
        return SC_BAD_FORMAT;
    }
    struct options_source source = {.text = {text, text + size}};
    struct options_reader reader = {.options = options, .messages = messages};
    read_settings(&reader, &source);
    if (reader.bad_count == 0) {
        reader.stores = true;
        reader.include_count = 0;
        read_settings(&reader, &source);
    }
    for (size_t i = 0; i < reader.include_count; i++)
        sci_text_file_release(&reader.included[i]);
    if (reader.wants_help)
        sc_print_options(messages, options);
    return reader.bad_count == 0 ? SC_OK : SC_BAD_FORMAT;
}

sc_status sc_options_load(const sc_options *options)
{
    sc_status status = sc_options_parse(options, sci_os_environment(options->variable), NULL);
    for (size_t i = 0; status == SC_OK && i < options->count; i++)
        if (options->list[i].log)
            sci_log_keep_stream(options->list[i].log);
    return status;
}
