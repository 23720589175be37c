/* A record of each thread: who created it, where, and how far through its life it is.
 *
 *     created --start--> running --finish--> finished --join or detach--> joined or detached
 *
 * A change waits for other threads' changes and freezes, never for a thread to end. In a signal
 * handler that interrupted a change it returns SC_REENTERED. A query never waits, and sees each
 * change whole or not at all.
 *
 * A call that takes an id and returns a status gives SC_UNKNOWN_THREAD for one that was never
 * issued, and SC_STALE_THREAD once its record is dropped or withdrawn. A NULL registry is empty,
 * and refuses to grow with SC_INVALID_ARGUMENT. */
#ifndef SANCOMMON_THREAD_REGISTRY_H
#define SANCOMMON_THREAD_REGISTRY_H

#include "stackdepot.h"
#include "status.h"

SC_BEGIN_DECLS

/* Never comes to mean another thread of its registry. Later threads have greater ids. */
typedef uint64_t sc_thread_id;
#define SC_THREAD_NONE ((sc_thread_id)0)

enum {
    SC_THREAD_NAME_BYTES = 64, /* With the terminator. */
    SC_DEFAULT_MAX_ENDED = 16384,
    SC_MAX_THREAD_PAYLOAD_BYTES = 1 << 20
};

typedef enum sc_thread_state {
    SC_THREAD_CREATED = 1,
    SC_THREAD_RUNNING,
    SC_THREAD_FINISHED, /* Ended, and not yet joined or detached. */
    SC_THREAD_JOINED,
    SC_THREAD_DETACHED /* Ended and detached, in either order. */
} sc_thread_state;

typedef enum sc_thread_kind {
    SC_THREAD_REGULAR,
    SC_THREAD_WORKER, /* Adopted: nobody announced it, and it is not the main thread. */
    SC_THREAD_FIBER   /* Has no OS thread of its own, so only sc_registry_finish ends it. */
} sc_thread_kind;

/* What is known of a thread as it is created. Zero is a fine value for every member. */
typedef struct sc_thread_spec {
    sc_thread_id parent;
    sc_stack_id stack; /* Where it was created. */
    uint64_t user_id;  /* The runtime's own key, such as a pthread_t. 0 means none. */
    bool detached;
    sc_thread_kind kind;
    const char *name;
    uintptr_t stack_low, stack_high; /* If both are 0, a thread that starts itself fills them. */
} sc_thread_spec;

/* A copy of one record. */
typedef struct sc_thread_info {
    sc_thread_id id;
    sc_thread_state state;
    sc_thread_kind kind;
    uint64_t os_id; /* 0 until it starts. */
    uint64_t user_id;
    sc_thread_id parent;
    sc_stack_id stack;
    bool detached;
    /* A small number for a vector clock. It passes to a new thread only once this one has ended,
     * has run its last destructor, and its callbacks so far have returned. */
    uint64_t index;
    /* Its stack is [low, high). Both are 0 if unknown. For the main thread it is the range that
     * RLIMIT_STACK allows, not all of which is mapped. */
    uintptr_t stack_low, stack_high;
    char name[SC_THREAD_NAME_BYTES];
} sc_thread_info;

typedef struct sc_thread_counts {
    uint64_t total;   /* Ever added and not withdrawn: the sum of the next four. */
    uint64_t created; /* Not yet started. */
    uint64_t running;
    uint64_t ended;   /* Finished, joined or detached, and still on record. */
    uint64_t dropped; /* Ended, and forgotten to bound memory. */
    uint64_t peak_running;
} sc_thread_counts;

typedef enum sc_thread_event {
    SC_ON_ADD,
    SC_ON_START,
    SC_ON_FINISH,
    SC_ON_JOIN,
    SC_ON_DETACH,
    SC_ON_RELEASE /* Always last: the record is dropped, withdrawn or destroyed. */
} sc_thread_event;

/* Runs just after a change, on the thread that made it, with no lock held. It may call the
 * library. `payload` is NULL if the registry has none. If a fork leaves a callback behind, the
 * child gets no SC_ON_RELEASE for that record. */
typedef void sc_thread_callback(void *context, sc_thread_event event, sc_thread_id id,
                                void *payload);

/* Works zeroed. The settings are read at the first change. */
typedef struct sc_registry {
    size_t max_ended;     /* How many ended threads to keep. 0 means SC_DEFAULT_MAX_ENDED. */
    size_t payload_bytes; /* For the runtime's own use, in each record. */
    sc_thread_callback *on_event;
    void *context;

    struct sci_registry *state; /* Private. */
} sc_registry;

#define SC_REGISTRY(max_ended, payload_bytes, on_event, context) \
    {                                                            \
        (max_ended), (payload_bytes), (on_event), (context), 0   \
    }

/* Changes */

/* Records a thread that is about to be created. `spec` and `added` may be NULL.
 *
 * Threads: Any.
 * Signals: Safe, as a change.
 * Failure: SC_USER_ID_IN_USE if a thread that has not ended has the user id. SC_UNKNOWN_THREAD
 *          for a parent that never existed. SC_INVALID_ARGUMENT, SC_NO_MEMORY, SC_LIMIT_REACHED. */
sc_status sc_registry_add(sc_registry *registry, const sc_thread_spec *spec, sc_thread_id *added);

/* Forgets a thread whose creation failed. Its number is not used again.
 *
 * Threads: Any.
 * Signals: Safe, as a change.
 * Failure: SC_ALREADY_STARTED. */
sc_status sc_registry_withdraw(sc_registry *registry, sc_thread_id id);

