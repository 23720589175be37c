/* The library's own lock, and the one order in which the library takes its locks.
 *
 * A lock knows its owner. So no call waits for its own thread, for a thread that has ended or that
 * a fork left behind, or for one that the caller has stopped. No lock is held across fork: order
 * the stores under it, and repair the data on SCI_LOCK_ORPHANED. A lock works zeroed, and must
 * outlive every call on it. */
#ifndef SCI_PROCESS_LOCK_H
#define SCI_PROCESS_LOCK_H

#include "base/assert.h"
#include "process/thread.h"

/* A thread that holds a lock waits only for those further down. Test builds assert it. */
enum sci_lock_rank {
    /* User code runs under these, and may nest them, and its own mutexes, in any order. The lock
     * checker learns that order in every build, and reports a cycle. */
    SCI_RANK_GATE,   /* First, since a report may call anything. It guards no data, so a thread that
                        its owner is waiting for goes on without it. */
    SCI_RANK_ONCE,   /* An initializer may freeze, fork, or stop the world. */
    SCI_RANK_FREEZE, /* A collector freezes the registry, and then stops the world. */
    SCI_RANK_WORLD,  /* Held while the other threads are stopped. */
    SCI_RANK_FORK,   /* Held while the host's fork handlers run. */

    /* Held while files are read, so waits for it have a time limit. It looks up modules. */
    SCI_RANK_SYMBOLS,

    /* Brief locks. They cover a short stretch of the library's own code, which prints nothing and
     * calls no callback. A thread is not stopped while it holds one: see sci_lock_defer. */
    SCI_RANK_ENROLMENT, /* These four take no other lock, so their order is arbitrary. */
    SCI_RANK_SIGNALS,
    SCI_RANK_REGISTRY,
    SCI_RANK_JIT,
    SCI_RANK_RECORDS,       /* Late, since allocation hooks take it, whatever called malloc. */
    SCI_RANK_INNER_RECORDS, /* Under those: an address map's order. */
    SCI_RANK_NESTINGS       /* The lock checker's own. Last, since any wait may be checked. */
};

static inline bool sci_rank_covers_user_code(enum sci_lock_rank rank)
{
    return rank <= SCI_RANK_FORK;
}

static inline bool sci_rank_is_brief(enum sci_lock_rank rank)
{
    return rank >= SCI_RANK_ENROLMENT;
}

struct sci_lock {
    _Atomic sci_thread_serial owner; /* Or 0. */
    _Atomic uint32_t contended;      /* 1 asks the next release to wake a waiter. */
    _Atomic uint32_t id;             /* Names it to the lock checker. 0 until that needs it. */
};

enum sci_lock_result {
    /* The caller holds the lock. */
    SCI_LOCK_TAKEN,
    SCI_LOCK_ORPHANED, /* Its owner was gone, so the data may be half changed. */
    /* The caller does not. Any call can end in these ways, even one with no time limit. */
    SCI_LOCK_REENTERED, /* This thread holds it, further up the stack. */
    /* Or the wait could never have ended: the caller has stopped the world, or the owner is waiting
     * for the caller, as it may be when one of them is in a signal handler. */
    SCI_LOCK_TIMED_OUT
};

static inline bool sci_lock_was_acquired(enum sci_lock_result result)
{
    return result != SCI_LOCK_REENTERED && result != SCI_LOCK_TIMED_OUT;
}

/* Returns how long there is until a time on the monotonic clock, as a limit for sci_os_wait. */
uint32_t sci_microseconds_until(uint64_t deadline_ns);

/* Sleeps for so long, or until a signal. */
static inline void sci_nap(uint32_t microseconds)
{
    static _Atomic uint32_t never_woken;
    sci_os_wait(&never_woken, 0, microseconds);
}

/* Gives up after `timeout_ms` on the monotonic clock. With 0 it never waits. */
enum sci_lock_result sci_lock_acquire_within(struct sci_lock *lock, enum sci_lock_rank rank,
                                             uint32_t timeout_ms);

/* For a caller that a lock holds back, but that never takes it. The first tells the lock checker
 * that this thread would wait here if the lock were held. The second returns SCI_LOCK_TAKEN once
 * it has seen the lock free; the caller does not hold it then. */
void sci_lock_declare_wait(struct sci_lock *lock, enum sci_lock_rank rank);
enum sci_lock_result sci_lock_await_release(struct sci_lock *lock, enum sci_lock_rank rank);

/* Has the lock checker forget a lock that covers user code, and that will not be waited for again.
 */
