/* Loads, reads and checks the test plugins. */
#include "symbolize/plugins.h"

#include "support/child.h"

#include <criterion/criterion.h>
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct call run_plugin(const char *path, const char *entry)
{
    struct call call = {.plugin = dlopen(path, RTLD_NOW)};
    cr_assert_not_null(call.plugin, "%s", dlerror());
    uintptr_t (*function)(void) = (uintptr_t(*)(void))dlsym(call.plugin, entry);
    struct link_map *object;
    cr_assert_eq(dlinfo(call.plugin, RTLD_DI_LINKMAP, &object), 0);
    call.return_address = function();
    call.offset = call.return_address - 1 - object->l_addr;
    return call;
}

uint64_t offset_of_call(const char *path)
{
    struct call call = run_plugin(path, "outer");
    dlclose(call.plugin);
    return call.offset;
}

unsigned line_with(const char *path, const char *word)
{
    struct bytes source = read_whole_file(path);
    char *found = strstr((char *)source.at, word);
    cr_assert_not_null(found);
    *found = '\0';
    unsigned line = 1 + count_of((char *)source.at, "\n");
    free(source.at);
    return line;
}

static unsigned chain_lines[3];

/* Before any test, so that the checks below are safe in threads and handlers. */
static __attribute__((constructor)) void find_chain_lines(void)
{
    static const char *const marks[] = {"/* INNER */", "/* MIDDLE */", "/* OUTER */"};
    FILE *source = fopen(PLUGIN_SOURCE, "r");
    char text[200];
    for (unsigned line = 1, found = 0; source && fgets(text, sizeof text, source); line++) {
        if (found < 3 && strstr(text, marks[found]))
            chain_lines[found++] = line;
    }
    if (source)
        fclose(source);
}

static bool equals(const char *found, const char *expected)
{
    return found && strcmp(found, expected) == 0;
}

bool has_whole_chain(const sc_place *place, const char *entry)
{
    const char *names[] = {"inner", "middle", entry};
    bool matches = place->frame_count == 3;
    for (size_t i = 0; matches && i < 3; i++) {
        const sc_frame *frame = &place->frames[i];
        matches = equals(frame->function, names[i]) && equals(frame->raw_function, names[i]) &&
                  equals(frame->file, PLUGIN_SOURCE) && frame->line == chain_lines[i] &&
                  frame->inlined == (i < 2);
    }
    return matches;
}

bool has_nothing_wrong(const sc_place *place)
{
    const char *names[] = {"inner", "middle", "outer"};
    bool agrees = place->frame_count <= 3;
    for (size_t i = 0; agrees && i < place->frame_count; i++) {
        const sc_frame *frame = &place->frames[i];
        size_t level = 3 - place->frame_count + i;
        agrees = (!frame->function || equals(frame->function, names[level])) &&
                 (!frame->file || equals(frame->file, PLUGIN_SOURCE)) &&
                 (!frame->line || frame->line == chain_lines[level]);
    }
    return agrees;
}

bool has_symbol_only(const sc_place *place, const char *entry)
{
    return place->frame_count == 1 && equals(place->frames[0].function, entry) &&
           place->frames[0].line == 0 && !place->frames[0].inlined;
}

const char *describe(const sc_place *place)
{
    static char text[4096];
    FILE *out = fmemopen(text, sizeof text, "w");
    fprintf(out, "%zu frames in %s\n", place->frame_count, place->module ?: "??");
    for (const sc_frame *frame = place->frames; frame != place->frames + place->frame_count;
         frame++)
        fprintf(out, "%s %s:%u:%u\n", frame->function ?: "??", frame->file ?: "??", frame->line,
                frame->column);
    fclose(out);
    return text;
}

sc_place look_up_in_file(const char *path, uint64_t offset)
{
    sc_symbol_file *file;
    sc_place place = {0};
    cr_assert_eq(sc_symbol_file_open(path, &file), SC_OK, "%s", path);
    cr_assert_eq(sc_symbol_file_lookup(file, &place, offset, SC_EXACT_PC), SC_OK, "%s", path);
    sc_symbol_file_close(file);
    return place;
}

sc_status look_up_in_binary(struct sci_binary binary, sc_place *place, uint64_t offset)
{
    struct sci_cache cache = {0};
    sc_status status = sci_binary_look_up(&cache, &binary, offset, SC_EXACT_PC, place);
    sci_cache_release(&cache);
    return status;
}

void assert_chain(const char *path, uint64_t offset)
{
    sc_place place = look_up_in_file(path, offset);
    cr_assert(has_whole_chain(&place, "outer"), "%s", describe(&place));
}

void assert_symbol_only(const char *path, uint64_t offset)
{
    sc_place place = look_up_in_file(path, offset);
    cr_assert(has_symbol_only(&place, "outer"), "%s", describe(&place));
}

uint64_t address_of_symbol(const char *path, const char *name)
{
    struct outcome symbols = run_command("nm %s | grep ' %s$'", path, name);
    cr_assert(succeeded(symbols), "no %s in %s", name, path);
    return strtoull(symbols.output, NULL, 16);
}

void enter_scratch_folder(void)
{
    char folder[] = BUILD_DIR "/tests/symbolize/scratch/XXXXXX";
    cr_assert_not_null(mkdtemp(folder));
    cr_assert_eq(chdir(folder), 0);
}

struct bytes read_whole_file(const char *path)
{
    FILE *file = fopen(path, "r");
    struct stat status;
    cr_assert(file && fstat(fileno(file), &status) == 0, "%s", path);
    struct bytes bytes = {.at = calloc((size_t)status.st_size + 1, 1)};
    bytes.size = fread(bytes.at, 1, (size_t)status.st_size, file);
    fclose(file);
    return bytes;
}

void write_whole_file(const char *path, struct bytes bytes)
{
    FILE *file = fopen(path, "w");
    cr_assert(file && fwrite(bytes.at, 1, bytes.size, file) == bytes.size && fclose(file) == 0);
}

struct bytes section_of(struct bytes file, const char *name)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)file.at;
    const Elf64_Shdr *section = (const Elf64_Shdr *)(file.at + header->e_shoff);
    const Elf64_Shdr *end = section + header->e_shnum;
    const char *names = (const char *)file.at + section[header->e_shstrndx].sh_offset;
    while (section < end && strcmp(names + section->sh_name, name) != 0)
        section++;
    cr_assert_lt(section, end, "no %s", name);
    return (struct bytes){file.at + section->sh_offset, section->sh_size};
}
