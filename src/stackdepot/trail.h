/* What one thread has learnt from its earlier puts, which makes its next one cheap.
 *
 * Programs repeat whole runs of stacks, so the next one can be guessed, and the unwinder then only
 * tests the guess. A record links to the stack that first came after it. Such links take no memory,
 * outlast any cache, and stay as they are, so threads do not fight over them. Where a thread went
 * another way, its trail remembers that turn, by the last stack and the stack pointer.
 *
 * A stack also shares its outer frames with the last one that was put, so the chain that held those
 * need not be compared or looked for again.
 *
 * A trail and its place work zeroed, with any depots in turn, for one call at a time. */
#ifndef SCI_STACKDEPOT_TRAIL_H
#define SCI_STACKDEPOT_TRAIL_H

#include "process/thread.h"
#include "stackdepot/store.h"

enum { SCI_TRAIL_TURN_BITS = 10 };

struct sci_trail_turn {
    _Alignas(2 * sizeof(uint64_t)) uint64_t store_serial;
    uint32_t key;
    sc_stack_id id; /* That store has issued it. */
};

struct sci_depot_trail {
    struct sci_trail_turn turns[1 << SCI_TRAIL_TURN_BITS];
    uint64_t chain_serial; /* Of the store of the last put. */
    sci_depot_ref chain;   /* It holds that put's outermost `chain_frames`. */
    uint32_t chain_frames;
};

SCI_INLINE void sci_trail_enter(struct sci_trail_place *place, const struct sci_depot_store *store)
{
    if (SCI_UNLIKELY(place->store_serial != store->serial))
        *place = (struct sci_trail_place){store->serial, SC_STACK_NONE, SC_STACK_NONE};
}

SCI_INLINE uint32_t sci_trail_turn_key(const struct sci_trail_place *place, uintptr_t sp)
{
    return sci_hash_index(((uint64_t)place->last << 16) + place->store_serial + sp, 32);
}

SCI_INLINE struct sci_trail_turn *sci_trail_turn_for(struct sci_depot_trail *trail, uint32_t key)
{
    return &trail->turns[key >> (32 - SCI_TRAIL_TURN_BITS)];
}

/* Returns an issued stack that the thread is likely to have at `sp`, or none. */
SCI_INLINE sc_stack_id sci_trail_guess(struct sci_depot_trail *trail, struct sci_trail_place *place,
                                       struct sci_depot_store *store, uintptr_t sp)
{
    if (SCI_UNLIKELY(!sci_depot_is_native(store)))
        return SC_STACK_NONE;
    sci_trail_enter(place, store);
    if (place->last && !place->linked)
        return SC_STACK_NONE;
    uint32_t key = sci_trail_turn_key(place, sp);
    const struct sci_trail_turn *turn = sci_trail_turn_for(trail, key);
    if (SCI_LIKELY(turn->key != key || turn->store_serial != place->store_serial))
        return place->linked;
    return turn->id;
}

/* Makes an issued stack the last one, and starts to load the record that it links to. */
SCI_INLINE void sci_trail_advance(struct sci_trail_place *place, struct sci_depot_store *store,
                                  sc_stack_id id)
{
    /* Acquire: pairs with the store in remember_step. */
    uint16_t hint =
        atomic_load_explicit(&sci_depot_record_at(store, id)->hint, memory_order_acquire);
    int32_t distance = (int16_t)(hint - SCI_HINT_IS_LINK);
    place->last = id;
    place->linked = hint & SCI_HINT_IS_LINK ? id + (uint32_t)distance : SC_STACK_NONE;
    __builtin_prefetch(sci_depot_node_in(sci_depot_words(store, id), place->linked));
}

/* A stack that was not guessed. */
struct sci_trail_step {
    const uintptr_t *pcs;
    size_t count;      /* From 1 to SC_STACK_MAX_DEPTH. */
    size_t kept_count; /* Of outermost frames that are those of the trail's last put. */
    uintptr_t sp; /* What sci_trail_guess is given for such a stack, or 0 if no guess could pass. */
    struct sci_stack_marks marks;
};

/* Gives the result of sci_depot_put_marked. */
sc_stack_id sci_trail_put(struct sci_depot_trail *trail, struct sci_trail_place *place,
                          sc_depot *depot, const struct sci_trail_step *step);

#endif
