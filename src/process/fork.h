/* Carries the library across fork, by running the hooks in process/hooks.h. */
#ifndef SCI_PROCESS_FORK_H
#define SCI_PROCESS_FORK_H

#include "process/hooks.h"

/* Has libc call the sc_fork_ functions. Only the first call does anything. */
void sci_watch_fork(void);

/* A host's fork handler may call the library in the child before our own handler has run. Slow
 * paths that could wait for another thread call this first, to run the `reset_child` hooks early.
 */
void sci_fork_catch_up(void);

/* For the forking thread, between its hooks: true if it is now in the child. */
bool sci_fork_is_in_child(void);

#endif
