/* Counters in a depot's payloads. They are statistics, so every access is relaxed. */
#include <sancommon/profile.h>

#include "base/bytes.h"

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

size_t sc_profile_top(sc_depot *depot, size_t counter, sc_stack_id *stacks, size_t capacity)
{
    size_t found = 0;
    for (sc_stack_id stack = SC_STACK_NONE; (stack = sc_depot_next(depot, stack));) {
        uint64_t count = sc_profile_get(depot, stack, counter);
        size_t place = 0;
        for (size_t end = found; count > 0 && place < end;) {
            size_t middle = place + (end - place) / 2;
            if (sc_profile_get(depot, stacks[middle], counter) >= count)
                place = middle + 1;
            else
                end = middle;
        }
        if (count == 0 || place == capacity)
            continue;
        found += found < capacity;
        sci_move(stacks + place + 1, stacks + place, (found - place - 1) * sizeof *stacks);
        stacks[place] = stack;
    }
    return found;
}
