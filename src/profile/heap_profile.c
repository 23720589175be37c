/* A heap profile's accounts.
 *
 * Copying every site at each new peak would take quadratic time. So a site remembers the peak that
 * stood when it last changed. If there has been a higher one since, the site held at that peak just
 * what it holds now, and it notes that before it changes again.
 *
 * One lock gives all changes one order, which is what defines the peak. A fork may cut short the
 * counting of one block, which no thread of the child will free, so the child needs no repair. A
 * reader that cannot have the lock is in a handler that interrupted its owner, and reads without.
 */
#include <sancommon/heap_profile.h>

#include "base/bytes.h"
#include "process/lock.h"
#include "profile/counts.h"

enum heap_event { BLOCK_ALLOCATED, BLOCK_FREED, BLOCK_RESTORED };

/* All heap profiles share these. */
static struct sci_lock heap_accounts_lock;
uint8_t sc_internal_heap_filter[SC_INTERNAL_HEAP_SLOTS];

/* ---- Sites ---- */

struct heap_site {
    uint64_t counters[SC_HEAP_COUNTER_COUNT];
    uint64_t known_peak; /* The total that its SC_HEAP_PEAK_BYTES is a part of. */
};

/* A site's payload. An interpreter has a million sites, and nearly all allocate less than 4 KB. So
 * the counters share one word until they outgrow it, and then the site moves to the pool. */
struct packed_site {
    uint64_t counters; /* Or SITE_IS_WIDE. */
    union {
        uint64_t known_peak;
        struct heap_site *wide;
    };
};

#define SITE_IS_WIDE UINT64_MAX
enum { PACKED_COUNTER_BITS = 12, LARGEST_PACKED_COUNT = (1 << PACKED_COUNTER_BITS) - 1 };

SCI_INLINE uint64_t packed_counter(const struct packed_site *packed, unsigned counter)
{
    return packed->counters >> counter * PACKED_COUNTER_BITS & LARGEST_PACKED_COUNT;
}

/* Returns a site as it stands while the heap's peak is `peak`. */
SCI_INLINE struct heap_site read_site(const struct packed_site *packed, uint64_t peak)
{
    struct heap_site site =
        packed->counters == SITE_IS_WIDE
            ? *packed->wide
            : (struct heap_site){{packed_counter(packed, 0), packed_counter(packed, 1),
                                  packed_counter(packed, 2), packed_counter(packed, 3),
                                  packed_counter(packed, 4)},
                                 packed->known_peak};
    if (site.known_peak != peak)
        site.counters[SC_HEAP_PEAK_BYTES] = site.counters[SC_HEAP_LIVE_BYTES];
    site.known_peak = peak;
    return site;
}

/* Returns false, with nothing changed, if there is no room. */
SCI_INLINE bool write_site(struct packed_site *packed, sc_pool *pool, struct heap_site site)
{
    const uint64_t *counts = site.counters;
    if (packed->counters == SITE_IS_WIDE) {
        *packed->wide = site;
    } else if ((counts[0] | counts[1] | counts[2] | counts[3] | counts[4]) <=
               LARGEST_PACKED_COUNT) {
        enum { BITS = PACKED_COUNTER_BITS };
        packed->counters = counts[0] | counts[1] << BITS | counts[2] << 2 * BITS |
                           counts[3] << 3 * BITS | counts[4] << 4 * BITS;
        packed->known_peak = site.known_peak;
    } else {
        struct heap_site *wide = sc_pool_allocate(pool, sizeof *wide);
        if (!wide)
            return false;
        *wide = site;
        packed->wide = wide;
        SCI_KEEP_ORDER_FOR_FORK();
        packed->counters = SITE_IS_WIDE;
    }
    return true;
}

/* ---- Changes ---- */

SCI_INLINE void apply_heap_event(uint64_t *counters, enum heap_event event,
                                 const sc_heap_block *block)
{
    uint64_t blocks = event == BLOCK_FREED ? -(uint64_t)block->weight : block->weight;
    counters[SC_HEAP_LIVE_BLOCKS] += blocks;
    counters[SC_HEAP_LIVE_BYTES] += blocks * block->size;
    if (event == BLOCK_ALLOCATED) {
        counters[SC_HEAP_ALLOCATIONS] += blocks;
        counters[SC_HEAP_ALLOCATED_BYTES] += blocks * block->size;
    }
}

/* A slot counts its live blocks. One that has overflowed stays set for good.
 * Relaxed: the lock orders the changes. */
static void update_heap_filter(const void *address, int change)
{
    _Atomic uint8_t *slot = SCI_ATOMIC(*sc_internal_heap_slot(address));
    uint8_t count = atomic_load_explicit(slot, memory_order_relaxed);
    if (count != UINT8_MAX)
        atomic_store_explicit(slot, (uint8_t)(count + change), memory_order_relaxed);
}

