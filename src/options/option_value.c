/* Reads and prints each type of option. */
#include "options/option_value.h"

#include "base/bytes.h"

/* False ones at even places, true ones at odd. */
static const char flag_words[] = "0|1|false|true|no|yes|off|on";

static bool read_option_number(struct sci_text text, uint64_t *number)
{
    unsigned base = 10;
    if (sci_text_starts_with(text, "0x") || sci_text_starts_with(text, "0X")) {
        base = 16;
        text.start += 2;
    }
    const char *first = text.start;
    for (*number = 0; text.start != text.end; text.start++) {
        struct sci_text letter = {text.start, text.start + 1};
        unsigned digit = (unsigned)sci_text_choice(letter, "0|1|2|3|4|5|6|7|8|9|a|b|c|d|e|f");
        if (digit >= base)
            break;
        if (__builtin_mul_overflow(*number, base, number) ||
            __builtin_add_overflow(*number, digit, number))
            return false;
    }
    int suffix = sci_text_choice(text, "|k|m|g||kb|mb|gb||kib|mib|gib");
    return text.start != first && suffix >= 0 &&
           !__builtin_mul_overflow(*number, UINT64_C(1) << (10 * (suffix % 4)), number);
}

static bool read_option_text(const sc_option *option, struct sci_text value, bool store)
{
    int stream = option->log ? sci_text_choice(value, "stderr|stdout") : -1;
    if (stream >= 0)
        value = sci_text_of(stream ? "stdout" : "stderr");
    size_t size = sci_text_size(value), folder_size = 0;
    char folder[SC_PATH_BYTES];
    if (option->is_path && size > 0 && *value.start != '/' && stream < 0 &&
        sci_os_working_directory(folder, sizeof folder)) {
        folder_size = sci_string_length(folder);
        folder[folder_size++] = '/';
    }
    if (folder_size + size > option->most)
        return false;
    if (store) {
        sci_copy(option->text, folder, folder_size);
        sci_copy(option->text + folder_size, value.start, size);
        option->text[folder_size + size] = '\0';
    }
    return true;
}

bool sci_option_read(const sc_option *option, struct sci_text value, bool store)
{
    if (option->text)
        return read_option_text(option, value, store);
    value = sci_text_trim(value);
    if (option->number) {
        uint64_t number;
        bool valid =
            read_option_number(value, &number) && number >= option->least && number <= option->most;
        if (valid && store)
            *option->number = number;
        return valid;
    }
    int place = sci_text_choice(value, option->flag ? flag_words : option->choices);
    if (place >= 0 && store && option->flag)
        *option->flag = place % 2;
    else if (place >= 0 && store)
        *option->choice = (unsigned)place;
    return place >= 0;
}

void sci_out_option_value(struct sci_out *out, const sc_option *option)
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
    } else {
        sci_out_format(out, "%llu",
                       (unsigned long long)(option->flag ? *option->flag : *option->number));
    }
}

void sci_out_option_range(struct sci_out *out, const sc_option *option)
{
    unsigned long long least = option->least, most = option->most;
    if (option->text)
        sci_out_format(out, "%s of up to %llu bytes", option->is_path ? "a path" : "text", most);
    else if (option->number)
        sci_out_format(out, "a whole number from %llu to %llu", least, most);
    else
        sci_out_format(out, "one of %s", option->flag ? flag_words : option->choices);
}
