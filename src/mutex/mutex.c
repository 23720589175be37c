/* Locks, unlocks and assertions. Each lock and unlock has a short path, on which the thread's
 * newest lock record decides, and a full one for all the rest. */
#include "mutex/mutex.h"

#include "mutex/enrol.h"
#include "mutex/order.h"
#include "mutex/state.h"
#include "mutex/table.h"
#include "mutex/violation.h"

_Static_assert(sizeof(sc_mutex) <= 16, "a mutex is promised to fit 16 bytes");

/* The mutexes now held with no record, by threads that had no memory for one. */
static _Atomic size_t unrecorded_holds;

void sc_mutex_init(sc_mutex *mutex, sc_lock_table *table, unsigned type)
{
    *mutex = (sc_mutex)SC_MUTEX(table, type);
}

/* Where finding the state takes a call in any case, the short paths make it. */
SCI_INLINE struct sci_thread *short_path_thread(void)
{
    return SCI_TLS || SCI_HAS_QUICK_THREAD_ID ? sci_thread_cached() : sci_thread_find();
}

/* ---- Locking ---- */

static void check_room_for_record(struct sci_thread *self, const struct sci_held_lock *wanted)
{
    if (self && !sci_has_room_for_held(self))
        sci_report_violation(SC_VIOLATION_TOO_MANY, wanted, NULL);
}

static bool take_mutex(const struct sci_held_lock *wanted, bool waits)
{
    if (wanted->mode & SCI_HELD_BY_FORK_HOOK)
        return true;
    bool shared = wanted->mode & SCI_HELD_SHARED;
    return waits ? sci_wait_for_mutex(wanted->mutex, shared, NULL)
                 : sci_try_mutex(wanted->mutex, shared);
}

SCI_NOINLINE bool sci_mutex_lock_at(sc_mutex *mutex, bool shared, bool waits, uintptr_t place)
{
    struct sci_thread *self = sci_thread_self();
    struct sci_held_lock wanted = sci_describe_call(mutex, shared, place);
    if (sci_thread_is_forking(self) && sci_fork_hook_holds(self, mutex) &&
        !sci_find_held(self, mutex))
        wanted.mode |= SCI_HELD_BY_FORK_HOOK;
    if (sci_race_detector_is_blind())
        wanted.mode |= SCI_HELD_WATCHED;
    sc_violation_kind fault = sci_mutex_fault(&wanted);
    if (fault)
        sci_report_violation(fault, &wanted, NULL);
    if (waits)
        sci_check_wait(self, &wanted, NULL);
    else if (sci_find_held(self, mutex))
        return false;
    else
        wanted.mode |= SCI_HELD_UNORDERED;
    check_room_for_record(self, &wanted);

    struct sci_holds *holds = self ? sci_holds_of(self) : NULL;
    sci_held_extent extent = holds ? holds->extent : 0;
    struct sci_held_lock *record = holds ? sci_push_held(holds, extent, wanted) : NULL;
    if (!take_mutex(&wanted, waits)) {
        if (holds)
            sci_clear_held(holds, record, extent);
        if (waits)
            sci_report_violation(SC_VIOLATION_HOLDER_STOPPED, &wanted, NULL);
        return false;
    }
    if (!holds) {
        unrecorded_holds++;
        sci_unchecked_locks++;
    }
    sci_race_acquire(mutex);
    return true;
}

/* True if the mutex has a type of a table that is closed. */
SCI_INLINE bool is_known_type(struct sci_held_lock wanted)
{
    return SCI_LIKELY(wanted.type < SC_MAX_LOCK_TYPES) && SCI_LIKELY(wanted.table) &&
           SCI_LIKELY(sci_forbidden_under(wanted.table, wanted.type));
}

/* True if the newest record is enough to show that the thread may wait for the mutex. */
SCI_INLINE bool newest_record_allows(const struct sci_held_lock *newest,
                                     struct sci_held_lock wanted)
{
    if (SCI_UNLIKELY(!newest->mutex || newest->table != wanted.table ||
                     newest->mode & SCI_HELD_UNORDERED || wanted.type >= SC_MAX_LOCK_TYPES))
        return false;
    if (SCI_LIKELY(sci_may_lock_under(wanted.table, newest->type, wanted.type)))
        return true;
    if (newest->type != wanted.type)
        return false;
    unsigned flags = sci_lock_flags(wanted.table, wanted.type);
    /* A relock to write finds the mutex held, and so goes on to the full check. */
    if (flags & SC_LOCK_ANY_ORDER)
        return !(wanted.mode & SCI_HELD_SHARED);
    return flags & SC_LOCK_MULTI && (uintptr_t)newest->mutex < (uintptr_t)wanted.mutex;
}

