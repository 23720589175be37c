/* Holds a lock across fork, and lends it to the forking thread meanwhile. */
#include "base/lock.h"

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