void sci_lock_retire(struct sci_lock *lock);

bool sci_lock_is_held(const struct sci_lock *lock); /* By the calling thread. */

/* For the handler that stops a thread. If the code that it interrupted holds a brief lock, this
 * returns true, and that code calls `stop` as soon as it holds none. */
bool sci_lock_defer(void (*stop)(void));
/* The thread that stops the others says so. Meanwhile its waits for a lock time out. */
void sci_set_world_stopped(bool is_stopped);

/* Shows other threads which lock or mutex this one waits for, and its owner if that is known. 0
 * ends the wait. One that a signal handler interrupted shows itself again at its next nap. */
void sci_lock_show_wait(struct sci_thread *self, uintptr_t address, sci_thread_serial owner);

/* What the lock checker lends, once a mutex or a once flag is in use. */
struct sci_lock_checker {
    void (*check_wait)(struct sci_thread *self, struct sci_lock_record wanted);
    void (*forget)(uint32_t id);
    bool (*holds_mutex_at)(struct sci_thread *self, uintptr_t address);
};

extern SCI_HIDDEN _Atomic(const struct sci_lock_checker *) sci_lock_checker;

/* Returns a number that no other lock or lock table has, which it keeps in `id`. */
uint32_t sci_lock_id(_Atomic uint32_t *id);

/* The rest is the uncontended path, inline for the address map's sake.
 *
 * A thread's record of a lock exists from before it tries the lock until after it has released it.
 * A signal handler may read the records, and add and remove its own, between any two instructions.
 */

void sci_lock_drop_record(struct sci_thread *self, const struct sci_lock *lock);
void sci_lock_run_deferred(struct sci_thread *self);

SCI_INLINE void sci_lock_push_record(struct sci_thread *self, struct sci_lock_record record)
{
    uint32_t count = self->locks.count;
    if (SCI_UNLIKELY(count == SCI_MAX_LOCK_RECORDS))
        return;
    self->locks.count = count + 1;
    atomic_signal_fence(memory_order_seq_cst);
    self->locks.records[count].rank = record.rank;
    self->locks.records[count].id = record.id;
    atomic_signal_fence(memory_order_seq_cst);
    self->locks.records[count].lock = record.lock;
    atomic_signal_fence(memory_order_seq_cst);
}

SCI_INLINE void sci_lock_pop_record(struct sci_thread *self, const struct sci_lock *lock)
{
    atomic_signal_fence(memory_order_seq_cst);
    if (SCI_LIKELY(self->locks.count == 1 && self->locks.records[0].lock == lock)) {
        self->locks.records[0].lock = NULL;
        atomic_signal_fence(memory_order_seq_cst);
        self->locks.count = 0;
    } else {
        sci_lock_drop_record(self, lock);
    }
    atomic_signal_fence(memory_order_seq_cst);
    if (SCI_UNLIKELY(self->locks.deferred))
        sci_lock_run_deferred(self);
}

SCI_INLINE enum sci_lock_result sci_lock_acquire(struct sci_lock *lock, enum sci_lock_rank rank)
{
    struct sci_thread *self = sci_thread_self();
    if (SCI_LIKELY(self && self->locks.count == 0) && sci_rank_is_brief(rank)) {
        sci_lock_push_record(self, (struct sci_lock_record){.lock = lock, .rank = rank});
        /* Acquire: pairs with the store in sci_lock_release. */
        if (SCI_LIKELY(atomic_compare_exchange_strong(&lock->owner, &(sci_thread_serial){0},
                                                      self->serial))) {
            sci_race_acquire(lock);
            return SCI_LOCK_TAKEN;
        }
        sci_lock_pop_record(self, lock);
    }
    return sci_lock_acquire_within(lock, rank, SCI_FOREVER);
}

/* Does nothing unless `result` says that the lock was acquired. */
SCI_INLINE void sci_lock_release(struct sci_lock *lock, enum sci_lock_result result)
{
    if (!sci_lock_was_acquired(result))
        return;
    sci_race_release(lock);
    /* Release: pairs with the exchange that next takes the lock. The CPU may run the load below
     * first, and so miss a waiter that arrives in that instant. Waiters look again after a nap. */
    atomic_store_explicit(&lock->owner, 0, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst);
    if (SCI_UNLIKELY(atomic_load(&lock->contended)) && atomic_exchange(&lock->contended, 0))
        sci_os_wake(&lock->contended, false);
    struct sci_thread *self = sci_thread_self();
    if (SCI_LIKELY(self))
        sci_lock_pop_record(self, lock);
}

#endif
