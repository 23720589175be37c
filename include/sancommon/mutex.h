/* A reader-writer mutex that checks every acquisition against its runtime's lock table.
 * A broken rule is a violation: it goes to the handler in lock_violation.h and ends the process. */
#ifndef SANCOMMON_MUTEX_H
#define SANCOMMON_MUTEX_H

#include "lock_table.h"
#include "lock_violation.h"
#include "once.h"

SC_BEGIN_DECLS

/* The most mutexes that one thread may hold at once. */
#define SC_MAX_HELD_LOCKS 192

/* For clang's -Wthread-safety, which then checks at compile time that data is used, and a function
 * is called, only under its mutex. Other compilers ignore them. */
#ifdef __clang__
#define SC_INTERNAL_ANALYSIS(attribute) __attribute__((attribute))
#else
#define SC_INTERNAL_ANALYSIS(attribute)
#endif
#define SC_GUARDED_BY(mutex) SC_INTERNAL_ANALYSIS(guarded_by(mutex))
#define SC_REQUIRES(...) SC_INTERNAL_ANALYSIS(requires_capability(__VA_ARGS__))
#define SC_REQUIRES_SHARED(...) SC_INTERNAL_ANALYSIS(requires_shared_capability(__VA_ARGS__))
#define SC_EXCLUDES(...) SC_INTERNAL_ANALYSIS(locks_excluded(__VA_ARGS__))
#define SC_ACQUIRES(...) SC_INTERNAL_ANALYSIS(acquire_capability(__VA_ARGS__))
#define SC_ACQUIRES_SHARED(...) SC_INTERNAL_ANALYSIS(acquire_shared_capability(__VA_ARGS__))
#define SC_RELEASES(...) SC_INTERNAL_ANALYSIS(release_capability(__VA_ARGS__))
#define SC_RELEASES_SHARED(...) SC_INTERNAL_ANALYSIS(release_shared_capability(__VA_ARGS__))
#define SC_NO_LOCK_ANALYSIS SC_INTERNAL_ANALYSIS(no_thread_safety_analysis)

/* All members are private. It needs no destruction, and its memory may be reused as soon as its
 * last unlock has released it, even before that call returns. */
typedef struct SC_INTERNAL_ANALYSIS(capability("mutex")) sc_mutex {
    uint32_t state;
    uint32_t type;
    sc_lock_table *table;
} sc_mutex;

/* clang-format off */
#define SC_MUTEX(table, type) {0, (type), (table)}
/* clang-format on */

/* Does at run time what SC_MUTEX does.
 *
 * Threads: No other thread may be using the mutex.
 * Signals: Safe.
 * Failure: None here. A bad table or type is a violation at the first lock. */
void sc_mutex_init(sc_mutex *mutex, sc_lock_table *table, unsigned type);

/* Checks the order, then waits to hold the mutex alone, or along with other readers.
 *
 * Threads: Any. No waiter starves, and one that is stopped keeps nobody out.
 * Signals: Checked against the interrupted code's locks. Unlock before the handler returns.
 * Failure: A violation if the order forbids it, or if this thread holds the mutex in any mode. */
void sc_mutex_lock(sc_mutex *mutex) SC_ACQUIRES(mutex);
void sc_mutex_read_lock(sc_mutex *mutex) SC_ACQUIRES_SHARED(mutex);

/* Take the mutex alone, or along with other readers, if that needs no wait. They are exempt from
 * the order.
 *
 * Threads: Any.
 * Signals: Safe. Unlock before the handler returns.
 * Failure: Return false if this thread holds the mutex, or another is in the way. */
bool sc_mutex_try_lock(sc_mutex *mutex) SC_INTERNAL_ANALYSIS(try_acquire_capability(true, mutex));
bool sc_mutex_try_read_lock(sc_mutex *mutex)
    SC_INTERNAL_ANALYSIS(try_acquire_shared_capability(true, mutex));

/* Releases the mutex. Mutexes may be released in any order.
 *
 * Threads: The thread that locked it.
 * Signals: Safe for a mutex that the same handler locked.
 * Failure: A violation unless this thread holds the mutex in this mode. */
void sc_mutex_unlock(sc_mutex *mutex) SC_RELEASES(mutex);
void sc_mutex_read_unlock(sc_mutex *mutex) SC_RELEASES_SHARED(mutex);

/* Assert that this thread holds the mutex alone, holds it in either mode, could lock it without a
 * violation, or holds no mutex at all.
 *
 * Threads: Any.
 * Signals: Safe. The interrupted code's locks count as held.
 * Failure: A violation. */
void sc_mutex_assert_held(const sc_mutex *mutex) SC_INTERNAL_ANALYSIS(assert_capability(mutex));
void sc_mutex_assert_read_held(const sc_mutex *mutex)
    SC_INTERNAL_ANALYSIS(assert_shared_capability(mutex));
