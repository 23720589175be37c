/* Describes each status. */
#include <sancommon/status.h>

const char *sc_status_text(sc_status status)
{
    switch (status) {
    case SC_OK:
        return "ok";
    case SC_INVALID_ARGUMENT:
        return "invalid argument";
    case SC_NO_MEMORY:
        return "out of memory";
    case SC_LIMIT_REACHED:
        return "limit reached";
    case SC_NOT_FOUND:
        return "not found";
    case SC_ALREADY_EXISTS:
        return "already exists";
    case SC_IO_ERROR:
        return "input or output failed";
    case SC_TRUNCATED:
        return "output did not fit";
    case SC_BAD_FORMAT:
        return "malformed input";
    case SC_UNSUPPORTED:
        return "not supported";
    case SC_REENTERED:
        return "called while this thread was inside a call that it must wait for";
    case SC_BAD_LOCK_TABLE:
        return "bad lock table";
    case SC_UNKNOWN_STACK:
        return "unknown stack id";
    }
    return "unknown status";
}
