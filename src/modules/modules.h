/* Which ELF image is, or was, mapped where. Nothing here takes a lock, and any call may be the
 * library's first and come from a signal handler.
 *
 * Generations order the changes. A module gets a new one when it is first met in a stack, and again
 * whenever other code has had its addresses in between. A stored stack carries the newest
 * generation among its frames. The module of a frame is then the last one to have taken that
 * address up to that generation. A stack that lies wholly in permanent modules, which are those
 * that cannot be unloaded, needs none. */
#ifndef SCI_MODULES_H
#define SCI_MODULES_H

#include "formats/eh_frame.h"
#include "formats/elf.h"
#include "platform/os.h"

typedef uint32_t sci_generation;

#define SCI_GENERATION_NOW UINT32_C(0)   /* In a query: whatever is mapped at the moment. */
#define SCI_GENERATION_START UINT32_C(1) /* Before any module that can be unloaded. */
#define SCI_GENERATION_LOST UINT32_MAX   /* Records ran out: only permanent modules have names. */

static inline bool sci_spans_overlap(struct sci_span a, struct sci_span b)
{
    return a.start < b.end && b.start < a.end;
}

/* Where unwind data lies. The unwinder reads nothing outside these spans. */
struct sci_unwind_tables {
    struct sci_span frames; /* Starts with .eh_frame. It may run on past a terminator. */
    struct sci_span index;  /* .eh_frame_hdr. Without it `frames` is searched in order. */
};

/* A PT_LOAD, as it lies in memory. */
struct sci_segment {
    struct sci_span span;
    uint64_t file_offset;
    uint32_t flags; /* PF_R, PF_W and PF_X. */
};

enum sci_module_kind {
    SCI_MODULE_LIBRARY,
    SCI_MODULE_PROGRAM, /* sci_os_program_file opens it, whatever has become of `path`. */
    SCI_MODULE_VDSO     /* It has no file: `span` holds the whole ELF image. */
};

/* One ELF image at one address. It is never changed or freed, so its address is a good key.
 * The memory that it describes may be gone, unless it is permanent. */
struct sci_module {
    /* The pages of these are the module's. Between them there may be holes, or other modules. */
    const struct sci_segment *segments;
    size_t segment_count;
    struct sci_span span;    /* From the ELF header to the end of the last segment. */
    struct sci_span code;    /* From the first executable segment to the end of the last. */
    struct sci_span dynamic; /* PT_DYNAMIC. */
    uintptr_t bias;          /* An address in memory less the same address in the file. */
    struct sci_unwind_tables tables;
    const char *path; /* Never NULL. Absolute unless /proc is missing, or "[vdso]". */
    /* A file is this image if it has this build id. If there is none, see sci_module_is_file. */
    uint8_t build_id[SCI_MAX_BUILD_ID_BYTES];
    uint32_t build_id_bytes;
    struct sci_file_info file; /* Only without a build id. The inode is 0 if it is not known. */
    enum sci_module_kind kind;
    bool is_permanent;
    struct sci_module_record *record; /* Private to this folder. */
};

/* For a module with no build id: true if `file` is the one that was mapped, and is unchanged. */
static inline bool sci_module_is_file(const struct sci_module *module,
                                      const struct sci_file_info *file)
{
    const struct sci_file_info *mapped = &module->file;
    return mapped->inode != 0 && mapped->inode == file->inode && mapped->device == file->device &&
           mapped->size_bytes == file->size_bytes && mapped->modified_ns == file->modified_ns;
}

/* ---- For any address. Other threads may load and unload meanwhile. ---- */

/* Finds the module that had `address` in a stack of that generation. Announced code is not looked
 * at: ask for that first.
 * Returns SC_NOT_FOUND if there was no module, SC_TRUNCATED if there may have been one whose
 * history was dropped ("unloaded code"), and SC_NO_MEMORY. */
sc_status sci_module_find(uintptr_t address, sci_generation generation,
                          const struct sci_module **found);

/* True if a module is known to have had `address` that does not have it now. A name for an address
 * that was stored with no generation would then be a guess. */
bool sci_module_was_replaced(uintptr_t address);

/* Returns the segment of code that holds `address`, if no other module is known ever to have
 * overlapped this one, or else an empty span. sci_module_find gives the same for all of it. */
struct sci_span sci_module_unshared_code(const struct sci_module *module, uintptr_t address);

/* Visits each loaded module once, whether or not a stack has met it, until the visitor returns
 * false. Returns SC_NO_MEMORY, or SC_TRUNCATED if the list of modules could not be read to its end;
 * those that could be found have been visited even so. */
typedef bool sci_module_visitor(const struct sci_module *module, void *context);
sc_status sci_modules_visit(sci_module_visitor *visit, void *context);

/* ---- For an address in a live frame, which no thread can unload ---- */

struct sci_module_lookup {
    const struct sci_module *module; /* NULL if there is none, or no memory to record it. */
    struct sci_span same;            /* The addresses around it that have the same answer. */
    uint32_t flags;                  /* Of the segment, or 0 if no module is there. */
    struct sci_unwind_tables tables;
    /* The least that a stack with this frame must carry. It is SCI_GENERATION_NOW in a permanent
     * module, and only there. */
    sci_generation generation;
    /* An alias, which is an address plus this, never stands for other code or other tables, so it
     * can be the key of a cache. It is 0 if no module is there. If one is, 0 says that the answer
     * is incomplete for now, and must not be remembered. */
    uint64_t alias_offset;
};

/* Once it has met a module, it makes no system call there until something is unloaded. */
void sci_module_look_up(uintptr_t address, struct sci_module_lookup *lookup);

/* Earlier lookups stay right for as long as this returns the same number, unless that is 0.
 * It takes a few loads. */
static inline uint64_t sci_modules_version(void)
{
    return sci_os_loader_version().changes;
}

/* For code that .eh_frame leaves out. Reads the file's .debug_frame on the first call. */
bool sci_module_find_debug_fde(const struct sci_module *module, uintptr_t address,
                               struct sci_eh_frame *frames, struct sci_eh_fde *fde);

/* ---- For other owners of code ---- */

/* Returns a generation above all earlier ones, or SCI_GENERATION_LOST once they are used up. */
sci_generation sci_generation_next(void);

/* Returns an alias_offset for `span`, or 0 once aliases, which are below 2^48, are used up. */
uint64_t sci_take_aliases(struct sci_span span);

/* Says that other code has been met in `span`, so unloaded modules lose those addresses. */
void sci_modules_displace(struct sci_span span);

#endif
