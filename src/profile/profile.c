/* Counters in a depot's payloads. They are statistics, so every access is relaxed. */
#include <sancommon/profile.h>

#include "base/base.h"
#include "profile/counts.h"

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

sc_stack_id sci_profile_next_above(sc_depot *depot, sc_stack_id stack, size_t counter,
                                   uint64_t limit)
{
    do
        stack = sc_depot_next(depot, stack);
    while (stack && sc_profile_get(depot, stack, counter) <= limit);
    return stack;
}

void sc_profile_clear(sc_depot *depot)
{
    for (sc_stack_id stack = SC_STACK_NONE; (stack = sc_depot_next(depot, stack));) {
        _Atomic uint64_t *count;
        for (size_t counter = 0; (count = profile_counter(depot, stack, counter)); counter++)
            atomic_store_explicit(count, 0, memory_order_relaxed);
    }
}
