/* Follows a heap's live blocks, and has heap_accounts.c count them. They are in an address map,
 * except for the small ones of a profile that has a block table. */
#include <sancommon/heap_profile.h>

#include "base/memory.h"
#include "profile/block_table.h"
#include "profile/counts.h"
#include "profile/heap_accounts.h"
#include "stackdepot/store.h"

/* ---- The filter ----
 * All heap profiles share it. A slot counts its blocks in their maps, and stays at UINT8_MAX once
 * there. Relaxed: whoever frees a block has seen its allocation. */

uint8_t sc_internal_heap_has_table;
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

static bool heap_map_may_hold(const void *address)
{
    return atomic_load_explicit(SCI_ATOMIC(*sc_internal_heap_slot(address)), memory_order_relaxed);
}

/* ---- Changes ---- */

void sc_heap_expect_every_block(sc_heap_profile *heap)
{
    /* Relaxed: the table's publication orders it. */
    atomic_store_explicit(SCI_ATOMIC(sc_internal_heap_has_table), true, memory_order_relaxed);
    sci_map_once(SCI_ATOMIC(heap->small_blocks), sizeof(struct sci_block_table));
}

static struct sci_block_table *block_table_of(sc_heap_profile *heap)
{
    /* Acquire: pairs with the exchange in sci_map_once. */
    return atomic_load_explicit(SCI_ATOMIC(heap->small_blocks), memory_order_acquire);
}

static SCI_NOINLINE bool remove_from_heap_map(sc_heap_profile *heap, void *address,
                                              sc_heap_block *block)
{
    if (!heap_map_may_hold(address))
        return false;
    sc_status status = sc_address_map_remove(&heap->blocks, (uintptr_t)address, block);
    if (status == SC_OK)
        update_heap_filter(address, -1);
    else if (status != SC_NOT_FOUND)
        ++*SCI_ATOMIC(heap->unseen_free_count);
    return status == SC_OK;
}

bool sc_heap_remove(sc_heap_profile *heap, void *address, sc_heap_block *block)
{
    sc_heap_block own;
    block = block ? block : &own;
    bool is_known =
        SCI_LIKELY(sci_block_table_remove(block_table_of(heap), (uintptr_t)address, block)) ||
        remove_from_heap_map(heap, address, block);
    if (is_known && SCI_UNLIKELY(!sci_heap_count(heap, SCI_FREED, block)))
        ++*SCI_ATOMIC(heap->unseen_free_count);
    return is_known;
}

/* For a block that may need the map, or whose address may still be another's. */
static SCI_NOINLINE bool keep_heap_block_slowly(sc_heap_profile *heap, void *address,
                                                const sc_heap_block *block)
{
    if (sc_heap_remove(heap, address, NULL))
        ++*SCI_ATOMIC(heap->unseen_free_count);
    if (sci_block_table_add(block_table_of(heap), (uintptr_t)address, block))
        return true;
    if (sc_address_map_add(&heap->blocks, (uintptr_t)address, block) != SC_OK)
        return false;
    update_heap_filter(address, 1);
    return true;
}

SCI_INLINE bool keep_heap_block(sc_heap_profile *heap, void *address, const sc_heap_block *block)
{
    return SCI_LIKELY(!heap_map_may_hold(address) &&
                      sci_block_table_add(block_table_of(heap), (uintptr_t)address, block)) ||
           keep_heap_block_slowly(heap, address, block);
}

/* A block stays live only if it is both counted and kept, or its free would unbalance them.
 * Counting comes first, or it would wait for the keeping, which often misses the cache. */
SCI_INLINE void follow_heap_block(sc_heap_profile *heap, bool is_counted, void *address,
                                  const sc_heap_block *block)
{
    bool is_kept = is_counted && keep_heap_block(heap, address, block);
    if (SCI_UNLIKELY(is_counted && !is_kept))
        sci_heap_apply_change(heap, SCI_FREED, block->weight, block);
    if (SCI_UNLIKELY(!is_kept || !block->site))
        ++*SCI_ATOMIC(heap->lost_count);
}

void sc_heap_add(sc_heap_profile *heap, void *address, const sc_heap_block *block)
{
    follow_heap_block(heap, sci_heap_count(heap, SCI_ALLOCATED, block), address, block);
}

void sc_heap_restore(sc_heap_profile *heap, void *address, const sc_heap_block *block)
{
    follow_heap_block(heap, sci_heap_apply_change(heap, SCI_FREED, -(int64_t)block->weight, block),
                      address, block);
}

/* ---- Readers ---- */

sc_status sc_heap_for_each(sc_heap_profile *heap, sc_address_visitor *visit, void *context)
{
    return sci_visit_block_table(block_table_of(heap), visit, context)
               ? sc_address_map_for_each(&heap->blocks, visit, context)
               : SC_OK;
}

/* The depot is the profile's first member. */
static uint64_t count_in_heap_depot(sc_depot *sites, sc_stack_id site, size_t counter)
{
    return sci_heap_settled_count((sc_heap_profile *)sites, site, counter);
}

/* Most sites are packed, and so are soon too small to matter to a ranking. */
static sc_stack_id next_heap_site_above(sc_depot *sites, sc_stack_id site, size_t counter,
                                        uint64_t limit)
{
    struct sci_depot_store *store = sci_depot_store_of(sites);
    while (store && sci_depot_has_record(store, site = sci_depot_number_after(store, site))) {
        bool may_be_above = limit < SCI_PACKED_BYTE_LIMIT ||
                            sci_site_is_wide(sci_word_of_site(sci_depot_payload_at(store, site)));
        if (may_be_above && count_in_heap_depot(sites, site, counter) > limit)
            return site;
    }
    return SC_STACK_NONE;
}

static struct sci_counts counts_of_heap(sc_heap_profile *heap)
{
    sc_heap_totals(heap, (uint64_t[SC_HEAP_COUNTER_COUNT]){0});
    return (struct sci_counts){&heap->sites, SC_HEAP_COUNTER_COUNT, count_in_heap_depot,
                               next_heap_site_above};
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
