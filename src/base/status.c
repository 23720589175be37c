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
    case SC_UNKNOWN_THREAD:
        return "unknown thread id";
    case SC_STALE_THREAD:
        return "the thread's record was dropped or withdrawn";
    case SC_NOT_STARTED:
        return "the thread has not started";
    case SC_ALREADY_STARTED:
        return "the thread has already started";
    case SC_NOT_FINISHED:
        return "the thread has not finished";
    case SC_ALREADY_FINISHED:
        return "the thread has already finished";
    case SC_ALREADY_JOINED:
        return "the thread is already joined";
    case SC_ALREADY_DETACHED:
        return "the thread is already detached";
    case SC_USER_ID_IN_USE:
        return "a live thread has that user id";
    case SC_OS_ID_IN_USE:
        return "a running thread has that OS id";
    case SC_NOT_FROZEN:
        return "this thread has not frozen the registry";
    }
    return "unknown status";
}
