/* Stores each distinct call stack once, and names it with a 32-bit id.
 * Frames are innermost first, and may have any value. Every call keeps errno. */
#ifndef SANCOMMON_STACKDEPOT_H
#define SANCOMMON_STACKDEPOT_H

#include "status.h"

SC_BEGIN_DECLS

/* Names one stack in one depot. Ids need not be consecutive. */
typedef uint32_t sc_stack_id;

#define SC_STACK_NONE ((sc_stack_id)0)

enum {
    /* A deeper stack keeps this many of its innermost frames, and is marked as cut. */
    SC_STACK_MAX_DEPTH = 1024,
    SC_DEPOT_MAX_PAYLOAD_BYTES = 16384
};

/* It works zeroed. The first put reads the two settings. */
typedef struct sc_depot {
    /* Bounds all that the depot maps. 0 means 1 GiB. What each thread keeps is apart from this. */
    size_t max_bytes;
    /* The size of each stack's payload, up to SC_DEPOT_MAX_PAYLOAD_BYTES. */
    size_t payload_bytes;

    /* The rest is private. */
    struct sci_depot_store *store;
    size_t mapped_bytes;
    size_t refused_count;
} sc_depot;

/* An initializer for C++17, which has no designated ones. */
#define SC_DEPOT(max_bytes, payload_bytes)       \
    {                                            \
        (max_bytes), (payload_bytes), NULL, 0, 0 \
    }

typedef struct sc_depot_stats {
    size_t stack_count;
    size_t refused_count; /* Puts of a new stack that could not be stored. */
    size_t mapped_bytes;  /* Never above max_bytes. */
} sc_depot_stats;

/* Stores a copy of a stack of return addresses, and returns an id that all equal stacks share.
 *
 * Threads: Any. Lock-free.
 * Signals: Safe, even in a handler that interrupts this call.
 * Failure: Returns SC_STACK_NONE if `count` is 0, or if the stack is new and there is no room for
 *          it, which is counted. Earlier ids stay valid. */
sc_stack_id sc_depot_put(sc_depot *depot, const uintptr_t *pcs, size_t count);

/* Copies up to `capacity` of a stack's innermost frames, and returns its stored depth.
 *
 * Threads: Any. Lock-free.
 * Signals: Safe.
 * Failure: Returns 0 for an id that the depot never issued. */
size_t sc_depot_get(sc_depot *depot, sc_stack_id id, uintptr_t *pcs, size_t capacity);

/* Says whether a stack had more outer frames than were stored.
 *
 * Threads: Any. Lock-free.
 * Signals: Safe.
 * Failure: Returns false for an id that the depot never issued. */
bool sc_depot_is_cut(sc_depot *depot, sc_stack_id id);

/* Says whether a frame is an interrupted instruction's own address rather than a return address.
 * Only the capture calls store such frames.
 *
 * Threads: Any. Lock-free.
 * Signals: Safe.
 * Failure: Returns false for a stack or frame that the depot does not have. */
bool sc_depot_is_exact(sc_depot *depot, sc_stack_id id, size_t frame);

/* Returns the number that tells sc_symbolize which modules a captured stack's frames were in.
 *
 * Threads: Any. Lock-free.
 * Signals: Safe.
 * Failure: Returns 0, which means the code mapped now, for an id that the depot never issued. */
uint32_t sc_depot_generation(sc_depot *depot, sc_stack_id id);

/* Returns a stack's payload. It starts zeroed and never moves. It is aligned to 8 bytes.
 *
 * Threads: Any. Lock-free. Threads that share a payload order their own accesses to it.
 * Signals: Safe.
 * Failure: Returns NULL if payload_bytes is 0, or for an id that the depot never issued. */
void *sc_depot_payload(sc_depot *depot, sc_stack_id id);

/* Returns the stack stored after `previous`, or the first for SC_STACK_NONE. A walk visits each
 * stack once, oldest first. It may miss those whose put had not returned when it began.
 *
 * Threads: Any. Lock-free.
 * Signals: Safe.
 * Failure: Returns SC_STACK_NONE at the end, or after an id that the depot never issued. */
sc_stack_id sc_depot_next(sc_depot *depot, sc_stack_id previous);

/* Returns the depot's counts.
 *
 * Threads: Any. Lock-free. A put that has not returned may be left out.
 * Signals: Safe.
 * Failure: None. */
sc_depot_stats sc_depot_get_stats(sc_depot *depot);

/* Unmaps everything, and leaves an empty depot with the same settings. Its ids and payloads must
 * not be used again.
 *
 * Threads: No other call on this depot may be running.
 * Signals: Safe in a handler that interrupts no call on this depot.
 * Failure: None. */
void sc_depot_destroy(sc_depot *depot);

SC_END_DECLS

#endif
