/* Locks and unlocks. Each call has a short path for the common case, where one bit of the top lock
 * record decides, and a full one for all the rest. */
#include "mutex/enrol.h"
#include "mutex/exclusion.h"
#include "mutex/order.h"
#include "mutex/table.h"
#include "mutex/violation.h"
#include "process/hooks.h"

_Static_assert(sizeof(sc_mutex) <= 16, "a mutex is promised to fit 16 bytes");

_Atomic size_t sci_unrecorded_holds;
static _Atomic size_t unchecked_locks;

SCI_OPTIONAL bool (*sci_fork_hook_holds)(struct sci_thread *self, const sc_mutex *mutex);

void sc_mutex_init(sc_mutex *mutex, sc_lock_table *table, unsigned type)
{
    *mutex = (sc_mutex)SC_MUTEX(table, SCI_MIN(type, ~SCI_RESERVED));
}

size_t sc_unchecked_lock_count(void)
{
    return atomic_load(&unchecked_locks);
}

static bool take_or_wait(sc_mutex *mutex, bool shared, bool waits)
{
    bool must_queue = sci_mutex_tag(mutex) & SCI_RESERVED && sci_reservation_stands(mutex);
    if (!must_queue && sci_take_mutex(mutex, shared))
        return true;
    if (waits)
        sci_wait_for_mutex(mutex, shared);
    return waits;
}

SCI_NOINLINE static bool lock_with_full_check(sc_mutex *mutex, bool shared, bool waits,
                                              uintptr_t place)
{
    struct sci_thread *self = sci_thread_self();
    struct sci_held_lock wanted = sci_describe_call(mutex, shared, place);
    extern const struct sci_process_hooks sci_queue_hooks;
    sci_set_hooks(SCI_HOOKS_MUTEX_QUEUES, &sci_queue_hooks);
    sci_check_acquisition(self, &wanted, waits);
    if (!self) {
        if (!take_or_wait(mutex, shared, waits))
            return false;
        sci_unrecorded_holds++;
        unchecked_locks++;
    } else {
        if (self->locals.fork_depth && sci_fork_hook_holds && sci_fork_hook_holds(self, mutex) &&
            !sci_find_held(self, mutex))
            wanted.mode |= SCI_HELD_BY_FORK_HOOK;
        uint32_t count = self->locals.held_count;
        wanted.forbidden = sci_forbidden_on_top(self, count, wanted.table, wanted.type);
        if (sci_race_detector_is_blind()) {
            wanted.forbidden = UINT64_MAX;
            wanted.mode |= SCI_HELD_WATCHED;
        }
        sci_push_held(self, count, wanted);
        if (!(wanted.mode & SCI_HELD_BY_FORK_HOOK) && !take_or_wait(mutex, shared, waits)) {
            sci_pop_held(self, count + 1);
            return false;
        }
    }
    sci_race_acquire(mutex);
    return true;
}

/* The short path has made a record, but found the mutex held. */
SCI_NOINLINE static void lock_contended(sc_mutex *mutex, bool shared, struct sci_thread *self)
{
    if (self->locals.fork_depth) {
        uint32_t count = self->locals.held_count;
        uintptr_t place = self->held[count - 1].place;
        sci_pop_held(self, count);
        lock_with_full_check(mutex, shared, true, place);
    } else {
        sci_wait_for_mutex(mutex, shared);
    }
}

SCI_INLINE struct sci_thread *short_path_thread(void)
{
    return SCI_TLS ? sci_tls_get() : sci_thread_find();
}

/* Records the lock and returns true, if the top record is enough to clear it. */
SCI_INLINE bool pass_short_check(struct sci_thread *self, sc_mutex *mutex, bool shared,
                                 uintptr_t place)
{
    /* While the mutex is reserved, its tag is out of range. */
    struct sci_held_lock lock = {.mutex = mutex,
                                 .type = sci_mutex_tag(mutex),
                                 .place = place,
                                 .mode = shared ? SCI_HELD_SHARED : 0};
    if (SCI_UNLIKELY(lock.type >= SC_MAX_LOCK_TYPES || !(lock.table = mutex->table) ||
                     !(lock.forbidden = sci_forbidden_under(lock.table, lock.type))))
        return false;
    uint32_t count = self->locals.held_count;
    /* Apart, so that in the commonest case no address waits for the count. */
    if (SCI_LIKELY(count == 0)) {
        sci_push_held(self, 0, lock);
        return true;
    }
    const struct sci_held_lock *top = &self->held[count - 1];
    if (count == SCI_MAX_HELD_LOCKS || !top->mutex || top->table != lock.table ||
        top->forbidden >> lock.type & 1)
        return false;
    lock.forbidden |= top->forbidden;
    sci_push_held(self, count, lock);
    return true;
}