/* A block with no site is in the totals alone. */
SCI_INLINE bool count_heap_event(sc_heap_profile *heap, enum heap_event event, const void *address,
                                 const sc_heap_block *block)
{
    struct packed_site *packed = sc_depot_payload(&heap->sites, block->site);
    enum sci_lock_result lock = sci_lock_acquire(&heap_accounts_lock, SCI_RANK_RECORDS);
    bool is_counted = sci_lock_was_acquired(lock);
    uint64_t *totals = heap->totals;
    if (SCI_LIKELY(is_counted && packed)) {
        struct heap_site site = read_site(packed, totals[SC_HEAP_PEAK_BYTES]);
        apply_heap_event(site.counters, event, block);
        is_counted = write_site(packed, &heap->wide_sites, site);
    }
    if (SCI_LIKELY(is_counted)) {
        apply_heap_event(totals, event, block);
        totals[SC_HEAP_PEAK_BYTES] =
            SCI_MAX(totals[SC_HEAP_PEAK_BYTES], totals[SC_HEAP_LIVE_BYTES]);
        update_heap_filter(address, event == BLOCK_FREED ? -1 : 1);
    }
    sci_lock_release(&heap_accounts_lock, lock);
    return is_counted;
}

bool sc_heap_remove(sc_heap_profile *heap, void *address, sc_heap_block *block)
{
    sc_heap_block own;
    block = block ? block : &own;
    sc_status status = sc_address_map_remove(&heap->blocks, (uintptr_t)address, block);
    if (status == SC_OK ? !count_heap_event(heap, BLOCK_FREED, address, block)
                        : status != SC_NOT_FOUND)
        ++*SCI_ATOMIC(heap->unseen_free_count);
    return status == SC_OK;
}

/* A block stays live only if it is both counted and in the map, or its free would unbalance them.
 */
SCI_INLINE void follow_heap_block(sc_heap_profile *heap, enum heap_event event, void *address,
                                  const sc_heap_block *block)
{
    bool is_counted = count_heap_event(heap, event, address, block);
    sc_status status =
        is_counted ? sc_address_map_add(&heap->blocks, (uintptr_t)address, block) : SC_NO_MEMORY;
    if (SCI_UNLIKELY(status == SC_ALREADY_EXISTS)) {
        ++*SCI_ATOMIC(heap->unseen_free_count);
        sc_heap_remove(heap, address, NULL);
        status = sc_address_map_add(&heap->blocks, (uintptr_t)address, block);
    }
    if (SCI_UNLIKELY(status != SC_OK || !block->site))
        ++*SCI_ATOMIC(heap->lost_count);
    if (SCI_UNLIKELY(status != SC_OK && is_counted))
        count_heap_event(heap, BLOCK_FREED, address, block);
}

void sc_heap_add(sc_heap_profile *heap, void *address, const sc_heap_block *block)
{
    follow_heap_block(heap, BLOCK_ALLOCATED, address, block);
}

void sc_heap_restore(sc_heap_profile *heap, void *address, const sc_heap_block *block)
{
    follow_heap_block(heap, BLOCK_RESTORED, address, block);
}

/* ---- Readers ---- */

void sc_heap_totals(sc_heap_profile *heap, uint64_t totals[SC_HEAP_COUNTER_COUNT])
{
    enum sci_lock_result lock = sci_lock_acquire(&heap_accounts_lock, SCI_RANK_RECORDS);
    sci_copy(totals, heap->totals, sizeof heap->totals);
    sci_lock_release(&heap_accounts_lock, lock);
}

uint64_t sc_heap_get(sc_heap_profile *heap, sc_stack_id site, size_t counter)
{
    const struct packed_site *packed = sc_depot_payload(&heap->sites, site);
    if (!packed || counter >= SC_HEAP_COUNTER_COUNT)
        return 0;
    enum sci_lock_result lock = sci_lock_acquire(&heap_accounts_lock, SCI_RANK_RECORDS);
    struct heap_site present = read_site(packed, heap->totals[SC_HEAP_PEAK_BYTES]);
    sci_lock_release(&heap_accounts_lock, lock);
    return present.counters[counter];
}

/* The depot is the profile's first member. */
static uint64_t count_in_heap_depot(sc_depot *sites, sc_stack_id site, size_t counter)
{
    return sc_heap_get((sc_heap_profile *)sites, site, counter);
}

static struct sci_counts counts_of_heap(sc_heap_profile *heap)
{
    return (struct sci_counts){&heap->sites, SC_HEAP_COUNTER_COUNT, count_in_heap_depot};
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
