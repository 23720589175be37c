/* A binary is one program, library or announced object, with the debug files that belong to it.
 * This names addresses in one, through a cache. */
#ifndef SCI_SYMBOLIZE_BINARY_H
#define SCI_SYMBOLIZE_BINARY_H

#include "symbolize/elf_object.h"
#include "symbolize/place.h"

/* Where a binary is, and how to know it. */
struct sci_binary {
    uint64_t id; /* Never stands for another binary in the same cache. */

    /* Either the whole object, or the paths to try, of which the first may be NULL. */
    const void *memory;
    size_t memory_bytes;
    const char *lasting_path, *path;
    const struct sci_module *module; /* Where it was loaded, or NULL. */

    /* A file must have this build id or, if there is none, be this version. */
    struct sci_elf_build_id build_id;
    struct sci_file_info version;

    const char *debug_root; /* NULL means /usr/lib/debug. */
    /* With no line, gives a local symbol's bare file name, as llvm-symbolizer does. */
    bool wants_symbol_files;
};

/* ---- Lookups (binary.c). Addresses are as the object numbers them. Of `how`, only
 * SC_DATA_ADDRESS matters. No file is open afterwards. ---- */

/* Returns the cached answer, and sets *status, or returns NULL. The place uses all of its storage,
 * and lasts until the cache next changes. */
const sc_place *sci_binary_recall(struct sci_cache *cache, uint64_t id, uint64_t address,
                                  unsigned how, sc_status *status);
bool sci_binary_has_answer(struct sci_cache *cache, uint64_t id, uint64_t address);
/* Works the answer out, fills `place` and caches it. Returns as sc_symbolize does. */
sc_status sci_binary_look_up(struct sci_cache *cache, const struct sci_binary *binary,
                             uint64_t address, unsigned how, sc_place *place);
/* Returns how far into the debug data a lookup of `address` would read. */
uint32_t sci_binary_file_position(struct sci_cache *cache, const struct sci_binary *binary,
                                  uint64_t address);

/* ---- Its files (debug_files.c). Each returns a pinned file that belongs, or NULL. ---- */

/* The offset in a file's key. The owner is the serial of the file that leads to it, or else the
 * binary's id. */
enum sci_file_role {
    SCI_ROLE_OWN_FILE,
    SCI_ROLE_LOADED_IMAGE,
    SCI_ROLE_DEBUG_FILE_OF_BINARY,
    SCI_ROLE_DEBUG_FILE,
    SCI_ROLE_MINI_DEBUG_FILE,
    SCI_ROLE_SUPPLEMENTARY_FILE,
    SCI_ROLE_PACKAGE_FILE,
};

struct sci_elf_object *sci_own_file(struct sci_cache *cache, const struct sci_binary *binary);
/* The separate debug file. `own` may be NULL. */
struct sci_elf_object *sci_debug_file(struct sci_cache *cache, const struct sci_binary *binary,
                                      struct sci_elf_object *own);
/* The symbols in the .gnu_debugdata of `own`. */
struct sci_elf_object *sci_mini_debug_file(struct sci_elf_object *own);
struct sci_elf_object *sci_loaded_image(struct sci_cache *cache, const struct sci_binary *binary);
/* The file into which dwz moved what `file` shares with others. */
struct sci_elf_object *sci_supplementary_file(const struct sci_binary *binary,
                                              struct sci_elf_object *file);
/* The .dwp file for the skeleton units in `file`. Nothing says that it belongs but their ids. */
struct sci_elf_object *sci_package_file(const struct sci_binary *binary,
                                        struct sci_elf_object *file);

typedef bool sci_file_test(struct sci_elf_object *candidate, void *context);

/* What a skeleton unit in `file` says of its .dwo file. */
struct sci_split_link {
    uint32_t unit_offset;
    const char *folder, *name; /* The folder may be NULL. */
    sci_file_test *belongs;
    void *context;
};

struct sci_elf_object *sci_split_file(const struct sci_binary *binary, struct sci_elf_object *file,
                                      const struct sci_split_link *link);

#endif
