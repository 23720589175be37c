/* The mutex without its checks: one word of state, on which waiters sleep.
 *
 * WRITER    Set by the exchange that takes the mutex alone, and cleared by the release.
 * READERS   Counts those that share it. Never more than 0 while WRITER is set.
 * SLEEPERS  Asks the next release to wake one thread. A waiter sets it before it sleeps. Whoever
 *           clears it wakes a sleeper, and that one sets it again or wakes the next. To set it
 *           needlessly costs one system call. To lose it delays the sleepers until their naps end.
 * CLAIM     Not 0 while a waiter that has lost too often asks the others to leave the mutex to it.
 *           The claimant changes the number each time that it looks, to show that it is running,
 *           and clears it when it takes the mutex. So does a waiter that has seen the number stand
 *           still. To lose or ignore a claim harms only fairness.
 *
 * A writer that sees no waiter releases with a plain store, which saves a locked instruction. That
 * store wipes a bit which was set just after the writer looked. The kernel then finds the word
 * changed and does not put the waiter to sleep, unless the writer was interrupted between the two
 * instructions. For that case every sleep has a time limit. A claimant sleeps on another word, so
 * its first limit is short.
 *
 * A release never touches the mutex after the store that frees it, so the next owner may free its
 * memory. Waking uses only the address. */
#ifndef SCI_MUTEX_STATE_H
#define SCI_MUTEX_STATE_H

#include "base/base.h"
#include "platform/os.h"

#include <sancommon/mutex.h>

#define SCI_WRITER UINT32_C(0x1)
#define SCI_SLEEPERS UINT32_C(0x2)
#define SCI_CLAIM UINT32_C(0x3fc)
#define SCI_CLAIM_STEP UINT32_C(0x4)
#define SCI_READERS UINT32_C(0xfffffc00) /* Linux has at most 2^22 threads. */
#define SCI_READER UINT32_C(0x400)

/* Relaxed: what follows is an exchange, or a store by the owner. */
SCI_INLINE uint32_t sci_mutex_state(const sc_mutex *mutex)
{
    return atomic_load_explicit((const _Atomic uint32_t *)&mutex->state, memory_order_relaxed);
}

/* Acquires from the release of every earlier holder. On failure it updates *state. */
SCI_INLINE bool sci_change_mutex_state(sc_mutex *mutex, uint32_t *state, uint32_t changed)
{
    return atomic_compare_exchange_strong(SCI_ATOMIC(mutex->state), state, changed);
}

/* Takes the mutex if no holder is in the way and no thread waits. */
SCI_INLINE bool sci_take_uncontended(sc_mutex *mutex, bool shared)
{
    uint32_t state = 0;
    while (!sci_change_mutex_state(mutex, &state, state + (shared ? SCI_READER : SCI_WRITER)))
        if (!shared || state & ~SCI_READERS)
            return false;
    return true;
}

/* Takes the mutex if no holder is in the way, even past a claim: the claimant may have stopped. */
bool sci_try_mutex(sc_mutex *mutex, bool shared);

/* Tries for a short while, without sleeping. */
bool sci_spin_for_mutex(sc_mutex *mutex, bool shared);

/* Waits until it has taken the mutex. Returns false, after a while, only if the calling thread has
 * stopped the others. Unless `signals` is NULL the caller has blocked signals, and this restores
 * that mask only while it sleeps. */
bool sci_wait_for_mutex(sc_mutex *mutex, bool shared, const sci_signal_mask *signals);

/* Ends a writer's hold, and leaves `readers` in its place. Returns whom to wake. */
SCI_INLINE uint32_t sci_replace_writer(sc_mutex *mutex, uint32_t readers)
{
    uint32_t state = sci_mutex_state(mutex);
    while (!sci_change_mutex_state(mutex, &state, (state & SCI_CLAIM) | readers))
        continue;
    return state - SCI_WRITER;
}

/* The first half of a release. Returns whom to wake: the bits SLEEPERS and CLAIM, or 0. */
SCI_INLINE uint32_t sci_let_go_of_mutex(sc_mutex *mutex, bool shared)
{
    if (shared) {
        uint32_t state = atomic_fetch_sub(SCI_ATOMIC(mutex->state), SCI_READER) - SCI_READER;
        return state & SCI_READERS ? 0 : state;
    }
    if (SCI_UNLIKELY(sci_mutex_state(mutex) != SCI_WRITER))
        return sci_replace_writer(mutex, 0);
    /* Release: pairs with sci_change_mutex_state. */
    atomic_store_explicit(SCI_ATOMIC(mutex->state), 0, memory_order_release);
    return 0;
}

/* The second half. */
void sci_wake_mutex_waiters(sc_mutex *mutex, uint32_t waiting);

#endif
