/* Caches the contents of sections in blocks. A view that crosses the end of a block gets a bridge:
 * a copy of those bytes, in one piece. */
#include "base/bytes.h"
#include "symbolize/expansion.h"

enum {
    /* A section up to this size is expanded whole, so its checksum is verified before any use. */
    MAX_SINGLE_BLOCK_BYTES = 512 * 1024,
    /* A section up to this size is kept even by the calls that keep nothing of a large one. */
    MAX_SMALL_SECTION_BYTES = 256 * 1024,
};

/* ---- Blocks ---- */

/* Plain sections share the blocks of their file, so `offset` is then in the file. */
struct block {
    struct sci_cache_key key;
    size_t size;
    size_t wanted_at; /* Where in the block the byte is that was asked for. */
};

static struct block block_holding(const struct sci_section *section, uint64_t offset)
{
    const struct sci_elf_object *file = section->file;
    uint64_t owner = section->serial, end = section->size, block_bytes;
    if (section->compression) {
        block_bytes =
            end <= MAX_SINGLE_BLOCK_BYTES ? MAX_SINGLE_BLOCK_BYTES : SCI_SECTION_BLOCK_BYTES;
    } else {
        /* A module may have holes, so each page must be read by itself. */
        block_bytes = file->origin == SCI_FILE_LOADED ? SCI_PAGE_BYTES : SCI_SECTION_BLOCK_BYTES;
        owner = file->serial;
        offset += section->file_offset;
        end = file->whole.size;
    }
    uint64_t start = offset & ~(block_bytes - 1);
    return (struct block){
        {SCI_CACHED_BLOCK, owner, start}, SCI_MIN(block_bytes, end - start), offset - start};
}

static const uint8_t *load_block(struct sci_section *section, struct block block,
                                 size_t wanted_bytes, bool keeps)
{
    struct sci_cache *cache = section->file->cache;
    if (section->compression && section->size > MAX_SINGLE_BLOCK_BYTES) {
        uint64_t wanted_end = block.key.offset + block.wanted_at + wanted_bytes;
        return sci_expand_block(section, block.key.offset, wanted_end, keeps);
    }
    uint8_t *bytes = sci_cache_take(cache, block.key, block.size);
    if (!bytes)
        return NULL;
    bool is_read = section->compression
                       ? sci_expand_whole_section(section, bytes)
                       : sci_elf_object_read(section->file, block.key.offset, bytes, block.size);
    return is_read ? sci_cache_publish(cache, bytes) : NULL;
}

/* Returns a cursor from `offset`, which is in the section, to the end of its block. */
static struct sci_cursor rest_of_block(struct sci_section *section, uint64_t offset,
                                       size_t wanted_bytes, bool keeps)
{
    struct sci_elf_object *file = section->file;
    if (section->is_corrupt)
        return (struct sci_cursor){0};
    if (file->origin == SCI_FILE_IN_MEMORY && !section->compression) {
        const uint8_t *bytes = file->memory + section->file_offset;
        return (struct sci_cursor){bytes + offset, bytes + section->size};
    }
    struct block block = block_holding(section, offset);
    const uint8_t *bytes = sci_cache_find(file->cache, block.key);
    if (!bytes)
        bytes = load_block(section, block, wanted_bytes, keeps);
    if (!bytes)
        return (struct sci_cursor){0};
    const uint8_t *wanted = bytes + block.wanted_at;
    size_t before = SCI_MIN(block.wanted_at, offset);
    size_t after = SCI_MIN(block.size - block.wanted_at, section->size - offset);
    if (keeps) {
        section->recent.bytes = wanted - before;
        section->recent.offset = offset - before;
        section->recent.size = before + after;
        section->recent.clock = file->cache->clock;
    }
    return (struct sci_cursor){wanted, wanted + after};
}

static bool copy_from_blocks(struct sci_section *section, uint64_t offset, uint8_t *out,
                             size_t size, bool keeps)
{
    for (size_t done = 0, part; done < size; done += part) {
        struct sci_cursor rest = rest_of_block(section, offset + done, size - done, keeps);
        if (sci_cursor_failed(&rest))
            return false;
        part = SCI_MIN(size - done, sci_cursor_left(&rest));
        sci_copy(out + done, rest.at, part);
    }
    return true;
}

/* ---- Views and copies ---- */

struct bridge {
    size_t size;
    uint8_t bytes[];
};

