/* Opens the files that belong to a binary, and only those. */
#ifndef SCI_SYMBOLIZE_DEBUG_FILES_H
#define SCI_SYMBOLIZE_DEBUG_FILES_H

#include "symbolize/elf.h"

#define SCI_DEBUG_ROOT "/usr/lib/debug"

struct sci_file_search {
    struct sci_store *store;
    const char *root;
    char folder[SCI_PATH_BYTES], path[SCI_PATH_BYTES]; /* Working memory. */
};

/* Opens an ELF file and reads its headers. `elf` is zeroed, and stays so on failure. */
sc_status sci_elf_open(struct sci_elf *elf, struct sci_store *store, const char *path);

/* Finds the separate debug file for `build_id`, or that `stripped` links to. */
bool sci_find_debug_file(struct sci_file_search *search, const struct sci_build_id *build_id,
                         struct sci_elf *stripped, struct sci_elf *found);
/* Finds the file into which dwz moved what `debug` shares with others. */
bool sci_find_alternate_file(struct sci_file_search *search, struct sci_elf *debug,
                             struct sci_elf *found);

#endif
