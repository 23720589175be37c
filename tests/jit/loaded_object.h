/* Places the code of tests/jit/programs/jit_module.c in memory, as a JIT would. */
#ifndef TESTS_JIT_LOADED_OBJECT_H
#define TESTS_JIT_LOADED_OBJECT_H

#include "code_memory.h"

#include <elf.h>
#include <stdio.h>

enum { PLACE_BYTES = 256 };

struct object {
    union {
        char bytes[1 << 16];
        Elf64_Ehdr header;
    };
    size_t size_bytes;
    char *first, *second;
};

/* Not inlined: gcc 12 would take the bytes that fread wrote for uninitialized. */
__attribute__((noinline, unused)) static Elf64_Shdr *section_named(struct object *object,
                                                                   const char *name)
{
    Elf64_Shdr *sections = (Elf64_Shdr *)(object->bytes + object->header.e_shoff);
    const char *names = object->bytes + sections[object->header.e_shstrndx].sh_offset;
    size_t index = 0;
    while (index < object->header.e_shnum && strcmp(names + sections[index].sh_name, name) != 0)
        index++;
    if (index == object->header.e_shnum)
        errx(1, "no section %s", name);
    return &sections[index];
}

static inline void place_section(struct object *object, const char *name, char *code)
{
    Elf64_Shdr *section = section_named(object, name);
    section->sh_addr = (uintptr_t)code;
    memcpy(code, object->bytes + section->sh_offset, section->sh_size);
    __builtin___clear_cache(code, code + section->sh_size);
}

/* The two functions go in the other order, with a gap between them. */
static inline struct object load_object_from(const char *path)
{
    struct object object = {.second = map_code((size_t)3 * PLACE_BYTES)};
    FILE *file = fopen(path, "rb");
    if (!file)
        err(1, "%s", path);
    object.size_bytes = fread(object.bytes, 1, sizeof object.bytes, file);
    if (!feof(file))
        errx(1, "%s is too large", path);
    fclose(file);
    object.first = object.second + (size_t)2 * PLACE_BYTES;
    place_section(&object, ".text.compiled_first", object.first);
    place_section(&object, ".text.compiled_second", object.second);
    return object;
}

static inline struct object load_object(void)
{
    return load_object_from(BUILD_DIR "/tests/programs/jit_module.o");
}

#endif
