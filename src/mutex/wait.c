/* How a thread waits for a mutex. state.h gives the rules of the word that it changes.
 *
 * A waiter spins, and then sleeps in the kernel's queue, which is first come, first served. A
 * release wakes one sleeper, which competes with the threads that are running. If it loses, the
 * mutex is busy, so it polls a few times without asking to be woken: the owner then keeps the mutex
 * on one CPU, and makes no system call. If it loses those too, it claims the mutex, and the others
 * stand back. Readers and writers follow the same rules, so each gets about the same turns.
 *
 * A waiter may stop for ever at any point, in a signal handler or because a fork left it behind.
 * So there is no queue of ours and no lock, every sleep has a time limit, and a claim lasts only
 * while the claimant answers. Nothing is left to clean up. */
#include "mutex/state.h"

#include "platform/cpu.h"
#include "process/lock.h"

enum {
    SPIN_TRIES = 4,
    SPIN_PAUSES = 32,
    OPEN_LOOKS = 32, /* They outlast a cache line's trip to another CPU and back. */
    POLLS_BEFORE_CLAIMING = 4,
    FIRST_POLL_US = 64, /* Each is twice as long as the last. */
    FIRST_NAP_US = 8000,
    LONGEST_NAP_US = 64000,
    CLAIM_ANSWER_NS = 2000000,
    STOPPED_HOLDER_PATIENCE_NS = 2000000000,
    HANDOVER_BITS = 6
};

/* A claimant sleeps on one of these instead of the mutex, so that it can be woken by itself. Each
 * counts the calls to the claimants of the mutexes that share it. */
static _Atomic uint32_t handovers[1 << HANDOVER_BITS];

struct mutex_waiter {
    sc_mutex *mutex;
    bool shared;
    const sci_signal_mask *signals;
    struct sci_thread *self; /* Or NULL. */

    bool has_slept; /* It may have used up a wake-up, so it owes the other sleepers one. */
    uint32_t polls;
    uint32_t nap_us;
    uint32_t own_claim;     /* The last that it made, or 0. */
    uint32_t doubted_claim; /* Another's, which it has asked to answer, or 0. */
    uint64_t answer_due_ns;
};

static _Atomic uint32_t *handover_of(const sc_mutex *mutex)
{
    return &handovers[sci_hash_index((uintptr_t)mutex, HANDOVER_BITS)];
}

void sci_wake_mutex_waiters(sc_mutex *mutex, uint32_t waiting)
{
    if (waiting & SCI_CLAIM) {
        atomic_fetch_add(handover_of(mutex), 1);
        sci_os_wake(handover_of(mutex), true);
    }
    /* Even if there is a claimant, since it may have stopped. */
    if (waiting & SCI_SLEEPERS)
        sci_os_wake(SCI_ATOMIC(mutex->state), false);
}

static bool holders_leave_room(uint32_t state, bool shared)
{
    return !(state & (shared ? SCI_WRITER : SCI_WRITER | SCI_READERS));
}

bool sci_try_mutex(sc_mutex *mutex, bool shared)
{
    for (uint32_t state = sci_mutex_state(mutex); holders_leave_room(state, shared);)
        if (sci_change_mutex_state(mutex, &state, state + (shared ? SCI_READER : SCI_WRITER)))
            return true;
    return false;
}

/* Takes a mutex whose holders leave room, and ends any claim. */
static bool take_open_mutex(sc_mutex *mutex, uint32_t state, bool shared, bool has_slept)
{
    if (!shared)
        return sci_change_mutex_state(
            mutex, &state, SCI_WRITER | (has_slept ? SCI_SLEEPERS : state & SCI_SLEEPERS));
    /* A reader's release cannot clear SLEEPERS, so the first reader does. And a reader that has
     * slept wakes the next sleeper at once, since that may be a reader too. */
    uint32_t cleared = state & SCI_READERS ? 0 : state & SCI_SLEEPERS;
    if (!sci_change_mutex_state(mutex, &state, (state & ~SCI_CLAIM) - cleared + SCI_READER))
        return false;
    if (cleared || has_slept)
        sci_wake_mutex_waiters(mutex, SCI_SLEEPERS);
    return true;
}

/* Returns the mutex's state, which shows it open only if it stayed so for a while, or is claimed.
 * To snatch a busy mutex between two uses by one thread would move it from CPU to CPU and slow
 * both. One look cannot tell: it takes the cache line, and so holds up that thread's next lock. */
static uint32_t watch_mutex(const sc_mutex *mutex, bool shared)
{
    for (unsigned look = 1;; look++, sci_cpu_relax()) {
        uint32_t state = sci_mutex_state(mutex);
        if (look == OPEN_LOOKS || state & SCI_CLAIM || !holders_leave_room(state, shared))
            return state;
    }
}

/* The first try is at once, for a mutex that is held briefly. If that fails the mutex is busy, so
 * later tries are far apart. */
bool sci_spin_for_mutex(sc_mutex *mutex, bool shared)
{
    for (unsigned attempt = 0; attempt < SPIN_TRIES; attempt++) {
        for (unsigned pause = 0; pause < attempt * SPIN_PAUSES; pause++)
            sci_cpu_relax();
        uint32_t state = attempt ? watch_mutex(mutex, shared) : sci_mutex_state(mutex);
        if (state & SCI_CLAIM)
            return false;
        if (holders_leave_room(state, shared) && take_open_mutex(mutex, state, shared, false))
            return true;
    }
    return false;
}

