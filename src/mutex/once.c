/* Runs an initializer once, under the library's lock, which survives re-entry and fork. */
#include <sancommon/once.h>

#include "mutex/order.h"
#include "process/lock.h"

_Static_assert(sizeof(struct sci_lock) == sizeof((sc_once_flag *)0)->lock, "the flag holds a lock");

/* The inline test in once.h knows only DONE. The other keeps every call coming here, where a race
 * detector that cannot see the library's atomics is told of the order. */
enum { ONCE_DONE = SC_INTERNAL_ONCE_DONE, ONCE_DONE_UNDER_RACE_DETECTOR };

static bool once_is_done(sc_once_flag *flag)
{
    /* Acquire: pairs with the store in sc_once, so the initializer's work is visible. */
    if (!atomic_load_explicit(SCI_ATOMIC(flag->done), memory_order_acquire))
        return false;
    sci_race_acquire(&flag->done);
    return true;
}

sc_status(sc_once)(sc_once_flag *flag, void (*initialize)(void *context), void *context)
{
    if (once_is_done(flag))
        return SC_OK;
    sci_start_lock_checker();
    struct sci_lock *lock = (struct sci_lock *)flag->lock;
    enum sci_lock_result taken = sci_lock_acquire(lock, SCI_RANK_ONCE);
    if (!sci_lock_was_acquired(taken))
        return SC_REENTERED;
    if (!once_is_done(flag)) {
        initialize(context);
        sci_race_release(&flag->done);
        uint32_t done = sci_race_detector_is_blind() ? ONCE_DONE_UNDER_RACE_DETECTOR : ONCE_DONE;
        /* Release: pairs with the load in once_is_done. */
        atomic_store_explicit(SCI_ATOMIC(flag->done), done, memory_order_release);
    }
    sci_lock_retire(lock);
    sci_lock_release(lock, taken);
    return SC_OK;
}
