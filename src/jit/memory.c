/* The memory of announced code.
 *
 * Announcements are freed one by one, which an arena alone cannot do. So small pieces of the arena
 * are rounded up to one of a few sizes, and kept for reuse. Large pieces are mappings. */
#include "base/sort.h"
#include "jit/record.h"

/* The sizes go 64, 80, 96, 112, 128, 160 and so on, four to each doubling, up to 32 KB. */
enum { SMALLEST_JIT_PIECE_BYTES = 64, JIT_SIZES_PER_DOUBLING = 4, JIT_PIECE_SIZE_COUNT = 37 };

struct spare_jit_piece {
    struct spare_jit_piece *next;
};

static struct jit_memory {
    struct sci_arena arena;
    struct sci_arena range_arena; /* Apart, so that a search touches few pages. */
    struct spare_jit_piece *spare_pieces[JIT_PIECE_SIZE_COUNT];
    struct sci_jit_range *spare_ranges;
    struct sci_jit_code *retired; /* A reader had one of their ranges pinned. */
} jit_memory;

struct sci_jit_draft sci_jit_draft;

static size_t jit_piece_bytes(unsigned rank)
{
    size_t base = (size_t)SMALLEST_JIT_PIECE_BYTES << rank / JIT_SIZES_PER_DOUBLING;
    return base + base / JIT_SIZES_PER_DOUBLING * (rank % JIT_SIZES_PER_DOUBLING);
}

/* Returns JIT_PIECE_SIZE_COUNT for a piece that is a mapping. */
static unsigned jit_piece_rank(size_t size_bytes)
{
    if (size_bytes > jit_piece_bytes(JIT_PIECE_SIZE_COUNT - 1))
        return JIT_PIECE_SIZE_COUNT;
    unsigned rank = 0;
    while (jit_piece_bytes(rank + JIT_SIZES_PER_DOUBLING) <= size_bytes)
        rank += JIT_SIZES_PER_DOUBLING;
    while (jit_piece_bytes(rank) < size_bytes)
        rank++;
    return rank;
}

void *sci_jit_take(size_t size_bytes)
{
    unsigned rank = jit_piece_rank(size_bytes);
    if (rank == JIT_PIECE_SIZE_COUNT)
        return sci_map(size_bytes);
    struct spare_jit_piece *piece = jit_memory.spare_pieces[rank];
    if (!piece)
        return sci_arena_take(&jit_memory.arena, jit_piece_bytes(rank));
    jit_memory.spare_pieces[rank] = piece->next;
    return piece;
}

void sci_jit_give_back(void *bytes, size_t size_bytes)
{
    struct spare_jit_piece *piece = bytes;
    unsigned rank = jit_piece_rank(size_bytes);
    if (rank == JIT_PIECE_SIZE_COUNT) {
        sci_unmap(piece, size_bytes);
    } else if (piece) {
        piece->next = jit_memory.spare_pieces[rank];
        jit_memory.spare_pieces[rank] = piece;
    }
}

/* A reader may still raise and lower the pins of a range that is used again, so they are left. */
struct sci_jit_range *sci_jit_take_range(void)
{
    struct sci_jit_range *range = jit_memory.spare_ranges;
    if (!range)
        return sci_arena_take(&jit_memory.range_arena, sizeof *range);
    jit_memory.spare_ranges = range->sibling;
    return range;
}

/* ---- Buffers ---- */

void sci_jit_emit_leb(struct sci_jit_buffer *out, int64_t value)
{
    for (; value < -64 || value >= 64; value >>= 7)
        sci_jit_emit_number(out, (uint64_t)value | 0x80, 1);
    sci_jit_emit_number(out, (uint64_t)value & 0x7f, 1);
}

void sci_jit_emit_string(struct sci_jit_buffer *out, const char *text)
{
    sci_jit_emit(out, text, sci_string_length(text) + 1);
}

size_t sci_jit_begin_record(struct sci_jit_buffer *out)
{
    size_t record = out->array.count;
    sci_jit_extend(out, sizeof(uint32_t));
    return record;
}

void sci_jit_end_record(struct sci_jit_buffer *out, size_t record)
{
    uint32_t length = (uint32_t)(out->array.count - record - sizeof length);
    sci_jit_patch(out, record, &length, sizeof length);
}

static void empty_jit_buffer(struct sci_jit_buffer *buffer, size_t most_kept_bytes)
{
    if (buffer->array.mapped_bytes > most_kept_bytes)
        sci_array_release(&buffer->array);
    buffer->array.count = 0;
    buffer->has_failed = false;
}

static void empty_jit_draft(size_t most_kept_bytes)
{
    empty_jit_buffer(&sci_jit_draft.fde_entries, most_kept_bytes);
    empty_jit_buffer(&sci_jit_draft.description, most_kept_bytes);
    empty_jit_buffer(&sci_jit_draft.frames, most_kept_bytes);
    sci_jit_draft.last_cie = 0;
}

