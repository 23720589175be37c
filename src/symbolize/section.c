/* Caches a section in blocks. A block starts at a multiple of the block size, and runs on as far
 * as its longest view has needed, so that every view is one piece of memory. */
#include "symbolize/section.h"

#include "base/bytes.h"
#include "formats/compression.h"

enum { SECTION_BLOCK_BYTES = 4096, SECTION_BLOCK_OVERHANG_BYTES = 512 };

struct sci_section_block {
    const uint8_t *bytes;
    size_t size;
};

bool sci_section_read(struct sci_section *section, uint64_t offset, void *out, size_t size)
{
    if (offset >= section->size || size > section->size - offset)
        return false;
    if (!section->compressed_size)
        return sci_source_read(section->source, section->file_offset + offset, out, size);
    for (size_t done = 0; done < size;) {
        const uint8_t *chunk = sci_section_chunk(section, (offset + done) / SCI_CHUNK_BYTES);
        if (!chunk)
            return false;
        size_t start = (offset + done) % SCI_CHUNK_BYTES;
        size_t part = SCI_MIN(size - done, SCI_CHUNK_BYTES - start);
        sci_copy((uint8_t *)out + done, chunk + start, part);
        done += part;
    }
    return true;
}

static const uint8_t *view_in_block(struct sci_section *section, size_t offset, size_t size)
{
    struct sci_store *store = section->source->store;
    if (!section->blocks)
        section->blocks = sci_store_take(store, (section->size / SECTION_BLOCK_BYTES + 1) *
                                                    sizeof *section->blocks);
    if (!section->blocks)
        return NULL;
    struct sci_section_block *block = &section->blocks[offset / SECTION_BLOCK_BYTES];
    size_t within = offset % SECTION_BLOCK_BYTES, start = offset - within;
    if (block->size < within + size) {
        /* Earlier views keep the shorter copy alive. Doubling bounds what that wastes. */
        size_t least =
            block->size ? 2 * block->size : SECTION_BLOCK_BYTES + SECTION_BLOCK_OVERHANG_BYTES;
        size_t grown = SCI_MIN(SCI_MAX(within + size, least), section->size - start);
        uint8_t *bytes = sci_store_take(store, grown);
        if (!bytes || !sci_section_read(section, start, bytes, grown))
            return NULL;
        *block = (struct sci_section_block){bytes, grown};
    }
    return block->bytes + within;
}

static const uint8_t *view_bytes(struct sci_section *section, size_t offset, size_t size)
{
    if (section->compressed_size) {
        size_t index = (offset + size - 1) / SCI_CHUNK_BYTES, start = index * SCI_CHUNK_BYTES;
        if (offset + SCI_DEFLATE_WINDOW_BYTES >= start) {
            const uint8_t *chunk = sci_section_chunk(section, index);
            return chunk ? chunk + (ptrdiff_t)(offset - start) : NULL;
        }
    } else if (section->source->memory) {
        return section->source->memory + section->file_offset + offset;
    }
    return view_in_block(section, offset, size);
}

struct sci_cursor sci_section_view(struct sci_section *section, uint64_t offset, uint64_t size)
{
    if (offset >= section->size || size == 0 || section->is_corrupt)
        return (struct sci_cursor){0};
    size = SCI_MIN(size, section->size - offset);
    const uint8_t *bytes = view_bytes(section, offset, size);
    return (struct sci_cursor){bytes, bytes ? bytes + size : NULL};
}

bool sci_section_item(struct sci_section *section, uint32_t index, void *item, size_t item_bytes)
{
    struct sci_cursor cursor = sci_section_view(section, index * item_bytes, item_bytes);
    if (sci_cursor_failed(&cursor) || sci_cursor_left(&cursor) < item_bytes)
        return false;
    sci_copy(item, cursor.at, item_bytes);
    return true;
}

const char *sci_section_string(struct sci_section *section, uint64_t offset)
{
    for (size_t size = 256; size <= SCI_MAX_NAME_BYTES; size *= 4) {
        struct sci_cursor cursor = sci_section_view(section, offset, size);
        const char *text = sci_cursor_string(&cursor);
        if (text)
            return text;
    }
    return NULL;
}
