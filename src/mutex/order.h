/* The full check of one call against every lock that a thread holds. */
#ifndef SCI_MUTEX_ORDER_H
#define SCI_MUTEX_ORDER_H

#include "mutex/held.h"

/* Describes a call on `mutex` as a record, with `forbidden` left 0. */
struct sci_held_lock sci_describe_call(const sc_mutex *mutex, bool shared, uintptr_t place);

/* Closes the mutex's table if need be, and returns what keeps the mutex from being used at all. */
sc_violation_kind sci_mutex_fault(const struct sci_held_lock *wanted);

/* Returns only if the thread may take the mutex. `self` may be NULL. */
void sci_check_acquisition(struct sci_thread *self, const struct sci_held_lock *wanted, bool waits);

#endif
