/* Writes to descriptors, and keeps and describes them. */
#include "platform/os.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

/* Programs, and shells above all, name low descriptors outright. The default limit is 256. */
enum { FIRST_QUIET_DESCRIPTOR = 200 };

struct caller_state {
    int error_number, cancel_state;
};

/* libc's calls set errno, and some are cancellation points. */
static struct caller_state enter_libc(void)
{
    struct caller_state caller = {.error_number = errno};
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &caller.cancel_state);
    return caller;
}

static void leave_libc(struct caller_state caller)
{
    pthread_setcancelstate(caller.cancel_state, &caller.cancel_state);
    errno = caller.error_number;
}

static bool write_every_byte(sci_fd fd, const char *bytes, size_t size)
{
    while (size > 0) {
        /* A larger count is refused. */
        ssize_t written = write(fd, bytes, size < INT32_MAX ? size : INT32_MAX);
        if (written > 0) {
            bytes += written;
            size -= (size_t)written;
        } else if (written < 0 && errno == EAGAIN) {
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        } else if (written == 0 || errno != EINTR) {
            return false;
        }
    }
    return true;
}

/* SIGPIPE goes to the process here, not to the writer, so blocking it would not do. */
sc_status sci_os_write(sci_fd fd, const char *bytes, size_t size)
{
    struct caller_state caller = enter_libc();
    bool silenced = fcntl(fd, F_GETNOSIGPIPE) == 0 && fcntl(fd, F_SETNOSIGPIPE, 1) == 0;
    bool is_written = write_every_byte(fd, bytes, size);
    if (silenced)
        fcntl(fd, F_SETNOSIGPIPE, 0);
    leave_libc(caller);
    return is_written ? SC_OK : SC_IO_ERROR;
}

void sci_os_close(sci_fd fd)
{
    struct caller_state caller = enter_libc();
    close(fd);
    leave_libc(caller);
}

sci_fd sci_os_duplicate(sci_fd fd)
{
    struct caller_state caller = enter_libc();
    sci_fd copy = fcntl(fd, F_DUPFD_CLOEXEC, FIRST_QUIET_DESCRIPTOR);
    if (copy < 0)
        copy = fcntl(fd, F_DUPFD_CLOEXEC, SCI_STDERR + 1);
    leave_libc(caller);
    return copy < 0 ? SCI_NO_FD : copy;
}

static uint64_t nanoseconds_of(struct timespec time)
{
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

sc_status sci_os_file_info(sci_fd fd, struct sci_file_info *info)
{
    struct stat file;
    struct caller_state caller = enter_libc();
    bool is_known = fstat(fd, &file) == 0;
    leave_libc(caller);
    if (!is_known)
        return SC_IO_ERROR;
    *info = (struct sci_file_info){.device = (uint64_t)file.st_dev,
                                   .inode = file.st_ino,
                                   .size_bytes = (uint64_t)file.st_size,
                                   .modified_ns = nanoseconds_of(file.st_mtimespec),
                                   .changed_ns = nanoseconds_of(file.st_ctimespec),
                                   .is_regular = S_ISREG(file.st_mode)};
    return SC_OK;
}

bool sci_os_is_terminal(sci_fd fd)
{
    struct caller_state caller = enter_libc();
    bool is_terminal = isatty(fd);
    leave_libc(caller);
    return is_terminal;
}
