/* A re-entry guard: tells a runtime's hook whether this thread is inside the runtime already.
 *
 *     if (sc_guard_enter()) {
 *         record(block);
 *         sc_guard_leave();
 *     }
 */
#ifndef SANCOMMON_GUARD_H
#define SANCOMMON_GUARD_H

#include "decls.h"

SC_BEGIN_DECLS

/* Marks the calling thread as inside the runtime, and returns true if it was outside. Pair only a
 * true result with sc_guard_leave. It works before main and after a thread's last destructor.
 * sc_stop_world waits for a thread to come out, so keep the time inside short.
 *
 * Threads: Any. Takes no lock.
 * Signals: Safe. A handler that interrupts guarded code gets false.
 * Failure: Returns false if there is no memory for the thread's state. */
bool sc_guard_enter(void);
void sc_guard_leave(void);

SC_END_DECLS

#endif
