/* Looks up addresses all over the code of an ELF object in memory. */
#ifndef TESTS_FUZZ_SYMBOLS_LOOKUPS_H
#define TESTS_FUZZ_SYMBOLS_LOOKUPS_H

#include "symbolize/binary.h"

#include <sancommon/process.h>

#include <stdlib.h>
#include <string.h>

static void check_name(const char *name, size_t max_bytes)
{
    if (name && (name[0] == '\0' || strlen(name) > max_bytes))
        abort();
}

static void look_up_all_over(const uint8_t *object, size_t size, unsigned how)
{
    /* Enough to make a symbol table sort itself, with an eviction on the way. */
    enum { LOOKUP_COUNT = 36, EVICTION_AFTER = 1 };
    size_t mapped_before = sc_mapped_bytes();
    struct sci_store store = {.allowance = 1 << 20};
    struct sci_elf elf = {
        .source = {.store = &store, .memory = object, .version.size_bytes = size}};
    sci_elf_load(&elf);
    sci_store_release(&store);

    struct sci_binary *binary = sci_binary_create(&(struct sci_binary_spec){
        .memory = object, .memory_bytes = size, .wants_symbol_files = true});
    sc_place place = {0};
    for (unsigned i = 0; i < LOOKUP_COUNT; i++) {
        /* Start-up code has no debug data, and comes first. */
        uint64_t from_end = (elf.code.end - elf.code.start) / LOOKUP_COUNT / 2 * i;
        struct sci_answer answer = {.module_offset = elf.code.end - 1 - from_end};
        sci_binary_name(binary, &place, &answer, how);
        for (size_t j = 0; j < place.frame_count; j++) {
            check_name(place.frames[j].raw_function, SCI_MAX_NAME_BYTES);
            check_name(place.frames[j].function, SIZE_MAX);
            check_name(place.frames[j].file, (size_t)SCI_PATH_PART_COUNT * SCI_MAX_NAME_BYTES);
        }
        if (i == EVICTION_AFTER)
            sci_binary_shrink(binary, sci_binary_mapped_bytes(binary) - 1);
    }
    sc_place_release(&place);
    sci_binary_destroy(binary);
    if (sc_mapped_bytes() != mapped_before)
        abort();
}

#endif
