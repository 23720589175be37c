/* Reads stacks by id. An id may be any number, so each call first proves that it was issued. */
#include "stackdepot/store.h"

static sci_depot_word *find_stack_end(sc_depot *depot, sc_stack_id id)
{
    return sci_depot_find_end(sci_depot_store_of(depot), id);
}

/* Takes an end word, or a frame that is not the outermost. */
static const sci_depot_word *outer_frame_word(struct sci_depot_store *store,
                                              const sci_depot_word *word)
{
    if (SCI_UNLIKELY(word[-1] & SCI_WORD_LINK))
        return sci_depot_word_at(store, word[-1] & ~SCI_WORD_LINK);
    return word - 1;
}

size_t sci_depot_read(sc_depot *depot, sc_stack_id id, size_t first, uintptr_t *pcs,
                      size_t capacity)
{
    struct sci_depot_store *store = sci_depot_store_of(depot);
    const sci_depot_word *word = sci_depot_find_end(store, id);
    size_t depth = word ? *word & SCI_END_DEPTH_MASK : 0;
    if (first >= depth)
        return depth;
    for (size_t frame = 0; frame < first; frame++)
        word = outer_frame_word(store, word);
    size_t count = SCI_MIN(capacity, depth - first);
    for (size_t i = 0; i < count; i++) {
        word = outer_frame_word(store, word);
        pcs[i] = sci_depot_frame_in(store, word);
    }
    return depth;
}

size_t sc_depot_get(sc_depot *depot, sc_stack_id id, uintptr_t *pcs, size_t capacity)
{
    return sci_depot_read(depot, id, 0, pcs, capacity);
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
