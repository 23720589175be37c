/* Reads stacks by id. An id may be any number, so each call first proves that it was issued. */
#include "stackdepot/store.h"

/* An issued stack, or all zeros. */
struct issued_stack {
    struct sci_depot_record *record;
    uint32_t shape;
};

static struct sci_depot_chunk *chunk_if_any(struct sci_depot_store *store, uint32_t number)
{
    if (!store || number >= store->chunk_limit)
        return NULL;
    /* Acquire: pairs with the exchange in sci_depot_add_chunk. */
    return atomic_load_explicit(&store->chunks[number], memory_order_acquire);
}

/* Returns the offset of the chunk's newest record. */
static uint32_t start_of_records(struct sci_depot_store *store, struct sci_depot_chunk *chunk)
{
    /* Relaxed: it only grows, and each record's own shape says whether it can be read. */
    uint32_t used = atomic_load_explicit(&chunk->used, memory_order_relaxed);
    return chunk->size_bytes - (used >> SCI_REF_OFFSET_BITS) * store->record_bytes;
}

/* Tests for a multiple without dividing, which is exact for numbers as small as a chunk. */
static bool holds_whole_records(const struct sci_depot_store *store, uint32_t size_bytes)
{
    return size_bytes / SCI_REF_UNIT_BYTES * store->record_inverse < store->record_inverse;
}

SCI_INLINE uint32_t shape_if_issued(struct sci_depot_record *record)
{
    /* Acquire: pairs with the update in issue_id, so the record and its chain are visible. */
    uint32_t shape = atomic_load_explicit(&record->shape, memory_order_acquire);
    return shape & SCI_SHAPE_ISSUED ? shape : 0;
}

/* Returns NULL for an id that was never issued. */
static SCI_NOINLINE struct sci_depot_record *find_issued_record(struct sci_depot_store *store,
                                                                sc_stack_id id)
{
    struct sci_depot_chunk *chunk = chunk_if_any(store, id >> SCI_REF_OFFSET_BITS);
    uint32_t offset = (id & SCI_REF_OFFSET_MASK) * SCI_REF_UNIT_BYTES;
    if (!chunk || offset >= chunk->size_bytes || offset < start_of_records(store, chunk) ||
        !holds_whole_records(store, chunk->size_bytes - offset))
        return NULL;
    struct sci_depot_record *record = (struct sci_depot_record *)((char *)chunk + offset);
    return shape_if_issued(record) ? record : NULL;
}

static struct issued_stack find_issued_stack(struct sci_depot_store *store, sc_stack_id id)
{
    struct sci_depot_record *record = find_issued_record(store, id);
    return (struct issued_stack){record, record ? shape_if_issued(record) : 0};
}

static const struct sci_depot_marks *marks_of_stack(sc_depot *depot, struct issued_stack stack)
{
    if (!(stack.shape & SCI_SHAPE_HAS_MARKS))
        return NULL;
    return sci_depot_marks_at(sci_depot_store_of(depot), stack.record->inner.outer);
}

size_t sci_depot_read(sc_depot *depot, sc_stack_id id, size_t first, uintptr_t *pcs,
                      size_t capacity)
{
    struct sci_depot_store *store = sci_depot_store_of(depot);
    struct issued_stack stack = find_issued_stack(store, id);
    size_t depth = stack.shape & SCI_SHAPE_DEPTH;
    if (first >= depth)
        return depth;
    size_t end = first + SCI_MIN(capacity, depth - first);
    uintptr_t *words = sci_depot_words(store, id);
    const struct sci_depot_node *node = &stack.record->inner;
    const struct sci_depot_marks *marks = marks_of_stack(depot, stack);
    sci_depot_ref outer = marks ? marks->outer : node->outer;
    size_t node_start = 0, node_end = sci_second_row(depth);
    for (size_t frame = first; frame < end; frame++) {
        while (frame >= node_end) {
            words = sci_depot_words(store, outer);
            node = sci_depot_node_in(words, outer);
            outer = node->outer;
            node_start = node_end;
            node_end += SCI_NODE_FRAMES;
        }
        pcs[frame - first] = words[node->frames[frame - node_start]];
    }
    return depth;
}

size_t sc_depot_get(sc_depot *depot, sc_stack_id id, uintptr_t *pcs, size_t capacity)
{
    return sci_depot_read(depot, id, 0, pcs, capacity);
}

bool sc_depot_is_cut(sc_depot *depot, sc_stack_id id)
{
    return find_issued_stack(sci_depot_store_of(depot), id).shape & SCI_SHAPE_CUT;
}

bool sc_depot_is_exact(sc_depot *depot, sc_stack_id id, size_t frame)
{
    struct issued_stack stack = find_issued_stack(sci_depot_store_of(depot), id);
    if ((stack.shape & SCI_SHAPE_EXACT_SET) && frame < (stack.shape & SCI_SHAPE_DEPTH))
        return marks_of_stack(depot, stack)->exact[frame / 32] >> frame % 32 & 1;
    return frame == 0 && (stack.shape & SCI_SHAPE_FIRST_EXACT);
}

uint32_t sc_depot_generation(sc_depot *depot, sc_stack_id id)
{
    struct issued_stack stack = find_issued_stack(sci_depot_store_of(depot), id);
    const struct sci_depot_marks *marks = marks_of_stack(depot, stack);
    return marks ? marks->generation : 0;
}

void *sc_depot_payload(sc_depot *depot, sc_stack_id id)
{
    struct sci_depot_store *store = sci_depot_store_of(depot);
    struct sci_depot_record *record = find_issued_record(store, id);
    return record && store->record_bytes > sizeof *record ? record + 1 : NULL;
}

sc_stack_id sc_depot_next(sc_depot *depot, sc_stack_id previous)
{
    struct sci_depot_store *store = sci_depot_store_of(depot);
    if (previous && !find_issued_record(store, previous))
        return SC_STACK_NONE;
    uint32_t offset = (previous & SCI_REF_OFFSET_MASK) * SCI_REF_UNIT_BYTES;
    struct sci_depot_chunk *chunk;
    for (uint32_t number = previous >> SCI_REF_OFFSET_BITS; (chunk = chunk_if_any(store, number));
         number++, offset = 0) {
        for (offset = offset ? offset : chunk->size_bytes;
             offset > start_of_records(store, chunk);) {
            offset -= store->record_bytes;
            if (shape_if_issued((struct sci_depot_record *)((char *)chunk + offset)))
                return number << SCI_REF_OFFSET_BITS | offset / SCI_REF_UNIT_BYTES;
        }
    }
    return SC_STACK_NONE;
}

sc_depot_stats sc_depot_get_stats(sc_depot *depot)
{
    struct sci_depot_store *store = sci_depot_store_of(depot);
    /* Relaxed: each count stands alone. */
    return (sc_depot_stats){
        .stack_count = store ? atomic_load_explicit(&store->stack_count, memory_order_relaxed) : 0,
        .refused_count =
            atomic_load_explicit(SCI_ATOMIC(depot->refused_count), memory_order_relaxed),
        .mapped_bytes =
            atomic_load_explicit(SCI_ATOMIC(depot->mapped_bytes), memory_order_relaxed)};
}
