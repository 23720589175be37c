/* A futex lock whose word is its owner, so that taking it and owning it are one step.
 *
 * A waiter sets `contended`, tries the lock, and naps. A release clears `contended` and wakes one
 * waiter, which sets it again. No waiter depends on another: each looks for itself after its nap.
 * That is also when it finds out whether the owner is gone, or is waiting for it. */
#include "process/lock.h"

#include "platform/cpu.h"
#include "process/fork.h"

/* Marks an owner that had no memory for a state, and goes by its OS id. */
#define STATELESS_OWNER (UINT64_C(1) << 63)

enum {
    LOCK_SPINS = 40,
    FIRST_LOCK_NAP_US = 1000,
    LONGEST_LOCK_NAP_US = 128000,
    /* A brief lock's owner was not stopped, but it may have been preempted. */
    STOPPED_WORLD_PATIENCE_MS = 1000,
    LONGEST_WAIT_CHAIN = 16
};

_Atomic(const struct sci_lock_checker *) sci_lock_checker;

/* One call that wants a lock. */
struct lock_call {
    struct sci_lock *lock;
    struct sci_lock_record record;
    struct sci_thread *self; /* Or NULL. */
    sci_thread_serial name; /* What `owner` holds once the call has the lock. 0 if it only waits. */
};

uint32_t sci_microseconds_until(uint64_t deadline_ns)
{
    if (deadline_ns == UINT64_MAX)
        return SCI_FOREVER;
    uint64_t now_ns = sci_os_monotonic_ns();
    if (now_ns >= deadline_ns)
        return 0;
    /* At most four seconds, since a 32-bit CPU cannot divide more. */
    return (uint32_t)SCI_MIN(deadline_ns - now_ns, UINT32_MAX) / 1000 + 1;
}

uint32_t sci_lock_id(_Atomic uint32_t *id)
{
    static _Atomic uint32_t last_id;
    uint32_t present = atomic_load(id);
    while (!present) {
        uint32_t fresh = atomic_fetch_add(&last_id, 1) + 1;
        if (atomic_compare_exchange_strong(id, &present, fresh))
            present = fresh;
    }
    return present;
}

/* Returns the last rank among the locks that the thread holds, or -1. */
static int innermost_rank(const struct sci_thread *self)
{
    int innermost = -1;
    for (uint32_t index = 0; self && index < self->locks.count; index++)
        if (self->locks.records[index].lock)
            innermost = SCI_MAX(innermost, (int)self->locks.records[index].rank);
    return innermost;
}

static bool holds_brief_lock(const struct sci_thread *self)
{
    int innermost = innermost_rank(self);
    return innermost >= 0 && sci_rank_is_brief((enum sci_lock_rank)innermost);
}

/* Returns the index just past the newest record of the lock at `address`, or 0. */
static uint32_t find_lock_record(const struct sci_thread *self, uintptr_t address)
{
    uint32_t end = self->locks.count;
    while (end > 0 && (uintptr_t)self->locks.records[end - 1].lock != address)
        end--;
    return end;
}

/* Each record is copied down before it is cleared, so a handler never misses one. */
void sci_lock_drop_record(struct sci_thread *self, const struct sci_lock *lock)
{
    struct sci_lock_record *records = self->locks.records;
    uint32_t count = self->locks.count, index = find_lock_record(self, (uintptr_t)lock);
    if (index == 0)
        return; /* There was no room for it. */
    for (; index <= count; index++) {
        records[index - 1].lock = NULL;
        atomic_signal_fence(memory_order_seq_cst);
        if (index == count)
            break;
        records[index - 1].rank = records[index].rank;
        records[index - 1].id = records[index].id;
        atomic_signal_fence(memory_order_seq_cst);
        records[index - 1].lock = records[index].lock;
        atomic_signal_fence(memory_order_seq_cst);
    }
    self->locks.count = count - 1;
}

bool sci_lock_defer(void (*stop)(void))
{
    struct sci_thread *self = sci_thread_peek();
    if (!holds_brief_lock(self))
        return false;
    self->locks.deferred = stop;
    return true;
}

