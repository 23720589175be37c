/* Caches the contents of sections in blocks. A view that crosses the end of a block gets a bridge:
 * a copy of just those bytes, in one piece.
 *
 * A compressed section can only be expanded from the front. So each has an expansion, which goes on
 * from where it last stopped, and leaves checkpoints on its way. A block that lies behind it, or
 * that was evicted, is expanded from the last checkpoint before that block. Any of these may be
 * evicted too, which only makes the way longer. */
#include "base/bytes.h"
#include "formats/compression.h"
#include "symbolize/elf_object.h"

enum {
    SECTION_BLOCK_BYTES = 16 * 1024,
    /* The most that is expanded at once, which is also the size of a Zstandard block. */
    EXPANSION_STEP_BYTES = 128 * 1024,
    /* A section up to this size is expanded whole, so its checksum is verified before any use. */
    MAX_SINGLE_BLOCK_BYTES = 512 * 1024,
    /* A section up to this size is kept even by the calls that keep nothing of a large one. */
    MAX_SMALL_SECTION_BYTES = 256 * 1024,
};

/* ---- Compressed sections ---- */

struct expansion {
    struct sci_expand_position position;
    uint64_t offset; /* In the section, of what comes next. A multiple of the block size. */
    size_t filled_bytes, capacity;
    uint8_t bytes[]; /* The output that ends at `offset`. */
};

struct checkpoint {
    struct sci_expand_position position;
    size_t history_bytes;
    uint8_t history[];
};

static struct sci_cache_key section_key(enum sci_cached kind, const struct sci_section *section,
                                        uint64_t offset)
{
    return (struct sci_cache_key){kind, section->serial, offset};
}

static bool read_compressed_bytes(void *file, uint64_t offset, void *out, size_t size)
{
    return sci_elf_object_read(file, offset, out, size);
}

static struct sci_compressed stream_of_section(const struct sci_section *section)
{
    return (struct sci_compressed){
        .format = section->compression == ELFCOMPRESS_ZSTD ? SCI_ZSTD : SCI_ZLIB,
        .size = section->stored_bytes,
        .read = read_compressed_bytes,
        .context = section->file,
        .offset = section->file_offset,
    };
}

static bool expand_into(struct sci_section *section, struct sci_expand_position *position,
                        struct sci_output_piece piece)
{
    enum { EXPANDED_BYTES_PER_STEP = 8 };
    struct sci_cache *cache = section->file->cache;
    struct sci_cache_key key = {.kind = SCI_CACHED_EXPANDER};
    struct sci_expander *expander = sci_cache_find(cache, key);
    if (!expander)
        expander = sci_cache_publish(cache, sci_cache_take(cache, key, sizeof *expander));
    if (!expander || !sci_cache_spend(cache, piece.size / EXPANDED_BYTES_PER_STEP))
        return false;
    struct sci_compressed stream = stream_of_section(section);
    if (sci_expand_piece(expander, &stream, position, piece))
        return true;
    section->is_corrupt = cache->trouble == SC_OK;
    return false;
}

/* Returns `old`, or else a new expansion, with room for this much history and a step. */
static struct expansion *expansion_with_room(struct sci_section *section, struct expansion *old,
                                             size_t history_bytes)
{
    enum { LEAST_HISTORY_BYTES = 32 * 1024 };
    /* With room to spare, the history has to be moved back only now and then. */
    if (old && old->capacity >= history_bytes + history_bytes / 2 + EXPANSION_STEP_BYTES)
        return old;
    struct sci_cache *cache = section->file->cache;
    size_t capacity = 2 * SCI_MAX(history_bytes, LEAST_HISTORY_BYTES) + EXPANSION_STEP_BYTES;
    struct expansion *fresh = sci_cache_take(cache, section_key(SCI_CACHED_EXPANSION, section, 0),
                                             sizeof *fresh + capacity);
    if (fresh)
        fresh->capacity = capacity;
    return sci_cache_publish(cache, fresh);
}