static void sleep_on(const struct mutex_waiter *waiter, _Atomic uint32_t *word, uint32_t expected,
                     uint32_t timeout_us)
{
    if (waiter->self)
        sci_lock_show_wait(waiter->self, (uintptr_t)waiter->mutex, 0);
    if (waiter->signals)
        sci_os_restore_signals(*waiter->signals);
    sci_os_wait(word, expected, timeout_us);
    if (waiter->signals)
        sci_os_block_signals();
}

static uint32_t next_nap_us(struct mutex_waiter *waiter)
{
    return waiter->nap_us = SCI_MIN(SCI_MAX(2 * waiter->nap_us, FIRST_NAP_US), LONGEST_NAP_US);
}

static void sleep_until_release(struct mutex_waiter *waiter, uint32_t state, uint32_t timeout_us)
{
    uint32_t asking = state | SCI_SLEEPERS;
    if (state != asking && !sci_change_mutex_state(waiter->mutex, &state, asking))
        return;
    waiter->has_slept = true;
    sleep_on(waiter, SCI_ATOMIC(waiter->mutex->state), asking, timeout_us);
}

/* Makes a claim, or renews the waiter's own, and sleeps until it is called. */
static void claim_and_sleep(struct mutex_waiter *waiter, uint32_t state)
{
    uint32_t claim = (waiter->own_claim + SCI_CLAIM_STEP) & SCI_CLAIM;
    claim = claim ? claim : SCI_CLAIM_STEP;
    /* Read first, so that no release after the exchange goes unnoticed. */
    uint32_t calls = atomic_load(handover_of(waiter->mutex));
    if (!sci_change_mutex_state(waiter->mutex, &state, (state & ~SCI_CLAIM) | claim))
        return;
    waiter->own_claim = claim;
    /* A release that has seen no waiter may yet wipe the claim, and the kernel would not notice
     * that on this word. So a claim that such a release may follow is soon looked at again. */
    sleep_on(waiter, handover_of(waiter->mutex), calls,
             state == SCI_WRITER ? FIRST_POLL_US : next_nap_us(waiter));
}

/* For a waiter that only another's claim keeps out. Calls the claimant, and returns true once that
 * has failed to answer in time. */
static bool outwait_claim(struct mutex_waiter *waiter, uint32_t state)
{
    uint32_t left_us = waiter->doubted_claim ? sci_microseconds_until(waiter->answer_due_ns) : 0;
    if (left_us == 0) {
        if (waiter->doubted_claim == (state & SCI_CLAIM))
            return true;
        /* It has answered. To ask again at once would keep every such waiter, and it, awake. */
        if (waiter->doubted_claim) {
            waiter->doubted_claim = 0;
            sleep_until_release(waiter, state, next_nap_us(waiter));
            return false;
        }
        waiter->doubted_claim = state & SCI_CLAIM;
        waiter->answer_due_ns = sci_os_monotonic_ns() + CLAIM_ANSWER_NS;
        left_us = CLAIM_ANSWER_NS / 1000;
        sci_wake_mutex_waiters(waiter->mutex, SCI_CLAIM);
    }
    sleep_until_release(waiter, state, left_us);
    return false;
}

/* Looks at the mutex once, and either takes it or waits a while. */
static bool take_or_sleep(struct mutex_waiter *waiter)
{
    static _Atomic uint32_t never_woken;
    uint32_t state = watch_mutex(waiter->mutex, waiter->shared), claim = state & SCI_CLAIM;
    bool must_stand_back = claim && claim != waiter->own_claim;
    if (must_stand_back)
        waiter->polls = 0;
    if (holders_leave_room(state, waiter->shared))
        return (!must_stand_back || outwait_claim(waiter, state)) &&
               take_open_mutex(waiter->mutex, state, waiter->shared, waiter->has_slept);

    waiter->doubted_claim = 0;
    /* Readers that overlap may never all leave, so a writer does not wait long for them to. */
    uint32_t readers = state / SCI_READER;
    if (must_stand_back)
        sleep_until_release(waiter, state, next_nap_us(waiter));
    else if (claim || readers > 1 || waiter->polls == POLLS_BEFORE_CLAIMING)
        claim_and_sleep(waiter, state);
    else if (!waiter->has_slept)
        sleep_until_release(waiter, state, readers ? FIRST_POLL_US : next_nap_us(waiter));
    else
        sleep_on(waiter, &never_woken, 0, (uint32_t)FIRST_POLL_US << waiter->polls++);
    return false;
}

bool sci_wait_for_mutex(sc_mutex *mutex, bool shared, const sci_signal_mask *signals)
{
    if (sci_spin_for_mutex(mutex, shared))
        return true;
    struct sci_thread *self = sci_thread_self();
    struct mutex_waiter waiter = {
        .mutex = mutex, .shared = shared, .signals = signals, .self = self};
    uint64_t deadline_ns = self && self->locks.has_stopped_world
                               ? sci_os_monotonic_ns() + STOPPED_HOLDER_PATIENCE_NS
                               : UINT64_MAX;
    bool is_taken;
    while (!(is_taken = take_or_sleep(&waiter)) && sci_microseconds_until(deadline_ns) > 0)
        continue;
    if (self)
        sci_lock_show_wait(self, 0, 0);
    return is_taken;
}