/* A bridge is widened at both ends, so that it serves all the small views that cross there. */
static const uint8_t *bridge_at(struct sci_section *section, uint64_t offset, size_t size)
{
    enum { BRIDGE_STEP_BYTES = 512 };
    struct sci_cache *cache = section->file->cache;
    struct block first = block_holding(section, offset);
    size_t before = SCI_MIN(first.wanted_at % BRIDGE_STEP_BYTES, offset);
    struct sci_cache_key key = {SCI_CACHED_BRIDGE, first.key.owner,
                                first.key.offset + first.wanted_at - before};
    struct bridge *bridge = sci_cache_find(cache, key);
    if (bridge && bridge->size >= before + size)
        return bridge->bytes + before;
    size_t wider = sci_align_up(first.wanted_at + size, BRIDGE_STEP_BYTES) - first.wanted_at;
    size = before + SCI_MIN(wider, section->size - offset);
    bridge = sci_cache_take(cache, key, sizeof *bridge + size);
    if (!bridge || !copy_from_blocks(section, offset - before, bridge->bytes, size, true))
        return NULL;
    bridge->size = size;
    sci_cache_publish(cache, bridge);
    return bridge->bytes + before;
}

/* Returns NULL unless all the bytes are in the block that was last used. */
static const uint8_t *recent_bytes(const struct sci_section *section, uint64_t offset, size_t size)
{
    uint64_t within = offset - section->recent.offset;
    bool holds = within < section->recent.size && size <= section->recent.size - within &&
                 section->recent.clock == section->file->cache->clock;
    return holds ? section->recent.bytes + within : NULL;
}

struct sci_cursor sci_section_view(struct sci_section *section, uint64_t offset, uint64_t size)
{
    if (offset >= section->size || size == 0)
        return (struct sci_cursor){0};
    size = SCI_MIN(size, section->size - offset);
    const uint8_t *bytes = recent_bytes(section, offset, size);
    if (!bytes) {
        struct sci_cursor rest = rest_of_block(section, offset, size, true);
        bool crosses = rest.at && sci_cursor_left(&rest) < size;
        bytes = crosses ? bridge_at(section, offset, size) : rest.at;
    }
    return (struct sci_cursor){bytes, bytes ? bytes + size : NULL};
}

static bool section_holds(const struct sci_section *section, uint64_t offset, size_t size)
{
    return offset < section->size && size <= section->size - offset;
}

bool sci_section_copy(struct sci_section *section, uint64_t offset, void *out, size_t size)
{
    const uint8_t *bytes = recent_bytes(section, offset, size);
    if (bytes)
        sci_copy(out, bytes, size);
    return bytes || (section_holds(section, offset, size) &&
                     copy_from_blocks(section, offset, out, size, true));
}

bool sci_section_peek(struct sci_section *section, uint64_t offset, void *out, size_t size)
{
    if (!section_holds(section, offset, size))
        return false;
    if (section->compression || section->size <= MAX_SMALL_SECTION_BYTES)
        return copy_from_blocks(section, offset, out, size, false);
    return sci_elf_object_read(section->file, section->file_offset + offset, out, size);
}

struct sci_cursor sci_section_stream(struct sci_section *section, uint64_t offset, uint64_t size)
{
    enum { MAX_VIEWED_BYTES = 4096 };
    if (offset >= section->size)
        return (struct sci_cursor){0};
    size = SCI_MIN(size, section->size - offset);
    if (size <= MAX_VIEWED_BYTES || recent_bytes(section, offset, size) ||
        (section->file->origin == SCI_FILE_IN_MEMORY && !section->compression))
        return sci_section_view(section, offset, size);
    uint8_t *bytes = sci_scratch_buffer(section->file->cache, SCI_SCRATCH_STREAM, size);
    /* Expanding costs far more than reading, and some of these bytes will be wanted again. */
    bool is_read = bytes && (section->compression ? sci_section_copy(section, offset, bytes, size)
                                                  : sci_section_peek(section, offset, bytes, size));
    return is_read ? (struct sci_cursor){bytes, bytes + size} : (struct sci_cursor){0};
}

const char *sci_section_string(struct sci_section *section, uint64_t offset)
{
    for (size_t size = 256; size <= SCI_MAX_NAME_BYTES; size *= 4) {
        struct sci_cursor cursor = sci_section_view(section, offset, size);
        if (sci_cursor_failed(&cursor))
            return NULL;
        const char *text = sci_cursor_string(&cursor);
        if (text)
            return text;
    }
    return NULL;
}
