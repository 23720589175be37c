/* A thread's records of the mutexes that it holds. They form a ring, so that the newest and the
 * oldest can both be removed without moving the others.
 *
 * A signal handler may read them, and add and remove its own, between any two instructions. So a
 * record counts only while its `mutex` is set, which is set last and cleared first, and the ring's
 * extent is one word, which a handler leaves as it found it. A record exists from before its mutex
 * is taken until after it is released, so it keeps copies of all that a check needs. */
#ifndef SCI_MUTEX_HELD_H
#define SCI_MUTEX_HELD_H

#include "process/thread.h"

#include <sancommon/mutex.h>

/* Bits of a record's `mode`. */
enum {
    SCI_HELD_SHARED = 1,
    /* A try-lock took it, so the order may not allow it under the older records. Any other record
     * is allowed under them all, and so is whatever is allowed under it: the order is transitive.
     */
    SCI_HELD_UNORDERED = 2,
    SCI_HELD_BY_FORK_HOOK = 4 /* The fork hook took the mutex, and will release it. */
};

struct sci_held_lock {
    sc_mutex *mutex;
    sc_lock_table *table;
    uintptr_t place;
    uint32_t type;
    uint32_t mode;
};

/* The number of records in its low half, and the slot of the newest in its high half. It is 0 when
 * there are none, and the first record goes in slot 0. */
typedef uint32_t sci_held_extent;

struct sci_holds {
    sci_held_extent extent;
    bool is_in_lock_handler;
    uint16_t spins_to_skip, spin_penalty; /* See cond.c. */
    struct sci_held_lock slots[SC_MAX_HELD_LOCKS];
};

SCI_DEFINE_THREAD_PART(mutex, struct sci_holds, sci_holds_of)

SCI_INLINE sci_held_extent sci_make_extent(uint32_t count, uint32_t newest_slot)
{
    return count | newest_slot << 16;
}

SCI_INLINE uint32_t sci_extent_count(sci_held_extent extent)
{
    return extent & 0xffff;
}

/* Returns the slot of the record that has `depth` newer ones. */
SCI_INLINE uint32_t sci_extent_slot(sci_held_extent extent, uint32_t depth)
{
    uint32_t newest = extent >> 16;
    return newest >= depth ? newest - depth : newest + SC_MAX_HELD_LOCKS - depth;
}

SCI_INLINE void sci_fill_held(struct sci_held_lock *record, struct sci_held_lock lock)
{
    atomic_signal_fence(memory_order_seq_cst);
    record->table = lock.table;
    record->place = lock.place;
    record->type = lock.type;
    record->mode = lock.mode;
    atomic_signal_fence(memory_order_seq_cst);
    record->mutex = lock.mutex;
    atomic_signal_fence(memory_order_seq_cst);
}

/* Clears a record, and leaves the ring with `extent`. */
SCI_INLINE void sci_clear_held(struct sci_holds *holds, struct sci_held_lock *record,
                               sci_held_extent extent)
{
    atomic_signal_fence(memory_order_seq_cst);
    record->mutex = NULL;
    atomic_signal_fence(memory_order_seq_cst);
    holds->extent = extent;
}

/* `extent` is the ring's, and leaves room. */
SCI_INLINE struct sci_held_lock *sci_push_held(struct sci_holds *holds, sci_held_extent extent,
                                               struct sci_held_lock lock)
{
    uint32_t newest = sci_extent_slot(extent, 0);
    uint32_t slot = extent == 0 || newest == SC_MAX_HELD_LOCKS - 1 ? 0 : newest + 1;
    holds->extent = sci_make_extent(sci_extent_count(extent) + 1, slot);
    sci_fill_held(&holds->slots[slot], lock);
    return &holds->slots[slot];
}

SCI_INLINE void sci_pop_held(struct sci_holds *holds, sci_held_extent extent)
{
    uint32_t left = sci_extent_count(extent) - 1;
    sci_clear_held(holds, &holds->slots[sci_extent_slot(extent, 0)],
                   left ? sci_make_extent(left, sci_extent_slot(extent, 1)) : 0);
}

/* These take a thread that may be NULL, and then holds nothing. */

/* Returns the record that follows `record` from the oldest to the newest, or NULL. Start at NULL.
 */
struct sci_held_lock *sci_next_held(struct sci_thread *self, const struct sci_held_lock *record);
/* Returns the newest record of `mutex`, or NULL. */
struct sci_held_lock *sci_find_held(struct sci_thread *self, const sc_mutex *mutex);
uint32_t sci_held_count(struct sci_thread *self);

/* Removes any record, and closes the gap. */
void sci_remove_held(struct sci_holds *holds, struct sci_held_lock *record);

/* Describes a call on `mutex` as a record. */
SCI_INLINE struct sci_held_lock sci_describe_call(const sc_mutex *mutex, bool shared,
                                                  uintptr_t place)
{
    return (struct sci_held_lock){.mutex = (sc_mutex *)mutex,
                                  .table = mutex->table,
                                  .place = place,
                                  .type = mutex->type,
                                  .mode = shared ? SCI_HELD_SHARED : 0};
}

#endif