void sci_lock_run_deferred(struct sci_thread *self)
{
    void (*stop)(void) =
        holds_brief_lock(self) ? NULL : atomic_exchange(&self->locks.deferred, NULL);
    if (stop)
        stop();
}

void sci_set_world_stopped(bool is_stopped)
{
    struct sci_thread *self = sci_thread_self();
    if (self)
        self->locks.has_stopped_world = is_stopped;
}

static bool is_own_name(const struct sci_thread *self, sci_thread_serial owner)
{
    if (owner & STATELESS_OWNER)
        return (owner & ~STATELESS_OWNER) == sci_os_thread_id();
    return self && self->serial == owner;
}

bool sci_lock_is_held(const struct sci_lock *lock)
{
    return is_own_name(sci_thread_self(), atomic_load(&lock->owner));
}

static bool lock_owner_is_gone(sci_thread_serial owner)
{
    sci_fork_catch_up();
    return owner & STATELESS_OWNER ? sci_os_thread_is_gone(owner & ~STATELESS_OWNER)
                                   : sci_thread_serial_is_gone(owner);
}

void sci_lock_show_wait(struct sci_thread *self, uintptr_t address, sci_thread_serial owner)
{
    /* Relaxed: a reader that sees an old value looks again after its nap. */
    atomic_store_explicit(&self->locks.awaited_owner, owner, memory_order_relaxed);
    atomic_store_explicit(&self->locks.awaited, address, memory_order_relaxed);
}

/* Follows who waits for whom, and returns true if that leads back to the caller, and it is the one
 * to give way. In a cycle of the library's locks, that is each thread which goes against the order.
 * A wait for a mutex cannot fail, so in a cycle with one it is the mutex's holder. */
static bool must_give_way(const struct lock_call *call, sci_thread_serial owner)
{
    const struct sci_lock_checker *checker = atomic_load(&sci_lock_checker);
    for (unsigned link = 0; call->self && owner && link < LONGEST_WAIT_CHAIN; link++) {
        const struct sci_thread *waiter = sci_thread_with_serial(owner);
        uintptr_t awaited = waiter ? atomic_load(&waiter->locks.awaited) : 0;
        if (!awaited)
            return false;
        if (find_lock_record(call->self, awaited))
            return innermost_rank(call->self) >= (int)call->record.rank;
        if (checker && checker->holds_mutex_at(call->self, awaited))
            return true;
        owner = atomic_load(&waiter->locks.awaited_owner);
    }
    return false;
}

/* Replaces *owner with the caller, or else writes who has the lock there. */
static bool replace_owner(const struct lock_call *call, sci_thread_serial *owner)
{
    bool is_recorded = call->self && call->name;
    if (is_recorded)
        sci_lock_push_record(call->self, call->record);
    /* Acquires from the store in sci_lock_release. */
    if (atomic_compare_exchange_strong(&call->lock->owner, owner, call->name)) {
        sci_race_acquire(call->lock);
        return true;
    }
    if (is_recorded)
        sci_lock_pop_record(call->self, call->lock);
    return false;
}

static bool spin_for_lock(const struct lock_call *call)
{
    /* Relaxed: only a hint that the exchange may succeed. */
    for (unsigned spin = 0; spin < LOCK_SPINS; spin++, sci_cpu_relax())
        if (!atomic_load_explicit(&call->lock->owner, memory_order_relaxed) &&
            replace_owner(call, &(sci_thread_serial){0}))
            return true;
    return false;
}

static enum sci_lock_result sleep_for_lock(const struct lock_call *call, uint32_t timeout_ms)
{
    uint64_t deadline_ns = timeout_ms == SCI_FOREVER
                               ? UINT64_MAX
                               : sci_os_monotonic_ns() + timeout_ms * UINT64_C(1000000);
    sci_thread_serial last_owner = 0;
    for (uint32_t nap_us = FIRST_LOCK_NAP_US;; nap_us = SCI_MIN(2 * nap_us, LONGEST_LOCK_NAP_US)) {
        sci_thread_serial owner = 0;
        atomic_store(&call->lock->contended, 1);
        if (replace_owner(call, &owner))
            return SCI_LOCK_TAKEN;
        uint32_t left_us = sci_microseconds_until(deadline_ns);
        /* Asking about the owner is slow, so that waits until the lock seems stuck. */
        if (owner == last_owner || left_us == 0) {
            if (lock_owner_is_gone(owner) && replace_owner(call, &owner))
                return SCI_LOCK_ORPHANED;
            if (left_us == 0 || must_give_way(call, owner))
                return SCI_LOCK_TIMED_OUT;
        }
        last_owner = owner;
        if (call->self)
            sci_lock_show_wait(call->self, (uintptr_t)call->lock, owner);
        sci_os_wait(&call->lock->contended, 1, SCI_MIN(nap_us, left_us));
    }
}