/* Sets the section's expansion, which is `old` or NULL, to go on from `position`. */
static struct expansion *restart_expansion(struct sci_section *section, struct expansion *old,
                                           uint64_t offset,
                                           const struct sci_expand_position *position,
                                           const uint8_t *history, size_t history_bytes)
{
    struct expansion *expansion = expansion_with_room(section, old, history_bytes);
    if (!expansion)
        return NULL;
    sci_move(&expansion->position, position, sizeof *position);
    sci_move(expansion->bytes, history, history_bytes);
    expansion->offset = offset;
    expansion->filled_bytes = history_bytes;
    return expansion;
}

/* Returns an expansion that is as near before `offset` as can be had at once. */
static struct expansion *expansion_before(struct sci_section *section, struct expansion *current,
                                          uint64_t offset)
{
    static const struct checkpoint start_of_stream;
    const struct checkpoint *checkpoint = NULL;
    uint64_t at = offset - offset % EXPANSION_STEP_BYTES + EXPANSION_STEP_BYTES;
    while (!checkpoint) {
        at -= EXPANSION_STEP_BYTES;
        if (current && at <= current->offset && current->offset <= offset)
            return current;
        struct sci_cache_key key = section_key(SCI_CACHED_CHECKPOINT, section, at);
        checkpoint = at ? sci_cache_find(section->file->cache, key) : &start_of_stream;
    }
    return restart_expansion(section, current, at, &checkpoint->position, checkpoint->history,
                             checkpoint->history_bytes);
}

/* A checkpoint costs its history in memory, and a miss costs half the spacing in time. Spacing by
 * the square root of the section's size shares the memory well among sections. */
static uint64_t checkpoint_spacing(const struct sci_section *section, size_t history_bytes)
{
    enum { SPACING_PER_CHECKPOINT = 1024, LEAST_SPACING_PER_HISTORY = 4 };
    size_t room_bytes = section->file->cache->limit_bytes / 3;
    uint64_t spacing = EXPANSION_STEP_BYTES;
    for (uint64_t count = section->size / spacing;
         spacing < count * SPACING_PER_CHECKPOINT || count * history_bytes > room_bytes ||
         spacing < LEAST_SPACING_PER_HISTORY * history_bytes;
         count /= 2)
        spacing *= 2;
    return spacing;
}

static void leave_checkpoint(struct sci_section *section, const struct expansion *expansion,
                             size_t history_bytes)
{
    struct sci_cache *cache = section->file->cache;
    struct sci_cache_key key = section_key(SCI_CACHED_CHECKPOINT, section, expansion->offset);
    if (expansion->offset == 0 || expansion->offset % checkpoint_spacing(section, history_bytes) ||
        sci_cache_find(cache, key))
        return;
    struct checkpoint *checkpoint = sci_cache_take(cache, key, sizeof *checkpoint + history_bytes);
    if (!checkpoint)
        return;
    checkpoint->position = expansion->position;
    checkpoint->history_bytes = history_bytes;
    sci_copy(checkpoint->history, expansion->bytes + expansion->filled_bytes - history_bytes,
             history_bytes);
    sci_cache_publish(cache, checkpoint);
}

/* Expands up to the next multiple of a step, or to `end` if that is nearer. Returns the expansion,
 * which may be a new one, or NULL. */
static struct expansion *expand_one_step(struct sci_section *section, struct expansion *expansion,
                                         uint64_t end)
{
    struct sci_compressed stream = stream_of_section(section);
    size_t history_bytes = sci_expand_history_bytes(&stream, &expansion->position);
    history_bytes = SCI_MIN(history_bytes, expansion->filled_bytes);
    leave_checkpoint(section, expansion, history_bytes);

    size_t size =
        SCI_MIN(sci_align_up(expansion->offset + 1, EXPANSION_STEP_BYTES), end) - expansion->offset;
    if (size > expansion->capacity - expansion->filled_bytes)
        expansion = restart_expansion(section, expansion, expansion->offset, &expansion->position,
                                      expansion->bytes + expansion->filled_bytes - history_bytes,
                                      history_bytes);
    if (!expansion)
        return NULL;
    struct sci_output_piece piece = {expansion->bytes + expansion->filled_bytes, size,
                                     history_bytes, expansion->offset + size == section->size};
    if (!expand_into(section, &expansion->position, piece)) {
        sci_cache_withdraw(section->file->cache, expansion);
        return NULL;
    }
    expansion->offset += size;
    expansion->filled_bytes += size;
    return expansion;
}

