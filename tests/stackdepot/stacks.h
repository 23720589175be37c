/* Numbered stacks that any thread, handler or child can make again and check. */
#ifndef TESTS_STACKDEPOT_STACKS_H
#define TESTS_STACKDEPOT_STACKS_H

#include "stackdepot/depot.h"
#include "support/random.h"

#include <sancommon/process.h>
#include <sancommon/stackdepot.h>

#include <string.h>

#ifndef NUMBERED_MAX_DEPTH
#define NUMBERED_MAX_DEPTH 40
#endif

struct numbered_stack {
    size_t depth;
    uintptr_t pcs[NUMBERED_MAX_DEPTH];
};

/* Stacks differ in frame 0. Neighbours share outer frames, as real ones do. */
static inline struct numbered_stack stack_numbered(uint32_t number)
{
    uint64_t seed = number;
    struct numbered_stack stack = {.depth = 1 + random_below(&seed, NUMBERED_MAX_DEPTH)};
    seed = number / 16;
    for (size_t i = stack.depth; i-- > 1;)
        stack.pcs[i] = 0x400000 + 8 * (uintptr_t)random_below(&seed, 1000);
    stack.pcs[0] = number;
    return stack;
}

static inline sc_stack_id put_numbered(sc_depot *depot, uint32_t number)
{
    struct numbered_stack stack = stack_numbered(number);
    return sc_depot_put(depot, stack.pcs, stack.depth);
}

static inline bool gives_back(sc_depot *depot, sc_stack_id id, const uintptr_t *pcs, size_t depth)
{
    uintptr_t stored[SC_STACK_MAX_DEPTH];
    bool is_right = sc_depot_get(depot, id, stored, SC_STACK_MAX_DEPTH) == depth &&
                    memcmp(stored, pcs, depth * sizeof *pcs) == 0;
    /* That may have come from the thread's cursor, and this comes from the tree. */
    memset(stored, 0xff, depth * sizeof *stored);
    return is_right && sci_depot_read(depot, id, 0, stored, SC_STACK_MAX_DEPTH) == depth &&
           memcmp(stored, pcs, depth * sizeof *pcs) == 0;
}

static inline bool gives_numbered(sc_depot *depot, sc_stack_id id, uint32_t number)
{
    struct numbered_stack stack = stack_numbered(number);
    return gives_back(depot, id, stack.pcs, stack.depth);
}

/* Puts `count` stacks from `first` on, and says whether each came back with one id. */
static inline bool stores_range(sc_depot *depot, uint32_t first, uint32_t count)
{
    for (uint32_t number = first; number - first < count; number++) {
        sc_stack_id id = put_numbered(depot, number);
        if (!gives_numbered(depot, id, number) || put_numbered(depot, number) != id)
            return false;
    }
    return true;
}

/* Returns what is mapped once the thread has its cursors, which outlast any depot. */
static inline size_t mapped_with_cursors(void)
{
    sc_depot first = {0};
    put_numbered(&first, 0);
    sc_depot_destroy(&first);
    return sc_mapped_bytes();
}

static inline size_t count_by_walking(sc_depot *depot)
{
    size_t count = 0;
    for (sc_stack_id id = SC_STACK_NONE; (id = sc_depot_next(depot, id));)
        count++;
    return count;
}

#endif
