/* The index finds the record that begins with a given edge from a given node.
 *
 * The hash of a node and an edge picks a tag, one bucket of the node's group, and below each full
 * bucket one of its overflow buckets. So the index grows a little at a time, with no rehashing,
 * and its size follows the number of records whatever their hashes are. Nodes that were made
 * together tend to be used together, so they share a few buckets, which stay in the CPU's cache.
 *
 * The search is here, inline, and index.c adds. */
#ifndef SCI_STACKDEPOT_INDEX_H
#define SCI_STACKDEPOT_INDEX_H

#include "platform/cpu.h"
#include "stackdepot/store.h"

enum { SCI_OVERFLOW_SHIFT = 32 };

/* An edge's way through the index. */
struct sci_index_probe {
    struct sci_depot_bucket *bucket;
    uint8_t tag;    /* Never 0. */
    uint64_t turns; /* Its top `turn_bits` pick the next overflow bucket. */
    unsigned turn_bits;
};

/* Returns the record that begins with the next edge from `node`, and makes one of the rest of the
 * stack if there is none. Returns 0 if there is no room. */
sc_stack_id sci_depot_add_edge(sc_depot *depot, sci_depot_node node,
                               const struct sci_stack_rest *rest);

SCI_INLINE struct sci_bucket_group *sci_group_of(struct sci_depot_store *store, sci_depot_node node)
{
    sc_stack_id number = sci_node_number(node);
    char *groups = sci_depot_segment_of(store, number) + store->layout.groups_at;
    return (struct sci_bucket_group *)groups +
           (uint32_t)sci_index_in_segment(number) / SCI_GROUP_RECORDS;
}

/* From the top, a hash has 8 bits for the tag, some to pick a bucket of the node's group, and then
 * the turns. */
SCI_INLINE struct sci_index_probe sci_start_index_probe(struct sci_depot_store *store,
                                                        sci_depot_node node,
                                                        struct sci_stack_rest rest)
{
    uint64_t edge = rest.count > 0 ? rest.pcs[rest.count - 1] : sci_hash_marks(store, rest);
    uint64_t hash = edge * store->secret + node * SCI_GOLDEN_RATIO;
    return (struct sci_index_probe){
        .bucket = &sci_group_of(store, node)->buckets[hash << 8 >> (64 - SCI_GROUP_BUCKET_BITS)],
        .tag = (uint8_t)SCI_MAX(hash >> 56, 1),
        .turns = hash << (8 + SCI_GROUP_BUCKET_BITS),
        .turn_bits = 0,
    };
}

SCI_INLINE sci_chunk_position sci_overflow_of(const struct sci_depot_bucket *bucket)
{
    /* Acquire: pairs with the exchange in add_overflow, so the buckets' chunk is visible. */
    return (sci_chunk_position)(atomic_load_explicit(&bucket->tags[1], memory_order_acquire) >>
                                SCI_OVERFLOW_SHIFT);
}

/* Returns false if the bucket has no overflow. */
SCI_INLINE bool sci_follow_overflow(struct sci_depot_store *store, struct sci_index_probe *probe)
{
    enum { MOST_TURN_BITS = 2 };
    sci_chunk_position overflow = sci_overflow_of(probe->bucket);
    if (!overflow)
        return false;
    struct sci_depot_bucket *buckets = sci_depot_bytes_at(store, overflow);
    probe->bucket = &buckets[probe->turns >> 1 >> (63 - probe->turn_bits)];
    probe->turns <<= probe->turn_bits;
    /* Few buckets waste little room, and many keep the way short below a node with many children.
     */
    probe->turn_bits = SCI_MIN(probe->turn_bits + 1, MOST_TURN_BITS);
    return true;
}

/* Returns the tail of the record that a slot names if that is the next edge from `node`, or else
 * NULL. */
SCI_INLINE const struct sci_depot_tail *sci_tail_if_next_edge(struct sci_depot_store *store,
                                                              sc_stack_id number,
                                                              sci_depot_node node,
                                                              struct sci_stack_rest rest)
{
    sci_depot_record record = *sci_depot_record_at(store, number);
    if (sci_record_parent(record) != node)
        return NULL;
    const struct sci_depot_tail *tail = sci_record_tail(store, record);
    bool is_edge = rest.count > 0 ? tail->count > 0 && tail->pcs[0] == rest.pcs[rest.count - 1]
                                  : tail->count == 0 && sci_tail_has_marks(tail, rest);
    return is_edge ? tail : NULL;
}

/* Returns a bit for each slot that has `tag`. */
SCI_INLINE uint32_t sci_slots_with_tag(const struct sci_depot_bucket *bucket, uint8_t tag)
{
    /* Relaxed: tags only say which slots to look at. */
    return sci_cpu_match_bytes(atomic_load_explicit(&bucket->tags[0], memory_order_relaxed),
                               atomic_load_explicit(&bucket->tags[1], memory_order_relaxed), tag) %
           (1U << SCI_BUCKET_SLOTS);
}

/* Sets `number` to the record that begins with the next edge from `node`, and returns its tail.
 * Returns NULL if there is none. */
SCI_INLINE const struct sci_depot_tail *sci_depot_find_edge(struct sci_depot_store *store,
                                                            sci_depot_node node,
                                                            struct sci_stack_rest rest,
                                                            sc_stack_id *number)
{
    struct sci_index_probe probe = sci_start_index_probe(store, node, rest);
    do {
        uint32_t slots = sci_slots_with_tag(probe.bucket, probe.tag);
        for (; SCI_LIKELY(slots); slots &= slots - 1) {
            /* Acquire: pairs with the exchange in index_record. */
            *number = atomic_load_explicit(&probe.bucket->slots[__builtin_ctz(slots)],
                                           memory_order_acquire);
            const struct sci_depot_tail *tail =
                SCI_LIKELY(*number) ? sci_tail_if_next_edge(store, *number, node, rest) : NULL;
            if (SCI_LIKELY(tail))
                return tail;
        }
    } while (sci_follow_overflow(store, &probe));
    return NULL;
}

#endif
