/* Racing threads each map memory, and all but one give theirs back. */
#include "base/memory.h"

void *sci_map_and_publish(void *_Atomic *slot, size_t size_bytes)
{
    void *fresh = sci_map(size_bytes), *published = NULL;
    /* Success releases the mapping to later loads of the slot. Failure acquires the winner's. */
    if (!fresh || atomic_compare_exchange_strong_explicit(
                      slot, &published, fresh, memory_order_acq_rel, memory_order_acquire))
        return fresh;
    sci_unmap(fresh, size_bytes);
    return published;
}
