/* What locking needs to know of the mutexes that are enrolled for fork. */
#ifndef SCI_MUTEX_ENROL_H
#define SCI_MUTEX_ENROL_H

#include "mutex/held.h"

/* True if this thread's fork hook has taken the mutex. See SCI_OPTIONAL. */
extern SCI_HIDDEN bool (*sci_fork_hook_holds)(struct sci_thread *self, const sc_mutex *mutex);

#endif
