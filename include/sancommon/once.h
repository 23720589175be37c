/* One-time initialization. */
#ifndef SANCOMMON_ONCE_H
#define SANCOMMON_ONCE_H

#include "status.h"

SC_BEGIN_DECLS

/* Works zeroed. All members are private. It must outlive every call on it. */
typedef struct sc_once_flag {
    uint64_t lock[2] __attribute__((__aligned__(8)));
    uint32_t done;
} sc_once_flag;

/* Calls `initialize` unless a call on this flag has finished, and waits for one in progress.
 * If the thread inside `initialize` ends, or a fork leaves it behind, the next caller starts over.
 * `initialize` must not leave by longjmp or by an exception.
 *
 * Threads: Any.
 * Signals: Safe if `initialize` is.
 * Failure: Returns SC_REENTERED if this thread is inside `initialize` already, or if it has
 *          stopped the thread that is. */
sc_status sc_once(sc_once_flag *flag, void (*initialize)(void *context), void *context);

/* The rest makes a call that finds the work done cost one load. */

enum { SC_INTERNAL_ONCE_DONE = 1 };

static inline __attribute__((__always_inline__)) sc_status
sc_internal_once(sc_once_flag *flag, void (*initialize)(void *context), void *context)
{
    if (__builtin_expect(__atomic_load_n(&flag->done, __ATOMIC_ACQUIRE) == SC_INTERNAL_ONCE_DONE,
                         1))
        return SC_OK;
    return sc_once(flag, initialize, context);
}
#define sc_once(...) sc_internal_once(__VA_ARGS__)

SC_END_DECLS

#endif
