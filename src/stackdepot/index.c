/* The index of records, which decides whether a stack is new.
 *
 * A hash names one bucket in each of a series of ever larger levels, and so one sequence of slots.
 * A stack takes the first empty slot of its sequence, having been told apart from each before it.
 * Slots are never emptied, so two threads with equal stacks contend for the same slot, and one sees
 * the other. No bucket's address depends on another's contents, so their cache misses overlap. */
#include "stackdepot/match.h"

enum { INDEX_TAG_BITS = 10, INDEX_TAG_MASK = (1 << INDEX_TAG_BITS) - 1 };

/* The lowest bit of each tag in a word. */
#define INDEX_TAG_ONES UINT64_C(0x0004010040100401)

struct index_search {
    sc_depot *depot;
    const struct sci_depot_key *key;
    sci_depot_ref fresh; /* The record that this put wrote, if any. */
    sc_stack_id id;      /* The answer. */
};

/* Never 0. */
static uint64_t index_tag_of(uint32_t hash)
{
    return SCI_MAX(hash & INDEX_TAG_MASK, 1);
}

/* Sets the top bit of each tag that is 0, and seldom of another. */
static uint64_t find_zero_tags(uint64_t tags)
{
    return (tags - INDEX_TAG_ONES) & ~tags & INDEX_TAG_ONES << (INDEX_TAG_BITS - 1);
}

/* Makes the id of a record in a slot valid. Its own thread may never get this far, so any finder
 * does. */
static sc_stack_id issue_id(struct sci_depot_store *store, sci_depot_ref ref)
{
    _Atomic uint16_t *shape = &sci_depot_record_at(store, ref)->shape;
    /* The load is relaxed: it only spares a write. The update releases, and pairs with the load
     * in read.c. The count is relaxed: it orders nothing. */
    if (!(atomic_load_explicit(shape, memory_order_relaxed) & SCI_SHAPE_ISSUED) &&
        !(atomic_fetch_or_explicit(shape, SCI_SHAPE_ISSUED, memory_order_release) &
          SCI_SHAPE_ISSUED))
        atomic_fetch_add_explicit(&store->stack_count, 1, memory_order_relaxed);
    return ref;
}

/* Returns the record in a slot, having tried to put this stack there if it was empty. */
static sci_depot_ref fill_slot(struct index_search *search, struct sci_depot_slot_row *row,
                               unsigned place)
{
    sci_depot_link *slot = &row->slots[place];
    /* Each load acquires, and pairs with the exchange, so the record and its chain are visible. */
    sci_depot_ref ref = atomic_load_explicit(slot, memory_order_acquire);
    if (ref)
        return ref;
    /* Another put of this stack may have taken the last of the room. */
    if (!search->fresh && !(search->fresh = sci_depot_write_record(search->depot, search->key)))
        return atomic_load_explicit(slot, memory_order_acquire);
    if (!atomic_compare_exchange_strong_explicit(slot, &ref, search->fresh, memory_order_acq_rel,
                                                 memory_order_acquire))
        return ref;
    /* Racing stores may leave a tag unset, which is safe. The store releases this slot, and again
     * those that the load acquired. It pairs with the load in search_slot_row, so a slot with a tag
     * never seems empty. */
    uint64_t tags = atomic_load_explicit(&row->tags, memory_order_acquire);
    tags |= index_tag_of(search->key->hash) << place * INDEX_TAG_BITS;
    atomic_store_explicit(&row->tags, tags, memory_order_release);
    return search->fresh;
}

/* Returns whether the search is over. It visits each slot whose tag is this stack's, or is unset.
 */
SCI_INLINE bool search_slot_row(struct index_search *search, struct sci_depot_store *store,
                                struct sci_depot_slot_row *row, uint64_t own_tags)
{
    uint64_t tags = atomic_load_explicit(&row->tags, memory_order_acquire);
    for (uint64_t left = find_zero_tags(tags) | find_zero_tags(tags ^ own_tags); SCI_UNLIKELY(left);
         left &= left - 1) {
        sci_depot_ref ref =
            fill_slot(search, row, (unsigned)__builtin_ctzll(left) / INDEX_TAG_BITS);
        if (!ref)
            return true;
        if (ref == search->fresh || sci_depot_record_holds(store, ref, search->key)) {
            search->id = issue_id(store, ref);
            return true;
        }
    }
    return false;
}

sc_stack_id sci_depot_refuse(sc_depot *depot)
{
    /* Relaxed: a count that orders nothing. */
    atomic_fetch_add_explicit(SCI_ATOMIC(depot->refused_count), 1, memory_order_relaxed);
    return SC_STACK_NONE;
}

sc_stack_id sci_depot_find_or_add(sc_depot *depot, const struct sci_depot_key *key)
{
    struct sci_depot_store *store = sci_depot_store_of(depot);
    struct index_search search = {depot, key, 0, SC_STACK_NONE};
    uint64_t own_tags = index_tag_of(key->hash) * INDEX_TAG_ONES;
    for (unsigned bits = store->root_level_bits;;
         bits += bits < store->doubling_level_bits ? 2 : 1) {
        /* Acquire: pairs with the exchange in sci_depot_add_level. */
        struct sci_depot_bucket *level =
            atomic_load_explicit(&store->levels[bits], memory_order_acquire);
        if (SCI_UNLIKELY(!level) && !(level = sci_depot_add_level(depot, bits)))
            return sci_depot_refuse(depot);
        struct sci_depot_bucket *bucket = &level[key->hash >> (32 - bits)];
        for (size_t row = 0; row < SCI_COUNT(bucket->rows); row++)
            if (search_slot_row(&search, store, &bucket->rows[row], own_tags))
                return search.id ? search.id : sci_depot_refuse(depot);
    }
}
