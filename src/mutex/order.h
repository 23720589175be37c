/* The rules of the lock order: the full check of one call against all that a thread holds. */
#ifndef SCI_MUTEX_ORDER_H
#define SCI_MUTEX_ORDER_H

#include "mutex/held.h"

/* Sets the hooks through which the checker hears of forks, of threads' ends and of waits for the
 * library's own locks. Cheap to call again. */
void sci_start_lock_checker(void);

/* Closes the mutex's table if need be, and returns what keeps the mutex from being used at all. */
sc_violation_kind sci_mutex_fault(const struct sci_held_lock *wanted);

/* Returns what forbids waiting for `wanted` while `held` is held, if they are two mutexes. */
sc_violation_kind sci_order_fault(const struct sci_held_lock *held,
                                  const struct sci_held_lock *wanted);

/* Returns only if the thread may wait for the mutex, once it has given up `released`. That and
 * `self` may be NULL. */
void sci_check_wait(struct sci_thread *self, const struct sci_held_lock *wanted,
                    const struct sci_held_lock *released);

/* The acquisitions that went unchecked, for want of memory. */
extern SCI_HIDDEN _Atomic size_t sci_unchecked_locks;

#endif
