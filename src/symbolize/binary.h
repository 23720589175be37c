/* One program or library with its debug files, and all that has been read from them.
 * For one thread at a time. */
#ifndef SCI_SYMBOLIZE_BINARY_H
#define SCI_SYMBOLIZE_BINARY_H

#include "symbolize/answer.h"

/* Where a binary is, and how to know it. What this points to must outlive the binary. */
struct sci_binary_spec {
    /* Either the whole object, or the paths to try. */
    const void *memory;
    size_t memory_bytes;
    const char *paths[2];
    /* A file must have this build id or, if there is none, be this version. */
    struct sci_build_id build_id;
    struct sci_file_info version;
    const char *debug_root; /* NULL means SCI_DEBUG_ROOT. */
    /* With no line, gives a local symbol's bare file name, as llvm-symbolizer does. */
    bool wants_symbol_files;
};

struct sci_binary;

/* Reads nothing yet. Returns NULL if memory runs out. */
struct sci_binary *sci_binary_create(const struct sci_binary_spec *spec);
/* NULL is ignored. */
void sci_binary_destroy(struct sci_binary *binary);

/* Fills `place` with `answer`, after adding to that the frames at its module_offset, which is an
 * address as the object numbers them. Of `how`, only SC_DATA_ADDRESS matters.
 * Returns as sc_symbolize does. No file is open afterwards. */
sc_status sci_binary_name(struct sci_binary *binary, sc_place *place, struct sci_answer *answer,
                          unsigned how);

size_t sci_binary_mapped_bytes(const struct sci_binary *binary);
/* Forgets what it takes to come within `max_bytes`, the cheapest to read again first. */
void sci_binary_shrink(struct sci_binary *binary, size_t max_bytes);

/* What sc_symbols_set_limit last set. */
size_t sci_symbols_limit(void);

#endif
