/* The parts of 64-bit ELF that announced objects add to those of a loaded image. */
#ifndef SCI_JIT_ELF_H
#define SCI_JIT_ELF_H

#include "formats/elf_image.h"

/* The magic number, then: 64 bits, little-endian, version 1. */
#define SCI_JIT_ELF_IDENTITY "\177ELF\2\1\1"

enum { SCI_JIT_ELF_RELOCATABLE = 1, SCI_JIT_ELF_EXECUTABLE = 2 };

enum sci_jit_section_type {
    SCI_JIT_SECTION_UNUSED = 0,
    SCI_JIT_SECTION_BITS = 1,
    SCI_JIT_SECTION_SYMBOLS = 2,
    SCI_JIT_SECTION_STRINGS = 3,
    SCI_JIT_SECTION_RELOCATIONS = 4,
    SCI_JIT_SECTION_NO_BITS = 8
};

enum {
    SCI_JIT_SECTION_LOADED = 0x2,
    SCI_JIT_SECTION_CODE = SCI_JIT_SECTION_LOADED | 0x4,
    SCI_JIT_SECTION_COMPRESSED = 0x800
};

struct sci_jit_symbol {
    uint32_t name;
    uint8_t info, visibility;
    uint16_t section;
    uint64_t value, size_bytes;
};

struct sci_jit_relocation {
    uint64_t offset;
    uint32_t type, symbol;
    uint64_t addend;
};

#endif
