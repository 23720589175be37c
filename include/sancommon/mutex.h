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

/* All members are private. It needs no destruction, and its memory may be reused as soon as its
 * last unlock has released it, even before that call returns. */
typedef struct sc_mutex {
    uint32_t holders;
    uint32_t tag;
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
 * Threads: Any. No waiter starves.
 * Signals: Checked against the interrupted code's locks. Unlock before the handler returns.
 * Failure: A violation if the order forbids it, or if this thread holds the mutex in any mode. */
void sc_mutex_lock(sc_mutex *mutex);
void sc_mutex_read_lock(sc_mutex *mutex);

/* Takes the mutex alone if that needs no wait. It is exempt from the order.
 *
 * Threads: Any.
 * Signals: Safe. Unlock before the handler returns.
 * Failure: Returns false if any thread, this one too, holds the mutex or is next in line. */
bool sc_mutex_try_lock(sc_mutex *mutex);

/* Releases the mutex. Mutexes may be released in any order.
 *
 * Threads: The thread that locked it.
 * Signals: Safe for a mutex that the same handler locked.
 * Failure: A violation unless this thread holds the mutex in this mode. */
void sc_mutex_unlock(sc_mutex *mutex);
void sc_mutex_read_unlock(sc_mutex *mutex);

/* Assert that this thread holds the mutex alone, holds it in either mode, could lock it without a
 * violation, or holds no mutex at all.
 *
 * Threads: Any.
 * Signals: Safe. The interrupted code's locks count as held.
 * Failure: A violation. */
void sc_mutex_assert_held(const sc_mutex *mutex);
void sc_mutex_assert_read_held(const sc_mutex *mutex);
void sc_mutex_assert_may_lock(const sc_mutex *mutex);
void sc_assert_no_locks_held(void);

/* Has every later fork take the mutex, in the table's order, and release it in both processes.
 * The mutex must last as long as the process. See docs/mutex.md.
 *
 * Threads: Any.
 * Signals: Not for a handler.
 * Failure: Returns SC_BAD_LOCK_TABLE, SC_INVALID_ARGUMENT for a mutex with no type,
 *          SC_ALREADY_EXISTS or SC_NO_MEMORY. */
sc_status sc_mutex_enrol_for_fork(sc_mutex *mutex);

/* Returns how many acquisitions went unchecked, because a thread had no memory for its records.
 *
 * Threads: Any.
 * Signals: Safe.
 * Failure: None. */
size_t sc_unchecked_lock_count(void);

/* A lock's place is its call's return address, which a tail call would lose. */
static inline __attribute__((__always_inline__)) void sc_forbid_tail_call(void)
{
    __asm__ volatile("");
}
#define sc_mutex_lock(...) (sc_mutex_lock(__VA_ARGS__), sc_forbid_tail_call())
#define sc_mutex_read_lock(...) (sc_mutex_read_lock(__VA_ARGS__), sc_forbid_tail_call())

SC_END_DECLS

#endif
