/* Maps memory on first use, with no lock. */
#ifndef SCI_RUNTIME_PUBLISH_H
#define SCI_RUNTIME_PUBLISH_H

#include "base/memory.h"

/* Returns the memory that `*slot` points to, mapping it if there is none, or NULL. */
void *sci_map_once(void *_Atomic *slot, size_t size_bytes);

/* The same, with the usual case inline. */
SCI_INLINE void *sci_ensure_mapped(void *_Atomic *slot, size_t size_bytes)
{
    /* Acquire: pairs with the exchange in sci_map_once. */
    void *memory = atomic_load_explicit(slot, memory_order_acquire);
    return SCI_LIKELY(memory) ? memory : sci_map_once(slot, size_bytes);
}

#endif
