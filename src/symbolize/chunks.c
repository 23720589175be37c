/* Inflates a compressed section only as far as it is read. The start of each chunk is remembered
 * for good, so a chunk that was evicted comes back without those before it. */
#include "base/bytes.h"
#include "formats/compression.h"
#include "symbolize/section.h"

struct sci_inflate_resume {
    struct sci_expand_position position;
    uint8_t window[SCI_DEFLATE_WINDOW_BYTES];
};

static size_t chunk_size(const struct sci_section *section, size_t index)
{
    return SCI_MIN(section->size - index * SCI_CHUNK_BYTES, (size_t)SCI_CHUNK_BYTES);
}

static size_t chunk_count(const struct sci_section *section)
{
    return ((size_t)section->size + SCI_CHUNK_BYTES - 1) / SCI_CHUNK_BYTES;
}

static bool prepare_chunks(struct sci_section *section, struct sci_store *store)
{
    if (!store->inflater)
        store->inflater = sci_store_keep(store, sizeof *store->inflater);
    if (!section->resumes)
        section->resumes = sci_store_keep(store, chunk_count(section) * sizeof *section->resumes);
    if (!section->chunks)
        section->chunks = sci_store_take(store, chunk_count(section) * sizeof *section->chunks);
    return store->inflater && section->resumes && section->chunks;
}

static bool remember_resume(struct sci_section *section, size_t index,
                            const struct sci_expand_position *position, const uint8_t *output_end)
{
    struct sci_inflate_resume *resume = sci_store_keep(section->source->store, sizeof *resume);
    if (!resume)
        return false;
    resume->position = *position;
    sci_copy(resume->window, output_end - sizeof resume->window, sizeof resume->window);
    section->resumes[index] = resume;
    return true;
}

static bool read_source(void *source, uint64_t offset, void *out, size_t size)
{
    return sci_source_read(source, offset, out, size);
}

static bool inflate_chunk(struct sci_section *section, size_t index, uint8_t *chunk)
{
    struct sci_store *store = section->source->store;
    const struct sci_inflate_resume *resume = section->resumes[index];
    struct sci_expand_position position = {0};
    size_t history_bytes = resume ? sizeof resume->window : 0;
    if (resume) {
        position = resume->position;
        sci_copy(chunk - history_bytes, resume->window, history_bytes);
    }
    struct sci_compressed stream = {SCI_ZLIB, section->compressed_size, .read = read_source,
                                    .context = section->source, .offset = section->file_offset};
    size_t size = chunk_size(section, index);
    bool is_last = index + 1 == chunk_count(section);
    if (!sci_expand_piece(store->inflater, &stream, &position,
                          (struct sci_output_piece){chunk, size, history_bytes, is_last})) {
        section->is_corrupt = true;
        return false;
    }
    return is_last || section->resumes[index + 1] ||
           remember_resume(section, index + 1, &position, chunk + size);
}

static uint8_t *take_chunk(struct sci_section *section, size_t index)
{
    size_t window_bytes = chunk_count(section) > 1 ? SCI_DEFLATE_WINDOW_BYTES : 0;
    uint8_t *memory =
        sci_store_take(section->source->store, window_bytes + chunk_size(section, index));
    return memory ? memory + window_bytes : NULL;
}

const uint8_t *sci_section_chunk(struct sci_section *section, size_t index)
{
    if (section->chunks && section->chunks[index])
        return section->chunks[index];
    struct sci_store *store = section->source->store;
    if (section->is_corrupt || !prepare_chunks(section, store))
        return NULL;
    size_t next = index;
    while (next > 0 && !section->resumes[next])
        next--;
    /* Chunks on the way are kept while there is room. After that they share one buffer. */
    for (uint8_t *spare = NULL; next <= index; next++) {
        uint8_t *chunk = spare ? spare : take_chunk(section, next);
        if (!chunk || (spare && !sci_store_spend(store, SCI_CHUNK_BYTES / 8)) ||
            !inflate_chunk(section, next, chunk))
            return NULL;
        if (next == index || store->cache.mapped_bytes < store->max_cache_bytes / 2)
            section->chunks[next] = chunk;
        else
            spare = chunk;
    }
    return section->chunks[index];
}
