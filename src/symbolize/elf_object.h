/* An ELF object in the cache, and the contents of its sections, which are read and decompressed
 * only where they are looked at. */
#ifndef SCI_SYMBOLIZE_ELF_OBJECT_H
#define SCI_SYMBOLIZE_ELF_OBJECT_H

#include "formats/cursor.h"
#include "formats/elf.h"
#include "modules/modules.h"
#include "platform/os.h"
#include "symbolize/cache.h"

/* ---- Sections (section.c) ---- */

enum { SCI_MAX_NAME_BYTES = 64 * 1024 };

/* Zeroed, it is empty. One with a name is below 4 GB, so offsets into it fit in 32 bits. */
struct sci_section {
    struct sci_elf_object *file;
    uint64_t file_offset, size;
    uint32_t index; /* In the section table, or 0. */

    /* Only if it is compressed. */
    uint32_t compression; /* ELFCOMPRESS_ZLIB or ELFCOMPRESS_ZSTD. */
    uint64_t stored_bytes, serial;
    bool is_corrupt; /* It failed to decompress, so nothing in it is trusted. */

    /* The part of the last block that lies in the section. Valid while the clock is the same. */
    struct {
        const uint8_t *bytes;
        uint64_t offset, size, clock;
    } recent;
};

/* Returns a cursor over `size` bytes at `offset`, or over fewer if the section ends first. The
 * cursor has failed if there are none. The bytes are pinned. */
struct sci_cursor sci_section_view(struct sci_section *section, uint64_t offset, uint64_t size);
/* The same for bytes that are read once. They last only until the next such call. */
struct sci_cursor sci_section_stream(struct sci_section *section, uint64_t offset, uint64_t size);
/* Copies exactly `size` bytes. */
bool sci_section_copy(struct sci_section *section, uint64_t offset, void *out, size_t size);
/* The same, but keeps and pins nothing of a large section. */
bool sci_section_peek(struct sci_section *section, uint64_t offset, void *out, size_t size);
/* Returns the string at `offset`, or NULL if it is cut, or longer than SCI_MAX_NAME_BYTES. */
const char *sci_section_string(struct sci_section *section, uint64_t offset);

/* ---- Files (elf_object.c) ---- */

/* The sections that are read. A .zdebug_ name or a .dwo ending makes no difference. */
enum sci_section_name {
    SCI_DEBUG_INFO,
    SCI_DEBUG_ABBREV,
    SCI_DEBUG_LINE,
    SCI_DEBUG_STR,
    SCI_DEBUG_LINE_STR,
    SCI_DEBUG_STR_OFFSETS,
    SCI_DEBUG_ADDR,
    SCI_DEBUG_RANGES,
    SCI_DEBUG_RNGLISTS,
    SCI_DEBUG_ARANGES,
    SCI_DEBUG_CU_INDEX,
    SCI_DEBUG_SUP,
    SCI_GNU_DEBUGLINK,
    SCI_GNU_DEBUGALTLINK,
    SCI_GNU_DEBUGDATA,
    SCI_NOTE_GNU_GOLD_VERSION,
    SCI_COMMENT,
    SCI_RELA_PLT,
    SCI_RELA_DYN,
    /* These are known by their types and links. */
    SCI_SYMTAB,
    SCI_STRTAB,
    SCI_DYNSYM,
    SCI_DYNSTR,
    SCI_SECTION_NAME_COUNT
};

enum sci_file_origin {
    SCI_FILE_MISSING, /* Stands in the cache for a search that found nothing. */
    SCI_FILE_ON_DISK,
    SCI_FILE_IN_MEMORY,
    SCI_FILE_LOADED /* A module's segments, as the loader laid them out. It has no section table. */
};

struct sci_elf_object {
    struct sci_cache *cache;
    uint64_t serial;
    uint64_t granted_at; /* Tells which lookup it last added to the budget of. */

    enum sci_file_origin origin;
    /* It is read for its .dwo sections alone. With clang's -gsplit-dwarf=single it is an object
     * file, which also has a skeleton with the same id. */
    bool is_dwo;
    struct sci_file_info version; /* Unless it is on disk, only the size is set. */
    const uint8_t *memory;
    const struct sci_module *module;

    /* For the current lookup. */
    bool is_open, has_changed;
    sci_fd fd;
    struct sci_elf_object *next_open;

    struct sci_elf_reader elf;
    struct sci_elf_build_id build_id;
    struct sci_span code; /* From the first executable section to the end of the last. */
    struct sci_span plt;  /* The same for the sections that hold PLT stubs. */
    struct sci_section whole, sections[SCI_SECTION_NAME_COUNT];

    uint32_t symbol_scan_count; /* Since its symbols were last sorted. */
    bool refuses_dwarf;         /* That once took more than a lookup's budget. */
    char path[];
};

/* Returns the cached file, which may be SCI_FILE_MISSING, or NULL. */
struct sci_elf_object *sci_elf_object_find(struct sci_cache *cache, struct sci_cache_key key);

/* These return an unpublished item with the headers read, or NULL. */

/* Sets *status to SC_NOT_FOUND unless `path` names a regular file, SC_BAD_FORMAT unless that is
 * ELF, and SC_IO_ERROR or SC_NO_MEMORY. Only failures that may pass count as trouble. */
struct sci_elf_object *sci_elf_object_open(struct sci_cache *cache, struct sci_cache_key key,
                                           const char *path, sc_status *status);
/* `bytes` must be there for each lookup that finds the file. */
struct sci_elf_object *sci_elf_object_in_memory(struct sci_cache *cache, struct sci_cache_key key,
                                                const void *bytes, size_t size);
/* NULL unless the module is mapped now. */
struct sci_elf_object *sci_elf_object_loaded(struct sci_cache *cache, struct sci_cache_key key,
                                             const struct sci_module *module);
/* The object that is packed with xz in the .gnu_debugdata of `outer`. */
struct sci_elf_object *sci_elf_object_unpacked(struct sci_elf_object *outer,
                                               struct sci_cache_key key);

/* Reads exactly `size` bytes, past the cache. It opens the file again if need be. */
bool sci_elf_object_read(struct sci_elf_object *file, uint64_t offset, void *out, size_t size);
/* Writes the path, free of links, of a file on disk. `out` has SCI_PATH_BYTES. */
bool sci_elf_object_real_path(struct sci_elf_object *file, char *out);
/* Closes all that a lookup opened. Returns false if any has changed: that file is withdrawn, and
 * nothing that the lookup found can be trusted. */
bool sci_close_elf_objects(struct sci_cache *cache);

/* Replaces a section with the next of the same name. Returns false if there is none. */
bool sci_elf_object_next_section(struct sci_elf_object *file, enum sci_section_name name);
/* Finds the PT_LOAD that holds `address`. */
bool sci_elf_object_segment_at(const struct sci_elf_object *file, uint64_t address,
                               struct Elf64_Phdr *segment);
/* Returns up to `size` bytes from `address`, as far as they are in one segment. */
struct sci_section sci_elf_object_contents_at(struct sci_elf_object *file, uint64_t address,
                                              uint64_t size);

#endif
