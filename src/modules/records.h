/* What the files of this component share, and what the unwinder asks of it. */
#ifndef SCI_MODULES_RECORDS_H
#define SCI_MODULES_RECORDS_H

#include "modules/modules.h"

enum { SCI_MAX_SAMPLES = 5 };

/* What the headers of a loaded image say. */
struct sci_image_layout {
    struct sci_module module; /* With no path or file yet. */
    uintptr_t dynamic_section;
    /* Constant bytes that tell it from other images. The first sample lies in the first page, so it
     * can be read in any image at this address. If that one matches, so can the others. */
    struct sci_span samples[SCI_MAX_SAMPLES];
    bool samples_prove_contents; /* The first is the build id. */
};

/* A time for which a module had its addresses, and no longer does. */
struct sci_tenancy {
    sci_generation since, until;
    const struct sci_tenancy *earlier;
};

/* Only the atomic members change once a record is published. All accesses to them are sequentially
 * consistent, which costs nothing where they are only read. */
struct sci_module_record {
    struct sci_image_layout layout;
    uint64_t first_hash, later_hash; /* Of the name and first sample, and of the other samples. */
    uint32_t serial;                 /* Counts records from 1. */
    /* It lacks what only a file can tell, since none could be opened. Once one can, lookups pass
     * over this record and make another. */
    bool awaits_file;
    struct sci_module_record *older, *older_in_bucket;

    _Atomic sci_generation since; /* Of its present tenancy, or 0. */
    _Atomic sci_generation ended; /* The end of its last tenancy, or 0. */
    _Atomic uint32_t lost_tenancy;
    _Atomic(const struct sci_tenancy *) past;
    _Atomic(const struct sci_plugin_copy *) copy; /* See recent.c. */
};

/* Reads an image's headers with checks. Returns false if they are not those of loaded ELF. */
bool sci_read_image_layout(uintptr_t header, struct sci_image_layout *layout);

/* Fills in the module's path, which goes to `path`, and whatever else only its file can tell.
 * Returns false if some of that is missing. */
bool sci_read_image_file(const struct sci_image *image, struct sci_module *module,
                         char path[SCI_PATH_BYTES]);

/* True while the process has no descriptor free, or may open nothing. */
bool sci_opens_are_failing(void);

/* Finds the record of what is mapped at `address` now, and makes it if there is none.
 * `is_in_use` vouches that no thread can unload it meanwhile. On SC_NO_MEMORY, `layout` holds what
 * the record would have said. */
sc_status sci_find_record(uintptr_t address, bool is_in_use, struct sci_module_record **found,
                          struct sci_image_layout *layout);

struct sci_module_record *sci_newest_record(void);

/* Returns zeroed memory that is never freed, or NULL once `limit_bytes` have been taken in all. */
void *sci_take_record_memory(size_t size_bytes, size_t limit_bytes);

/* All but records stop being kept at the second, which leaves room for new records. */
enum { SCI_RECORD_LIMIT_BYTES = 16 << 20, SCI_TENANCY_LIMIT_BYTES = SCI_RECORD_LIMIT_BYTES / 2 };

/* Returns a mask of the word's bytes up to its first zero one, or 0 if it has none. */
static inline uintptr_t sci_mask_to_terminator(uintptr_t word)
{
    const uintptr_t low_bits = UINTPTR_MAX / 0xff, high_bits = low_bits << 7;
    /* The lowest set bit marks the first zero byte, on a little-endian CPU. */
    uintptr_t ends = (word - low_bits) & ~word & high_bits;
    return ends ? ends ^ (ends - 1) : 0;
}

/* Both take an address in a live frame. The first returns the record of the plugin there if it is
 * one that the second was given lately, and otherwise NULL. */
struct sci_module_record *sci_recognise_plugin(uintptr_t address);
void sci_remember_plugin(struct sci_module_record *record, uintptr_t address);

/* A plugin's build id and name, for recent.c to compare. It never changes once it is published. */
struct sci_plugin_copy {
    struct sci_module_record *record;
    uintptr_t id_start;
    uint32_t id_words, name_words; /* The latter without the word in which the name ends. */
    uintptr_t end_mask;            /* Of that word's bytes up to the terminator. */
    uintptr_t words[];             /* The build id's, then the name's. */
};

/* What is known of the code in a live frame. */
struct sci_sighting {
    const struct sci_module *module; /* Or NULL. */
    sci_generation generation;       /* The least that a stack with this frame must carry. */
    uint32_t contents_id;            /* Never stands for other bytes. 0 if none can be promised. */
};

/* If memory runs out, the result's module lives in `spare`. */
struct sci_sighting sci_sight_code(uintptr_t address, struct sci_image_layout *spare);

/* Returns only the generation. NULL unless modules are linked; see SCI_OPTIONAL.
 * *same gets the addresses around `address` that would give the same answer. */
extern SCI_HIDDEN sci_generation (*sci_generation_of_code)(uintptr_t address,
                                                           struct sci_span *same);

#endif
