/* Checks the order of the library's locks that cover user code, which no table declares. */
#ifndef SCI_MUTEX_NESTING_H
#define SCI_MUTEX_NESTING_H

#include "mutex/held.h"
#include "process/lock.h"

/* The thread is about to wait for a mutex, or for one of those locks. These remember what it holds
 * meanwhile, and report a violation if that closes a cycle. */
void sci_check_mutex_nesting(struct sci_thread *self, const struct sci_held_lock *wanted);
void sci_check_lock_nesting(struct sci_thread *self, struct sci_lock_record wanted);

/* Forgets all about the library's lock with this id. */
void sci_forget_nestings(uint32_t id);

#endif
