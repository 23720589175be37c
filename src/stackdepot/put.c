/* Finds a stack in the tree, or adds it. store.h describes the tree.
 *
 * A put goes down from the root, an edge for each frame and a last one for the stack's marks. An
 * edge leads on along the record's tail if that matches, and otherwise through the index. A
 * thread's next stack shares most of its outer frames with its last, so a cursor remembers the way,
 * and the put starts where the two differ. */
#include "stackdepot/index.h"

#include "base/assert.h"
#include "base/memory.h"
#include "stackdepot/thread_cursors.h"

/* ---- The way down ---- */

SCI_INLINE struct sci_stack_rest rest_of_stack(const uintptr_t *pcs, size_t count, size_t depth,
                                               const struct sci_stack_marks *marks)
{
    size_t exact_words = 0;
    for (size_t i = 0; SCI_UNLIKELY(marks->exact) && 32 * i < depth; i++)
        if (sci_exact_set_word(marks->exact, i, depth))
            exact_words = i + 1;
    sci_depot_ending ending = (sci_depot_ending)marks->generation << SCI_ENDING_GENERATION_SHIFT |
                              exact_words << SCI_ENDING_EXACT_SHIFT |
                              (marks->is_cut ? SCI_ENDING_IS_CUT : 0);
    return (struct sci_stack_rest){pcs, count, depth, ending, marks->exact};
}

/* Makes a copy for the call, so that the callers' `rest` can stay in registers. */
SCI_INLINE sc_stack_id follow_rare_edge(sc_depot *depot, sci_depot_node node,
                                        struct sci_stack_rest rest)
{
    return sci_depot_add_edge(
        depot, node,
        &(struct sci_stack_rest){rest.pcs, rest.count, rest.depth, rest.ending, rest.exact});
}

/* Makes a record's number an id. Its own thread may never get this far, so any finder does. */
SCI_INLINE sc_stack_id issue_stack_id(struct sci_depot_store *store, sc_stack_id number)
{
    uint32_t bit = UINT32_C(1) << number % 32;
    _Atomic uint32_t *bits = sci_depot_issued_bits(store, number);
    /* The load is relaxed: it only spares a write. The update releases, and pairs with
     * sci_depot_has_issued. The count is relaxed: it orders nothing. */
    if (SCI_UNLIKELY(!(atomic_load_explicit(bits, memory_order_relaxed) & bit)) &&
        !(atomic_fetch_or_explicit(bits, bit, memory_order_release) & bit))
        atomic_fetch_add_explicit(&store->stack_count, 1, memory_order_relaxed);
    return number;
}

static sc_stack_id refuse_stack(sc_depot *depot)
{
    /* Relaxed: a count that orders nothing. */
    atomic_fetch_add_explicit(SCI_ATOMIC(depot->refused_count), 1, memory_order_relaxed);
    return SC_STACK_NONE;
}

/* Puts the rest of a stack below `at`, and notes the way in `cursor`, which may be NULL. */
SCI_INLINE sc_stack_id put_below(sc_depot *depot, struct sci_depot_store *store,
                                 struct sci_cursor_node at, struct sci_stack_rest rest,
                                 struct sci_depot_cursor *cursor)
{
    size_t innermost = SC_STACK_MAX_DEPTH - rest.depth; /* Its index in the cursor. */
    while (rest.count > 0) {
        uintptr_t pc = rest.pcs[rest.count - 1];
        if (SCI_UNLIKELY(at.left == 0 || at.tail->pcs[at.tail->count - at.left] != pc)) {
            sci_depot_node node = sci_node_at(at.number, rest.depth - rest.count);
            at.tail = sci_depot_find_edge(store, node, rest, &at.number);
            if (SCI_UNLIKELY(!at.tail)) {
                if (!(at.number = follow_rare_edge(depot, node, rest)))
                    return refuse_stack(depot);
                at.tail = sci_depot_branch(store, at.number).tail;
            }
            at.left = at.tail->count;
        }
        at.left--;
        rest.count--;
        if (cursor) {
            cursor->pcs[innermost + rest.count] = pc;
            cursor->nodes[innermost + rest.count] = at;
        }
    }
    if (cursor) {
        SCI_KEEP_ORDER_FOR_FORK();
        cursor->depth = (uint32_t)rest.depth;
    }
    if (SCI_UNLIKELY(at.left > 0 || !sci_tail_has_marks(at.tail, rest)))
        at.number = follow_rare_edge(depot, sci_node_at(at.number, rest.depth), rest);
    return at.number ? issue_stack_id(store, at.number) : refuse_stack(depot);
}