static enum sci_lock_result wait_for_lock(const struct lock_call *call, uint32_t timeout_ms)
{
    struct sci_thread *self = call->self;
    if (spin_for_lock(call))
        return SCI_LOCK_TAKEN;
    if (self && self->locks.has_stopped_world)
        timeout_ms = sci_rank_is_brief(call->record.rank)
                         ? SCI_MIN(timeout_ms, STOPPED_WORLD_PATIENCE_MS)
                         : 0;
    enum sci_lock_result result = sleep_for_lock(call, timeout_ms);
    if (self)
        sci_lock_show_wait(self, 0, 0);
    return result;
}

/* Only a signal handler may go against the order, and it runs with its signal blocked. */
static bool wait_keeps_order(const struct lock_call *call)
{
    int innermost = innermost_rank(call->self);
    if (innermost < (int)call->record.rank || !sci_rank_is_brief((enum sci_lock_rank)innermost))
        return true;
    sci_signal_mask blocked = sci_os_block_signals();
    sci_os_restore_signals(blocked);
    return blocked != 0;
}

static struct lock_call describe_lock_call(struct sci_lock *lock, enum sci_lock_rank rank)
{
    uint32_t id = sci_rank_covers_user_code(rank) ? sci_lock_id(&lock->id) : 0;
    return (struct lock_call){
        .lock = lock, .record = {.lock = lock, .rank = rank, .id = id}, .self = sci_thread_self()};
}

static void check_lock_wait(const struct lock_call *call)
{
    SCI_ASSERT(wait_keeps_order(call));
    const struct sci_lock_checker *checker = atomic_load(&sci_lock_checker);
    if (checker && call->record.id && call->self && !call->self->locks.has_stopped_world)
        checker->check_wait(call->self, call->record);
}

enum sci_lock_result sci_lock_acquire_within(struct sci_lock *lock, enum sci_lock_rank rank,
                                             uint32_t timeout_ms)
{
    struct lock_call call = describe_lock_call(lock, rank);
    if (is_own_name(call.self, atomic_load(&lock->owner))) {
        sci_fork_catch_up();
        return SCI_LOCK_REENTERED;
    }
    call.name = call.self ? call.self->serial : STATELESS_OWNER | sci_os_thread_id();
    if (timeout_ms == SCI_FOREVER)
        check_lock_wait(&call);
    return wait_for_lock(&call, timeout_ms);
}

void sci_lock_declare_wait(struct sci_lock *lock, enum sci_lock_rank rank)
{
    struct lock_call call = describe_lock_call(lock, rank);
    if (!is_own_name(call.self, atomic_load(&lock->owner)))
        check_lock_wait(&call);
}

enum sci_lock_result sci_lock_await_release(struct sci_lock *lock, enum sci_lock_rank rank)
{
    struct lock_call call = describe_lock_call(lock, rank);
    if (is_own_name(call.self, atomic_load(&lock->owner)))
        return SCI_LOCK_REENTERED;
    check_lock_wait(&call);
    if (wait_for_lock(&call, SCI_FOREVER) == SCI_LOCK_TIMED_OUT)
        return SCI_LOCK_TIMED_OUT;
    /* The release woke one waiter, and this one has no release of its own to wake the next. */
    sci_os_wake(&lock->contended, true);
    return SCI_LOCK_TAKEN;
}

void sci_lock_retire(struct sci_lock *lock)
{
    const struct sci_lock_checker *checker = atomic_load(&sci_lock_checker);
    uint32_t id = atomic_load(&lock->id);
    if (checker && id)
        checker->forget(id);
}
