/* The re-entry guard. Only a thread and its own signal handlers touch its flags, and a handler
 * leaves `is_entered` as it found it, so a test followed by a store is enough. */
#ifndef SCI_HOST_GUARD_H
#define SCI_HOST_GUARD_H

#include "process/thread.h"

struct sci_guard {
    bool is_entered;
    bool owes_stop; /* The stop handler met the thread inside, and let it go on. */
    /* What sci_signal_setup was when the thread was last prepared for signals. It is here since the
     * allocation hooks read it on each call. */
    uint32_t signal_setup;
};

SCI_DEFINE_THREAD_PART(guard, struct sci_guard, sci_guard_of)

/* For the handler that stops a thread. If the code that it interrupted is inside the guard, this
 * returns true, and that code calls `stop`, which is always the same, as it leaves. */
bool sci_guard_defer(struct sci_guard *guard, void (*stop)(void));
void sci_guard_run_deferred(struct sci_guard *guard);

SCI_INLINE bool sci_guard_enter(struct sci_guard *guard)
{
    return sci_try_mark_busy(&guard->is_entered);
}

SCI_INLINE void sci_guard_leave(struct sci_guard *guard)
{
    sci_unmark_busy(&guard->is_entered);
    /* A handler may defer a stop until that store, so the test must come after it. */
    atomic_signal_fence(memory_order_seq_cst);
    if (SCI_UNLIKELY(guard->owes_stop))
        sci_guard_run_deferred(guard);
}

#endif