SCI_INLINE sc_stack_id put_with_cursor(sc_depot *depot, struct sci_depot_store *store,
                                       struct sci_depot_cursor *cursor, const uintptr_t *pcs,
                                       size_t count, size_t kept_count,
                                       const struct sci_stack_marks *marks)
{
    SCI_ASSERT(count <= SC_STACK_MAX_DEPTH && kept_count <= count);
    kept_count = cursor->store_serial == store->serial ? SCI_MIN(kept_count, cursor->depth) : 0;
    cursor->depth = (uint32_t)kept_count;
    SCI_KEEP_ORDER_FOR_FORK();
    cursor->store_serial = store->serial;
    struct sci_stack_rest rest = rest_of_stack(pcs, count - kept_count, count, marks);
    return put_below(depot, store, cursor->nodes[SC_STACK_MAX_DEPTH - kept_count], rest, cursor);
}

SCI_INLINE struct sci_depot_store *store_for_put(sc_depot *depot)
{
    struct sci_depot_store *store = sci_depot_store_of(depot);
    return SCI_LIKELY(store) ? store : sci_depot_open(depot);
}

sc_stack_id sci_depot_put_from(sc_depot *depot, struct sci_depot_cursor *cursor,
                               const uintptr_t *pcs, size_t count, size_t kept_count,
                               const struct sci_stack_marks *marks)
{
    struct sci_depot_store *store = count > 0 ? store_for_put(depot) : NULL;
    if (SCI_UNLIKELY(!store)) {
        cursor->depth = 0;
        return count > 0 ? refuse_stack(depot) : SC_STACK_NONE;
    }
    return put_with_cursor(depot, store, cursor, pcs, count, kept_count, marks);
}

/* ---- With the thread's own cursors ---- */

/* Returns how many outermost frames the stack shares with the cursor's array, whatever its depth.
 */
SCI_INLINE size_t count_kept_frames(const struct sci_depot_cursor *cursor, const uintptr_t *pcs,
                                    size_t count)
{
    enum { BLOCK = 4 };
    const uintptr_t *last = cursor->pcs + SC_STACK_MAX_DEPTH - count;
    size_t left = count;
    /* Compilers compare a block with vectors. Those would stall on the innermost frames, which were
     * stored a moment ago, one by one. */
    for (; left >= 2 * BLOCK; left -= BLOCK) {
        const uintptr_t *a = pcs + left - BLOCK, *b = last + left - BLOCK;
        uintptr_t difference = 0;
#pragma GCC unroll 2
        for (size_t i = 0; i < BLOCK; i++)
            difference |= a[i] ^ b[i];
        if (difference)
            break;
    }
    while (left > 0 && pcs[left - 1] == last[left - 1])
        left--;
    return count - left;
}

static SCI_NOINLINE sc_stack_id put_without_cursor(sc_depot *depot, const uintptr_t *pcs,
                                                   size_t count,
                                                   const struct sci_stack_marks *marks)
{
    struct sci_stack_rest rest = rest_of_stack(pcs, count, count, marks);
    return put_below(depot, sci_depot_store_of(depot), (struct sci_cursor_node){0}, rest, NULL);
}

SCI_INLINE sc_stack_id put_as_thread(sc_depot *depot, const uintptr_t *pcs, size_t count,
                                     const struct sci_stack_marks *marks)
{
    if (SCI_UNLIKELY(count == 0))
        return SC_STACK_NONE;
    struct sci_depot_store *store = store_for_put(depot);
    if (SCI_UNLIKELY(!store))
        return refuse_stack(depot);
    struct sci_thread_cursors *own = sci_take_thread_cursors();
    if (SCI_UNLIKELY(!own))
        return put_without_cursor(depot, pcs, count, marks);
    struct sci_depot_cursor *cursor = sci_cursor_for_store(own, store);
    size_t kept_count = count_kept_frames(cursor, pcs, count);
    sc_stack_id id = put_with_cursor(depot, store, cursor, pcs, count, kept_count, marks);
    sci_return_thread_cursors(own);
    return id;
}