SCI_INLINE void lock_mutex(sc_mutex *mutex, bool shared, uintptr_t place)
{
    struct sci_thread *self = short_path_thread();
    if (SCI_UNLIKELY(!self || !pass_short_check(self, mutex, shared, place)))
        lock_with_full_check(mutex, shared, true, place);
    else if (SCI_UNLIKELY(!sci_take_mutex(mutex, shared)))
        lock_contended(mutex, shared, self);
}

/* Not inlined even by LTO, so that the return address is the caller's. */
SCI_NOINLINE void(sc_mutex_lock)(sc_mutex *mutex)
{
    lock_mutex(mutex, false, SCI_CALLER());
}

SCI_NOINLINE void(sc_mutex_read_lock)(sc_mutex *mutex)
{
    lock_mutex(mutex, true, SCI_CALLER());
}

SCI_NOINLINE bool sc_mutex_try_lock(sc_mutex *mutex)
{
    return lock_with_full_check(mutex, false, false, SCI_CALLER());
}

/* True if a hold without a record may be this one. It then counts as released. */
static bool drop_unrecorded_hold(void)
{
    size_t holds = atomic_load(&sci_unrecorded_holds);
    while (holds && !atomic_compare_exchange_weak(&sci_unrecorded_holds, &holds, holds - 1))
        continue;
    return holds > 0;
}

SCI_NOINLINE static void unlock_with_full_check(sc_mutex *mutex, bool shared, uintptr_t place)
{
    struct sci_thread *self = sci_thread_self();
    struct sci_held_lock *record = sci_find_held(self, mutex);
    if (record ? (record->mode & SCI_HELD_SHARED) != shared : !drop_unrecorded_hold()) {
        struct sci_held_lock call = sci_describe_call(mutex, shared, place);
        sc_violation_kind kind = record       ? SC_VIOLATION_WRONG_MODE
                                 : call.table ? SC_VIOLATION_NOT_OWNER
                                              : SC_VIOLATION_UNINITIALIZED;
        sci_report_violation(kind, &call, record);
    }
    sci_race_release(mutex);
    bool lent = record && record->mode & SCI_HELD_BY_FORK_HOOK;
    bool now_free = !lent && sci_let_go_of_mutex(mutex, shared);
    if (record)
        sci_remove_held(self, record);
    if (now_free)
        sci_wake_if_asked((uintptr_t)mutex);
}

/* Unlocks and returns true, if the mutex is that of the top one of `count` records. */
SCI_INLINE bool unlock_top(struct sci_thread *self, uint32_t count, sc_mutex *mutex, bool shared)
{
    const struct sci_held_lock *top = &self->held[count - 1];
    if (SCI_UNLIKELY(top->mutex != mutex || top->mode != (shared ? SCI_HELD_SHARED : 0)))
        return false;
    bool now_free = sci_let_go_of_mutex(mutex, shared);
    sci_pop_held(self, count);
    if (now_free)
        sci_wake_if_asked((uintptr_t)mutex);
    return true;
}

SCI_INLINE void unlock_mutex(sc_mutex *mutex, bool shared, uintptr_t place)
{
    struct sci_thread *self = short_path_thread();
    uint32_t count = SCI_LIKELY(self) ? self->locals.held_count : 0;
    if (SCI_LIKELY(count == 1) ? !unlock_top(self, 1, mutex, shared)
                               : count == 0 || !unlock_top(self, count, mutex, shared))
        unlock_with_full_check(mutex, shared, place);
}

SCI_NOINLINE void sc_mutex_unlock(sc_mutex *mutex)
{
    unlock_mutex(mutex, false, SCI_CALLER());
}

SCI_NOINLINE void sc_mutex_read_unlock(sc_mutex *mutex)
{
    unlock_mutex(mutex, true, SCI_CALLER());
}

static void check_no_locks_at_thread_end(struct sci_thread *self)
{
    const struct sci_held_lock *oldest = sci_oldest_held(self);
    if (oldest)
        sci_report_violation(SC_VIOLATION_THREAD_END, NULL, oldest);
}

void (*sci_check_locks_at_thread_end)(struct sci_thread *self) = check_no_locks_at_thread_end;
