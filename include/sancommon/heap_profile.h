/* The accounts of a heap profiler: which blocks are live, and for each site what it has allocated,
 * what it holds now, and what it held at the peak. A site is a stack in `sites`. The peak is the
 * first moment at which the most bytes were live.
 *
 *     static sc_heap_profile heap = SC_HEAP_PROFILE;
 *     sc_heap_add(&heap, address, &(sc_heap_block){size, sc_hook_capture(&heap.sites), 1});
 *     sc_heap_remove(&heap, address, NULL);
 */
#ifndef SANCOMMON_HEAP_PROFILE_H
#define SANCOMMON_HEAP_PROFILE_H

#include "address_map.h"
#include "profile.h"

SC_BEGIN_DECLS

/* The counters of a site, and of the whole heap. */
enum {
    SC_HEAP_LIVE_BLOCKS,
    SC_HEAP_LIVE_BYTES,
    SC_HEAP_PEAK_BYTES,
    SC_HEAP_ALLOCATIONS,
    SC_HEAP_ALLOCATED_BYTES,
    SC_HEAP_COUNTER_COUNT
};

typedef struct sc_heap_block {
    size_t size;
    sc_stack_id site;
    uint32_t weight; /* How many such blocks it stands for: 1, or what sc_sampler_weigh gave. */
    uint64_t tag;    /* Yours. One below 131,072, such as a thread's number, costs least. */
} sc_heap_block;

/* Start it from SC_HEAP_PROFILE. Its memory stays mapped until the process ends. */
typedef struct sc_heap_profile {
    sc_depot sites; /* Its payloads are private. */

    /* The rest is private. */
    sc_address_map blocks;
    void *small_blocks, *accounts;
    size_t lost_count, unseen_free_count;
    bool was_read_in_a_change;
} sc_heap_profile;

#define SC_HEAP_PROFILE                                                                          \
    {                                                                                            \
        SC_DEPOT(0, sizeof(uint64_t)), {sizeof(sc_heap_block), 0, NULL}, NULL, NULL, 0, 0, false \
    }

/* The first counts an allocation. The second counts a free, copies the record to `block` unless
 * that is NULL, and returns whether it knew the address. The third undoes the second.
 *
 * Threads: Any. The peak is exact, so threads take turns while the heap keeps setting new ones.
 * Signals: Safe.
 * Failure: A block that cannot be followed is counted, for sc_print_heap_gaps. */
void sc_heap_add(sc_heap_profile *heap, void *address, const sc_heap_block *block);
bool sc_heap_remove(sc_heap_profile *heap, void *address, sc_heap_block *block);
void sc_heap_restore(sc_heap_profile *heap, void *address, const sc_heap_block *block);

/* Returns false only for an address that is live in no heap profile. While few blocks are, as with
 * sampling, it does so for nearly every such address. It is two loads.
 *
 * Threads: Any. Takes no lock.
 * Signals: Safe.
 * Failure: None. */
static inline bool sc_heap_may_hold(const void *address);

/* For a profiler that does not sample. From now on most blocks under 4 KB are kept in a table that
 * mirrors the heap, which is quicker and smaller. sc_heap_may_hold then always returns true.
 *
 * Threads: Any. Takes no lock.
 * Signals: Safe.
 * Failure: None. */
void sc_heap_expect_every_block(sc_heap_profile *heap);

/* Calls `visit` with the sc_heap_block of each live block, in no order, until it returns false.
 *
 * Threads: Any. It may miss a block that is added or removed meanwhile.
 * Signals: Safe.
 * Failure: As for sc_address_map_for_each. */
sc_status sc_heap_for_each(sc_heap_profile *heap, sc_address_visitor *visit, void *context);

/* These read the whole heap's counters at one moment, read one counter of a site, and rank the
 * sites as sc_profile_top does.
 *
 * Threads: Any. The sites add up to the totals unless another thread changes them meanwhile.
 * Signals: Safe.
 * Failure: An unknown site or counter reads as 0. */
void sc_heap_totals(sc_heap_profile *heap, uint64_t totals[SC_HEAP_COUNTER_COUNT]);
uint64_t sc_heap_get(sc_heap_profile *heap, sc_stack_id site, size_t counter);
size_t sc_heap_top(sc_heap_profile *heap, size_t counter, sc_stack_id *sites, size_t capacity);

/* Prints an "incomplete:" line for each thing that the counts are known to lack: blocks for which
 * there was no room, frees that went unseen, a change that a reader's signal handler interrupted,
 * and much memory that is in no block.
 *
 * Threads: Any. Waits for another thread's report.
 * Signals: Safe.
 * Failure: Returns the writer's status. */
sc_status sc_print_heap_gaps(sc_writer *writer, sc_heap_profile *heap);

/* Does what sc_profile_save does, with the counters named as pprof's users know them:
 * inuse_objects, inuse_space, peak_space, alloc_objects and alloc_space.
 *
 * Threads: Any. Waits for another thread's report.
 * Signals: Safe.
 * Failure: As for sc_profile_save. */
sc_status sc_heap_save(const sc_profile_file *file, sc_heap_profile *heap, sc_writer *messages);

/* The rest serves sc_heap_may_hold. */

enum { SC_INTERNAL_HEAP_SLOTS = 1 << 17 };
extern uint8_t sc_internal_heap_filter[SC_INTERNAL_HEAP_SLOTS]
    __attribute__((__visibility__("hidden")));
extern uint8_t sc_internal_heap_has_table __attribute__((__visibility__("hidden")));

static inline uint8_t *sc_internal_heap_slot(const void *address)
{
    return &sc_internal_heap_filter[(uintptr_t)address / 16 % SC_INTERNAL_HEAP_SLOTS];
}

static inline bool sc_heap_may_hold(const void *address)
{
    /* Relaxed: whoever frees a block has seen its allocation. */
    return __atomic_load_n(&sc_internal_heap_has_table, __ATOMIC_RELAXED) ||
           __atomic_load_n(sc_internal_heap_slot(address), __ATOMIC_RELAXED);
}

SC_END_DECLS

#endif
