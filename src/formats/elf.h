/* 64-bit little-endian ELF, as the System V ABI lays it out, and readers for its tables.
 *
 * The readers get their bytes from a callback, so they serve a file, a loaded image and a JIT's
 * object alike. They trust nothing that they read, and keep nothing. */
#ifndef SCI_FORMATS_ELF_H
#define SCI_FORMATS_ELF_H

#include "formats/stream.h"

/* ---- Constants ----
 * libc's <elf.h> defines the same names as macros. A file that needs both includes this one first.
 */

#define ELFMAG "\177ELF"
enum { SELFMAG = 4, EI_CLASS = 4, EI_DATA = 5, EI_VERSION = 6, EI_NIDENT = 16 };
enum { ELFCLASS64 = 2, ELFDATA2LSB = 1, EV_CURRENT = 1 };
enum { ET_REL = 1, ET_EXEC = 2, ET_DYN = 3 };
enum { EM_X86_64 = 62, EM_AARCH64 = 183 };

enum { PT_LOAD = 1, PT_DYNAMIC = 2, PT_NOTE = 4, PT_PHDR = 6, PT_TLS = 7 };
enum { PT_GNU_EH_FRAME = 0x6474e550, PT_GNU_RELRO = 0x6474e552 };
enum { PF_X = 1, PF_W = 2, PF_R = 4 };

enum { SHN_UNDEF = 0, SHN_LORESERVE = 0xff00, SHN_ABS = 0xfff1, SHN_XINDEX = 0xffff };
enum { SHT_NULL = 0, SHT_PROGBITS = 1, SHT_SYMTAB = 2, SHT_STRTAB = 3, SHT_RELA = 4 };
enum { SHT_NOTE = 7, SHT_NOBITS = 8, SHT_DYNSYM = 11 };
enum { SHF_WRITE = 1, SHF_ALLOC = 2, SHF_EXECINSTR = 4, SHF_TLS = 0x400, SHF_COMPRESSED = 0x800 };
enum { ELFCOMPRESS_ZLIB = 1, ELFCOMPRESS_ZSTD = 2 };

enum { STB_LOCAL = 0, STB_GLOBAL = 1, STB_WEAK = 2 };
enum { STT_NOTYPE = 0, STT_OBJECT = 1, STT_FUNC = 2, STT_SECTION = 3, STT_FILE = 4 };
enum { STT_TLS = 6, STT_GNU_IFUNC = 10 };

enum { DT_NULL = 0, DT_NEEDED = 1, DT_PLTRELSZ = 2, DT_PLTGOT = 3, DT_HASH = 4, DT_STRTAB = 5 };
enum { DT_SYMTAB = 6, DT_RELA = 7, DT_RELASZ = 8, DT_STRSZ = 10, DT_SONAME = 14, DT_DEBUG = 21 };
enum { DT_JMPREL = 23, DT_GNU_HASH = 0x6ffffef5, DT_VERSYM = 0x6ffffff0 };

enum { NT_GNU_BUILD_ID = 3 };

enum { R_X86_64_64 = 1, R_X86_64_PC32 = 2, R_X86_64_GLOB_DAT = 6, R_X86_64_JUMP_SLOT = 7 };
enum { R_X86_64_32 = 10, R_X86_64_PC64 = 24, R_X86_64_IRELATIVE = 37 };
enum {
    R_AARCH64_ABS64 = 257,
    R_AARCH64_ABS32 = 258,
    R_AARCH64_PREL64 = 260,
    R_AARCH64_PREL32 = 261
};
enum { R_AARCH64_GLOB_DAT = 1025, R_AARCH64_JUMP_SLOT = 1026 };

/* ---- Records. libc's are typedefs, so these tags do not clash with them. ---- */

struct Elf64_Ehdr {
    uint8_t e_ident[EI_NIDENT];
    uint16_t e_type, e_machine;
    uint32_t e_version;
    uint64_t e_entry, e_phoff, e_shoff;
    uint32_t e_flags;
    uint16_t e_ehsize, e_phentsize, e_phnum, e_shentsize, e_shnum, e_shstrndx;
};

struct Elf64_Phdr {
    uint32_t p_type, p_flags;
    uint64_t p_offset, p_vaddr, p_paddr, p_filesz, p_memsz, p_align;
};