/* ---- Code ---- */

static size_t jit_code_bytes(const struct sci_jit_code *code)
{
    return sizeof *code + code->fde_count * sizeof(struct sci_jit_fde_entry) +
           code->description_bytes + code->frames_bytes;
}

static bool jit_fde_precedes(const void *a, const void *b)
{
    return ((const struct sci_jit_fde_entry *)a)->code_start <
           ((const struct sci_jit_fde_entry *)b)->code_start;
}

static uint8_t *copy_jit_buffer(uint8_t *to, const struct sci_jit_buffer *buffer)
{
    if (buffer->array.count)
        sci_copy(to, buffer->array.items, buffer->array.count);
    return to + buffer->array.count;
}

struct sci_jit_code *sci_jit_make_code(enum sci_jit_kind kind, size_t row_count)
{
    static uint64_t last_serial;
    const struct sci_jit_draft *draft = &sci_jit_draft;
    if (draft->fde_entries.has_failed || draft->description.has_failed || draft->frames.has_failed)
        return NULL;
    struct sci_jit_code head = {
        .serial = ++last_serial,
        .fde_count = (uint32_t)(draft->fde_entries.array.count / sizeof(struct sci_jit_fde_entry)),
        .row_count = (uint32_t)row_count,
        .description_bytes = (uint32_t)draft->description.array.count,
        .frames_bytes = (uint32_t)draft->frames.array.count,
        .kind = kind};
    struct sci_jit_code *code = sci_jit_take(jit_code_bytes(&head));
    if (!code)
        return NULL;
    *code = head;
    uint8_t *end = copy_jit_buffer((uint8_t *)(code + 1), &draft->fde_entries);
    end = copy_jit_buffer(end, &draft->description);
    copy_jit_buffer(end, &draft->frames);
    sci_sort(sci_jit_fde_entries(code), code->fde_count, sizeof(struct sci_jit_fde_entry),
             jit_fde_precedes);
    return code;
}

static size_t rounded_jit_bytes(size_t size_bytes)
{
    unsigned rank = jit_piece_rank(size_bytes);
    return rank == JIT_PIECE_SIZE_COUNT ? sci_align_up(size_bytes, SCI_PAGE_BYTES)
                                        : jit_piece_bytes(rank);
}

size_t sci_jit_footprint(const struct sci_jit_code *code)
{
    size_t size_bytes = rounded_jit_bytes(jit_code_bytes(code));
    if (code->kind == SCI_JIT_OBJECT)
        size_bytes += rounded_jit_bytes(sci_jit_object(code)->size_bytes);
    for (const struct sci_jit_range *range = code->ranges; range; range = range->sibling)
        size_bytes += sizeof *range;
    return size_bytes;
}

/* Frees the code's ranges up to the first that is pinned, and the code if there is none. */
static bool try_free_jit_code(struct sci_jit_code *code)
{
    for (struct sci_jit_range *range; (range = code->ranges);) {
        if (atomic_load(&range->pins) != 0)
            return false;
        sci_race_acquire(range);
        code->ranges = range->sibling;
        range->sibling = jit_memory.spare_ranges;
        jit_memory.spare_ranges = range;
    }
    if (code->kind == SCI_JIT_OBJECT)
        sci_jit_give_back(sci_jit_object(code)->bytes, sci_jit_object(code)->size_bytes);
    sci_jit_give_back(code, jit_code_bytes(code));
    return true;
}

static void free_or_keep_jit_code(struct sci_jit_code *code)
{
    if (!try_free_jit_code(code)) {
        code->next = jit_memory.retired;
        jit_memory.retired = code;
    }
}

void sci_jit_retire(struct sci_jit_code *code)
{
    for (struct sci_jit_range *range = code->ranges; range; range = range->sibling)
        atomic_store(&range->size_bytes, 0);
    free_or_keep_jit_code(code);
}

void sci_jit_tidy_memory(void)
{
    enum { MOST_KEPT_DRAFT_BYTES = 64 << 10 };
    empty_jit_draft(MOST_KEPT_DRAFT_BYTES);
    struct sci_jit_code *waiting = jit_memory.retired;
    jit_memory.retired = NULL;
    for (struct sci_jit_code *next; waiting; waiting = next) {
        next = waiting->next;
        free_or_keep_jit_code(waiting);
    }
}

void sci_jit_abandon_memory(void)
{
    jit_memory = (struct jit_memory){0};
    sci_jit_draft = (struct sci_jit_draft){0};
}

void sci_jit_release_memory(void)
{
    sci_jit_tidy_memory();
    empty_jit_draft(0);
    sci_arena_release(&jit_memory.arena);
    sci_arena_release(&jit_memory.range_arena);
    sci_jit_abandon_memory();
}
