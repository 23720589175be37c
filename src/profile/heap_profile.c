/* Follows a heap's live blocks, and has heap_accounts.c count them. */
#include <sancommon/heap_profile.h>

#include "base/base.h"
#include "profile/counts.h"
#include "profile/heap_accounts.h"

/* ---- The filter ----
 * All heap profiles share it. A slot counts its live blocks, and stays at UINT8_MAX once there.
 * Relaxed: whoever frees a block has seen its allocation. */

uint8_t sc_internal_heap_filter[SC_INTERNAL_HEAP_SLOTS];

static void update_heap_filter(const void *address, int change)
{
    _Atomic uint8_t *slot = SCI_ATOMIC(*sc_internal_heap_slot(address));
    uint8_t count = atomic_load_explicit(slot, memory_order_relaxed);
    while (count != UINT8_MAX &&
           !atomic_compare_exchange_weak_explicit(slot, &count, (uint8_t)(count + change),
                                                  memory_order_relaxed, memory_order_relaxed))
        continue;
}

void sc_heap_expect_every_block(void)
{
    for (size_t i = 0; i < SC_INTERNAL_HEAP_SLOTS; i++)
        atomic_store_explicit(SCI_ATOMIC(sc_internal_heap_filter[i]), UINT8_MAX,
                              memory_order_relaxed);
}

/* ---- Changes ---- */

bool sc_heap_remove(sc_heap_profile *heap, void *address, sc_heap_block *block)
{
    sc_heap_block own;
    block = block ? block : &own;
    sc_status status = sc_address_map_remove(&heap->blocks, (uintptr_t)address, block);
    if (status == SC_OK)
        update_heap_filter(address, -1);
    if (status == SC_OK ? !sci_heap_count_free(heap, block) : status != SC_NOT_FOUND)
        ++*SCI_ATOMIC(heap->unseen_free_count);
    return status == SC_OK;
}

/* A block stays live only if it is both counted and in the map, or its free would unbalance them.
 * Counting comes first, or its lock would wait for the map's stores, which often miss the cache. */
SCI_INLINE void follow_heap_block(sc_heap_profile *heap, bool is_counted, void *address,
                                  const sc_heap_block *block)
{
    sc_status status =
        is_counted ? sc_address_map_add(&heap->blocks, (uintptr_t)address, block) : SC_NO_MEMORY;
    if (SCI_UNLIKELY(status == SC_ALREADY_EXISTS)) {
        ++*SCI_ATOMIC(heap->unseen_free_count);
        sc_heap_remove(heap, address, NULL);
        status = sc_address_map_add(&heap->blocks, (uintptr_t)address, block);
    }
    if (SCI_LIKELY(status == SC_OK))
        update_heap_filter(address, 1);
    else if (is_counted)
        sci_heap_count_free(heap, block);
    if (SCI_UNLIKELY(status != SC_OK || !block->site))
        ++*SCI_ATOMIC(heap->lost_count);
}

void sc_heap_add(sc_heap_profile *heap, void *address, const sc_heap_block *block)
{
    follow_heap_block(heap, sci_heap_count_allocation(heap, block), address, block);
}

void sc_heap_restore(sc_heap_profile *heap, void *address, const sc_heap_block *block)
{
    follow_heap_block(heap, sci_heap_undo_free(heap, block), address, block);
}

/* ---- Readers ---- */

/* The depot is the profile's first member. */
static uint64_t count_in_heap_depot(sc_depot *sites, sc_stack_id site, size_t counter)
{
    return sci_heap_settled_count((sc_heap_profile *)sites, site, counter);
}

static struct sci_counts counts_of_heap(sc_heap_profile *heap)
{
    sc_heap_totals(heap, (uint64_t[SC_HEAP_COUNTER_COUNT]){0});
    return (struct sci_counts){&heap->sites, SC_HEAP_COUNTER_COUNT, count_in_heap_depot};
}

uint64_t sc_heap_get(sc_heap_profile *heap, sc_stack_id site, size_t counter)
{
    return sci_count_of(counts_of_heap(heap), site, counter);
}

size_t sc_heap_top(sc_heap_profile *heap, size_t counter, sc_stack_id *sites, size_t capacity)
{
    return sci_rank_stacks(counts_of_heap(heap), counter, sites, capacity);
}

sc_status sc_heap_save(const sc_profile_file *file, sc_heap_profile *heap, sc_writer *messages)
{
    static const sc_counter_type types[] = {
        [SC_HEAP_LIVE_BLOCKS] = {"inuse_objects", "count"},
        [SC_HEAP_LIVE_BYTES] = {"inuse_space", "bytes"},
        [SC_HEAP_PEAK_BYTES] = {"peak_space", "bytes"},
        [SC_HEAP_ALLOCATIONS] = {"alloc_objects", "count"},
        [SC_HEAP_ALLOCATED_BYTES] = {"alloc_space", "bytes"},
    };
    return sci_save_profile(file, counts_of_heap(heap), types, SC_HEAP_COUNTER_COUNT, messages);
}
