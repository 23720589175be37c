/* The counters of a heap profile, for each site and in total. heap_accounts.c has the design. What
 * each block costs is here, inline. */
#ifndef SCI_PROFILE_HEAP_ACCOUNTS_H
#define SCI_PROFILE_HEAP_ACCOUNTS_H

#include "process/thread.h"
#include "profile/heap_sites.h"

enum { SCI_HEAP_LOG_LENGTH = 128 };

/* A lane's state is one word, so that its thread logs a change in one step, and another thread can
 * close it at any moment without waiting:
 *
 *     | room in bytes: the grant, less what the log adds to the heap | is open | log's count |
 */
enum { SCI_LANE_IS_OPEN = 1 << 8, SCI_LANE_ROOM_SHIFT = 9 };

struct sci_heap_change {
    sc_stack_id site;
    uint32_t blocks;
    uint64_t bytes_and_side; /* The side is the lowest bit. */
};

/* One thread's, for one profile. It passes on to a later thread. */
struct sci_heap_lane {
    _Atomic uint64_t state;
    void *_Atomic accounts; /* The profile's. It changes once, from NULL. */
    void *_Atomic sibling;  /* The same thread's lane for another profile. */
    sci_thread_serial user; /* Marked while the thread is logging: see sci_try_mark_in_use. */
    /* These are under the shared lock. */
    uint64_t granted_bytes;
    struct sci_heap_lane *next;
    bool is_listed;
    struct sci_heap_change log[SCI_HEAP_LOG_LENGTH];
};

/* Counts so many blocks of the size and site of `block`, which may be below zero to undo that.
 * Returns false, with nothing counted, if memory has run out or a signal handler cannot have the
 * lock. A block with no site is in the totals alone. */
bool sci_heap_apply_change(sc_heap_profile *heap, enum sci_heap_side side, int64_t blocks,
                           const sc_heap_block *block);

/* Reads a counter as of the last call of sc_heap_totals, or later. */
uint64_t sci_heap_settled_count(sc_heap_profile *heap, sc_stack_id id, size_t counter);

/* Returns false if the lane is closed, full, or short of room. */
SCI_INLINE bool sci_append_to_lane(struct sci_heap_lane *lane, enum sci_heap_side side,
                                   const sc_heap_block *block)
{
    /* Relaxed: only this thread opens the lane. The exchange releases the entry, and pairs with
     * close_heap_lane. */
    uint64_t state = atomic_load_explicit(&lane->state, memory_order_relaxed);
    uint64_t count = state % (1 << SCI_LANE_ROOM_SHIFT) - SCI_LANE_IS_OPEN;
    uint64_t bytes = (uint64_t)block->weight * block->size;
    if (SCI_UNLIKELY(count >= SCI_HEAP_LOG_LENGTH) ||
        SCI_UNLIKELY(side == SCI_ALLOCATED && bytes > state >> SCI_LANE_ROOM_SHIFT))
        return false;
    lane->log[count] =
        (struct sci_heap_change){block->site, block->weight, bytes * SCI_HEAP_SIDES + side};
    uint64_t more_room = (side == SCI_FREED ? bytes : -bytes) << SCI_LANE_ROOM_SHIFT;
    return atomic_compare_exchange_strong_explicit(&lane->state, &state, state + more_room + 1,
                                                   memory_order_release, memory_order_relaxed);
}

/* Returns the thread's lane for a profile, or NULL if it has none yet. */
SCI_INLINE struct sci_heap_lane *sci_find_heap_lane(struct sci_thread *self, sc_heap_profile *heap)
{
    /* Relaxed throughout: a lane was linked by this thread, or by one that is gone. */
    void *accounts = atomic_load_explicit(SCI_ATOMIC(heap->accounts), memory_order_relaxed);
    struct sci_heap_lane *lane = atomic_load_explicit(&self->heap_lanes, memory_order_relaxed);
    while (SCI_LIKELY(lane) &&
           SCI_UNLIKELY(atomic_load_explicit(&lane->accounts, memory_order_relaxed) != accounts))
        lane = atomic_load_explicit(&lane->sibling, memory_order_relaxed);
    return lane;
}

SCI_INLINE bool sci_log_heap_change(sc_heap_profile *heap, enum sci_heap_side side,
                                    const sc_heap_block *block)
{
    struct sci_thread *self = sci_thread_cached();
    struct sci_heap_lane *lane = SCI_LIKELY(self) ? sci_find_heap_lane(self, heap) : NULL;
    if (SCI_UNLIKELY(!lane) || !sci_try_mark_in_use(&lane->user, self))
        return false;
    bool is_logged = sci_append_to_lane(lane, side, block);
    sci_unmark_in_use(&lane->user);
    return is_logged;
}

/* Fails as sci_heap_apply_change does. */
SCI_INLINE bool sci_heap_count(sc_heap_profile *heap, enum sci_heap_side side,
                               const sc_heap_block *block)
{
    return SCI_LIKELY(sci_log_heap_change(heap, side, block)) ||
           sci_heap_apply_change(heap, side, block->weight, block);
}

#endif
