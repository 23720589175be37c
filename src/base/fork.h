/* The order in which components prepare for fork.
 * A component that is linked defines its pointer below; see SCI_OPTIONAL. */
#ifndef SCI_BASE_FORK_H
#define SCI_BASE_FORK_H

#include "base/base.h"

/* Any member may be NULL. */
struct sci_fork_hooks {
    /* Takes the component's locks. Only locks that never span user code may be taken. */
    void (*before)(void);
    /* In the child only, before `after`: forgets the threads that were left behind. It may run on
     * a new thread, so it acts for sci_fork_survivor, and waits for no lock. */
    void (*forget_others)(void);
    /* In both processes, in reverse order: releases the locks. */
    void (*after)(void);
};

extern SCI_HIDDEN const struct sci_fork_hooks *sci_fork_enrolled_mutexes;
extern SCI_HIDDEN const struct sci_fork_hooks *sci_fork_logs;
extern SCI_HIDDEN const struct sci_fork_hooks *sci_fork_signals;
extern SCI_HIDDEN const struct sci_fork_hooks *sci_fork_registries;
extern SCI_HIDDEN const struct sci_fork_hooks *sci_fork_jit;
extern SCI_HIDDEN const struct sci_fork_hooks *sci_fork_modules;
extern SCI_HIDDEN const struct sci_fork_hooks *sci_fork_mutex_queues;

/* A host's fork handler may call the library in the child before our own handler has run. Slow
 * paths that could wait for another thread call this first, to run `forget_others` early. */
void sci_fork_catch_up(void);

#endif
