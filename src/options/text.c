/* Trims, compares and quotes typed text, and reads it from files. */
#include "options/text.h"

#include "base/memory.h"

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

bool sci_text_skip(struct sci_text *text, const char *prefix)
{
    bool is_there = sci_text_starts_with(*text, prefix);
    if (is_there)
        text->start += sci_string_length(prefix);
    return is_there;
}

struct sci_text sci_text_take_line(struct sci_text *text)
{
    struct sci_text line = {text->start, sci_text_find(*text, "\r\n")};
    text->start = line.end;
    sci_text_skip(text, "\r");
    sci_text_skip(text, "\n");
    return line;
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

static bool typed_words_are_equal(struct sci_text a, struct sci_text b)
{
    if (sci_text_size(a) != sci_text_size(b))
        return false;
    while (a.start != a.end)
        if (folded_letter(*a.start++) != folded_letter(*b.start++))
            return false;
    return true;
}

bool sci_text_is_word(struct sci_text text, const char *word)
{
    return typed_words_are_equal(text, sci_text_of(word));
}

int sci_text_choice(struct sci_text word, const char *choices)
{
    struct sci_text rest = sci_text_of(choices);
    for (int place = 0;; place++) {
        struct sci_text choice = {rest.start, sci_text_find(rest, "|")};
        if (typed_words_are_equal(word, choice))
            return place;
        rest.start = choice.end;
        if (!sci_text_skip(&rest, "|"))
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

const char *sci_program_path(char path[SC_PATH_BYTES])
{
    if (sci_os_read_link(sci_os_program_file(), path, SC_PATH_BYTES) != SC_OK)
        path[0] = '\0';
    return sci_base_name(path);
}

/* SC_OPTION_PATH may have made a relative path absolute, so one that lies in the working directory
 * counts as relative too. Returns NULL for any other. */
static const char *relative_part_of(const char *path)
{
    char folder[SC_PATH_BYTES];
    if (*path != '/')
        return path;
    if (!sci_os_working_directory(folder, sizeof folder) || !sci_string_starts_with(path, folder))
        return NULL;
    path += sci_string_length(folder);
    return *path == '/' ? path + 1 : NULL;
}

static sc_status open_here_or_beside_program(const char *path, sci_fd *opened)
{
    sc_status status = sci_os_open(path, opened);
    const char *relative = status == SC_NOT_FOUND ? relative_part_of(path) : NULL;
    if (!relative)
        return status;
    char beside[SC_PATH_BYTES];
    size_t folder_size = (size_t)(sci_program_path(beside) - beside);
    size_t size = sci_string_length(relative) + 1;
    if (folder_size == 0 || size > sizeof beside - folder_size)
        return status;
    sci_copy(beside + folder_size, relative, size);
    return sci_os_open(beside, opened);
}

struct sci_refusal sci_text_check(struct sci_text text, size_t max_bytes)
{
    size_t size = sci_text_size(text);
    if (size > max_bytes)
        return (struct sci_refusal){SC_LIMIT_REACHED, "too large"};
    if (sci_string_length_within(text.start, size) < size)
        return (struct sci_refusal){SC_BAD_FORMAT, "UTF-16 or binary; save it as UTF-8"};
    return (struct sci_refusal){SC_OK, NULL};
}

/* A device such as /dev/null has no size to ask for. So this maps room for one byte past the limit,
 * which costs nothing until it is filled. */
static struct sci_refusal read_open_text_file(struct sci_text_file *file, sci_fd fd,
                                              size_t max_bytes)
{
    size_t size;
    char *bytes = sci_map(max_bytes + 1);
    if (!bytes)
        return (struct sci_refusal){SC_NO_MEMORY, sc_status_text(SC_NO_MEMORY)};
    *file = (struct sci_text_file){{bytes, bytes}, max_bytes + 1};
    sc_status status = sci_os_read(fd, 0, bytes, max_bytes + 1, &size);
    if (status == SC_OK) {
        file->text.end += size;
        return sci_text_check(file->text, max_bytes);
    }
    struct sci_file_info info;
    bool is_special = sci_os_file_info(fd, &info) == SC_OK && !info.is_regular;
    return (struct sci_refusal){status, is_special ? "not a regular file" : sc_status_text(status)};
}

struct sci_refusal sci_text_file_read(struct sci_text_file *file, const char *path,
                                      size_t max_bytes)
{
    *file = (struct sci_text_file){0};
    sci_fd fd;
    sc_status status = open_here_or_beside_program(path, &fd);
    if (status != SC_OK)
        return (struct sci_refusal){status, sc_status_text(status)};
    struct sci_refusal refusal = read_open_text_file(file, fd, max_bytes);
    sci_os_close(fd);
    if (refusal.status != SC_OK)
        sci_text_file_release(file);
    return refusal;
}

void sci_text_file_release(struct sci_text_file *file)
{
    sci_unmap((void *)(uintptr_t)file->text.start, file->mapped_bytes);
    *file = (struct sci_text_file){0};
}
