/* A compressed section can only be expanded from the front. So each has an expansion, which goes on
 * from where it last stopped, and leaves checkpoints on its way. A block that lies behind it, or
 * that was evicted, is expanded from the last checkpoint before that block. Any of these may be
 * evicted too, which only makes the way longer.
 *
 * A checkpoint needs the history: the earlier output that later matches may repeat. That is 32 KB
 * with zlib and 2 MB with zstd, of which little is in fact repeated. So a checkpoint starts as a
 * draft, the decoder marks what it repeats until the history is out of its reach, and only the
 * marked parts are kept. */
#include "symbolize/expansion.h"

#include "base/bytes.h"
#include "formats/compression.h"

/* The most that is expanded at once, which is also the size of a Zstandard block. */
enum { EXPANSION_STEP_BYTES = 128 * 1024 };

/* A place in a section from which expanding can go on. */
struct checkpoint_header {
    struct sci_expand_position position;
    size_t history_bytes;
};

struct checkpoint {
    struct checkpoint_header header;
    uint8_t bytes[]; /* The marks, and then the marked parts of the history. */
};

struct expansion {
    struct sci_expand_position position;
    uint64_t offset;       /* In the section, of what comes next. A multiple of the block size. */
    uint64_t start_offset; /* Before this, only the parts that were marked are there. */
    uint64_t draft_offset; /* 0 if there is no draft. Its history is at the start of `bytes`. */
    struct checkpoint_header draft;
    size_t filled_bytes, capacity;
    uint8_t bytes[]; /* The output that ends at `offset`. The draft's marks follow the capacity. */
};

static size_t size_of_marks(size_t history_bytes)
{
    return history_bytes / SCI_MARKED_BYTES / 8 + 1;
}

static uint8_t *marks_of_draft(struct expansion *expansion)
{
    return expansion->bytes + expansion->capacity;
}

enum marked_copy { ONLY_COUNT, PACK, UNPACK };

/* Copies the marked parts of a history to or from `packed`, and returns their size. */
static size_t copy_marked_parts(enum marked_copy how, const uint8_t *marks, uint8_t *history,
                                size_t history_bytes, uint8_t *packed)
{
    size_t size = 0;
    for (size_t i = 0; i < size_of_marks(history_bytes); i++) {
        for (unsigned bits = marks[i]; bits; bits &= bits - 1, size += SCI_MARKED_BYTES) {
            uint8_t *part = history + (8 * i + (size_t)__builtin_ctz(bits)) * SCI_MARKED_BYTES;
            if (how != ONLY_COUNT)
                sci_copy(how == PACK ? packed + size : part, how == PACK ? part : packed + size,
                         SCI_MARKED_BYTES);
        }
    }
    return size;
}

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

bool sci_expand_whole_section(struct sci_section *section, uint8_t *out)
{
    struct sci_output_piece whole = {.bytes = out, .size = section->size, .is_last = true};
    return expand_into(section, &(struct sci_expand_position){0}, whole);
}

/* Returns `old`, or else a new expansion, with room for this much history and a step. */
static struct expansion *expansion_with_room(struct sci_section *section, struct expansion *old,
                                             size_t history_bytes)
{
    enum { LEAST_HISTORY_BYTES = 32 * 1024 };
    /* A draft's history must stay in place while as much again is expanded. */
    if (old && old->capacity >= 2 * history_bytes + EXPANSION_STEP_BYTES)
        return old;
    struct sci_cache *cache = section->file->cache;
    size_t capacity = 2 * SCI_MAX(history_bytes, LEAST_HISTORY_BYTES) + EXPANSION_STEP_BYTES;
    struct expansion *fresh = sci_cache_take(cache, section_key(SCI_CACHED_EXPANSION, section, 0),
                                             sizeof *fresh + capacity + size_of_marks(capacity));
    if (fresh)
        fresh->capacity = capacity;
    return sci_cache_publish(cache, fresh);
}

