/* Bounded memory for a runtime's own records, apart from the program's heap.
 * A record costs an 8-byte header, and is rounded up to 16 bytes, or above 256 to a power of two.
 * The pool grows in pieces that double, and no record spans two, so a large record needs a
 * max_bytes of three times its rounded size.
 *
 * No call takes a lock, so a pool works inside malloc, in a handler and in a forked child. */
#ifndef SANCOMMON_POOL_H
#define SANCOMMON_POOL_H

#include "status.h"

SC_BEGIN_DECLS

enum { SC_POOL_MAX_RECORD_BYTES = 1 << 23 };

/* Works zeroed. */
typedef struct sc_pool {
    /* The most that it maps. 0 means 1 GiB, and the ceiling is 16 GiB. Set it before first use. */
    size_t max_bytes;

    void *state; /* Private. */
} sc_pool;

/* Returns zeroed memory aligned to 16 bytes. A freed record is reused for one of a similar size.
 * In a pool of over 256 MiB, each thread keeps a few small ones back for its own use.
 *
 * Threads: Any. Takes no lock.
 * Signals: Safe, even in a handler that interrupts this call.
 * Failure: Returns NULL if the pool is full, memory runs out, or the size is above the maximum. */
void *sc_pool_allocate(sc_pool *pool, size_t size_bytes);

/* Gives back a result of sc_pool_allocate on this pool. NULL is allowed.
 *
 * Threads: Any. Takes no lock.
 * Signals: Safe, even in a handler that interrupts this call.
 * Failure: Returns SC_INVALID_ARGUMENT for a record that is already free or is another pool's. */
sc_status sc_pool_free(sc_pool *pool, void *record);

/* Unmaps every record, and leaves the pool empty and usable.
 *
 * Threads: No other thread may be using the pool.
 * Signals: Safe if it interrupts no call on this pool.
 * Failure: None. */
void sc_pool_destroy(sc_pool *pool);

SC_END_DECLS

#endif
