/* A thread's records of the mutexes that it holds, oldest first.
 *
 * A signal handler may read them, and add and remove its own, between any two instructions. So a
 * record counts only while its `mutex` is set, and that is set last and cleared first. Records from
 * `held_count` up are clear. A record exists from before its mutex is taken until after it is
 * released, so it keeps copies of all that a check needs.
 *
 * `forbidden` covers the types of the record's table that it, or any record below it, forbids. One
 * bit of the top record thus clears a new lock. A set bit only means that a full check is needed.
 */
#ifndef SCI_MUTEX_HELD_H
#define SCI_MUTEX_HELD_H

#include "process/thread.h"

#include <sancommon/mutex.h>

_Static_assert(SCI_MAX_HELD_LOCKS == SC_MAX_HELD_LOCKS, "the documented limit is the real one");

/* Bits of a record's `mode`. */
enum {
    SCI_HELD_SHARED = 1,
    SCI_HELD_BY_FORK_HOOK = 2, /* The fork hook took the mutex, and will release it. */
    SCI_HELD_WATCHED =
        4 /* A race detector must hear of the release, which only the full path does. */
};

SCI_INLINE void sci_fill_held(struct sci_held_lock *record, struct sci_held_lock lock)
{
    atomic_signal_fence(memory_order_seq_cst);
    record->table = lock.table;
    record->place = lock.place;
    record->forbidden = lock.forbidden;
    record->type = lock.type;
    record->mode = lock.mode;
    atomic_signal_fence(memory_order_seq_cst);
    record->mutex = lock.mutex;
    atomic_signal_fence(memory_order_seq_cst);
}

SCI_INLINE void sci_push_held(struct sci_thread *self, uint32_t count, struct sci_held_lock lock)
{
    self->locals.held_count = count + 1;
    sci_fill_held(&self->held[count], lock);
}

SCI_INLINE void sci_pop_held(struct sci_thread *self, uint32_t count)
{
    atomic_signal_fence(memory_order_seq_cst);
    self->held[count - 1].mutex = NULL;
    atomic_signal_fence(memory_order_seq_cst);
    self->locals.held_count = count - 1;
}

/* Returns the newest record of `mutex`, or NULL. */
struct sci_held_lock *sci_find_held(struct sci_thread *self, const sc_mutex *mutex);
/* Returns the first record, or NULL. */
const struct sci_held_lock *sci_oldest_held(const struct sci_thread *self);
/* Removes a record and closes the gap. */
void sci_remove_held(struct sci_thread *self, struct sci_held_lock *record);
/* Returns `forbidden` for a record of `table` and `type` that lies on `count` others. */
uint64_t sci_forbidden_on_top(const struct sci_thread *self, uint32_t count,
                              const sc_lock_table *table, unsigned type);

/* The mutexes now held with no record, by threads that had no memory for one. */
extern SCI_HIDDEN _Atomic size_t sci_unrecorded_holds;

#endif
