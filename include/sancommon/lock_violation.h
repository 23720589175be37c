/* What the lock checker reports, and to whom. */
#ifndef SANCOMMON_LOCK_VIOLATION_H
#define SANCOMMON_LOCK_VIOLATION_H

#include "lock_table.h"

SC_BEGIN_DECLS

typedef enum sc_violation_kind {
    SC_VIOLATION_NONE,
    SC_VIOLATION_ORDER,          /* The table puts the wanted type first. */
    SC_VIOLATION_UNRELATED,      /* The table has no path between the two types. */
    SC_VIOLATION_UNDER_LEAF,     /* A leaf is held. */
    SC_VIOLATION_SAME_TYPE,      /* A second mutex of a type that is not MULTI. */
    SC_VIOLATION_ADDRESS_ORDER,  /* MULTI mutexes in descending order. */
    SC_VIOLATION_RELOCK,         /* The thread holds the mutex already. */
    SC_VIOLATION_NOT_OWNER,      /* An unlock of a mutex that the thread does not hold. */
    SC_VIOLATION_WRONG_MODE,     /* An unlock in the other mode. */
    SC_VIOLATION_UNINITIALIZED,  /* The mutex has no table. */
    SC_VIOLATION_UNDEFINED_TYPE, /* Its table lacks its type. */
    SC_VIOLATION_BAD_TABLE,      /* See sc_lock_table_validate. */
    SC_VIOLATION_TOO_MANY,       /* More than SC_MAX_HELD_LOCKS. */
    SC_VIOLATION_THREAD_END,     /* A mutex is held in the thread's last round of destructors. */
    SC_VIOLATION_FORK,           /* It forks under a lock that forbids an enrolled mutex. */
    SC_VIOLATION_NOT_HELD,       /* A held or read-held assertion failed. */
    SC_VIOLATION_LOCKS_HELD,     /* sc_assert_no_locks_held failed. */
    SC_VIOLATION_CYCLE,          /* With the report gate, a freeze, an sc_once or a fork. */
    SC_VIOLATION_HOLDER_STOPPED  /* A two-second wait by a thread that has stopped the world. */
} sc_violation_kind;

/* One call on one mutex. In a cycle it may be a lock of the library's, which has only a name. */
typedef struct sc_lock_use {
    const struct sc_mutex *mutex; /* NULL if the violation has no such part. */
    const sc_lock_table *table;
    const char *name; /* The type's name, or "?". */
    unsigned type;
    bool shared;     /* As a reader. */
    uintptr_t place; /* The call's return address. */
} sc_lock_use;

/* Some thread waited for `inner` while it held `outer`. Each names a type, or a lock of the
 * library's. A name of over 39 bytes is cut, and ends in "...". */
typedef struct sc_lock_nesting {
    const char *outer, *inner;
    uintptr_t place; /* Where the one that is a mutex was taken, or 0. */
} sc_lock_nesting;

typedef struct sc_lock_violation {
    sc_violation_kind kind;
    sc_lock_use wanted;   /* What the thread asked to lock, unlock or assert. */
    sc_lock_use conflict; /* The held lock that forbids it. */
    const sc_lock_use
        *held; /* All that it holds, oldest first; only `conflict` if memory ran out. */
    size_t held_count;
    const sc_lock_nesting *earlier; /* The rest of a cycle. */
    size_t earlier_count;
} sc_lock_violation;

/* Runs on the offending thread, before any lock changes. If it returns, the process aborts. */
typedef void sc_lock_handler(const sc_lock_violation *violation);

/* Replaces the handler and returns the last one. NULL is the default, which prints to stderr.
 * A violation inside the handler goes to the default, so a handler that leaves by longjmp must be
 * set again on that thread.
 *
 * Threads: Any.
 * Signals: Safe.
 * Failure: None. */
sc_lock_handler *sc_set_lock_handler(sc_lock_handler *handler);

/* Prints what the thread wants and holds, where each was taken, the rule and the fix.
 *
 * Threads: The offending thread. It waits only two seconds for another thread's report.
 * Signals: Safe.
 * Failure: Returns the writer's status. */
sc_status sc_print_lock_violation(sc_writer *writer, const sc_lock_violation *violation);

SC_END_DECLS

#endif
