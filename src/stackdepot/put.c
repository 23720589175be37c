/* The quick path of a put: finds a stack that is already stored, and writes nothing shared. */
#include "stackdepot/match.h"

/* Returns the stack's id if its bucket's hint leads straight to it. */
SCI_INLINE sc_stack_id find_by_hint(struct sci_depot_store *store, const struct sci_depot_key *key)
{
    sci_depot_link *link = sci_depot_hint(store, key->hash & sci_depot_bucket_mask(store));
    for (;;) {
        /* Acquire: pairs with the releases in list.c, so the record and its chain are visible. */
        sci_depot_ref ref = atomic_load_explicit(link, memory_order_acquire);
        if (SCI_UNLIKELY(!ref))
            return SC_STACK_NONE;
        uintptr_t *words = sci_depot_words(store, ref);
        struct sci_depot_record *record = (struct sci_depot_record *)sci_depot_node_in(words, ref);
        if (SCI_LIKELY(record->hash == key->hash)) {
            /* Relaxed: only the issued bit can change, and it guards nothing that is read here. */
            uint32_t shape = atomic_load_explicit(&record->shape, memory_order_relaxed);
            return sci_depot_record_holds(store, words, record, shape, key) ? ref : SC_STACK_NONE;
        }
        if (record->hash > key->hash)
            return SC_STACK_NONE;
        link = &record->next;
    }
}

SCI_INLINE sc_stack_id put_shaped(sc_depot *depot, const uintptr_t *pcs, uint32_t shape,
                                  uint32_t generation, const uint32_t *exact)
{
    struct sci_depot_store *store = sci_depot_store_of(depot);
    if (SCI_UNLIKELY(!store) && !(store = sci_depot_open(depot)))
        return sci_depot_refuse(depot);
    struct sci_depot_key key = {pcs, exact, shape | SCI_SHAPE_ISSUED, generation, 0};
    key.hash = sci_depot_hash(store, &key);
    sc_stack_id id = shape & SCI_SHAPE_EXACT_SET ? SC_STACK_NONE : find_by_hint(store, &key);
    if (SCI_LIKELY(id))
        return id;
    /* A copy, so that the key above can live in registers. */
    struct sci_depot_key copy = key;
    return sci_depot_find_or_add(depot, &copy);
}

/* Each set has one shape, so that equal sets compare equal. */
static uint32_t shape_of_exact_set(const uint32_t *exact, size_t depth)
{
    uint32_t later_frames = sci_depot_exact_bits(exact, 0, depth) >> 1;
    for (size_t frame = 32; frame < depth; frame += 32)
        later_frames |= sci_depot_exact_bits(exact, frame, depth);
    if (later_frames)
        return SCI_SHAPE_EXACT_SET;
    return exact[0] & 1 ? SCI_SHAPE_FIRST_EXACT : 0;
}

SCI_NOINLINE sc_stack_id sci_depot_put_marked(sc_depot *depot, const uintptr_t *pcs, size_t count,
                                              struct sci_stack_marks marks)
{
    if (count == 0)
        return SC_STACK_NONE;
    uint32_t depth = (uint32_t)SCI_MIN(count, SC_STACK_MAX_DEPTH);
    uint32_t shape = depth | (marks.is_cut || depth < count ? SCI_SHAPE_CUT : 0);
    if (marks.exact)
        shape |= shape_of_exact_set(marks.exact, depth);
    return put_shaped(depot, pcs, shape, marks.generation, marks.exact);
}

sc_stack_id sc_depot_put(sc_depot *depot, const uintptr_t *pcs, size_t count)
{
    if (SCI_UNLIKELY(count < SCI_NODE_FRAMES || count > SC_STACK_MAX_DEPTH))
        return sci_depot_put_marked(depot, pcs, count, (struct sci_stack_marks){0});
    return put_shaped(depot, pcs, (uint32_t)count, 0, NULL);
}
