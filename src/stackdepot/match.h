/* Hashes a stack, and compares it with a stored one. The hash only finds candidates. */
#ifndef SCI_STACKDEPOT_MATCH_H
#define SCI_STACKDEPOT_MATCH_H

#include "stackdepot/store.h"

uint64_t sci_hash_lanes_portably(const uintptr_t *pcs, size_t count);
sci_lane_hasher *sci_choose_lane_hasher(void);

SCI_INLINE uint64_t sci_depot_mix(uint64_t value)
{
    return (value ^ (value >> 32)) * UINT64_C(0x9e3779b97f4a7c15);
}

/* The result has its top bit set; see sci_depot_hint. */
SCI_INLINE uint32_t sci_depot_hash(struct sci_depot_store *store, const struct sci_depot_key *key)
{
    size_t depth = key->shape & SCI_SHAPE_DEPTH;
    uint64_t hash = sci_depot_mix((uint64_t)key->generation << 16 | key->shape);
    if (SCI_LIKELY(depth >= SCI_LANE_COUNT))
        hash += store->hash_lanes(key->pcs, depth);
    else
        for (size_t i = 0; i < depth; i++)
            hash = sci_depot_mix(hash) + key->pcs[i];
    return (uint32_t)(sci_depot_mix(hash) >> 32) | UINT32_C(1) << 31;
}

SCI_INLINE bool sci_depot_node_holds(const uintptr_t *words, const struct sci_depot_node *node,
                                     const uintptr_t *pcs)
{
#pragma GCC unroll 8
    for (size_t i = 0; i < SCI_NODE_FRAMES; i++)
        if (SCI_UNLIKELY(words[node->frames[i]] != pcs[i]))
            return false;
    return true;
}

/* The chain at `block` must have as many frames as there are from `pcs` to `end`. */
SCI_INLINE bool sci_depot_chain_holds(struct sci_depot_store *store, sci_depot_ref block,
                                      const uintptr_t *pcs, const uintptr_t *end)
{
    for (; pcs != end; pcs += SCI_NODE_FRAMES) {
        uintptr_t *words = sci_depot_words(store, block);
        const struct sci_depot_node *node = sci_depot_node_in(words, block);
        block = node->outer;
        if (!sci_depot_node_holds(words, node, pcs))
            return false;
    }
    return true;
}

/* Compares all but the set of exact frames. `shape` is the record's. */
SCI_INLINE bool sci_depot_record_holds(struct sci_depot_store *store, uintptr_t *words,
                                       const struct sci_depot_record *record, uint32_t shape,
                                       const struct sci_depot_key *key)
{
    /* The common plain stack needs no word for its generation. */
    if (SCI_UNLIKELY(shape != key->shape || key->generation != 0) &&
        ((uint16_t)shape != key->shape || words[shape >> SCI_SHAPE_WORD_SHIFT] != key->generation))
        return false;
    size_t depth = key->shape & SCI_SHAPE_DEPTH;
    if (SCI_LIKELY(depth >= SCI_NODE_FRAMES))
        return sci_depot_node_holds(words, &record->inner, key->pcs) &&
               sci_depot_chain_holds(store, record->inner.outer,
                                     key->pcs + sci_depot_unshared_frames(depth), key->pcs + depth);
    for (size_t i = 0; i < depth; i++)
        if (words[record->inner.frames[i]] != key->pcs[i])
            return false;
    return true;
}

#endif