static const uint8_t *keep_expanded_block(struct sci_section *section, uint64_t offset,
                                          const uint8_t *bytes)
{
    struct sci_cache *cache = section->file->cache;
    struct sci_cache_key key = section_key(SCI_CACHED_BLOCK, section, offset);
    uint8_t *block = sci_cache_find(cache, key);
    if (block)
        return block;
    size_t size = SCI_MIN(section->size - offset, (uint64_t)SECTION_BLOCK_BYTES);
    block = sci_cache_take(cache, key, size);
    return block ? sci_cache_publish(cache, sci_copy(block, bytes, size)) : NULL;
}

/* `offset` must be in what the expansion still holds. */
static const uint8_t *expanded_bytes_at(const struct expansion *expansion, uint64_t offset)
{
    return expansion->bytes + expansion->filled_bytes - (expansion->offset - offset);
}

/* Returns the bytes of the block at `offset`. They last until the section is next read. The caller
 * will go on to `wanted_end`, and it is quicker to expand much at once. */
static const uint8_t *expand_block(struct sci_section *section, uint64_t offset,
                                   uint64_t wanted_end)
{
    struct sci_cache *cache = section->file->cache;
    struct expansion *expansion =
        sci_cache_find(cache, section_key(SCI_CACHED_EXPANSION, section, 0));
    bool is_at_hand = expansion && offset < expansion->offset &&
                      expansion->offset - offset <= expansion->filled_bytes;
    if (!is_at_hand)
        expansion = expansion_before(section, expansion, offset);
    uint64_t end = SCI_MIN(sci_align_up(wanted_end, SECTION_BLOCK_BYTES), section->size);
    /* What is passed on the way is kept only if the whole section easily fits. */
    uint64_t kept_end = section->size <= cache->limit_bytes / 8 ? offset : 0;
    while (expansion && expansion->offset <= offset) {
        uint64_t passed = expansion->offset;
        expansion = expand_one_step(section, expansion, end);
        for (; expansion && passed < SCI_MIN(expansion->offset, kept_end);
             passed += SECTION_BLOCK_BYTES)
            keep_expanded_block(section, passed, expanded_bytes_at(expansion, passed));
    }
    return expansion ? expanded_bytes_at(expansion, offset) : NULL;
}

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
        block_bytes = end <= MAX_SINGLE_BLOCK_BYTES ? MAX_SINGLE_BLOCK_BYTES : SECTION_BLOCK_BYTES;
    } else {
        /* A module may have holes, so each page must be read by itself. */
        block_bytes = file->origin == SCI_FILE_LOADED ? SCI_PAGE_BYTES : SECTION_BLOCK_BYTES;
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
        const uint8_t *bytes = expand_block(section, block.key.offset, wanted_end);
        return bytes && keeps ? keep_expanded_block(section, block.key.offset, bytes) : bytes;
    }
    uint8_t *bytes = sci_cache_take(cache, block.key, block.size);
    if (!bytes)
        return NULL;
    bool is_read = section->compression
                       ? expand_into(section, &(struct sci_expand_position){0},
                                     (struct sci_output_piece){bytes, block.size, 0, true})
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

static const uint8_t *bridge_at(struct sci_section *section, uint64_t offset, size_t size)
{
    struct sci_cache *cache = section->file->cache;
    struct block first = block_holding(section, offset);
    struct sci_cache_key key = {SCI_CACHED_BRIDGE, first.key.owner,
                                first.key.offset + first.wanted_at};
    struct bridge *bridge = sci_cache_find(cache, key);
    if (bridge && bridge->size >= size)
        return bridge->bytes;
    bridge = sci_cache_take(cache, key, sizeof *bridge + size);
    if (!bridge || !copy_from_blocks(section, offset, bridge->bytes, size, true))
        return NULL;
    bridge->size = size;
    sci_cache_publish(cache, bridge);
    return bridge->bytes;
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
    if (size <= MAX_VIEWED_BYTES ||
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
