/* Tables that are mapped on first use and never given back. */
#include "base/memory.h"

void *sci_map_once(void *_Atomic *slot, size_t size_bytes)
{
    /* Acquire: pairs with the winning exchange below, which follows the mapping. */
    void *published = atomic_load_explicit(slot, memory_order_acquire);
    if (published)
        return published;
    void *fresh = sci_map(size_bytes);
    /* Success releases to the load above. Failure acquires from the winning exchange. */
    if (!fresh || atomic_compare_exchange_strong_explicit(
                      slot, &published, fresh, memory_order_acq_rel, memory_order_acquire))
        return fresh;
    sci_unmap(fresh, size_bytes);
    return published;
}
