/* Names addresses in an ELF file, and prints them as `llvm-symbolizer -e FILE` does.
 *
 *     echo 0x27249 | symbolize /lib/x86_64-linux-gnu/libc.so.6
 */
#include <sancommon/symbolize.h>

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A file's names may hold any bytes, and must not add lines or steer a terminal. */
static void print_name(const char *name)
{
    for (name = name ? name : "??"; *name;) {
        size_t plain = 0;
        while ((unsigned char)name[plain] >= ' ' && name[plain] != 0x7f)
            plain++;
        name += fwrite(name, 1, plain, stdout) == plain ? plain : strlen(name);
        if (*name)
            printf("\\x%02x", *name++);
    }
}

static void print_place(const sc_place *place)
{
    if (place->frame_count == 0)
        fputs("??\n??:0:0\n", stdout);
    for (size_t i = 0; i < place->frame_count; i++) {
        const sc_frame *frame = &place->frames[i];
        print_name(frame->function);
        putchar('\n');
        print_name(frame->file);
        printf(":%" PRIu32 ":%" PRIu32 "\n", frame->line, frame->column);
    }
    putchar('\n');
}

static bool parse_address(const char *line, uint64_t *address)
{
    const char *const blanks = " \t\r\n", *const byte_order_mark = "\xef\xbb\xbf";
    char *end;
    if (strncmp(line, byte_order_mark, 3) == 0)
        line += 3;
    line += strspn(line, blanks);
    errno = 0;
    *address = strtoull(line, &end, 16);
    return isxdigit((unsigned char)line[0]) && errno == 0 && end[strspn(end, blanks)] == '\0';
}

/* Whoever writes to a pipe or a terminal may wait for each answer before asking again. */
static bool input_is_a_conversation(void)
{
    struct stat input;
    return fstat(STDIN_FILENO, &input) != 0 || !S_ISREG(input.st_mode);
}

static bool answer_each_line(sc_symbol_file *file)
{
    bool flushes = input_is_a_conversation(), all_went_well = true;
    sc_place place = {0};
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, stdin) >= 0;) {
        uint64_t address;
        if (parse_address(line, &address)) {
            sc_status status = sc_symbol_file_lookup(file, &place, address, SC_EXACT_PC);
            if (status != SC_OK)
                fprintf(stderr, "symbolize: 0x%" PRIx64 ": %s\n", address, sc_status_text(status));
            all_went_well &= status == SC_OK;
            print_place(&place);
        } else {
            print_place(&(sc_place){0});
        }
        if (flushes)
            fflush(stdout);
    }
    free(line);
    sc_place_release(&place);
    return all_went_well && fflush(stdout) == 0 && !ferror(stdout);
}

static const char *why_not_opened(sc_status status)
{
    switch (status) {
    case SC_NOT_FOUND:
        return "not found, or not a regular file";
    case SC_BAD_FORMAT:
        return "not a 64-bit little-endian ELF file";
    case SC_UNSUPPORTED:
        return "an object file, which has no addresses until it is linked";
    default:
        return sc_status_text(status);
    }
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("usage: symbolize FILE < hexadecimal addresses, one a line\n", stderr);
        return 2;
    }
    sc_symbol_file *file;
    sc_status status = sc_symbol_file_open(argv[1], &file);
    if (status != SC_OK) {
        fprintf(stderr, "symbolize: %s: %s\n", argv[1], why_not_opened(status));
        return 1;
    }
    bool all_went_well = answer_each_line(file);
    sc_symbol_file_close(file);
    return all_went_well ? 0 : 1;
}
