/* What locking needs to know of the mutexes that are enrolled for fork. */
#ifndef SCI_MUTEX_ENROL_H
#define SCI_MUTEX_ENROL_H

#include "mutex/held.h"

/* True if this thread's fork hook has taken the mutex. */
bool sci_fork_hook_holds(struct sci_thread *self, const sc_mutex *mutex);

/* How many mutexes all threads' fork hooks hold. */
extern SCI_HIDDEN _Atomic size_t sci_fork_hook_hold_count;

/* Relaxed: a thread cares only for the holds of its own hook. */
SCI_INLINE bool sci_fork_hook_may_hold(void)
{
    return atomic_load_explicit(&sci_fork_hook_hold_count, memory_order_relaxed) > 0;
}

/* Returns the enrolled mutex that follows `lock` in lock order, or NULL. Start at NULL. */
const struct sci_held_lock *sci_next_enrolled(const struct sci_held_lock *lock);

#endif
