/* See trail.h. */
#include "stackdepot/trail.h"

#include "stackdepot/match.h"

/* Leaves the trail's chain in `store`, with no frames but the `frame_count` outermost. */
SCI_INLINE void shorten_chain(struct sci_depot_trail *trail, struct sci_depot_store *store,
                              size_t frame_count)
{
    if (SCI_UNLIKELY(trail->chain_serial != store->serial || frame_count == 0)) {
        trail->chain_serial = store->serial;
        trail->chain = trail->chain_frames = 0;
    }
    for (; trail->chain_frames > frame_count; trail->chain_frames -= SCI_NODE_FRAMES)
        trail->chain = sci_depot_node_at(store, trail->chain)->outer;
}

/* Learns that `next` came after the last stack. */
SCI_INLINE void remember_step(struct sci_depot_trail *trail, const struct sci_trail_place *place,
                              struct sci_depot_store *store, uintptr_t sp, sc_stack_id next)
{
    if (place->last && !place->linked) {
        uint32_t distance = next - place->last;
        bool is_near = (next ^ place->last) >> SCI_REF_OFFSET_BITS == 0 &&
                       distance - (uint32_t)INT16_MIN <= UINT16_MAX;
        /* A record that cannot reach the next links to itself, since only one with a link has
         * turns. Release: pairs with the load in sci_trail_advance, whose thread goes on to read
         * `next`. */
        atomic_store_explicit(&sci_depot_record_at(store, place->last)->hint,
                              (uint16_t)((is_near ? distance : 0) + SCI_HINT_IS_LINK),
                              memory_order_release);
        if (is_near)
            return;
    }
    uint32_t key = sci_trail_turn_key(place, sp);
    struct sci_trail_turn *turn = sci_trail_turn_for(trail, key);
    /* In a forked child, another thread may get this trail as it is now. */
    turn->store_serial = 0;
    SCI_KEEP_ORDER_FOR_FORK();
    turn->key = key;
    turn->id = next;
    SCI_KEEP_ORDER_FOR_FORK();
    turn->store_serial = store->serial;
}

sc_stack_id sci_trail_put(struct sci_depot_trail *trail, struct sci_trail_place *place,
                          sc_depot *depot, const struct sci_trail_step *step)
{
    struct sci_depot_store *store = sci_depot_store_of(depot);
    if (SCI_UNLIKELY((!store && !(store = sci_depot_open(depot))) || !sci_depot_is_native(store))) {
        trail->chain_serial = 0;
        return store ? sci_depot_put_marked(depot, step->pcs, step->count, step->marks)
                     : sci_depot_refuse(depot);
    }
    size_t count = step->count;
    struct sci_depot_key key = {.pcs = step->pcs,
                                .exact = step->marks.exact,
                                .label = sci_depot_label_of(count, step->marks)};
    key.hash = sci_depot_finish_hash(sci_depot_hash_frames(store, key.pcs, count), key.label);
    shorten_chain(trail, store, SCI_MIN(step->kept_count, count - 1));
    key.known_chain = trail->chain;
    key.known_pcs = key.pcs + count - trail->chain_frames;
    sc_stack_id id = sci_depot_find_or_add(depot, &key);
    if (SCI_UNLIKELY(!id))
        return SC_STACK_NONE;

    trail->chain = sci_depot_node_at(store, id)->outer;
    if (key.label & SCI_SHAPE_HAS_MARKS)
        trail->chain = sci_depot_marks_at(store, trail->chain)->outer;
    trail->chain_frames = (uint32_t)(count - sci_second_row(count));
    if (step->sp) {
        sci_trail_enter(place, store);
        remember_step(trail, place, store, step->sp, id);
        sci_trail_advance(place, store, id);
    }
    return id;
}
