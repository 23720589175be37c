/* Stores the tails of new stacks, and shares those that repeat.
 *
 * The last two tails with each hash are known. One that is forgotten, or that two threads store at
 * once, is just stored twice. That wastes a few words, so nothing here needs to agree. */
#include "stackdepot/store.h"

static bool tail_is_rest(const struct sci_depot_tail *tail, const struct sci_stack_rest *rest)
{
    if (tail->count != rest->count)
        return false;
    for (size_t i = 0; i < rest->count; i++)
        if (tail->pcs[i] != rest->pcs[rest->count - 1 - i])
            return false;
    return sci_tail_has_marks(tail, *rest);
}

static sci_chunk_position write_tail(sc_depot *depot, const struct sci_stack_rest *rest)
{
    struct sci_depot_store *store = sci_depot_store_of(depot);
    size_t exact_words = sci_ending_exact_words(rest->ending);
    struct sci_depot_tail *tail;
    size_t size_bytes =
        sizeof *tail + rest->count * sizeof *tail->pcs + exact_words * sizeof *rest->exact;
    sci_chunk_position position = sci_depot_take_bytes(depot, size_bytes, 1U << store->tail_shift);
    if (!position)
        return 0;
    tail = sci_depot_bytes_at(store, position);
    *tail = (struct sci_depot_tail){(uint16_t)rest->count,
                                    rest->ending % (UINT64_C(1) << SCI_ENDING_BITS)};
    for (size_t i = 0; i < rest->count; i++)
        tail->pcs[i] = rest->pcs[rest->count - 1 - i];
    uint32_t *exact = (uint32_t *)sci_tail_exact_set(tail);
    for (size_t i = 0; i < exact_words; i++)
        exact[i] = sci_exact_set_word(rest->exact, i, rest->depth);
    return position;
}

sci_chunk_position sci_depot_store_tail(sc_depot *depot, const struct sci_stack_rest *rest)
{
    struct sci_depot_store *store = sci_depot_store_of(depot);
    uint64_t hash = sci_hash_marks(store, *rest);
    for (size_t i = 0; i < rest->count; i++)
        hash = sci_depot_mix(store, hash, rest->pcs[i]);
    _Atomic sci_chunk_position *known =
        store->known_tails[sci_hash_index(hash, store->known_tail_bits)];

    /* Acquire: these pair with the stores below, which publish a tail or pass one on. */
    sci_chunk_position newer = atomic_load_explicit(&known[0], memory_order_acquire);
    if (newer && tail_is_rest(sci_depot_bytes_at(store, newer), rest))
        return newer;
    sci_chunk_position older = atomic_load_explicit(&known[1], memory_order_acquire);
    if (older && tail_is_rest(sci_depot_bytes_at(store, older), rest))
        return older;

    sci_chunk_position fresh = write_tail(depot, rest);
    if (fresh) {
        atomic_store_explicit(&known[1], newer, memory_order_release);
        atomic_store_explicit(&known[0], fresh, memory_order_release);
    }
    return fresh;
}
