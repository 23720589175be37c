/* Hashes frames, and compares them with those of records and blocks. */
#include "stackdepot/match.h"
#include "platform/lanes.h"

SCI_VECTOR_CODE static uint64_t hash_with_vectors(const uintptr_t *pcs, size_t count)
{
    return sci_vector_hash(pcs, count);
}

uint64_t sci_depot_hash_frames(const struct sci_depot_store *store, const uintptr_t *pcs,
                               size_t count)
{
    if (count >= SCI_LANE_COUNT)
        return store->has_vectors ? hash_with_vectors(pcs, count) : sci_portable_hash(pcs, count);
    uint64_t hash = 0;
    for (size_t i = 0; i < count; i++)
        hash = sci_depot_mix(hash + pcs[i]);
    return hash;
}

SCI_INLINE bool node_holds(const uintptr_t *words, const struct sci_depot_node *node,
                           const uintptr_t *pcs)
{
#pragma GCC unroll 8
    for (size_t i = 0; i < SCI_NODE_FRAMES; i++)
        if (SCI_UNLIKELY(words[node->frames[i]] != pcs[i]))
            return false;
    return true;
}

bool sci_depot_chain_holds(struct sci_depot_store *store, sci_depot_ref block, const uintptr_t *pcs,
                           const struct sci_depot_key *key)
{
    const uintptr_t *end = key->pcs + (key->label & SCI_SHAPE_DEPTH);
    for (; pcs != key->known_pcs || block != key->known_chain; pcs += SCI_NODE_FRAMES) {
        if (SCI_UNLIKELY(!block || pcs == end))
            return !block && pcs == end;
        uintptr_t *words = sci_depot_words(store, block);
        const struct sci_depot_node *node = sci_depot_node_in(words, block);
        block = node->outer;
        if (!node_holds(words, node, pcs))
            return false;
    }
    return true;
}

static bool marks_are_for(const struct sci_depot_marks *marks, const struct sci_depot_key *key)
{
    size_t depth = key->label & SCI_SHAPE_DEPTH;
    for (size_t frame = 0; (key->label & SCI_SHAPE_EXACT_SET) && frame < depth; frame += 32)
        if (marks->exact[frame / 32] != sci_depot_exact_bits(key->exact, frame, depth))
            return false;
    return marks->generation == (uint32_t)(key->label >> 32);
}

bool sci_depot_record_holds(struct sci_depot_store *store, sci_depot_ref ref,
                            const struct sci_depot_key *key)
{
    const uintptr_t *words = sci_depot_words(store, ref);
    struct sci_depot_record *record = sci_depot_record_at(store, ref);
    /* Relaxed: the ref was acquired, and these bits have not changed since. */
    uint32_t shape = atomic_load_explicit(&record->shape, memory_order_relaxed);
    if ((shape & SCI_SHAPE_IDENTITY) != (uint32_t)key->label)
        return false;
    sci_depot_ref chain = record->inner.outer;
    if (SCI_UNLIKELY(shape & SCI_SHAPE_HAS_MARKS)) {
        const struct sci_depot_marks *marks = sci_depot_marks_at(store, chain);
        if (!marks_are_for(marks, key))
            return false;
        chain = marks->outer;
    }
    size_t depth = key->label & SCI_SHAPE_DEPTH;
    if (SCI_LIKELY(depth >= SCI_NODE_FRAMES))
        return node_holds(words, &record->inner, key->pcs) &&
               sci_depot_chain_holds(store, chain, key->pcs + sci_second_row(depth), key);
    for (size_t i = 0; i < depth; i++)
        if (words[record->inner.frames[i]] != key->pcs[i])
            return false;
    return true;
}
