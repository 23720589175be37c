/* Counters in a depot's payloads. They are statistics, so every access is relaxed. */
#include <sancommon/profile.h>

#include "base/base.h"

static _Atomic uint64_t *profile_counter(sc_depot *depot, sc_stack_id stack, size_t counter)
{
    _Atomic uint64_t *counters = sc_depot_payload(depot, stack);
    return counters && counter < depot->payload_bytes / sizeof *counters ? counters + counter
                                                                         : NULL;
}

void sc_profile_add(sc_depot *depot, sc_stack_id stack, size_t counter, uint64_t amount)
{
    _Atomic uint64_t *count = profile_counter(depot, stack, counter);
    if (count)
        atomic_fetch_add_explicit(count, amount, memory_order_relaxed);
}

uint64_t sc_profile_get(sc_depot *depot, sc_stack_id stack, size_t counter)
{
    _Atomic uint64_t *count = profile_counter(depot, stack, counter);
    return count ? atomic_load_explicit(count, memory_order_relaxed) : 0;
}

void sc_profile_clear(sc_depot *depot)
{
    for (sc_stack_id stack = SC_STACK_NONE; (stack = sc_depot_next(depot, stack));) {
        _Atomic uint64_t *count;
        for (size_t counter = 0; (count = profile_counter(depot, stack, counter)); counter++)
            atomic_store_explicit(count, 0, memory_order_relaxed);
    }
}

/* The best stacks so far, in a binary heap with the worst of them first. */
struct ranking {
    sc_depot *depot;
    size_t counter;
    sc_stack_id *stacks;
};

static bool ranks_below(const struct ranking *ranking, sc_stack_id a, sc_stack_id b)
{
    uint64_t count_a = sc_profile_get(ranking->depot, a, ranking->counter);
    uint64_t count_b = sc_profile_get(ranking->depot, b, ranking->counter);
    /* Ids rise in the order of sc_depot_next. */
    return count_a != count_b ? count_a < count_b : a > b;
}

/* Fills the hole at `index`, in a heap of `count`, with `stack`. */
static void sink_in_ranking(const struct ranking *ranking, size_t index, size_t count,
                            sc_stack_id stack)
{
    sc_stack_id *stacks = ranking->stacks;
    for (size_t child; (child = 2 * index + 1) < count; index = child) {
        child += child + 1 < count && ranks_below(ranking, stacks[child + 1], stacks[child]);
        if (!ranks_below(ranking, stacks[child], stack))
            break;
        stacks[index] = stacks[child];
    }
    stacks[index] = stack;
}

size_t sc_profile_top(sc_depot *depot, size_t counter, sc_stack_id *stacks, size_t capacity)
{
    struct ranking ranking = {depot, counter, stacks};
    size_t found = 0;
    sc_stack_id stack = SC_STACK_NONE;
    while (found < capacity && (stack = sc_depot_next(depot, stack)))
        if (sc_profile_get(depot, stack, counter) > 0)
            stacks[found++] = stack;
    for (size_t index = found / 2; index-- > 0;)
        sink_in_ranking(&ranking, index, found, stacks[index]);

    uint64_t worst = found ? sc_profile_get(depot, stacks[0], counter) : 0;
    while (stack && (stack = sc_depot_next(depot, stack))) {
        if (sc_profile_get(depot, stack, counter) > worst) {
            sink_in_ranking(&ranking, 0, found, stack);
            worst = sc_profile_get(depot, stacks[0], counter);
        }
    }
    for (size_t last = found; last-- > 1;) {
        sc_stack_id moved = stacks[last];
        stacks[last] = stacks[0];
        sink_in_ranking(&ranking, 0, last, moved);
    }
    return found;
}
