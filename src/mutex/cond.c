/* The condition variable: a count of signals, on which waiters sleep.
 *
 * A waiter sets the low bit of `signals` while it holds the mutex, and waits for the word to
 * change. A signal that finds the bit set adds one, which clears it. If it finds the bit clear, the
 * word has changed for every waiter already, so a signal that nobody waits for writes nothing.
 * `sleepers` spares a signal its system call. A waiter adds to it before each sleep, and a signal
 * takes from it for each thread that it wakes. It may be too high, after a time limit or a fork,
 * which costs one needless call for each. It is never too low. A waiter changes nothing else, so
 * one that stops for ever holds up nobody. */
#include "mutex/mutex.h"
#include "mutex/order.h"
#include "mutex/state.h"
#include "platform/cpu.h"
#include "process/lock.h"

enum {
    COND_IS_AWAITED = 1,
    COND_SPINS = 512, /* About as long as it takes to wake a thread. */
    MOST_SKIPPED_SPINS = 256,
    MOST_SLEEPERS = 1 << 30
};

/* Where the signal comes from another CPU at once, a spin saves two system calls and two context
 * switches. Elsewhere it is wasted, so after each failure the thread skips twice as many. */
static bool spin_for_signal(struct sci_holds *own, sc_cond *cond, uint32_t seen)
{
    if (own->spins_to_skip > 0) {
        own->spins_to_skip--;
        return false;
    }
    for (unsigned spin = 0; spin < COND_SPINS; spin++, sci_cpu_relax()) {
        /* Relaxed: the mutex orders the data. */
        if (atomic_load_explicit(SCI_ATOMIC(cond->signals), memory_order_relaxed) != seen) {
            own->spin_penalty /= 2;
            return true;
        }
    }
    own->spin_penalty = (uint16_t)SCI_MIN(2 * own->spin_penalty + 1, MOST_SKIPPED_SPINS);
    own->spins_to_skip = own->spin_penalty;
    return false;
}

static bool sleep_for_signal(sc_cond *cond, uint32_t seen, uint64_t timeout_ns)
{
    uint64_t deadline_ns = UINT64_MAX;
    if (timeout_ns != UINT64_MAX &&
        __builtin_add_overflow(sci_os_monotonic_ns(), timeout_ns, &deadline_ns))
        deadline_ns = UINT64_MAX;
    while (atomic_load(SCI_ATOMIC(cond->signals)) == seen) {
        uint32_t left_us = sci_microseconds_until(deadline_ns);
        if (left_us == 0)
            return false;
        /* Sequentially consistent: a signal either sees this, or is seen by the kernel. */
        if (atomic_fetch_add(SCI_ATOMIC(cond->sleepers), 1) >= MOST_SLEEPERS)
            atomic_store(SCI_ATOMIC(cond->sleepers), MOST_SLEEPERS);
        sci_os_wait(SCI_ATOMIC(cond->signals), seen, left_us);
    }
    return true;
}

static bool wait_on_cond(sc_cond *cond, sc_mutex *mutex, uint64_t timeout_ns, uintptr_t place)
{
    struct sci_thread *self = sci_thread_self();
    const struct sci_held_lock *record = sci_find_held(self, mutex);
    bool shared = record ? record->mode & SCI_HELD_SHARED : sci_mutex_state(mutex) & SCI_READERS;
    if (record) {
        struct sci_held_lock relock = *record;
        relock.place = place;
        sci_check_wait(self, &relock, record);
    }
    uint32_t seen = atomic_fetch_or(SCI_ATOMIC(cond->signals), COND_IS_AWAITED) | COND_IS_AWAITED;
    sci_mutex_unlock_at(mutex, shared, place);
    bool was_signalled =
        timeout_ns > 0 && ((self && spin_for_signal(sci_holds_of(self), cond, seen)) ||
                           sleep_for_signal(cond, seen, timeout_ns));
    sci_mutex_lock_at(mutex, shared, true, place);
    return was_signalled;
}

SCI_NOINLINE void(sc_cond_wait)(sc_cond *cond, sc_mutex *mutex)
{
    wait_on_cond(cond, mutex, UINT64_MAX, SCI_CALLER());
}

SCI_NOINLINE bool(sc_cond_wait_for)(sc_cond *cond, sc_mutex *mutex, uint64_t timeout_ns)
{
    return wait_on_cond(cond, mutex, timeout_ns, SCI_CALLER());
}

static void wake_on_cond(sc_cond *cond, bool all)
{
    if (atomic_load(SCI_ATOMIC(cond->signals)) & COND_IS_AWAITED)
        atomic_fetch_add(SCI_ATOMIC(cond->signals), 1);
    uint32_t sleepers = atomic_load(SCI_ATOMIC(cond->sleepers));
    while (sleepers && !atomic_compare_exchange_weak(SCI_ATOMIC(cond->sleepers), &sleepers,
                                                     all ? 0 : sleepers - 1))
        continue;
    if (!sleepers)
        return;
    /* The count that this took may be that of a waiter which came after the first change. The
     * second keeps that one from going to sleep uncounted. */
    atomic_fetch_add(SCI_ATOMIC(cond->signals), 2);
    sci_os_wake(SCI_ATOMIC(cond->signals), all);
}

void sc_cond_signal(sc_cond *cond)
{
    wake_on_cond(cond, false);
}

void sc_cond_broadcast(sc_cond *cond)
{
    wake_on_cond(cond, true);
}