struct Elf64_Shdr {
    uint32_t sh_name, sh_type;
    uint64_t sh_flags, sh_addr, sh_offset, sh_size;
    uint32_t sh_link, sh_info;
    uint64_t sh_addralign, sh_entsize;
};

struct Elf64_Chdr {
    uint32_t ch_type, ch_reserved;
    uint64_t ch_size, ch_addralign;
};

struct Elf64_Nhdr {
    uint32_t n_namesz, n_descsz, n_type;
};

struct Elf64_Sym {
    uint32_t st_name;
    uint8_t st_info, st_other; /* st_info has the STB_ in its high four bits, the STT_ below. */
    uint16_t st_shndx;
    uint64_t st_value, st_size;
};

struct Elf64_Rela {
    uint64_t r_offset;
    uint32_t r_type, r_sym; /* The halves of r_info. */
    int64_t r_addend;
};

struct Elf64_Dyn {
    int64_t d_tag;
    uint64_t d_val;
};

/* ---- Reading ---- */

/* Copies exactly `size` bytes from `offset`, which counts from the ELF header, or returns false. */
typedef bool sci_elf_read_function(void *source, uint64_t offset, void *out, size_t size);

/* A source for an object that lies whole in memory. */
struct sci_elf_bytes {
    const uint8_t *bytes;
    size_t size;
};
sci_elf_read_function sci_elf_read_bytes;

struct sci_elf_reader {
    sci_elf_read_function *read;
    void *source;
    struct Elf64_Ehdr header;
    /* Zero until sci_elf_open_sections. */
    size_t section_count;
    struct Elf64_Shdr section_names;
};

/* Reads the ELF header. Returns false unless it is that of 64-bit little-endian ELF. */
bool sci_elf_read_header(struct sci_elf_reader *elf, sci_elf_read_function *read, void *source);

/* Returns false past the last program header, or if it cannot be read. */
bool sci_elf_read_segment(const struct sci_elf_reader *elf, size_t index,
                          struct Elf64_Phdr *segment);

/* Finds the section table, which a loaded image does not have. Returns false if there is none, or
 * if it is cut short. The sci_elf_*_section calls find nothing without it. */
bool sci_elf_open_sections(struct sci_elf_reader *elf);
/* Reads `count` headers from the one at `first`. Returns false unless all of them exist. */
bool sci_elf_read_sections(const struct sci_elf_reader *elf, size_t first, size_t count,
                           struct Elf64_Shdr *sections);
bool sci_elf_section_is_named(const struct sci_elf_reader *elf, const struct Elf64_Shdr *section,
                              const char *name);
/* Returns the index of the first section with this name, or SHN_UNDEF. */
size_t sci_elf_find_section(const struct sci_elf_reader *elf, const char *name,
                            struct Elf64_Shdr *section);

/* How a section's contents are stored. */
struct sci_elf_contents {
    uint64_t offset, stored_bytes; /* What follows any compression header. */
    uint64_t size_bytes;           /* Once they are decompressed. Only a claim. */
    uint32_t compression;          /* 0, or an ELFCOMPRESS_ value, which may be an unknown one. */
};

/* Understands SHF_COMPRESSED and GNU's older .zdebug_ sections.
 * Returns false for SHT_NOBITS and for a damaged compression header. */
bool sci_elf_locate_contents(const struct sci_elf_reader *elf, const struct Elf64_Shdr *section,
                             struct sci_elf_contents *contents);

/* Describes compressed contents for formats/compression.h. Returns false for an unknown kind. */
bool sci_elf_open_stream(const struct sci_elf_reader *elf, const struct sci_elf_contents *contents,
                         struct sci_compressed *stream);

enum { SCI_MAX_BUILD_ID_BYTES = 32 };

struct sci_elf_build_id {
    uint8_t bytes[SCI_MAX_BUILD_ID_BYTES]; /* A longer id is cut. */
    size_t size;                           /* 0 if there is none. */
    uint64_t offset;                       /* Where the bytes were read. */
};

/* Searches the notes of one PT_NOTE or SHT_NOTE. Changes *id only if it returns true. */
bool sci_elf_search_notes(const struct sci_elf_reader *elf, uint64_t offset, uint64_t size,
                          uint64_t alignment, struct sci_elf_build_id *id);
/* Searches a file's note sections if its section table is open, and otherwise its note segments. */
bool sci_elf_find_build_id(const struct sci_elf_reader *elf, struct sci_elf_build_id *id);

#endif
