/* A thread's records of the mutexes that it holds, oldest first. The newest and the oldest can be
 * removed without moving the others.
 *
 * A signal handler may read them, and add and remove its own, between any two instructions. So a
 * record counts only while its `mutex` is set, which is set last and cleared first, and their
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
    SCI_HELD_BY_FORK_HOOK = 4, /* The fork hook took the mutex, and will release it. */
    SCI_HELD_WATCHED = 8       /* A race detector must hear of the release, on the full path. */
};

struct sci_held_lock {
    sc_mutex *mutex;
    sc_lock_table *table;
    uintptr_t place;
    uint32_t type;
    uint32_t mode;
};

/* Removing the oldest record leaves a gap. Once it is this long, the rest move down. */
enum { SCI_LONGEST_HELD_GAP = 16 };

/* Where the records end, in its low half, and where they start, in its high half. Both are offsets
 * in bytes, which spares the short paths a shift. It is 0 when there are none. */
typedef uint32_t sci_held_extent;

enum {
    SCI_EXTENT_END_STEP = sizeof(struct sci_held_lock),
    SCI_EXTENT_START_STEP = sizeof(struct sci_held_lock) << 16
};

struct sci_holds {
    sci_held_extent extent;
    bool is_in_lock_handler;
    uint16_t spins_to_skip, spin_penalty; /* See cond.c. */
    struct sci_held_lock slots[SC_MAX_HELD_LOCKS + SCI_LONGEST_HELD_GAP];
};

SCI_DEFINE_THREAD_PART(mutex, struct sci_holds, sci_holds_of)

SCI_INLINE struct sci_held_lock *sci_held_start(struct sci_holds *holds, sci_held_extent extent)
{
    return (struct sci_held_lock *)((char *)holds->slots + (extent >> 16));
}

SCI_INLINE struct sci_held_lock *sci_held_end(struct sci_holds *holds, sci_held_extent extent)
{
    return (struct sci_held_lock *)((char *)holds->slots + (extent & 0xffff));
}

SCI_INLINE sci_held_extent sci_extent_without_newest(sci_held_extent extent)
{
    sci_held_extent rest = extent - SCI_EXTENT_END_STEP;
    return SCI_UNLIKELY(rest >> 16 == (rest & 0xffff)) ? 0 : rest;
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

/* Clears a record, and leaves the others with `extent`. */
SCI_INLINE void sci_clear_held(struct sci_holds *holds, struct sci_held_lock *record,
                               sci_held_extent extent)
{
    atomic_signal_fence(memory_order_seq_cst);
    record->mutex = NULL;
    atomic_signal_fence(memory_order_seq_cst);
    holds->extent = extent;
}

/* `extent` is the present one, and leaves room. */
SCI_INLINE struct sci_held_lock *sci_push_held(struct sci_holds *holds, sci_held_extent extent,
                                               struct sci_held_lock lock)
{
    holds->extent = extent + SCI_EXTENT_END_STEP;
    sci_fill_held(sci_held_end(holds, extent), lock);
    return sci_held_end(holds, extent);
}

/* These take a thread that may be NULL, and then holds nothing. */

/* Returns the record that follows `record` from the oldest to the newest, or NULL. Start at NULL.
 */
struct sci_held_lock *sci_next_held(struct sci_thread *self, const struct sci_held_lock *record);
/* Returns the newest record of `mutex`, or NULL. */
struct sci_held_lock *sci_find_held(struct sci_thread *self, const sc_mutex *mutex);
uint32_t sci_held_count(struct sci_thread *self);

bool sci_has_room_for_held(struct sci_thread *self);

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