/* Moves the history to the start of the buffer. Returns the expansion, which may be a new one. */
static struct expansion *slide_expansion(struct sci_section *section, struct expansion *old,
                                         size_t history_bytes)
{
    struct expansion *expansion = expansion_with_room(section, old, history_bytes);
    if (!expansion)
        return NULL;
    sci_move(expansion->bytes, old->bytes + old->filled_bytes - history_bytes, history_bytes);
    sci_move(&expansion->position, &old->position, sizeof old->position);
    expansion->offset = old->offset;
    expansion->start_offset = old->start_offset;
    expansion->draft_offset = 0;
    expansion->filled_bytes = history_bytes;
    return expansion;
}

/* Sets the section's expansion, which is `old` or NULL, to go on from a checkpoint, or from the
 * start if that is NULL. */
static struct expansion *restart_expansion(struct sci_section *section, struct expansion *old,
                                           uint64_t offset, struct checkpoint *checkpoint)
{
    size_t history_bytes = checkpoint ? checkpoint->header.history_bytes : 0;
    struct expansion *expansion = expansion_with_room(section, old, history_bytes);
    if (!expansion)
        return NULL;
    expansion->offset = expansion->start_offset = offset;
    expansion->draft_offset = 0;
    expansion->filled_bytes = history_bytes;
    if (checkpoint) {
        expansion->position = checkpoint->header.position;
        copy_marked_parts(UNPACK, checkpoint->bytes, expansion->bytes, history_bytes,
                          checkpoint->bytes + size_of_marks(history_bytes));
    } else {
        sci_fill(&expansion->position, 0, sizeof expansion->position);
    }
    return expansion;
}

/* Returns an expansion that is as near before `offset` as can be had at once. */
static struct expansion *expansion_before(struct sci_section *section, struct expansion *current,
                                          uint64_t offset)
{
    for (uint64_t at = offset - offset % EXPANSION_STEP_BYTES;; at -= EXPANSION_STEP_BYTES) {
        if (current && at <= current->offset && current->offset <= offset)
            return current;
        struct checkpoint *checkpoint =
            sci_cache_find(section->file->cache, section_key(SCI_CACHED_CHECKPOINT, section, at));
        if (checkpoint || at == 0)
            return restart_expansion(section, current, at, checkpoint);
    }
}

/* A checkpoint costs memory, and a miss costs half the spacing in time. Spacing by the square root
 * of the section's size shares the memory well among sections. */
static uint64_t checkpoint_spacing(const struct sci_section *section, size_t history_bytes)
{
    enum { SPACING_PER_CHECKPOINT = 64, HISTORY_PER_MARKED_BYTE = 8 };
    size_t room_bytes = section->file->cache->limit_bytes / 3;
    size_t likely_bytes = history_bytes / HISTORY_PER_MARKED_BYTE;
    uint64_t spacing = EXPANSION_STEP_BYTES;
    for (uint64_t count = section->size / spacing;
         spacing < count * SPACING_PER_CHECKPOINT || count * likely_bytes > room_bytes ||
         spacing < history_bytes;
         count /= 2)
        spacing *= 2;
    return spacing;
}

/* All blocks of such a section are kept as they are expanded, whether or not they were wanted. */
static bool fits_easily(const struct sci_section *section)
{
    return section->size <= section->file->cache->limit_bytes / 8;
}

/* Begins a draft if a checkpoint is due. Returns the expansion, which may be a new one, or NULL. */
static struct expansion *draft_checkpoint(struct sci_section *section, struct expansion *expansion,
                                          size_t history_bytes)
{
    uint64_t offset = expansion->offset;
    /* A section that is kept whole is never expanded twice, until something is evicted. */
    bool may_come_back = !fits_easily(section) || section->file->cache->eviction_count > 0;
    if (!may_come_back || expansion->draft_offset || offset == 0 ||
        offset % checkpoint_spacing(section, history_bytes) ||
        sci_cache_find(section->file->cache, section_key(SCI_CACHED_CHECKPOINT, section, offset)))
        return expansion;
    expansion = slide_expansion(section, expansion, history_bytes);
    if (!expansion)
        return NULL;
    expansion->draft_offset = offset;
    expansion->draft.position = expansion->position;
    expansion->draft.history_bytes = history_bytes;
    sci_fill(marks_of_draft(expansion), 0, size_of_marks(history_bytes));
    return expansion;
}