/* Records the mutex and takes it, or else changes nothing. */
SCI_INLINE bool take_with_record(struct sci_holds *holds, sci_held_extent extent,
                                 struct sci_held_lock wanted)
{
    struct sci_held_lock *record = sci_push_held(holds, extent, wanted);
    if (SCI_LIKELY(sci_take_uncontended(wanted.mutex, wanted.mode & SCI_HELD_SHARED)))
        return true;
    sci_clear_held(holds, record, extent);
    return false;
}

SCI_INLINE bool lock_by_short_path(sc_mutex *mutex, bool shared, bool waits, uintptr_t place)
{
    struct sci_thread *self = short_path_thread();
    if (SCI_UNLIKELY(!self || self->locks.count))
        return false;
    struct sci_holds *holds = sci_holds_of(self);
    struct sci_held_lock wanted = sci_describe_call(mutex, shared, place);
    sci_held_extent extent = holds->extent;
    /* Apart, so that in the commonest case no address waits for the extent. */
    if (SCI_LIKELY(extent == 0))
        return is_known_type(wanted) && take_with_record(holds, 0, wanted);
    const struct sci_held_lock *end = sci_held_end(holds, extent);
    wanted.mode |= waits ? 0 : SCI_HELD_UNORDERED;
    /* A try-lock to read would succeed on a mutex that the thread is reading already. */
    return SCI_LIKELY((extent & 0xffff) < SC_MAX_HELD_LOCKS * SCI_EXTENT_END_STEP &&
                      (waits ? newest_record_allows(end - 1, wanted)
                             : !shared && is_known_type(wanted))) &&
           take_with_record(holds, extent, wanted);
}

SCI_INLINE bool lock_mutex(sc_mutex *mutex, bool shared, bool waits, uintptr_t place)
{
    return SCI_LIKELY(lock_by_short_path(mutex, shared, waits, place)) ||
           sci_mutex_lock_at(mutex, shared, waits, place);
}

/* No public call is inlined, even by LTO, so that the return address is the user's. */
SCI_NOINLINE void(sc_mutex_lock)(sc_mutex *mutex)
{
    lock_mutex(mutex, false, true, SCI_CALLER());
}

SCI_NOINLINE void(sc_mutex_read_lock)(sc_mutex *mutex)
{
    lock_mutex(mutex, true, true, SCI_CALLER());
}

/* A function of its own, so that a try-lock which fails saves no registers. */
SCI_NOINLINE static bool try_lock_at(sc_mutex *mutex, uintptr_t place)
{
    return lock_mutex(mutex, false, false, place);
}

SCI_NOINLINE bool sc_mutex_try_lock(sc_mutex *mutex)
{
    /* A host's fork handler passes through the mutexes that our hook holds. */
    if (sci_mutex_state(mutex) & (SCI_WRITER | SCI_READERS) && !sci_fork_hook_may_hold())
        return false;
    return try_lock_at(mutex, SCI_CALLER());
}

SCI_NOINLINE bool sc_mutex_try_read_lock(sc_mutex *mutex)
{
    return lock_mutex(mutex, true, false, SCI_CALLER());
}

/* ---- Unlocking ---- */

/* True if a hold without a record may be this one. It then counts as released. */
static bool drop_unrecorded_hold(void)
{
    size_t count = atomic_load(&unrecorded_holds);
    while (count && !atomic_compare_exchange_weak(&unrecorded_holds, &count, count - 1))
        continue;
    return count > 0;
}

SCI_NOINLINE void sci_mutex_unlock_at(sc_mutex *mutex, bool shared, uintptr_t place)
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
    bool is_lent = record && record->mode & SCI_HELD_BY_FORK_HOOK;
    uint32_t waiting = is_lent ? 0 : sci_let_go_of_mutex(mutex, shared);
    if (record)
        sci_remove_held(sci_holds_of(self), record);
    sci_wake_mutex_waiters(mutex, waiting);
}

