/* The paths of a put: first among the hot copies, then through the index. */
#include "platform/lanes.h"
#include "stackdepot/match.h"

SCI_INLINE const struct sci_depot_copy *untag_copy(sci_tagged_copy tagged)
{
    return (const struct sci_depot_copy *)(uintptr_t)(tagged >> SCI_COPY_TAG_BITS);
}

SCI_INLINE sci_tagged_copy copy_in_way(struct sci_depot_store *store, uint32_t hash, uint32_t way)
{
    /* Acquire: pairs with the exchange in sci_depot_write_copy. */
    return atomic_load_explicit(sci_depot_copy_slot(store, hash, way), memory_order_acquire);
}

/* Counts a put that a hot copy would have served. The less is left of the budget, the more hits a
 * copy takes, so there is still room for a stack that turns hot late. Once no copy can be made,
 * this writes nothing. */
static void count_hit(struct sci_depot_store *store, sci_depot_ref ref,
                      const struct sci_depot_key *key)
{
    enum { LEAST_HITS = 16, MOST_HITS = 2048, HITS_TIMES_BUDGET = 4 << 20 };
    /* All relaxed: a race gains or loses a hit. */
    int32_t budget = atomic_load_explicit(&store->copy_budget_bytes, memory_order_relaxed);
    if (budget < HITS_TIMES_BUDGET / MOST_HITS || (key->label & SCI_SHAPE_EXACT_SET) ||
        atomic_load_explicit(sci_depot_copy_slot(store, key->hash, SCI_COPY_WAYS - 1),
                             memory_order_relaxed))
        return;
    _Atomic uint16_t *hint = &sci_depot_record_at(store, ref)->hint;
    uint32_t seen = atomic_load_explicit(hint, memory_order_relaxed);
    if (seen & SCI_HINT_IS_LINK)
        return;
    uint32_t hits = seen / SCI_HINT_ONE_HIT;
    if (hits >= LEAST_HITS && (int64_t)hits * budget >= HITS_TIMES_BUDGET) {
        hits = 0;
        sci_depot_write_copy(store, ref, key);
    }
    atomic_store_explicit(hint, (uint16_t)((hits + 1) * SCI_HINT_ONE_HIT), memory_order_relaxed);
}

SCI_NOINLINE static sc_stack_id put_hashed(sc_depot *depot, const uintptr_t *pcs,
                                           sci_depot_label label, uint32_t hash,
                                           const uint32_t *exact)
{
    struct sci_depot_store *store = sci_depot_store_of(depot);
    for (uint32_t way = 0; way < SCI_COPY_WAYS; way++) {
        sci_tagged_copy tagged = copy_in_way(store, hash, way);
        const struct sci_depot_copy *copy = untag_copy(tagged);
        if ((uint16_t)tagged == sci_depot_copy_tag(hash) && copy->label == label &&
            sci_portable_equal(copy->pcs, pcs, label & SCI_SHAPE_DEPTH))
            return copy->id;
    }

    struct sci_depot_key key = {pcs, exact, label, hash, 0, pcs + (label & SCI_SHAPE_DEPTH)};
    sc_stack_id id = sci_depot_find_or_add(depot, &key);
    if (SCI_LIKELY(id))
        count_hit(store, id, &key);
    return id;
}

/* The path of most puts. It makes no call but a last one, so it needs no stack frame. */
SCI_VECTOR_CODE static sc_stack_id put_with_vectors(sc_depot *depot, const uintptr_t *pcs,
                                                    sci_depot_label label, size_t depth,
                                                    struct sci_depot_store *store)
{
    uint32_t hash = sci_depot_finish_hash(sci_vector_hash(pcs, depth), label);
    sci_tagged_copy tagged = copy_in_way(store, hash, 0);
    const struct sci_depot_copy *copy = untag_copy(tagged);
    if (SCI_LIKELY((uint16_t)tagged == sci_depot_copy_tag(hash) && copy->label == label &&
                   sci_vector_equal(copy->pcs, pcs, depth)))
        return copy->id;
    return put_hashed(depot, pcs, label, hash, NULL);
}

/* Also serves the first put, short stacks, and those with a set of exact frames. */
SCI_NOINLINE static sc_stack_id put_portably(sc_depot *depot, const uintptr_t *pcs,
                                             sci_depot_label label, const uint32_t *exact)
{
    struct sci_depot_store *store = sci_depot_store_of(depot);
    if (!store && !(store = sci_depot_open(depot)))
        return sci_depot_refuse(depot);
    uint64_t frames_hash = sci_depot_hash_frames(store, pcs, label & SCI_SHAPE_DEPTH);
    return put_hashed(depot, pcs, label, sci_depot_finish_hash(frames_hash, label), exact);
}

uint32_t sci_depot_shape_of_exact_set(const uint32_t *exact, size_t depth)
{
    uint32_t later_frames = sci_depot_exact_bits(exact, 0, depth) >> 1;
    for (size_t frame = 32; frame < depth; frame += 32)
        later_frames |= sci_depot_exact_bits(exact, frame, depth);
    if (later_frames)
        return SCI_SHAPE_EXACT_SET | SCI_SHAPE_HAS_MARKS;
    return exact[0] & 1 ? SCI_SHAPE_FIRST_EXACT : 0;
}

sc_stack_id sci_depot_put_marked(sc_depot *depot, const uintptr_t *pcs, size_t count,
                                 struct sci_stack_marks marks)
{
    if (SCI_UNLIKELY(count == 0))
        return SC_STACK_NONE;
    size_t depth = SCI_MIN(count, SC_STACK_MAX_DEPTH);
    marks.is_cut |= depth < count;
    sci_depot_label label = sci_depot_label_of(depth, marks);
    struct sci_depot_store *store = sci_depot_store_of(depot);
    if (SCI_LIKELY(store && store->has_vectors && depth >= SCI_LANE_COUNT &&
                   !(label & SCI_SHAPE_EXACT_SET)))
        return put_with_vectors(depot, pcs, label, depth, store);
    return put_portably(depot, pcs, label, marks.exact);
}

sc_stack_id sc_depot_put(sc_depot *depot, const uintptr_t *pcs, size_t count)
{
    struct sci_depot_store *store = sci_depot_store_of(depot);
    if (SCI_LIKELY(store && store->has_vectors && count >= SCI_LANE_COUNT &&
                   count <= SC_STACK_MAX_DEPTH))
        return put_with_vectors(depot, pcs, count, count, store);
    return sci_depot_put_marked(depot, pcs, count, (struct sci_stack_marks){0});
}