/* Marks a thread as running. `os_id` is 0 if unknown. If it is the caller's own, the record is the
 * caller's, and finishes by itself after the caller's destructors.
 *
 * Threads: Any.
 * Signals: Safe, as a change.
 * Failure: SC_ALREADY_STARTED. SC_OS_ID_IN_USE if a running thread has `os_id`. */
sc_status sc_registry_start(sc_registry *registry, sc_thread_id id, uint64_t os_id);

/* Marks a running thread as ended.
 *
 * Threads: Any.
 * Signals: Safe, as a change.
 * Failure: SC_NOT_STARTED, SC_ALREADY_FINISHED. */
sc_status sc_registry_finish(sc_registry *registry, sc_thread_id id);

/* Marks a finished thread as joined. Call it after the real join.
 *
 * Threads: Any.
 * Signals: Safe, as a change.
 * Failure: SC_ALREADY_JOINED, SC_ALREADY_DETACHED, SC_NOT_FINISHED. */
sc_status sc_registry_join(sc_registry *registry, sc_thread_id id);

/* Says that nobody will join a thread, which may have ended already.
 *
 * Threads: Any.
 * Signals: Safe, as a change.
 * Failure: SC_ALREADY_JOINED, SC_ALREADY_DETACHED. */
sc_status sc_registry_detach(sc_registry *registry, sc_thread_id id);

/* Names a thread in any state. A name that does not fit is cut between characters and ends in
 * "...". NULL removes the name.
 *
 * Threads: Any.
 * Signals: Safe, as a change.
 * Failure: Only for a bad id. */
sc_status sc_registry_set_name(sc_registry *registry, sc_thread_id id, const char *name);

/* Gives a thread a user id that was not known when it was added. 0 removes it.
 *
 * Threads: Any.
 * Signals: Safe, as a change.
 * Failure: SC_USER_ID_IN_USE. */
sc_status sc_registry_set_user_id(sc_registry *registry, sc_thread_id id, uint64_t user_id);

/* Returns the calling thread's id, in its last destructor too. A thread that nobody announced is
 * adopted, with no parent.
 *
 * Threads: Any.
 * Signals: Safe. It is a query for a known thread, and a change for an unknown one.
 * Failure: Returns SC_THREAD_NONE if the adoption fails. A later call tries again. */
sc_thread_id sc_registry_self(sc_registry *registry);

/* Finishes every thread that died without notice, as one adopted in a destructor does. The
 * registry also does so as it grows and before a freeze. Costs a system call per running thread.
 *
 * Threads: Any.
 * Signals: Safe, as a change.
 * Failure: SC_REENTERED. */
sc_status sc_registry_reap(sc_registry *registry);

/* Holds the set of threads still: other threads' changes wait for the thaw, so no running thread
 * gets past its last destructor. The caller's own changes go ahead. So do those of a thread that is
 * forking, or that has stopped the caller. Pairs nest.
 *
 * Threads: Any. The thread that froze thaws.
 * Signals: Safe, as changes.
 * Failure: Freezing: SC_NO_MEMORY. Thawing: SC_NOT_FROZEN if the caller holds no freeze. */
sc_status sc_registry_freeze(sc_registry *registry);
sc_status sc_registry_thaw(sc_registry *registry);

/* Releases every record and all memory. The registry is then as new, and old ids mean nothing.
 *
 * Threads: No call on it may be in progress. Threads that it knows may live on, start or exit.
 * Signals: Not for a handler.
 * Failure: None. */
void sc_registry_destroy(sc_registry *registry);

/* Queries */

/* Returns the n of "Tn", which counts creations from 0, or -1 for SC_THREAD_NONE. It needs no
 * record, so it works for a dropped thread.
 *
 * Threads: Any.
 * Signals: Safe.
 * Failure: None. */
int64_t sc_thread_number(sc_thread_id id);

/* Copies a thread's record.
 *
 * Threads: Any.
 * Signals: Safe.
 * Failure: Only for a bad id. */
sc_status sc_registry_get(sc_registry *registry, sc_thread_id id, sc_thread_info *info);

/* Returns a thread's payload: zeroed at first, aligned to 16 bytes, and valid until SC_ON_RELEASE.
 * For a thread that started itself or called sc_registry_self, that is after its OS thread is gone.
 *
 * Threads: Any.
 * Signals: Safe.
 * Failure: Returns NULL for a bad id, or if the registry has no payloads. */
void *sc_registry_payload(sc_registry *registry, sc_thread_id id);

/* Find, in constant time, the running thread with an OS id (never a fiber), or the thread with a
 * user id. A user id lasts until its thread has ended and is joined or detached, or has ended and
 * a new thread takes the id.
 *
 * Threads: Any.
 * Signals: Safe.
 * Failure: Return SC_THREAD_NONE if there is no such thread. */
sc_thread_id sc_registry_find_os_id(sc_registry *registry, uint64_t os_id);
sc_thread_id sc_registry_find_user_id(sc_registry *registry, uint64_t user_id);

/* Returns the counts as they were at one moment.
 *
 * Threads: Any.
 * Signals: Safe.
 * Failure: None. */
sc_thread_counts sc_registry_counts(sc_registry *registry);

/* Copies the next record of a walk, in no set order. Start with *cursor at 0. A thread that is on
 * record throughout is met exactly once.
 *
 * Threads: Any.
 * Signals: Safe.
 * Failure: Returns false at the end, and *info is then of no use. */
bool sc_registry_next(sc_registry *registry, size_t *cursor, sc_thread_info *info);

SC_END_DECLS

#endif
