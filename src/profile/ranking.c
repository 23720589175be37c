/* Finds the stacks with the greatest counts, in the caller's array and no other memory. */
#include "profile/counts.h"

/* The best stacks so far, in a binary heap with the worst of them first. */
struct ranking {
    struct sci_counts counts;
    size_t counter;
    sc_stack_id *stacks;
};

static bool ranks_below(const struct ranking *ranking, sc_stack_id a, sc_stack_id b)
{
    uint64_t count_a = sci_count_of(ranking->counts, a, ranking->counter);
    uint64_t count_b = sci_count_of(ranking->counts, b, ranking->counter);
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

size_t sci_rank_stacks(struct sci_counts counts, size_t counter, sc_stack_id *stacks,
                       size_t capacity)
{
    struct ranking ranking = {counts, counter, stacks};
    size_t found = 0;
    sc_stack_id stack = SC_STACK_NONE;
    while (found < capacity && (stack = counts.next_above(counts.depot, stack, counter, 0)))
        stacks[found++] = stack;
    for (size_t index = found / 2; index-- > 0;)
        sink_in_ranking(&ranking, index, found, stacks[index]);

    while (stack && (stack = counts.next_above(counts.depot, stack, counter,
                                               sci_count_of(counts, stacks[0], counter))))
        sink_in_ranking(&ranking, 0, found, stack);
    for (size_t last = found; last-- > 1;) {
        sc_stack_id moved = stacks[last];
        stacks[last] = stacks[0];
        sink_in_ranking(&ranking, 0, last, moved);
    }
    return found;
}

size_t sc_profile_top(sc_depot *depot, size_t counter, sc_stack_id *stacks, size_t capacity)
{
    return sci_rank_stacks(sci_counts_in(depot), counter, stacks, capacity);
}