/* Makes a checkpoint of the draft, once nothing more can be marked in it. */
static void finish_checkpoint(struct sci_section *section, struct expansion *expansion,
                              size_t reach_bytes)
{
    uint64_t offset = expansion->draft_offset;
    if (!offset || reach_bytes > expansion->offset - offset)
        return;
    expansion->draft_offset = 0;
    struct sci_cache *cache = section->file->cache;
    const uint8_t *marks = marks_of_draft(expansion);
    size_t history_bytes = expansion->draft.history_bytes,
           marks_bytes = size_of_marks(history_bytes);
    size_t packed_bytes =
        copy_marked_parts(ONLY_COUNT, marks, expansion->bytes, history_bytes, NULL);
    struct checkpoint *checkpoint =
        sci_cache_take(cache, section_key(SCI_CACHED_CHECKPOINT, section, offset),
                       sizeof *checkpoint + marks_bytes + packed_bytes);
    if (!checkpoint)
        return;
    checkpoint->header = expansion->draft;
    sci_copy(checkpoint->bytes, marks, marks_bytes);
    copy_marked_parts(PACK, marks, expansion->bytes, history_bytes,
                      checkpoint->bytes + marks_bytes);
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
    expansion = draft_checkpoint(section, expansion, history_bytes);
    if (!expansion)
        return NULL;
    size_t size =
        SCI_MIN(sci_align_up(expansion->offset + 1, EXPANSION_STEP_BYTES), end) - expansion->offset;
    if (size > expansion->capacity - expansion->filled_bytes)
        expansion = slide_expansion(section, expansion, history_bytes);
    if (!expansion)
        return NULL;
    struct sci_output_piece piece = {.bytes = expansion->bytes + expansion->filled_bytes,
                                     .size = size,
                                     .history_bytes = history_bytes,
                                     .is_last = expansion->offset + size == section->size};
    uintptr_t start = (uintptr_t)expansion->bytes;
    if (expansion->draft_offset)
        piece.marks = (struct sci_history_marks){start, start + expansion->draft.history_bytes,
                                                 marks_of_draft(expansion)};
    if (!expand_into(section, &expansion->position, piece)) {
        sci_cache_withdraw(section->file->cache, expansion);
        return NULL;
    }
    expansion->offset += size;
    expansion->filled_bytes += size;
    finish_checkpoint(section, expansion, sci_expand_history_bytes(&stream, &expansion->position));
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
    size_t size = SCI_MIN(section->size - offset, (uint64_t)SCI_SECTION_BLOCK_BYTES);
    block = sci_cache_take(cache, key, size);
    return block ? sci_cache_publish(cache, sci_copy(block, bytes, size)) : NULL;
}

/* `offset` must be in what the expansion still holds. */
static const uint8_t *expanded_bytes_at(const struct expansion *expansion, uint64_t offset)
{
    return expansion->bytes + expansion->filled_bytes - (expansion->offset - offset);
}

const uint8_t *sci_expand_block(struct sci_section *section, uint64_t offset, uint64_t wanted_end,
                                bool keeps)
{
    struct sci_cache *cache = section->file->cache;
    struct expansion *expansion =
        sci_cache_find(cache, section_key(SCI_CACHED_EXPANSION, section, 0));
    bool is_at_hand = expansion && offset >= expansion->start_offset &&
                      offset < expansion->offset &&
                      expansion->offset - offset <= expansion->filled_bytes;
    if (!is_at_hand)
        expansion = expansion_before(section, expansion, offset);
    uint64_t end = SCI_MIN(sci_align_up(wanted_end, SCI_SECTION_BLOCK_BYTES), section->size);
    while (expansion && expansion->offset <= offset) {
        uint64_t passed = expansion->offset;
        expansion = expand_one_step(section, expansion, end);
        for (; expansion && passed < expansion->offset && fits_easily(section);
             passed += SCI_SECTION_BLOCK_BYTES)
            keep_expanded_block(section, passed, expanded_bytes_at(expansion, passed));
    }
    const uint8_t *bytes = expansion ? expanded_bytes_at(expansion, offset) : NULL;
    return bytes && keeps ? keep_expanded_block(section, offset, bytes) : bytes;
}