sc_stack_id sci_depot_put_marked(sc_depot *depot, const uintptr_t *pcs, size_t count,
                                 struct sci_stack_marks marks)
{
    marks.is_cut |= count > SC_STACK_MAX_DEPTH;
    return put_as_thread(depot, pcs, SCI_MIN(count, SC_STACK_MAX_DEPTH), &marks);
}

sc_stack_id sc_depot_put(sc_depot *depot, const uintptr_t *pcs, size_t count)
{
    static const struct sci_stack_marks no_marks;
    if (SCI_UNLIKELY(count > SC_STACK_MAX_DEPTH))
        return sci_depot_put_marked(depot, pcs, count, no_marks);
    return put_as_thread(depot, pcs, count, &no_marks);
}

/* ---- Pushing a frame ---- */

/* Renumbers a tail's exact set, in zeroed words, for a stack that has a new frame 0. */
static void shift_exact_set(uint32_t *shifted, const struct sci_depot_tail *tail)
{
    for (size_t i = 0; i < sci_ending_exact_words(tail->ending); i++) {
        shifted[i] |= sci_tail_exact_set(tail)[i] << 1;
        shifted[i + 1] = sci_tail_exact_set(tail)[i] >> 31;
    }
}

/* Pushes by putting the whole stack, for callers that have exact frames or lose their outermost.
 * The frames are too many for the thread's stack, so they are laid out in a cursor. */
static SCI_NOINLINE sc_stack_id push_by_copy(sc_depot *depot, sc_stack_id callers, uintptr_t pc,
                                             uint32_t generation)
{
    struct sci_depot_branch old = sci_depot_branch(sci_depot_store_of(depot), callers);
    size_t count = SCI_MIN(old.depth + 1, SC_STACK_MAX_DEPTH);
    uint32_t exact[SCI_EXACT_WORDS + 1] = {0};
    shift_exact_set(exact, old.tail);
    struct sci_stack_marks marks = {exact, generation,
                                    (old.tail->ending & SCI_ENDING_IS_CUT) || count == old.depth};

    struct sci_thread_cursors *own = sci_take_thread_cursors();
    struct sci_depot_cursor *cursor =
        own ? sci_cursor_for_store(own, sci_depot_store_of(depot)) : sci_map(sizeof *cursor);
    if (!cursor)
        return refuse_stack(depot);
    cursor->depth = 0;
    SCI_KEEP_ORDER_FOR_FORK();
    uintptr_t *pcs = cursor->pcs + SC_STACK_MAX_DEPTH - count;
    pcs[0] = pc;
    sci_depot_read(depot, callers, 0, pcs + 1, count - 1);
    sc_stack_id id = sci_depot_put_from(depot, cursor, pcs, count, 0, &marks);
    if (own)
        sci_return_thread_cursors(own);
    else
        sci_unmap(cursor, sizeof *cursor);
    return id;
}

sc_stack_id sci_depot_push(sc_depot *depot, sc_stack_id callers, uintptr_t pc, uint32_t generation)
{
    if (callers == SC_STACK_NONE)
        return sci_depot_put_marked(depot, &(uintptr_t){pc}, 1,
                                    (struct sci_stack_marks){.generation = generation});
    struct sci_depot_store *store = sci_depot_store_of(depot);
    if (!sci_depot_has_issued(store, callers))
        return SC_STACK_NONE;
    struct sci_depot_branch old = sci_depot_branch(store, callers);
    generation = SCI_MAX(generation, sci_ending_generation(old.tail->ending));
    if (SCI_UNLIKELY(sci_ending_exact_words(old.tail->ending) > 0 ||
                     old.depth == SC_STACK_MAX_DEPTH))
        return push_by_copy(depot, callers, pc, generation);

    struct sci_stack_marks marks = {.generation = generation,
                                    .is_cut = (old.tail->ending & SCI_ENDING_IS_CUT)};
    struct sci_cursor_node at = {old.tail, callers, 0};
    if (SCI_UNLIKELY(old.tail->count == 0)) {
        at.number = sci_node_number(old.parent);
        struct sci_depot_branch parent = sci_depot_branch(store, at.number);
        at.tail = parent.tail;
        at.left = (uint32_t)(parent.depth - old.depth);
    }
    return put_below(depot, store, at, rest_of_stack(&pc, 1, old.depth + 1, &marks), NULL);
}
