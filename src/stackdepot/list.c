/* The list of records, sorted by hash, which decides whether a stack is new.
 * Records are only ever added. A new one goes after all that have its hash, having been compared
 * with each, so two threads with equal stacks contend for the same link and one sees the other.
 * Walks repair the hints that they pass, which is also how a new level of hints fills. */
#include "stackdepot/match.h"

struct list_walk {
    struct sci_depot_store *store;
    uint32_t bucket_mask;
    sci_depot_link *link;
    uint32_t bucket; /* Of the record that holds `link`, or 0 at the head. */
};

/* Starts at a record with a smaller hash, from the nearest hint that has one. */
static struct list_walk start_walk(struct sci_depot_store *store, uint32_t hash)
{
    uint32_t mask = sci_depot_bucket_mask(store);
    uint32_t step = mask & -mask;
    for (uint32_t bucket = hash & mask; bucket & SCI_HASH_TOP_BIT; bucket -= step) {
        /* Acquire: pairs with the store in point_hint_at. */
        sci_depot_ref ref =
            atomic_load_explicit(sci_depot_hint(store, bucket), memory_order_acquire);
        struct sci_depot_record *record = ref ? sci_depot_record_at(store, ref) : NULL;
        if (record && record->hash < hash)
            return (struct list_walk){store, mask, &record->next, record->hash & mask};
    }
    return (struct list_walk){store, mask, &store->first_record, 0};
}

/* Notes that the walk has come to the linked record `ref`, which may be its bucket's first. */
static void point_hint_at(struct list_walk *walk, sci_depot_ref ref, uint32_t hash)
{
    uint32_t bucket = hash & walk->bucket_mask;
    if (bucket == walk->bucket)
        return;
    walk->bucket = bucket;
    sci_depot_link *hint = sci_depot_hint(walk->store, bucket);
    /* The load is relaxed: it only spares a write. The store releases, and pairs with each load of
     * a hint. If it replaces a better hint, a later walk mends that. */
    if (atomic_load_explicit(hint, memory_order_relaxed) != ref)
        atomic_store_explicit(hint, ref, memory_order_release);
}

/* Makes a linked record's id valid. Its own thread may never get this far, so any finder does. */
static sc_stack_id issue_id(sc_depot *depot, struct sci_depot_store *store, sci_depot_ref ref)
{
    _Atomic uint32_t *shape = &sci_depot_record_at(store, ref)->shape;
    /* The load is relaxed: it only spares a write. The update releases, and pairs with the load
     * in read.c. The count is relaxed: it orders nothing. */
    if (!(atomic_load_explicit(shape, memory_order_relaxed) & SCI_SHAPE_ISSUED) &&
        !(atomic_fetch_or_explicit(shape, SCI_SHAPE_ISSUED, memory_order_release) &
          SCI_SHAPE_ISSUED))
        sci_depot_grow_hints(
            depot, atomic_fetch_add_explicit(&store->stack_count, 1, memory_order_relaxed) + 1);
    return ref;
}

/* Returns the stack's record, or else 0 with the walk at its place, before the record *next. */
static sci_depot_ref walk_to_stack(struct list_walk *walk, const struct sci_depot_key *key,
                                   sci_depot_ref *next)
{
    /* Acquire: pairs with the exchange in sci_depot_find_or_add. */
    while ((*next = atomic_load_explicit(walk->link, memory_order_acquire))) {
        struct sci_depot_record *record = sci_depot_record_at(walk->store, *next);
        if (record->hash > key->hash)
            break;
        point_hint_at(walk, *next, record->hash);
        if (record->hash == key->hash && sci_depot_record_holds(walk->store, *next, key))
            return *next;
        walk->link = &record->next;
    }
    return 0;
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
    struct list_walk walk = start_walk(store, key->hash);
    sci_depot_ref found, next, fresh = 0;
    while (!(found = walk_to_stack(&walk, key, &next))) {
        if (!fresh && !(fresh = sci_depot_write_record(depot, key))) {
            /* Another put of this stack may have taken the last of the room. */
            found = walk_to_stack(&walk, key, &next);
            return found ? issue_id(depot, store, found) : sci_depot_refuse(depot);
        }
        /* The exchange releases the record, with this store, and pairs with each load of a link.
         * A failure is relaxed: the walk loads the link again. */
        atomic_store_explicit(&sci_depot_record_at(store, fresh)->next, next, memory_order_relaxed);
        if (atomic_compare_exchange_strong_explicit(walk.link, &next, fresh, memory_order_release,
                                                    memory_order_relaxed)) {
            point_hint_at(&walk, fresh, key->hash);
            return issue_id(depot, store, fresh);
        }
    }
    return issue_id(depot, store, found);
}
