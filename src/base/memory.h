/* Counted memory: whole mappings, an arena and a growable array. */
#ifndef SCI_BASE_MEMORY_H
#define SCI_BASE_MEMORY_H

#include "base/base.h"

/* Returns zeroed, page-aligned memory, or NULL. Lock-free. */
void *sci_map(size_t size_bytes);
/* Takes one whole result of sci_map, or NULL, with the size that was asked for. */
void sci_unmap(void *memory, size_t size_bytes);

/* The slow part of sci_map_once. */
void *sci_map_and_publish(void *_Atomic *slot, size_t size_bytes);

/* Returns the memory in `slot`, mapping it on first use, or NULL. Lock-free. */
SCI_INLINE void *sci_map_once(void *_Atomic *slot, size_t size_bytes)
{
    /* Acquire: pairs with the exchange in sci_map_and_publish. */
    void *memory = atomic_load_explicit(slot, memory_order_acquire);
    return SCI_LIKELY(memory) ? memory : sci_map_and_publish(slot, size_bytes);
}

/* Pieces that are all released together. For one thread at a time. */
struct sci_arena {
    struct sci_arena_chunk *newest;
    size_t used_bytes;   /* Of the newest chunk. */
    size_t mapped_bytes; /* Of all chunks. */
};

/* Returns zeroed memory aligned to 16 bytes, or NULL. */
void *sci_arena_take(struct sci_arena *arena, size_t size_bytes);
void sci_arena_release(struct sci_arena *arena);

/* Items of one size that move when the array grows. For one thread at a time. */
struct sci_array {
    void *items;
    size_t count;
    size_t mapped_bytes;
};

/* These add `count` items with no set value and return the first, or NULL with nothing changed. The
 * second never maps memory. */
void *sci_array_add(struct sci_array *array, size_t item_bytes, size_t count);

static inline void *sci_array_add_in_place(struct sci_array *array, size_t item_bytes, size_t count)
{
    size_t used_bytes = item_bytes * array->count, added_bytes;
    if (SCI_UNLIKELY(!array->items || __builtin_mul_overflow(item_bytes, count, &added_bytes) ||
                     added_bytes > array->mapped_bytes - used_bytes))
        return NULL;
    array->count += count;
    return (char *)array->items + used_bytes;
}

void sci_array_release(struct sci_array *array);

#endif
