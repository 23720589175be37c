/* Which code is, or was, mapped where. Nothing here takes a lock, and any call may be the
 * library's first and come from a signal handler.
 *
 * Generations order the changes. A module gets a new one when it is first met in a stack, and again
 * whenever other code has had its addresses in between. A stored stack carries the newest
 * generation among its frames. The module of a frame is then the last one to have taken that
 * address up to that generation. A stack that lies wholly in permanent modules needs none. */
#ifndef SCI_MODULES_H
#define SCI_MODULES_H

#include "base/window.h"
#include "formats/elf.h"

typedef uint32_t sci_generation;

#define SCI_GENERATION_NOW UINT32_C(0)   /* In a query: whatever is mapped at the moment. */
#define SCI_GENERATION_START UINT32_C(1) /* Before any module that can be unloaded. */
#define SCI_GENERATION_LOST UINT32_MAX   /* Records ran out: only permanent modules have names. */

/* Where unwind data lies. The unwinder reads nothing outside these spans. */
struct sci_unwind_tables {
    struct sci_span frames; /* Starts with .eh_frame. It may run on past a terminator. */
    struct sci_span index;  /* .eh_frame_hdr. Without it `frames` is searched in order. */
};

enum sci_module_kind {
    SCI_MODULE_LIBRARY,
    SCI_MODULE_PROGRAM, /* sci_os_program_file opens it, whatever has become of `path`. */
    SCI_MODULE_VDSO     /* It has no file: `span` holds the whole ELF image. */
};

/* One ELF image at one address. A record is never changed or freed, so its address is a good key.
 * The memory that it describes may be gone, unless it is permanent. */
struct sci_module {
    struct sci_span span; /* From the ELF header to the end of the last segment. */
    struct sci_span code; /* From the first executable segment to the end of the last. */
    uintptr_t bias;       /* An address in memory less the same address in the file. */
    struct sci_unwind_tables tables;
    const char *path; /* Never NULL. Absolute unless /proc is missing, or "[vdso]". */
    /* A file is this image if it has this build id. If there is none, see sci_module_is_file. */
    uint8_t build_id[SCI_MAX_BUILD_ID_BYTES];
    uint32_t build_id_bytes;
    struct sci_file_info file; /* Only without a build id. The inode is 0 if it is not known. */
    enum sci_module_kind kind;
    bool is_permanent;
    bool code_is_readable; /* All of `code` is. */
};

/* For a module with no build id: true if `file` is the one that was mapped, and is unchanged. */
static inline bool sci_module_is_file(const struct sci_module *module,
                                      const struct sci_file_info *file)
{
    const struct sci_file_info *mapped = &module->file;
    return mapped->inode != 0 && mapped->inode == file->inode && mapped->device == file->device &&
           mapped->size_bytes == file->size_bytes && mapped->modified_ns == file->modified_ns;
}

/* Finds the module that had `address` in a stack of that generation. Safe while other threads load
 * and unload. Announced code is not looked at: ask for that first.
 * Returns SC_NOT_FOUND if there was no module, SC_TRUNCATED if there may have been one whose
 * history was dropped ("unloaded code"), and SC_NO_MEMORY. */
sc_status sci_module_find(uintptr_t address, sci_generation generation,
                          const struct sci_module **found);

/* Returns a generation above all earlier ones, or SCI_GENERATION_LOST once they are used up. */
sci_generation sci_generation_next(void);

/* Says that `span` holds code that belongs to no module, so the unloaded modules that last had
 * those addresses lose them. Call it before taking the generation of announced code. */
void sci_modules_vacate(struct sci_span span);

/* The unwinder's hook for announced code; see SCI_OPTIONAL. It is asked about each frame that no
 * module has unwind data for. It must take no lock, and may be interrupted by itself.
 *
 * If announced code holds `address`, it calls `read` once, and keeps the tables, which may be
 * empty, mapped and unchanged until that returns. No rule from them is cached, so none outlives the
 * code. It returns the least generation that a stack with this frame must carry: that of the
 * announcement, or else of the last withdrawal that may have covered `address`, or else 0. */
typedef void sci_tables_reader(const struct sci_unwind_tables *tables, void *context);
extern SCI_HIDDEN sci_generation (*sci_find_announced_code)(uintptr_t address,
                                                            sci_tables_reader *read, void *context);

#endif
