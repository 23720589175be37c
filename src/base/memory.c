/* All of the library's memory comes through here, and is counted. */
#include "base/memory.h"

#include "base/bytes.h"
#include "platform/os.h"

#include <sancommon/process.h>

/* Relaxed throughout: it is a statistic, and guards nothing. */
static _Atomic size_t total_mapped_bytes;

void *sci_map(size_t size_bytes)
{
    size_t rounded = sci_align_up(size_bytes, SCI_PAGE_BYTES);
    void *memory = rounded ? sci_os_map(rounded) : NULL;
    if (memory)
        atomic_fetch_add_explicit(&total_mapped_bytes, rounded, memory_order_relaxed);
    return memory;
}

void sci_unmap(void *memory, size_t size_bytes)
{
    if (!memory)
        return;
    size_t rounded = sci_align_up(size_bytes, SCI_PAGE_BYTES);
    sci_os_unmap(memory, rounded);
    atomic_fetch_sub_explicit(&total_mapped_bytes, rounded, memory_order_relaxed);
}

size_t sc_mapped_bytes(void)
{
    return atomic_load_explicit(&total_mapped_bytes, memory_order_relaxed);
}

/* Racing threads each map memory, and all but one give theirs back. */
void *sci_map_and_publish(void *_Atomic *slot, size_t size_bytes)
{
    void *fresh = sci_map(size_bytes), *published = NULL;
    /* Success releases: pairs with the load in sci_map_once, and with each loser's exchange.
     * Failure acquires: pairs with the winner's exchange. */
    if (!fresh || atomic_compare_exchange_strong_explicit(
                      slot, &published, fresh, memory_order_acq_rel, memory_order_acquire))
        return fresh;
    sci_unmap(fresh, size_bytes);
    return published;
}

struct sci_arena_chunk {
    _Alignas(16) struct sci_arena_chunk *older;
    size_t size_bytes;
};

enum { SMALLEST_ARENA_CHUNK = 16 << 10, LARGEST_ARENA_STEP = 1 << 20 };

/* Each chunk is as large as all before it, within those bounds, so that an arena has few. */
static bool add_arena_chunk(struct sci_arena *arena, size_t piece_bytes)
{
    size_t size = SCI_MIN(SCI_MAX(arena->mapped_bytes, SMALLEST_ARENA_CHUNK), LARGEST_ARENA_STEP);
    size = sci_align_up(SCI_MAX(size, sizeof *arena->newest + piece_bytes), SCI_PAGE_BYTES);
    struct sci_arena_chunk *chunk = sci_map(size);
    if (!chunk)
        return false;
    *chunk = (struct sci_arena_chunk){.older = arena->newest, .size_bytes = size};
    arena->newest = chunk;
    arena->used_bytes = sizeof *chunk;
    arena->mapped_bytes += size;
    return true;
}

void *sci_arena_take(struct sci_arena *arena, size_t size_bytes)
{
    if (size_bytes > SIZE_MAX / 2)
        return NULL;
    size_bytes = sci_align_up(size_bytes, _Alignof(struct sci_arena_chunk));
    bool fits = arena->newest && size_bytes <= arena->newest->size_bytes - arena->used_bytes;
    if (!fits && !add_arena_chunk(arena, size_bytes))
        return NULL;
    void *piece = (char *)arena->newest + arena->used_bytes;
    arena->used_bytes += size_bytes;
    return piece;
}

void sci_arena_release(struct sci_arena *arena)
{
    for (struct sci_arena_chunk *chunk = arena->newest, *older; chunk; chunk = older) {
        older = chunk->older;
        sci_unmap(chunk, chunk->size_bytes);
    }
    *arena = (struct sci_arena){0};
}

static bool grow_array(struct sci_array *array, size_t item_bytes, size_t count)
{
    size_t used = array->count * item_bytes, added;
    if (__builtin_mul_overflow(item_bytes, count, &added) || added > SIZE_MAX / 4 - used)
        return false;
    size_t size =
        sci_align_up(SCI_MAX(used + SCI_MAX(added, 1), 2 * array->mapped_bytes), SCI_PAGE_BYTES);
    void *items = sci_map(size);
    if (!items)
        return false;
    if (array->items)
        sci_copy(items, array->items, used);
    sci_unmap(array->items, array->mapped_bytes);
    array->items = items;
    array->mapped_bytes = size;
    return true;
}

void *sci_array_add(struct sci_array *array, size_t item_bytes, size_t count)
{
    void *added = sci_array_add_in_place(array, item_bytes, count);
    if (!added && grow_array(array, item_bytes, count))
        added = sci_array_add_in_place(array, item_bytes, count);
    return added;
}

void sci_array_release(struct sci_array *array)
{
    sci_unmap(array->items, array->mapped_bytes);
    *array = (struct sci_array){0};
}
