/* The input is the DWARF sections in the order of enum sci_section_name, each followed by the mark
 * "<CUT>", so that a mutation which changes one's size leaves the others whole. Each gets a heap
 * block of its own, where ASan sees a read past its end.
 *
 * A second set of sections may follow. It serves as the supplementary file, and as the package or,
 * if it has no index, as the first unit's .dwo file. */
#include "symbolize/dwarf.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Where the seeds' code is linked. */
enum { CODE_START = 0x10000, CODE_BYTES = 0x100, ADDRESS_STEP = 7 };
enum { SECTION_COUNT = SCI_DEBUG_CU_INDEX + 1, FILE_COUNT = 2 };

/* Each section is read through a file of its own. */
static struct sci_elf_object *holders[FILE_COUNT][SECTION_COUNT];

static struct sci_elf_object *make_file(struct sci_cache *cache, struct sci_cache_key key,
                                        struct sci_elf_object **its_holders, uint64_t serial)
{
    struct sci_elf_object *file =
        sci_cache_publish(cache, sci_cache_take(cache, key, sizeof *file));
    file->cache = cache;
    file->serial = serial;
    file->origin = SCI_FILE_IN_MEMORY;
    file->code = (struct sci_span){CODE_START, CODE_START + CODE_BYTES};
    for (size_t i = 0; i < SECTION_COUNT; i++) {
        its_holders[i]->cache = cache;
        file->sections[i] = (struct sci_section){.file = its_holders[i],
                                                 .size = its_holders[i]->version.size_bytes};
    }
    return file;
}

static void split_sections(const uint8_t *data, size_t size)
{
    static const char mark[] = "<CUT>";
    const uint8_t *end = data + size;
    for (size_t i = 0; i < (size_t)FILE_COUNT * SECTION_COUNT; i++) {
        const uint8_t *cut = memmem(data, (size_t)(end - data), mark, sizeof mark - 1);
        size_t length = (size_t)((cut ? cut : end) - data);
        struct sci_elf_object *holder = holders[i / SECTION_COUNT][i % SECTION_COUNT] =
            calloc(1, sizeof *holder);
        holder->origin = SCI_FILE_IN_MEMORY;
        holder->memory = length ? memcpy(malloc(length), data, length) : NULL;
        holder->version.size_bytes = length;
        data = cut ? cut + sizeof mark - 1 : end;
    }
}

/* Caches the files that a search would look for. A binary with no path opens none. */
static struct sci_elf_object *make_files(struct sci_cache *cache)
{
    enum { MAIN_SERIAL = 1 };
    struct sci_elf_object *file =
        make_file(cache, (struct sci_cache_key){.kind = SCI_CACHED_FILE}, holders[0], MAIN_SERIAL);
    const struct sci_cache_key others[] = {
        {SCI_CACHED_FILE, MAIN_SERIAL, SCI_ROLE_SUPPLEMENTARY_FILE},
        {SCI_CACHED_FILE, MAIN_SERIAL, SCI_ROLE_PACKAGE_FILE},
        {SCI_CACHED_SPLIT_FILE, MAIN_SERIAL, 0},
    };
    for (size_t i = 0; i < SCI_COUNT(others); i++)
        make_file(cache, others[i], holders[1], MAIN_SERIAL + 1 + i);
    return file;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct sci_source_frame frames[SCI_MAX_INLINE_FRAMES];
    struct sci_cache cache = {0};
    split_sections(data, size);
    sci_cache_begin_lookup(&cache);
    sci_cache_grant(&cache, size);
    struct sci_dwarf_query query = {
        .binary = &(struct sci_binary){0},
        .file = make_files(&cache),
        .has_strays = size % 4 == 0,
        .symbol = {CODE_START, CODE_START + size / 4 % CODE_BYTES},
    };
    sc_place place = {0};
    for (query.address = CODE_START; query.address < query.file->code.end && cache.trouble == SC_OK;
         query.address += ADDRESS_STEP) {
        struct sci_answer answer = {.frames = frames,
                                    .frame_count = sci_dwarf_find(&query, frames)};
        sci_place_fill(&place, &answer);
    }
    sc_place_release(&place);
    sci_cache_release(&cache);
    for (size_t i = 0; i < (size_t)FILE_COUNT * SECTION_COUNT; i++) {
        struct sci_elf_object *holder = holders[i / SECTION_COUNT][i % SECTION_COUNT];
        free((void *)holder->memory);
        free(holder);
    }
    return 0;
}
