/* Writes whole texts to descriptors that may be non-blocking, slow or broken. */
#include "platform/linux/last_report.h"
#include "platform/linux/syscall.h"

/* A pipe that polls as writable takes SCI_PIPE_BUF bytes without waiting. */
enum { SCI_POLLOUT = 4, SCI_PIPE_BUF = 4096 };
enum { WAITS_FOR_EVER = -1 };

static _Atomic intptr_t patience_seconds = WAITS_FOR_EVER;

void sci_os_limit_write_waits(uint32_t seconds)
{
    patience_seconds = (intptr_t)seconds;
}

/* Returns false if the reader has made no room in time. No later write waits for that one. */
static bool await_room(sci_fd fd)
{
    struct {
        int32_t fd;
        int16_t events, returned_events;
    } request = {fd, SCI_POLLOUT, 0};
    struct sci_timespec limit = {patience_seconds, 0};
    if (SCI_SYSCALL(ppoll, &request, 1, limit.seconds == WAITS_FOR_EVER ? NULL : &limit) != 0)
        return true;
    patience_seconds = 0;
    return false;
}

/* Returns 0, or a negated error number. */
static intptr_t write_all(sci_fd fd, const char *bytes, size_t size)
{
    bool is_limited = patience_seconds != WAITS_FOR_EVER && fd >= 0;
    for (intptr_t result = 0; size > 0;) {
        if ((is_limited || result == -SCI_EAGAIN) && !await_room(fd))
            return -SCI_EAGAIN;
        result =
            SCI_SYSCALL(write, fd, bytes, is_limited && size > SCI_PIPE_BUF ? SCI_PIPE_BUF : size);
        if (result > 0) {
            bytes += result;
            size -= (size_t)result;
        } else if (result != -SCI_EAGAIN && result != -SCI_EINTR) {
            return result ? result : -SCI_EINVAL;
        }
    }
    return 0;
}

sc_status sci_os_write(sci_fd fd, const char *bytes, size_t size)
{
    const sci_signal_mask broken_pipe = SCI_SIGNAL_BIT(SCI_SIGPIPE);
    const sci_signal_mask too_big = SCI_SIGNAL_BIT(SCI_SIGXFSZ);
    sci_signal_mask either = broken_pipe | too_big, previous = 0, pending = 0;
    SCI_SYSCALL(rt_sigprocmask, SCI_SIG_BLOCK, &either, &previous, sizeof previous);
    if (previous & either)
        SCI_SYSCALL(rt_sigpending, &pending, sizeof pending);
    intptr_t result = write_all(fd, bytes, size);
    /* Discard the signal that this write raised, unless the program had one coming anyway. */
    sci_signal_mask raised = result == -SCI_EPIPE   ? broken_pipe
                             : result == -SCI_EFBIG ? too_big
                                                    : 0;
    if (raised & ~pending)
        SCI_SYSCALL(rt_sigtimedwait, &raised, NULL, &(struct sci_timespec){0}, sizeof raised);
    sci_os_restore_signals(previous);
    return result == 0 ? SC_OK : SC_IO_ERROR;
}
