/* What the files of this folder share. image.c says what an image is, records.c keeps one record of
 * each and knows which are loaded, and history.c knows when each was. */
#ifndef SCI_MODULES_RECORDS_H
#define SCI_MODULES_RECORDS_H

#include "modules/modules.h"

/* A time for which a module had its addresses, and no longer does. */
struct sci_load_interval {
    sci_generation since, until;
    const struct sci_load_interval *earlier;
};

/* Only the atomic members change once a record is published. All accesses to them are sequentially
 * consistent, which costs nothing where they are only read. */
struct sci_module_record {
    struct sci_module_record *older;
    struct sci_span span; /* The module's, at hand for searches of the list. */
    /* A module that could not be given its file for now is replaced by one that has it. */
    _Atomic(const struct sci_module *) module;
    _Atomic uint32_t awaits_file;
    _Atomic uint32_t is_overlapped; /* Another record has some of its addresses. */
    _Atomic uint64_t loaded_at;     /* The loader's `unloads` when it was last seen to be loaded. */
    uint64_t fingerprint;
    /* 0, unless it has no build id, and its file is out of reach or too fresh to be told by its
     * times. */
    _Atomic uint64_t contents_hash;
    uint64_t alias_offset;

    _Atomic sci_generation since; /* Of its present load interval, or 0. */
    _Atomic sci_generation ended; /* The end of its last one, or 0. */
    _Atomic uint32_t lost_interval;
    _Atomic(const struct sci_load_interval *) past;

    _Atomic(struct sci_debug_frame *) debug_frame;
};

/* ---- image.c ---- */

/* Later ones are taken as part of the last. Linkers write four or five. */
enum { SCI_MAX_SEGMENTS = 16 };

/* A module under construction. It points into itself, so it cannot be copied. */
struct sci_module_draft {
    struct sci_module module;
    struct sci_segment segments[SCI_MAX_SEGMENTS];
    uint64_t fingerprint; /* A hash of its program headers, its build id and the loader's name. */
    uint64_t header_hash, name_hash; /* Of its ELF header, and of the loader's name. */
    bool may_be_unloaded;            /* By another thread, while it is being read. */
    bool is_mixed; /* The name or file that was found for it later is not that of this image. */
    struct sci_image image;
    struct sci_memory_run reads; /* Ended before each call below returns. */
};

/* Drafts all that the image's memory tells. Returns false unless it is loaded ELF. */
bool sci_read_image(const struct sci_image *image, bool is_in_use, struct sci_module_draft *draft);

/* Adds the path, which goes to `path`, and whatever only the file can tell.
 * Returns false if some of that is missing, but may be had later. */
bool sci_read_image_file(struct sci_module_draft *draft, char path[SCI_PATH_BYTES]);

/* Describes the file that the loader's name leads to now, if that name is absolute. It is quick,
 * but that need not be the file that was mapped. */
bool sci_describe_named_file(struct sci_module_draft *draft, char path[SCI_PATH_BYTES],
                             struct sci_file_info *info);

/* Hashes the segments that are not writable. It is slow. */
uint64_t sci_hash_image_contents(struct sci_module_draft *draft);

/* Returns the segment that has the page of `address`, or NULL. */
const struct sci_segment *sci_segment_at(const struct sci_module *module, uintptr_t address);

static inline struct sci_span sci_pages_of(struct sci_span span)
{
    return (struct sci_span){span.start & -(uintptr_t)SCI_PAGE_BYTES,
                             sci_align_up(span.end, SCI_PAGE_BYTES)};
}

/* A source of ELF bytes. */
struct sci_elf_file {
    sci_fd fd;
    bool has_failed; /* A read did, for a reason other than the file's end. */
};
sci_elf_read_function sci_read_elf_file;

/* ---- records.c ---- */

/* Returns the record of what is loaded at `address`, if that is known with no system call. */
struct sci_module_record *sci_known_record(uintptr_t address, struct sci_loader_version version);

/* Finds the record of what is loaded at `address`, and makes it if there is none. `is_in_use`
 * vouches that no thread can unload it meanwhile. On SC_NO_MEMORY, `draft` describes the module.
 * SC_IO_ERROR means that there may be one, which cannot be found for now. */
sc_status sci_find_record(uintptr_t address, bool is_in_use, struct sci_module_record **found,
                          struct sci_module_draft *draft);

struct sci_module_record *sci_newest_record(void);

/* Returns zeroed memory that is never freed, or NULL once `limit_bytes` have been taken in all. */
void *sci_take_record_memory(size_t size_bytes, size_t limit_bytes);

/* Load intervals stop being kept at the second, which leaves room for new records. */
enum { SCI_RECORD_LIMIT_BYTES = 32 << 20, SCI_INTERVAL_LIMIT_BYTES = SCI_RECORD_LIMIT_BYTES / 4 };

/* ---- debug_frame.c ---- */

/* The start of one mapping. */
struct sci_debug_frame {
    size_t mapped_bytes;
    struct sci_eh_frame frames;
    size_t fde_count;
    struct sci_debug_fde {
        uintptr_t code_start, record;
    } fdes[]; /* Sorted. */
};

#endif
