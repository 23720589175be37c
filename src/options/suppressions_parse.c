/* Reads suppressions from a text or a file. */
#include "base/bytes.h"
#include "base/memory.h"
#include "base/utf8.h"
#include "options/suppressions.h"

enum { SUPPRESSIONS_MAX_MESSAGES = 10 };

struct suppressions_source {
    sc_suppressions *suppressions;
    const char *name;
    sc_writer *messages;
};

static void begin_suppressions_message(struct sci_out *out,
                                       const struct suppressions_source *source)
{
    sci_out_begin(out, source->messages);
    sci_out_escaped(out, source->name);
}

static sc_status refuse_suppressions(const struct suppressions_source *source, sc_status status,
                                     const char *reason)
{
    if (status == SC_LIMIT_REACHED)
        reason = "larger than 1 MiB";
    struct sci_out out;
    begin_suppressions_message(&out, source);
    sci_out_format(&out, ": cannot read suppressions: %s\n",
                   reason ? reason : sc_status_text(status));
    sci_out_end(&out);
    return status;
}

static void refuse_suppression_line(const struct suppressions_source *source, size_t number,
                                    struct sci_text line, const char *mistake)
{
    struct sci_out out;
    begin_suppressions_message(&out, source);
    sci_out_format(&out, ": line %zu: ", number);
    sci_out_quoted(&out, line);
    sci_out_format(&out, " %s; write KIND:PATTERN", mistake);
    if (source->suppressions->kinds)
        sci_out_format(&out, ", with KIND one of %s", source->suppressions->kinds);
    sci_out_text(&out, "\n");
    sci_out_end(&out);
}

/* Takes one line, and returns it without its comment. A # inside a word, as in the C++ name
 * {lambda()#1}, starts none. */
static struct sci_text take_suppression_line(struct sci_text *text)
{
    struct sci_text line = {text->start, sci_text_find(*text, "\r\n")};
    text->start = line.end;
    text->start += sci_text_starts_with(*text, "\r\n") ? 2 : text->start != text->end;
    line = sci_text_trim(line);
    for (const char *at = line.start; at != line.end; at++)
        if (*at == '#' && (at == line.start || at[-1] == ' ' || at[-1] == '\t'))
            return sci_text_trim((struct sci_text){line.start, at});
    return line;
}

static const char *keep_suppression_word(char **words, struct sci_text word)
{
    char *kept = sci_copy(*words, word.start, sci_text_size(word));
    *words += sci_text_size(word) + 1;
    return kept;
}

static bool is_valid_utf8(const char *text)
{
    uint32_t code_point;
    for (size_t length; *text; text += length)
        if (!(length = sci_utf8_decode(text, &code_point)))
            return false;
    return true;
}

/* Fills `rule`, or returns what is wrong with the line. */
static const char *read_suppression(struct sci_text line, const char *kinds,
                                    struct sci_suppression *rule, char **words)
{
    if (sci_text_size(line) > SC_SUPPRESSION_MAX_LINE_BYTES)
        return "is longer than 4096 bytes";
    line = sci_text_unquote(line);
    const char *colon = sci_text_find(line, ":");
    if (colon == line.end)
        return "has no colon";
    struct sci_text kind = sci_text_trim((struct sci_text){line.start, colon});
    struct sci_text pattern =
        sci_text_unquote(sci_text_trim((struct sci_text){colon + 1, line.end}));
    if (!sci_text_size(kind) || (kinds && sci_text_choice(kind, kinds) < 0))
        return "has an unknown kind";
    if (!sci_text_size(pattern))
        return "has no pattern";
    if (sci_text_has_curly_quote(pattern))
        return "has a curly quote";
    rule->kind = keep_suppression_word(words, kind);
    rule->pattern = keep_suppression_word(words, pattern);
    return is_valid_utf8(rule->pattern) ? NULL : "is not UTF-8";
}

static bool read_suppression_lines(const struct suppressions_source *source, struct sci_text text,
                                   struct sci_suppression_list *list, char *words)
{
    unsigned bad_count = 0;
    for (size_t number = 1; text.start != text.end && bad_count < SUPPRESSIONS_MAX_MESSAGES;
         number++) {
        struct sci_text line = take_suppression_line(&text);
        if (!sci_text_size(line))
            continue;
        const char *mistake =
            read_suppression(line, source->suppressions->kinds, &list->rules[list->count], &words);
        if (mistake) {
            refuse_suppression_line(source, number, line, mistake);
            bad_count++;
        } else {
            list->count++;
        }
    }
    return bad_count == 0;
}

static sc_status add_suppressions(const struct suppressions_source *source, const char *text,
                                  size_t size)
{
    if (size > SC_SUPPRESSIONS_MAX_BYTES)
        return refuse_suppressions(source, SC_LIMIT_REACHED, NULL);
    if (size == 0)
        return SC_OK;
    size_t colon_count = 0;
    for (size_t i = 0; i < size; i++) {
        if (!text[i])
            return refuse_suppressions(source, SC_BAD_FORMAT, "UTF-16 or binary; save it as UTF-8");
        colon_count += text[i] == ':';
    }
    struct sci_suppression_list *list;
    size_t words_offset = sizeof *list + colon_count * sizeof *list->rules;
    if (!(list = sci_map(words_offset + size + 1)))
        return refuse_suppressions(source, SC_NO_MEMORY, NULL);
    list->mapped_bytes = words_offset + size + 1;
    if (!read_suppression_lines(source, (struct sci_text){text, text + size}, list,
                                (char *)list + words_offset)) {
        sci_unmap(list, list->mapped_bytes);
        return SC_BAD_FORMAT;
    }
    struct sci_suppression_list **last = &source->suppressions->first;
    while (*last)
        last = &(*last)->next;
    *last = list;
    return SC_OK;
}

sc_status sc_suppressions_parse(sc_suppressions *suppressions, const char *text, size_t size_bytes,
                                sc_writer *messages)
{
    struct suppressions_source source = {suppressions, "<text>", messages};
    return add_suppressions(&source, text, size_bytes);
}

static sc_status add_suppressions_file(const struct suppressions_source *source, sci_fd fd)
{
    struct sci_file_info info;
    if (sci_os_file_info(fd, &info) != SC_OK || !info.is_regular)
        return refuse_suppressions(source, SC_IO_ERROR, "not a regular file");
    /* One byte past the limit shows that a file is too large. */
    size_t capacity = (size_t)SCI_MIN(info.size_bytes, SC_SUPPRESSIONS_MAX_BYTES) + 1, size = 0;
    char *text = sci_map(capacity);
    sc_status status = text ? sci_os_read(fd, 0, text, capacity, &size) : SC_NO_MEMORY;
    status = status == SC_OK ? add_suppressions(source, text, size)
                             : refuse_suppressions(source, status, NULL);
    sci_unmap(text, capacity);
    return status;
}

sc_status sc_suppressions_load(sc_suppressions *suppressions, const char *path, sc_writer *messages)
{
    if (!path || !*path)
        return SC_OK;
    struct suppressions_source source = {suppressions, path, messages};
    sci_fd fd;
    sc_status status = sci_os_open(path, &fd);
    if (status != SC_OK)
        return refuse_suppressions(&source, status, NULL);
    status = add_suppressions_file(&source, fd);
    sci_os_close(fd);
    return status;
}

void sc_suppressions_destroy(sc_suppressions *suppressions)
{
    for (struct sci_suppression_list *list; (list = suppressions->first);) {
        suppressions->first = list->next;
        sci_unmap(list, list->mapped_bytes);
    }
}
