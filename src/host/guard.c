/* The re-entry guard. Only a thread and its own signal handlers touch its flag, and a handler
 * leaves the flag as it found it, so a test followed by a store is enough. */
#include <sancommon/guard.h>

#include "process/thread.h"

bool sc_guard_enter(void)
{
    struct sci_thread *self = sci_thread_self();
    if (!self || self->locals.is_guarded)
        return false;
    self->locals.is_guarded = true;
    /* Pairs with a handler's test above: guarded code must not move before the store. */
    atomic_signal_fence(memory_order_seq_cst);
    return true;
}

void sc_guard_leave(void)
{
    struct sci_thread *self = sci_thread_self();
    /* Likewise, guarded code must not move after the store. */
    atomic_signal_fence(memory_order_seq_cst);
    if (self)
        self->locals.is_guarded = false;
}
