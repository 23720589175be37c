/* Runs an initializer once, under the library's lock, which survives re-entry and fork. */
#include <sancommon/once.h>

#include "mutex/order.h"
#include "process/lock.h"

_Static_assert(sizeof(struct sci_lock) == sizeof((sc_once_flag *)0)->lock, "the flag holds a lock");

SCI_INLINE bool once_is_done(sc_once_flag *flag)
{
    /* Acquire: pairs with the store in run_initializer, so the initializer's work is visible. */
    return atomic_load_explicit(SCI_ATOMIC(flag->done), memory_order_acquire);
}

/* Not inlined, so that a call which finds the work done saves no registers. */
SCI_NOINLINE static sc_status run_initializer(sc_once_flag *flag, void (*initialize)(void *context),
                                              void *context)
{
    if (once_is_done(flag)) {
        sci_race_acquire(&flag->done);
        return SC_OK;
    }
    sci_start_lock_checker();
    struct sci_lock *lock = (struct sci_lock *)flag->lock;
    enum sci_lock_result taken = sci_lock_acquire(lock, SCI_RANK_ONCE);
    if (!sci_lock_was_acquired(taken))
        return SC_REENTERED;
    if (!once_is_done(flag)) {
        initialize(context);
        sci_race_release(&flag->done);
        atomic_store_explicit(SCI_ATOMIC(flag->done), 1, memory_order_release);
    }
    sci_lock_retire(lock);
    sci_lock_release(lock, taken);
    return SC_OK;
}

sc_status sc_once(sc_once_flag *flag, void (*initialize)(void *context), void *context)
{
    if (SCI_LIKELY(once_is_done(flag) && !sci_race_detector_is_blind()))
        return SC_OK;
    return run_initializer(flag, initialize, context);
}