SCI_INLINE bool is_plain_hold(const struct sci_held_lock *record, const sc_mutex *mutex,
                              bool shared)
{
    return SCI_LIKELY(record->mutex == mutex) &&
           SCI_LIKELY((record->mode & ~(uint32_t)SCI_HELD_UNORDERED) ==
                      (shared ? SCI_HELD_SHARED : 0));
}

/* Releases the mutex, if it is that of `record`, and leaves the extent `rest`. */
SCI_INLINE bool release_with_record(struct sci_holds *holds, struct sci_held_lock *record,
                                    sci_held_extent rest, sc_mutex *mutex, bool shared)
{
    if (SCI_UNLIKELY(!is_plain_hold(record, mutex, shared)))
        return false;
    uint32_t waiting = sci_let_go_of_mutex(mutex, shared);
    sci_clear_held(holds, record, rest);
    if (SCI_UNLIKELY(waiting))
        sci_wake_mutex_waiters(mutex, waiting);
    return true;
}

/* Serves the newest record and the oldest. */
SCI_INLINE bool unlock_by_short_path(sc_mutex *mutex, bool shared)
{
    struct sci_thread *self = short_path_thread();
    if (SCI_UNLIKELY(!self))
        return false;
    struct sci_holds *holds = sci_holds_of(self);
    sci_held_extent extent = holds->extent;
    if (SCI_LIKELY(extent == SCI_EXTENT_END_STEP))
        return release_with_record(holds, holds->slots, 0, mutex, shared);
    if (SCI_UNLIKELY(extent == 0))
        return false;
    struct sci_held_lock *newest = sci_held_end(holds, extent) - 1;
    if (SCI_LIKELY(newest->mutex == mutex))
        return release_with_record(holds, newest, sci_extent_without_newest(extent), mutex, shared);
    return extent < SCI_LONGEST_HELD_GAP * SCI_EXTENT_START_STEP &&
           release_with_record(holds, sci_held_start(holds, extent), extent + SCI_EXTENT_START_STEP,
                               mutex, shared);
}

SCI_NOINLINE void(sc_mutex_unlock)(sc_mutex *mutex)
{
    if (SCI_UNLIKELY(!unlock_by_short_path(mutex, false)))
        sci_mutex_unlock_at(mutex, false, SCI_CALLER());
}

SCI_NOINLINE void(sc_mutex_read_unlock)(sc_mutex *mutex)
{
    if (SCI_UNLIKELY(!unlock_by_short_path(mutex, true)))
        sci_mutex_unlock_at(mutex, true, SCI_CALLER());
}

/* ---- Assertions ---- */

static void assert_mutex_held(const sc_mutex *mutex, bool shared_will_do, uintptr_t place)
{
    const struct sci_held_lock *record = sci_find_held(sci_thread_self(), mutex);
    if (record ? shared_will_do || !(record->mode & SCI_HELD_SHARED) : unrecorded_holds > 0)
        return;
    struct sci_held_lock call = sci_describe_call(mutex, shared_will_do, place);
    sci_report_violation(SC_VIOLATION_NOT_HELD, &call, record);
}

SCI_NOINLINE void(sc_mutex_assert_held)(const sc_mutex *mutex)
{
    assert_mutex_held(mutex, false, SCI_CALLER());
}

SCI_NOINLINE void(sc_mutex_assert_read_held)(const sc_mutex *mutex)
{
    assert_mutex_held(mutex, true, SCI_CALLER());
}

SCI_NOINLINE void(sc_mutex_assert_may_lock)(const sc_mutex *mutex)
{
    struct sci_held_lock wanted = sci_describe_call(mutex, false, SCI_CALLER());
    struct sci_thread *self = sci_thread_self();
    sci_check_wait(self, &wanted, NULL);
    check_room_for_record(self, &wanted);
}

SCI_NOINLINE void(sc_assert_no_locks_held)(void)
{
    const struct sci_held_lock *oldest = sci_next_held(sci_thread_self(), NULL);
    if (oldest)
        sci_report_violation(SC_VIOLATION_LOCKS_HELD,
                             &(struct sci_held_lock){.place = SCI_CALLER()}, oldest);
}
