/* What the condition variable and the C++ wrappers need of the mutex. */
#ifndef SCI_MUTEX_MUTEX_H
#define SCI_MUTEX_MUTEX_H

#include "mutex/held.h"

/* These do what the public calls do, for a call that returns to `place`. They are the full
 * paths. Without `waits`, the first is a try-lock. */
bool sci_mutex_lock_at(sc_mutex *mutex, bool shared, bool waits, uintptr_t place);
void sci_mutex_unlock_at(sc_mutex *mutex, bool shared, uintptr_t place);

#endif
