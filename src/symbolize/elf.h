/* The headers of a 64-bit little-endian ELF object, as the System V ABI lays them out. */
#ifndef SCI_SYMBOLIZE_ELF_H
#define SCI_SYMBOLIZE_ELF_H

#include "formats/elf_image.h"
#include "modules/modules.h"
#include "symbolize/section.h"

enum sci_section_type {
    SCI_SHT_SYMTAB = 2,
    SCI_SHT_NOTE = 7,
    SCI_SHT_NOBITS = 8,
    SCI_SHT_DYNSYM = 11,
};
enum { SCI_SHF_ALLOC = 2, SCI_SHF_EXECINSTR = 4, SCI_SHF_COMPRESSED = 0x800 };
enum { SCI_EM_AARCH64 = 183 };

struct sci_elf_symbol {
    uint32_t name;
    uint8_t info, other;
    uint16_t section;
    uint64_t value, size;
};

struct sci_build_id {
    uint8_t bytes[SCI_MAX_BUILD_ID_BYTES];
    size_t size; /* 0 if there is none. */
};

/* Zeroed, it has no sections. */
struct sci_elf {
    struct sci_source source;
    const struct sci_image_section *sections; /* In the index. */
    size_t section_count;
    const char *names; /* In the index, and terminated. */
    size_t names_bytes;

    struct sci_build_id build_id;
    struct sci_span code; /* From the first executable section to the end of the last. */
    uint16_t machine;
    bool is_relocatable; /* Its sections have no addresses yet. */
};

/* Reads the headers from elf->source, and returns false if it is no such ELF object. */
bool sci_elf_load(struct sci_elf *elf);
/* Closes the source, and zeroes `elf`. */
void sci_elf_discard(struct sci_elf *elf);

/* Returns the section named "." or ".z" and then `name`, or NULL. */
const struct sci_image_section *sci_elf_find(const struct sci_elf *elf, const char *name);
/* Returns the section with this index if it has an address at run time, or NULL. */
const struct sci_image_section *sci_elf_placed(const struct sci_elf *elf, size_t index);
/* The result is empty if `header` is NULL, or the contents are missing or of an unknown kind. */
struct sci_section sci_elf_contents(struct sci_elf *elf, const struct sci_image_section *header);

struct sci_build_id sci_build_id_from(const uint8_t *bytes, size_t size);
/* False if either is missing. */
bool sci_build_ids_match(const struct sci_build_id *a, const struct sci_build_id *b);
enum { SCI_BUILD_ID_TEXT_BYTES = 2 * SCI_MAX_BUILD_ID_BYTES + 1 };
void sci_build_id_format(const struct sci_build_id *id, char text[SCI_BUILD_ID_TEXT_BYTES]);

#endif
