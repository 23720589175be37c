/* The mutex without its checks.
 *
 * `holders` is 0, SCI_WRITER, or a count of SCI_READERs. Nobody but the writer changes it while a
 * writer holds it, so a writer releases it with a plain store. `tag` is the type, plus SCI_RESERVED
 * while the first waiter has lost too often and newcomers must queue behind it.
 *
 * All else about waiters is in the process-wide queues, so a release never touches the mutex after
 * the store that frees it. queue.c explains why no waiter is left asleep. */
#ifndef SCI_MUTEX_EXCLUSION_H
#define SCI_MUTEX_EXCLUSION_H

#include "base/base.h"
#include "platform/os.h"

#include <sancommon/mutex.h>

enum { SCI_WRITER = 1, SCI_READER = 2 };
#define SCI_RESERVED UINT32_C(0x80000000)

enum { SCI_QUEUE_BITS = 8, SCI_QUEUES = 1 << SCI_QUEUE_BITS };

/* For each queue: 0, or not if a waiter there asks to be woken by its mutex's next release. */
extern SCI_HIDDEN _Atomic uintptr_t sci_wake_requests[SCI_QUEUES];

/* Waits until it has taken the mutex. */
void sci_wait_for_mutex(sc_mutex *mutex, bool shared);
/* The same with signals blocked. It lets in those of `signals` only while it holds nothing. */
void sci_queue_for_mutex(sc_mutex *mutex, bool shared, sci_signal_mask signals);
/* Tries for a short while, without sleeping. */
bool sci_spin_for_mutex(sc_mutex *mutex, bool shared);
/* Wakes the first waiter if it asked for that. It uses only the address. */
void sci_wake_waiter(uintptr_t mutex_address);
/* True if its queue is not empty. */
bool sci_mutex_may_have_waiters(const sc_mutex *mutex);
/* False if SCI_RESERVED was set by a thread that a fork left behind. It then clears that. */
bool sci_reservation_stands(sc_mutex *mutex);

static inline size_t sci_queue_index(uintptr_t mutex_address)
{
    return sci_hash_index(mutex_address, SCI_QUEUE_BITS);
}

/* Relaxed: the type never changes, and SCI_RESERVED is only about fairness. */
static inline uint32_t sci_mutex_tag(const sc_mutex *mutex)
{
    return atomic_load_explicit((const _Atomic uint32_t *)&mutex->tag, memory_order_relaxed);
}

static inline unsigned sci_mutex_type(const sc_mutex *mutex)
{
    return sci_mutex_tag(mutex) & ~SCI_RESERVED;
}

/* Relaxed: only a hint for the exchange that follows. */
static inline uint32_t sci_mutex_holders(sc_mutex *mutex)
{
    return atomic_load_explicit(SCI_ATOMIC(mutex->holders), memory_order_relaxed);
}

/* Takes the mutex if that needs no wait, whether or not it is reserved. */
SCI_INLINE bool sci_take_mutex(sc_mutex *mutex, bool shared)
{
    uint32_t holders = 0;
    /* Acquires from sci_let_go_of_mutex. Sequentially consistent, on failure too,
     * so that it cannot come before a waiter's request to be woken. */
    while (!atomic_compare_exchange_strong(SCI_ATOMIC(mutex->holders), &holders,
                                           shared ? holders + SCI_READER : SCI_WRITER))
        if (!shared || holders == SCI_WRITER)
            return false;
    return true;
}

/* The first half of a release. Returns true if the mutex is now free. */
SCI_INLINE bool sci_let_go_of_mutex(sc_mutex *mutex, bool shared)
{
    if (shared)
        return atomic_fetch_sub(SCI_ATOMIC(mutex->holders), SCI_READER) == SCI_READER;
    /* Release: pairs with sci_take_mutex. */
    atomic_store_explicit(SCI_ATOMIC(mutex->holders), 0, memory_order_release);
    return true;
}

/* The second half. The CPU may run this load before a writer's store; the waiter allows for it. */
SCI_INLINE void sci_wake_if_asked(uintptr_t mutex_address)
{
    atomic_signal_fence(memory_order_seq_cst);
    if (SCI_UNLIKELY(atomic_load(&sci_wake_requests[sci_queue_index(mutex_address)])))
        sci_wake_waiter(mutex_address);
}

#endif
