/* Adds records to the index.
 *
 * A put that lacks an edge writes the rest of its stack as a record, and takes the first empty slot
 * with its tag along the edge's way. That compare-exchange is the only step that decides anything.
 * Two puts of one edge meet at the same slot, and the loser goes on along the winner's record. A
 * thread that stops half way wastes a few words, and leaves nothing for others to wait for. */
#include "stackdepot/index.h"

/* Writes a record that is not in the index yet. Returns its number, or 0. */
static sc_stack_id write_stack_record(sc_depot *depot, struct sci_depot_store *store,
                                      sci_depot_node parent, const struct sci_stack_rest *rest)
{
    sci_chunk_position tail = sci_depot_store_tail(depot, rest);
    sc_stack_id number = tail ? sci_depot_take_record(depot) : 0;
    if (number)
        *sci_depot_record_at(store, number) =
            parent << SCI_RECORD_TAIL_BITS | tail >> store->tail_shift;
    return number;
}

/* Few edges overflow a group, so its buckets share one bucket for them. Returns 0 if it has none.
 */
static sci_chunk_position overflow_of_group(const struct sci_bucket_group *group)
{
    sci_chunk_position overflow = 0;
    for (size_t i = 0; !overflow && i < SCI_COUNT(group->buckets); i++)
        overflow = sci_overflow_of(&group->buckets[i]);
    return overflow;
}

static void add_overflow(sc_depot *depot, sci_depot_node node, struct sci_index_probe probe)
{
    /* Relaxed: it only spares taking room. */
    uint64_t tags = atomic_load_explicit(&probe.bucket->tags[1], memory_order_relaxed);
    if (tags >> SCI_OVERFLOW_SHIFT)
        return;
    bool is_in_group = probe.turn_bits == 0;
    uint64_t overflow =
        is_in_group ? overflow_of_group(sci_group_of(sci_depot_store_of(depot), node)) : 0;
    if (!overflow)
        overflow = sci_depot_take_bytes(depot, sizeof *probe.bucket << probe.turn_bits,
                                        sizeof *probe.bucket / SCI_CHUNK_UNIT_BYTES);
    /* Release: pairs with sci_overflow_of. A loser's buckets stay unused. */
    atomic_compare_exchange_strong_explicit(&probe.bucket->tags[1], &tags,
                                            tags | overflow << SCI_OVERFLOW_SHIFT,
                                            memory_order_release, memory_order_relaxed);
}

/* Gives the slot `tag` if it has none, and returns whether that is its tag. From then on any record
 * with that tag may fill it, so nobody depends on this thread to do so. */
static bool claim_slot(struct sci_depot_bucket *bucket, unsigned slot, uint8_t tag)
{
    _Atomic uint64_t *word = &bucket->tags[slot / sizeof *bucket->tags];
    unsigned shift = slot % sizeof *bucket->tags * 8;
    /* Relaxed, for both: a tag publishes nothing, and never changes once it is set. */
    uint64_t tags = atomic_load_explicit(word, memory_order_relaxed);
    while ((uint8_t)(tags >> shift) == 0)
        if (atomic_compare_exchange_weak_explicit(word, &tags, tags | (uint64_t)tag << shift,
                                                  memory_order_relaxed, memory_order_relaxed))
            return true;
    return (uint8_t)(tags >> shift) == tag;
}

/* Returns `number` once it is in the index, or another that got there first with the same edge, or
 * 0 if the index needs room and there is none. */
static sc_stack_id index_record(sc_depot *depot, struct sci_depot_store *store, sc_stack_id number,
                                sci_depot_node node, const struct sci_stack_rest *rest)
{
    struct sci_index_probe probe = sci_start_index_probe(store, node, *rest);
    do {
        /* A slot may get the tag at any moment, so the look for empty ones comes first. */
        uint32_t slots = sci_slots_with_tag(probe.bucket, 0);
        for (slots |= sci_slots_with_tag(probe.bucket, probe.tag); slots; slots &= slots - 1) {
            unsigned slot = (unsigned)__builtin_ctz(slots);
            if (!claim_slot(probe.bucket, slot, probe.tag))
                continue;
            /* Success releases the record, and failure acquires the one that is there. */
            sc_stack_id other = 0;
            if (atomic_compare_exchange_strong_explicit(&probe.bucket->slots[slot], &other, number,
                                                        memory_order_acq_rel, memory_order_acquire))
                return number;
            if (sci_tail_if_next_edge(store, other, node, *rest))
                return other;
        }
        add_overflow(depot, node, probe);
    } while (sci_follow_overflow(store, &probe));
    return 0;
}

static sc_stack_id look_up_edge(struct sci_depot_store *store, sci_depot_node node,
                                const struct sci_stack_rest *rest)
{
    sc_stack_id number;
    return sci_depot_find_edge(store, node, *rest, &number) ? number : 0;
}

sc_stack_id sci_depot_add_edge(sc_depot *depot, sci_depot_node node,
                               const struct sci_stack_rest *rest)
{
    struct sci_depot_store *store = sci_depot_store_of(depot);
    /* For a frame, the caller has just searched. */
    sc_stack_id number = rest->count > 0 ? 0 : look_up_edge(store, node, rest);
    if (number)
        return number;
    number = write_stack_record(depot, store, node, rest);
    if (number)
        number = index_record(depot, store, number, node, rest);
    /* It may be another put of this edge that took the last of the room. */
    return number ? number : look_up_edge(store, node, rest);
}
