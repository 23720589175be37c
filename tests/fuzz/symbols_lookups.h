/* What the symbolizer's fuzzers share. */
#ifndef TESTS_FUZZ_SYMBOLS_LOOKUPS_H
#define TESTS_FUZZ_SYMBOLS_LOOKUPS_H

#include "symbolize/binary.h"

#include <sancommon/process.h>

#include <stdlib.h>
#include <string.h>

static inline void check_name(const char *name)
{
    if (name &&
        (name[0] == '\0' || strlen(name) > (size_t)SCI_PATH_PART_COUNT * SCI_MAX_NAME_BYTES))
        abort();
}

static inline struct sci_span code_of_object(const struct sci_binary *binary)
{
    struct sci_cache cache = {0};
    sci_cache_begin_lookup(&cache);
    const struct sci_elf_object *file = sci_own_file(&cache, binary);
    struct sci_span code = file ? file->code : (struct sci_span){0};
    sci_cache_release(&cache);
    return code;
}

/* Looks up addresses all over the code of an ELF object in memory. */
static inline void look_up_all_over(const uint8_t *object, size_t size, unsigned how)
{
    /* Enough to make a symbol table sort itself. */
    enum { LOOKUP_COUNT = 36 };
    size_t mapped_before = sc_mapped_bytes();
    struct sci_binary binary = {.memory = object, .memory_bytes = size, .wants_symbol_files = true};
    struct sci_span code = code_of_object(&binary);
    struct sci_cache cache = {0};
    sc_place place = {0};
    sc_symbols_set_limit(size % 8 == 0 ? 128 << 10 : 0);
    for (unsigned i = 0; i < LOOKUP_COUNT; i++) {
        uint64_t address = code.start + (code.end - code.start) / LOOKUP_COUNT * i;
        sci_binary_look_up(&cache, &binary, address, how, &place);
        for (size_t j = 0; j < place.frame_count; j++) {
            check_name(place.frames[j].raw_function);
            check_name(place.frames[j].file);
        }
    }
    sc_place_release(&place);
    sci_cache_release(&cache);
    if (sc_mapped_bytes() != mapped_before)
        abort();
}

#endif
