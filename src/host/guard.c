/* The public face of the re-entry guard, and the stop that waits for a thread to leave it. */
#include "host/guard.h"

#include <sancommon/guard.h>

static void (*_Atomic deferred_stop)(void);

bool sci_guard_defer(struct sci_guard *guard, void (*stop)(void))
{
    deferred_stop = stop;
    guard->owes_stop = guard->is_entered;
    return guard->owes_stop;
}

void sci_guard_run_deferred(struct sci_guard *guard)
{
    guard->owes_stop = false;
    deferred_stop();
}

bool sc_guard_enter(void)
{
    struct sci_thread *self = sci_thread_self();
    return self && sci_guard_enter(sci_guard_of(self));
}

void sc_guard_leave(void)
{
    struct sci_thread *self = sci_thread_self();
    if (self)
        sci_guard_leave(sci_guard_of(self));
}
