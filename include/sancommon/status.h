/* The result of every call that can fail. A call that fails changes nothing. */
#ifndef SANCOMMON_STATUS_H
#define SANCOMMON_STATUS_H

#include "decls.h"

SC_BEGIN_DECLS

typedef enum sc_status {
    SC_OK = 0,
    SC_INVALID_ARGUMENT,
    SC_NO_MEMORY,
    SC_LIMIT_REACHED,
    SC_NOT_FOUND,
    SC_ALREADY_EXISTS,
    SC_IO_ERROR,
    SC_TRUNCATED,
    SC_BAD_FORMAT,
    SC_UNSUPPORTED,
    SC_REENTERED,
    SC_BAD_LOCK_TABLE,
    SC_UNKNOWN_STACK,
    SC_UNKNOWN_THREAD,
    SC_STALE_THREAD,
    SC_NOT_STARTED,
    SC_ALREADY_STARTED,
    SC_NOT_FINISHED,
    SC_ALREADY_FINISHED,
    SC_ALREADY_JOINED,
    SC_ALREADY_DETACHED,
    SC_USER_ID_IN_USE,
    SC_OS_ID_IN_USE,
    SC_NOT_FROZEN
} sc_status;

/* Returns a short static description of a status.
 *
 * Threads: Any.
 * Signals: Safe.
 * Failure: A value that is no status gives "unknown status". */
const char *sc_status_text(sc_status status);

SC_END_DECLS

#endif
