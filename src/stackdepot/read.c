/* Reads stacks by id. An id may be any number, so each call first proves that it was issued. */
#include "stackdepot/thread_cursors.h"

/* Returns an empty tail for a number that is no id. */
static const struct sci_depot_tail *tail_of_stack(sc_depot *depot, sc_stack_id id)
{
    static const struct sci_depot_tail none;
    struct sci_depot_store *store = sci_depot_store_of(depot);
    return sci_depot_has_issued(store, id) ? sci_depot_branch(store, id).tail : &none;
}

SCI_INLINE uintptr_t frame_at_depth(struct sci_depot_branch branch, size_t depth)
{
    return branch.tail->pcs[depth - sci_node_depth(branch.parent) - 1];
}

size_t sci_depot_read(sc_depot *depot, sc_stack_id id, size_t first, uintptr_t *pcs,
                      size_t capacity)
{
    struct sci_depot_store *store = sci_depot_store_of(depot);
    if (!sci_depot_has_issued(store, id))
        return 0;
    struct sci_depot_branch branch = sci_depot_branch(store, id);
    size_t whole_depth = branch.depth;
    for (size_t i = 0; i < capacity && first < whole_depth - i; i++) {
        size_t depth = whole_depth - first - i;
        while (depth <= sci_node_depth(branch.parent))
            branch = sci_depot_branch(store, sci_node_number(branch.parent));
        pcs[i] = frame_at_depth(branch, depth);
    }
    return whole_depth;
}

/* Stacks that were stored one after the other share most of their frames. So a read climbs only
 * until it meets the cursor's way, and copies the rest from there. */
static void read_with_cursor(struct sci_depot_store *store, struct sci_depot_cursor *cursor,
                             sc_stack_id number, uintptr_t *pcs)
{
    size_t known_count = cursor->store_serial == store->serial ? cursor->depth : 0;
    cursor->depth = 0;
    SCI_KEEP_ORDER_FOR_FORK();
    cursor->store_serial = store->serial;
    struct sci_depot_branch branch = sci_depot_branch(store, number);
    size_t whole_depth = branch.depth, depth = whole_depth;
    for (; depth > 0; depth--) {
        if (depth == sci_node_depth(branch.parent)) {
            number = sci_node_number(branch.parent);
            branch = sci_depot_branch(store, number);
        }
        size_t index = SC_STACK_MAX_DEPTH - depth;
        if (cursor->nodes[index].number == number && depth <= known_count)
            break;
        cursor->nodes[index] =
            (struct sci_cursor_node){branch.tail, number, (uint32_t)(branch.depth - depth)};
        cursor->pcs[index] = *pcs++ = frame_at_depth(branch, depth);
    }
    SCI_KEEP_ORDER_FOR_FORK();
    cursor->depth = (uint32_t)whole_depth;
    sci_copy(pcs, cursor->pcs + SC_STACK_MAX_DEPTH - depth, depth * sizeof *pcs);
}

size_t sc_depot_get(sc_depot *depot, sc_stack_id id, uintptr_t *pcs, size_t capacity)
{
    struct sci_depot_store *store = sci_depot_store_of(depot);
    if (!sci_depot_has_issued(store, id))
        return 0;
    size_t depth = sci_depot_branch(store, id).depth;
    struct sci_thread_cursors *own = capacity >= depth ? sci_take_thread_cursors() : NULL;
    if (!own)
        return sci_depot_read(depot, id, 0, pcs, capacity);
    read_with_cursor(store, sci_cursor_for_store(own, store), id, pcs);
    sci_return_thread_cursors(own);
    return depth;
}

bool sc_depot_is_cut(sc_depot *depot, sc_stack_id id)
{
    return tail_of_stack(depot, id)->ending & SCI_ENDING_IS_CUT;
}

bool sc_depot_is_exact(sc_depot *depot, sc_stack_id id, size_t frame)
{
    const struct sci_depot_tail *tail = tail_of_stack(depot, id);
    return frame / 32 < sci_ending_exact_words(tail->ending) &&
           sci_tail_exact_set(tail)[frame / 32] >> frame % 32 & 1;
}

uint32_t sc_depot_generation(sc_depot *depot, sc_stack_id id)
{
    return sci_ending_generation(tail_of_stack(depot, id)->ending);
}

void *sc_depot_payload(sc_depot *depot, sc_stack_id id)
{
    struct sci_depot_store *store = sci_depot_store_of(depot);
    bool has_payload = sci_depot_has_issued(store, id) && store->layout.payload_bytes > 0;
    return has_payload ? sci_depot_payload_at(store, id) : NULL;
}

sc_stack_id sc_depot_next(sc_depot *depot, sc_stack_id previous)
{
    struct sci_depot_store *store = sci_depot_store_of(depot);
    if (!store || (previous != SC_STACK_NONE && !sci_depot_has_issued(store, previous)))
        return SC_STACK_NONE;
    sc_stack_id id = previous;
    while (sci_depot_has_record(store, id = sci_depot_number_after(store, id)))
        if (sci_depot_has_issued(store, id))
            return id;
    return SC_STACK_NONE;
}
