/* The library's own lock. It knows its owner, so that no call waits for its own thread, nor for a
 * thread that has ended or that a fork left behind. It works zeroed, and must outlive every call on
 * it. */
#ifndef SCI_PROCESS_LOCK_H
#define SCI_PROCESS_LOCK_H

#include "base/base.h"
#include "platform/os.h"

struct sci_lock {
    _Atomic uint64_t owner;
    _Atomic uint32_t contended;
    _Atomic uint32_t lent; /* 1 while a fork hook holds it and its data is whole. */
};

enum sci_lock_result {
    /* The caller holds the lock, and hands this result to sci_lock_release. */
    SCI_LOCK_TAKEN,
    SCI_LOCK_BORROWED, /* From this thread's fork hook. */
    SCI_LOCK_ORPHANED, /* From a thread that is gone: the data may be half changed. */
    /* The caller did not get the lock. sci_lock_release does nothing with these. */
    SCI_LOCK_REENTERED, /* This thread holds it, further up the stack. */
    SCI_LOCK_TIMED_OUT
};

enum sci_lock_result sci_lock_acquire(struct sci_lock *lock);
/* Gives up after about `timeout_ms`. With 0 it never waits. */
enum sci_lock_result sci_lock_acquire_within(struct sci_lock *lock, uint32_t timeout_ms);
void sci_lock_release(struct sci_lock *lock, enum sci_lock_result result);

/* The uncontended halves of the above, for hot paths. `owner` is the calling thread's serial. */
static inline bool sci_lock_try_take(struct sci_lock *lock, uint64_t owner)
{
    if (!atomic_compare_exchange_strong(&lock->owner, &(uint64_t){0}, owner))
        return false;
    sci_race_acquire(lock);
    return true;
}

/* The same, but a thread that is alone uses no locked instruction. */
SCI_INLINE bool sci_lock_try_take_quickly(struct sci_lock *lock, uint64_t owner)
{
    if (!sci_thread_is_alone())
        return sci_lock_try_take(lock, owner);
    /* Relaxed: the thread reads its own stores, and the next thread starts after them.
     * A handler that comes between the two leaves the lock free again. */
    if (atomic_load_explicit(&lock->owner, memory_order_relaxed))
        return false;
    atomic_store_explicit(&lock->owner, owner, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
    return true;
}

static inline void sci_lock_give_back(struct sci_lock *lock)
{
    sci_race_release(lock);
    atomic_store(&lock->owner, 0);
    if (atomic_load(&lock->contended) && atomic_exchange(&lock->contended, 0))
        sci_os_wake(&lock->contended, false);
}

/* Gives it back with no fence, for the hottest paths. It can miss a waiter that arrives within the
 * time that one store takes to land. That waiter gets the lock at the next release, or after its
 * nap. */
static inline void sci_lock_give_back_quickly(struct sci_lock *lock)
{
    sci_race_release(lock);
    /* Release: pairs with the exchange that next takes the lock. */
    atomic_store_explicit(&lock->owner, 0, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst);
    if (atomic_load(&lock->contended) && atomic_exchange(&lock->contended, 0))
        sci_os_wake(&lock->contended, false);
}

/* For fork hooks: takes the lock, but lets the forking thread's own calls pass through it. */
void sci_lock_before_fork(struct sci_lock *lock);
void sci_lock_after_fork(struct sci_lock *lock);

#endif
