/* The contents of one ELF section, read and inflated only where they are looked at. */
#ifndef SCI_SYMBOLIZE_SECTION_H
#define SCI_SYMBOLIZE_SECTION_H

#include "formats/cursor.h"
#include "symbolize/source.h"

enum { SCI_MAX_NAME_BYTES = 64 * 1024 };

/* Zeroed, it is empty. Its size is below 4 GB, so offsets into it fit in 32 bits. */
struct sci_section {
    struct sci_source *source;
    uint64_t file_offset;
    uint32_t size;
    uint32_t compressed_size; /* 0 if it is not compressed. */
    bool is_corrupt;          /* Its compressed form proved bad, so nothing in it is trusted. */

    struct sci_section_block *blocks;    /* In the cache. */
    uint8_t **chunks;                    /* In the cache. */
    struct sci_inflate_resume **resumes; /* In the index. */
};

/* Returns a cursor over `size` bytes at `offset`, or over fewer if the section ends first.
 * The bytes last until the cache is evicted. The cursor has failed if there are none. */
struct sci_cursor sci_section_view(struct sci_section *section, uint64_t offset, uint64_t size);
/* Copies exactly `size` bytes, and caches as little as it can. */
bool sci_section_read(struct sci_section *section, uint64_t offset, void *out, size_t size);
/* Copies one item of a table, through the cache. */
bool sci_section_item(struct sci_section *section, uint32_t index, void *item, size_t item_bytes);
/* Returns the string at `offset`, or NULL if it is cut, or longer than SCI_MAX_NAME_BYTES. */
const char *sci_section_string(struct sci_section *section, uint64_t offset);

/* Call this when the cache is evicted. */
static inline void sci_section_forget(struct sci_section *section)
{
    section->blocks = NULL;
    section->chunks = NULL;
}

/* A compressed section is inflated in chunks of this size. */
enum { SCI_CHUNK_BYTES = 512 * 1024 };

/* Returns a chunk of a compressed section, which the window of output before it precedes. */
const uint8_t *sci_section_chunk(struct sci_section *section, size_t index);

#endif
