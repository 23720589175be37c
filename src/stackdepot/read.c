/* Reads stacks by id. An id may be any number, so each call first proves that it was issued. */
#include "stackdepot/thread_cursors.h"

static sci_depot_word *find_stack_end(sc_depot *depot, sc_stack_id id)
{
    return sci_depot_find_end(sci_depot_store_of(depot), id);
}

/* A word of the tree, on the way up from an end word. */
struct climb {
    sci_depot_position position;
    const sci_depot_word *word;
};

/* Takes an end word, or a frame that is not the outermost. */
SCI_INLINE struct climb climb_to_outer_frame(struct sci_depot_store *store, struct climb at)
{
    if (SCI_LIKELY(!(at.word[-1] & SCI_WORD_LINK)))
        return (struct climb){at.position - 1, at.word - 1};
    sci_depot_position parent = at.word[-1] & ~SCI_WORD_LINK;
    return (struct climb){parent, sci_depot_word_at(store, parent)};
}

size_t sci_depot_read(sc_depot *depot, sc_stack_id id, size_t first, uintptr_t *pcs,
                      size_t capacity)
{
    struct sci_depot_store *store = sci_depot_store_of(depot);
    struct climb at = {id, sci_depot_find_end(store, id)};
    size_t depth = at.word ? *at.word & SCI_END_DEPTH_MASK : 0;
    if (first >= depth)
        return depth;
    for (size_t frame = 0; frame < first; frame++)
        at = climb_to_outer_frame(store, at);
    size_t count = SCI_MIN(capacity, depth - first);
    for (size_t i = 0; i < count; i++) {
        at = climb_to_outer_frame(store, at);
        pcs[i] = sci_depot_frame_in(store, at.word);
    }
    return depth;
}

/* Stacks that were stored one after the other share most of their frames. So a read climbs only
 * until it meets the cursor's way, and copies the rest from there. */
static void read_with_cursor(struct sci_depot_store *store, struct sci_depot_cursor *cursor,
                             struct climb at, uintptr_t *pcs, uint32_t depth)
{
    size_t known_count = cursor->store_serial == store->serial ? cursor->depth : 0;
    cursor->depth = 0;
    SCI_KEEP_ORDER_FOR_FORK();
    cursor->store_serial = store->serial;
    size_t index = SC_STACK_MAX_DEPTH - depth;
    for (; index < SC_STACK_MAX_DEPTH; index++) {
        at = climb_to_outer_frame(store, at);
        if (cursor->nodes[index] == at.position && index >= SC_STACK_MAX_DEPTH - known_count)
            break;
        cursor->nodes[index] = at.position;
        cursor->pcs[index] = *pcs++ = sci_depot_frame_in(store, at.word);
    }
    SCI_KEEP_ORDER_FOR_FORK();
    cursor->depth = depth;
    sci_copy(pcs, cursor->pcs + index, (SC_STACK_MAX_DEPTH - index) * sizeof *pcs);
}

size_t sc_depot_get(sc_depot *depot, sc_stack_id id, uintptr_t *pcs, size_t capacity)
{
    struct sci_depot_store *store = sci_depot_store_of(depot);
    struct climb end = {id, sci_depot_find_end(store, id)};
    if (!end.word)
        return 0;
    uint32_t depth = *end.word & SCI_END_DEPTH_MASK;
    struct sci_thread_cursors *own = capacity >= depth ? sci_take_thread_cursors() : NULL;
    if (!own)
        return sci_depot_read(depot, id, 0, pcs, capacity);
    read_with_cursor(store, sci_cursor_for_store(own, store), end, pcs, depth);
    sci_return_thread_cursors(own);
    return depth;
}

bool sc_depot_is_cut(sc_depot *depot, sc_stack_id id)
{
    const sci_depot_word *end = find_stack_end(depot, id);
    return end && sci_depot_marks_at(end).is_cut;
}

bool sc_depot_is_exact(sc_depot *depot, sc_stack_id id, size_t frame)
{
    const sci_depot_word *end = find_stack_end(depot, id);
    if (!end || frame >= (*end & SCI_END_DEPTH_MASK))
        return false;
    const uint32_t *exact = sci_depot_marks_at(end).exact;
    return exact && exact[frame / 32] >> frame % 32 & 1;
}

uint32_t sc_depot_generation(sc_depot *depot, sc_stack_id id)
{
    const sci_depot_word *end = find_stack_end(depot, id);
    return end ? sci_depot_marks_at(end).generation : 0;
}

void *sc_depot_payload(sc_depot *depot, sc_stack_id id)
{
    struct sci_depot_store *store = sci_depot_store_of(depot);
    sci_depot_word *end = sci_depot_find_end(store, id);
    if (!end || store->payload_words == 0)
        return NULL;
    return (void *)sci_align_up((uintptr_t)(end + sci_depot_ending_words(*end)), sizeof(uint64_t));
}

/* Returns the offset of the chunk's first id from `offset` on, or 0. */
static uint32_t first_id_in_chunk(const struct sci_depot_store *store,
                                  struct sci_depot_chunk *chunk, uint32_t offset)
{
    /* Relaxed, for both loads: whoever reads the stack acquires it, in sci_depot_find_end. */
    uint32_t used = atomic_load_explicit(&chunk->used_words, memory_order_relaxed);
    for (; offset < used; offset = (offset | 31) + 1) {
        uint32_t bits = atomic_load_explicit(&sci_depot_issued_bits(store, chunk)[offset / 32],
                                             memory_order_relaxed);
        if (bits >> offset % 32)
            return offset + (uint32_t)__builtin_ctz(bits >> offset % 32);
    }
    return 0;
}

sc_stack_id sc_depot_next(sc_depot *depot, sc_stack_id previous)
{
    struct sci_depot_store *store = sci_depot_store_of(depot);
    if (!store || (previous != SC_STACK_NONE && !sci_depot_find_end(store, previous)))
        return SC_STACK_NONE;
    uint32_t from = (previous & SCI_CHUNK_OFFSET_MASK) + 1;
    for (uint32_t number = previous >> SCI_CHUNK_OFFSET_BITS; number < store->chunk_limit;
         number++, from = 0) {
        /* Acquire: pairs with the exchange in add_depot_chunk. */
        struct sci_depot_chunk *chunk =
            atomic_load_explicit(&store->chunks[number], memory_order_acquire);
        if (!chunk)
            break;
        uint32_t offset = first_id_in_chunk(store, chunk, from);
        if (offset)
            return number << SCI_CHUNK_OFFSET_BITS | offset;
    }
    return SC_STACK_NONE;
}
