/* Writes whole texts to descriptors that may be non-blocking, slow or broken. */
#include "platform/linux/syscall.h"

enum { SCI_POLLOUT = 4 };

/* Returns 0, or a negated error number. */
static intptr_t write_all(sci_fd fd, const char *bytes, size_t size)
{
    while (size > 0) {
        intptr_t result = SCI_SYSCALL(write, fd, bytes, size);
        if (result > 0) {
            bytes += result;
            size -= (size_t)result;
        } else if (result == -SCI_EAGAIN) {
            struct {
                int32_t fd;
                int16_t events, returned_events;
            } request = {fd, SCI_POLLOUT, 0};
            SCI_SYSCALL(ppoll, &request, 1);
        } else if (result != -SCI_EINTR) {
            return result ? result : -SCI_EINVAL;
        }
    }
    return 0;
}

sc_status sci_os_write(sci_fd fd, const char *bytes, size_t size)
{
    sci_signal_mask broken_pipe = SCI_SIGNAL_BIT(SCI_SIGPIPE), previous = 0, pending = 0;
    SCI_SYSCALL(rt_sigprocmask, SCI_SIG_BLOCK, &broken_pipe, &previous, sizeof previous);
    if (previous & broken_pipe)
        SCI_SYSCALL(rt_sigpending, &pending, sizeof pending);
    intptr_t result = write_all(fd, bytes, size);
    /* Discard the signal that this write raised, unless the program had one coming anyway. */
    if (result == -SCI_EPIPE && !(pending & broken_pipe))
        SCI_SYSCALL(rt_sigtimedwait, &broken_pipe, NULL, &(struct sci_timespec){0},
                    sizeof broken_pipe);
    sci_os_restore_signals(previous);
    return result == 0 ? SC_OK : SC_IO_ERROR;
}
