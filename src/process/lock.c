/* A futex lock whose word is its owner, so taking it and owning it are one step.
 * A sleeper sets `contended` and then reads `owner`; a release does the reverse. All four are
 * sequentially consistent, so one side sees the other. A woken thread sets `contended` again. */
#include "process/lock.h"

#include "platform/cpu.h"
#include "process/fork.h"
#include "process/thread.h"

/* Marks an owner that had no memory for a state, and goes by its OS id. */
#define STATELESS_OWNER (UINT64_C(1) << 63)

enum { LOCK_SPINS = 40, LONGEST_LOCK_NAP_MS = 128 };

static bool replace_owner(struct sci_lock *lock, uint64_t *owner, uint64_t self)
{
    if (!atomic_compare_exchange_strong(&lock->owner, owner, self))
        return false;
    sci_race_acquire(lock);
    return true;
}

static bool lock_owner_is_gone(uint64_t owner)
{
    sci_fork_catch_up();
    return owner & STATELESS_OWNER ? sci_os_thread_is_gone(owner & ~STATELESS_OWNER)
                                   : sci_thread_serial_is_gone(owner);
}

SCI_COLD static enum sci_lock_result wait_for_lock(struct sci_lock *lock, uint64_t self,
                                                   uint32_t timeout_ms)
{
    /* Relaxed: only a hint that the exchange may succeed. */
    for (unsigned spin = 0; spin < LOCK_SPINS; spin++) {
        sci_cpu_relax();
        if (!atomic_load_explicit(&lock->owner, memory_order_relaxed) &&
            replace_owner(lock, &(uint64_t){0}, self))
            return SCI_LOCK_TAKEN;
    }
    uint64_t last_owner = 0;
    for (uint32_t nap_ms = 1;; nap_ms = SCI_MIN(2 * nap_ms, LONGEST_LOCK_NAP_MS)) {
        uint64_t owner = 0;
        atomic_store(&lock->contended, 1);
        if (replace_owner(lock, &owner, self))
            return SCI_LOCK_TAKEN;
        bool stuck = owner == last_owner || timeout_ms == 0;
        if (stuck && lock_owner_is_gone(owner) && replace_owner(lock, &owner, self)) {
            atomic_store(&lock->lent, 0);
            return SCI_LOCK_ORPHANED;
        }
        if (timeout_ms == 0)
            return SCI_LOCK_TIMED_OUT;
        if (stuck && timeout_ms != SCI_FOREVER)
            timeout_ms -= SCI_MIN(timeout_ms, nap_ms);
        last_owner = owner;
        sci_os_wait(&lock->contended, 1, nap_ms * 1000);
    }
}

enum sci_lock_result sci_lock_acquire_within(struct sci_lock *lock, uint32_t timeout_ms)
{
    struct sci_thread *thread = sci_thread_self();
    /* Relaxed: the thread reads its own store. */
    uint64_t self = thread ? atomic_load_explicit(&thread->serial, memory_order_relaxed)
                           : STATELESS_OWNER | sci_os_thread_id();
    uint64_t owner = 0;
    if (SCI_LIKELY(replace_owner(lock, &owner, self)))
        return SCI_LOCK_TAKEN;
    if (owner != self && !(owner & STATELESS_OWNER && owner << 1 == sci_os_thread_id() << 1))
        return wait_for_lock(lock, self, timeout_ms);
    sci_fork_catch_up();
    return atomic_exchange(&lock->lent, 0) ? SCI_LOCK_BORROWED : SCI_LOCK_REENTERED;
}

enum sci_lock_result sci_lock_acquire(struct sci_lock *lock)
{
    return sci_lock_acquire_within(lock, SCI_FOREVER);
}

void sci_lock_release(struct sci_lock *lock, enum sci_lock_result result)
{
    if (result == SCI_LOCK_BORROWED)
        atomic_store(&lock->lent, 1);
    if (result == SCI_LOCK_TAKEN || result == SCI_LOCK_ORPHANED)
        sci_lock_give_back(lock);
}

void sci_lock_before_fork(struct sci_lock *lock)
{
    if (sci_lock_acquire(lock) != SCI_LOCK_REENTERED)
        atomic_store(&lock->lent, 1);
}

void sci_lock_after_fork(struct sci_lock *lock)
{
    if (atomic_exchange(&lock->lent, 0))
        sci_lock_release(lock, SCI_LOCK_TAKEN);
}