void sc_mutex_assert_may_lock(const sc_mutex *mutex);
void sc_assert_no_locks_held(void);

/* A condition variable. It works zeroed, needs no destruction, and must outlive every call on it.
 * In a forked child, the waiters that were left behind take no signal. All members are private. */
typedef struct sc_cond {
    uint32_t signals;
    uint32_t sleepers;
} sc_cond;

/* Releases the mutex, waits for a signal, and takes the mutex again in the same mode. It may return
 * with no signal, so test the condition in a loop. The second returns false once `timeout_ns` have
 * passed on the monotonic clock.
 *
 * Threads: The thread that holds the mutex.
 * Signals: Only for a mutex that the same handler locked.
 * Failure: A violation, before it waits, unless the thread holds the mutex and could take it again
 *          under its other locks. */
void sc_cond_wait(sc_cond *cond, sc_mutex *mutex) SC_REQUIRES_SHARED(mutex);
bool sc_cond_wait_for(sc_cond *cond, sc_mutex *mutex, uint64_t timeout_ns)
    SC_REQUIRES_SHARED(mutex);

/* Wake at least one of the threads that wait, or all of them.
 *
 * Threads: Any, with or without the mutex. They never wait.
 * Signals: Safe.
 * Failure: None. */
void sc_cond_signal(sc_cond *cond);
void sc_cond_broadcast(sc_cond *cond);

/* Has every later fork take the mutex, in the table's order, and release it in both processes.
 * The mutex must last as long as the library is loaded. See docs/mutex.md.
 *
 * Threads: Any.
 * Signals: Not for a handler.
 * Failure: Returns SC_BAD_LOCK_TABLE, SC_INVALID_ARGUMENT for a mutex with no type,
 *          SC_ALREADY_EXISTS or SC_NO_MEMORY. */
sc_status sc_mutex_enrol_for_fork(sc_mutex *mutex);

/* Returns how often the checker had no room: for an acquisition by a thread that got no memory, or
 * for the oldest of 511 nestings of a type with one of the library's locks, which it then forgot.
 *
 * Threads: Any.
 * Signals: Safe.
 * Failure: None. */
size_t sc_unchecked_lock_count(void);

/* The rest serves the macros and sancommon.hpp. */

/* A violation names a call by its return address, which a tail call would lose. */
static inline __attribute__((__always_inline__)) void sc_internal_no_tail_call(int after_call)
{
    (void)after_call;
    __asm__ volatile("");
}
static inline __attribute__((__always_inline__)) bool sc_internal_no_tail_result(bool result)
{
    __asm__ volatile("");
    return result;
}
#define sc_mutex_lock(...) sc_internal_no_tail_call((sc_mutex_lock(__VA_ARGS__), 0))
#define sc_mutex_read_lock(...) sc_internal_no_tail_call((sc_mutex_read_lock(__VA_ARGS__), 0))
#define sc_mutex_unlock(...) sc_internal_no_tail_call((sc_mutex_unlock(__VA_ARGS__), 0))
#define sc_mutex_read_unlock(...) sc_internal_no_tail_call((sc_mutex_read_unlock(__VA_ARGS__), 0))
#define sc_mutex_assert_held(...) sc_internal_no_tail_call((sc_mutex_assert_held(__VA_ARGS__), 0))
#define sc_mutex_assert_read_held(...) \
    sc_internal_no_tail_call((sc_mutex_assert_read_held(__VA_ARGS__), 0))
#define sc_mutex_assert_may_lock(...) \
    sc_internal_no_tail_call((sc_mutex_assert_may_lock(__VA_ARGS__), 0))
#define sc_cond_wait(...) sc_internal_no_tail_call((sc_cond_wait(__VA_ARGS__), 0))
#define sc_cond_wait_for(...) sc_internal_no_tail_result(sc_cond_wait_for(__VA_ARGS__))
#define sc_assert_no_locks_held() sc_internal_no_tail_call((sc_assert_no_locks_held(), 0))

typedef enum sc_internal_mutex_action {
    SC_INTERNAL_LOCK,
    SC_INTERNAL_READ_LOCK,
    SC_INTERNAL_TRY_LOCK,
    SC_INTERNAL_TRY_READ_LOCK,
    SC_INTERNAL_UNLOCK,
    SC_INTERNAL_READ_UNLOCK
} sc_internal_mutex_action;

/* Acts for an unoptimized wrapper with this frame, which `function` in `*file` called. */
bool sc_internal_mutex_call(sc_mutex *mutex, sc_internal_mutex_action action,
                            const char *const *file, const char *function, const void *frame);

SC_END_DECLS

#endif
