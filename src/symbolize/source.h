/* The bytes of one ELF object: a file, or memory.
 *
 * A file is read, never mapped, because it may be shortened at any time. It is open only during a
 * lookup, because programs close and reuse descriptors. All its bytes come from one version. */
#ifndef SCI_SYMBOLIZE_SOURCE_H
#define SCI_SYMBOLIZE_SOURCE_H

#include "platform/os.h"
#include "symbolize/store.h"

struct sci_source {
    struct sci_store *store;
    const uint8_t *memory; /* NULL for a file. */
    const char *path;
    struct sci_file_info version; /* For memory, only the size is set. */
    sci_fd fd;
    bool is_open;
};

/* Copies `path`. Returns SC_NOT_FOUND unless it names a regular file. */
sc_status sci_source_open(struct sci_source *source, struct sci_store *store, const char *path);
/* Reads exactly `size` bytes, opening the file again if need be. */
bool sci_source_read(struct sci_source *source, uint64_t offset, void *out, size_t size);
void sci_source_close(struct sci_source *source);

static inline bool sci_source_holds(const struct sci_source *source, uint64_t offset, uint64_t size)
{
    return offset <= source->version.size_bytes && size <= source->version.size_bytes - offset;
}

#endif
