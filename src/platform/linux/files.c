/* Opens, reads and describes files. */
#include "platform/linux/last_report.h"
#include "platform/linux/syscall.h"

enum { SCI_F_DUPFD_CLOEXEC = 1030, SCI_TCGETS = 0x5401 };
enum { SCI_S_IFMT = 0170000, SCI_S_IFREG = 0100000 };
enum { SCI_RLIMIT_NOFILE = 7 };

struct sci_rlimit {
    uint64_t soft, hard;
};

/* Programs, and shells above all, name low descriptors outright. */
enum { FIRST_QUIET_DESCRIPTOR = 512 };

static _Atomic bool may_lift_descriptor_limit;

void sci_os_allow_more_descriptors(void)
{
    may_lift_descriptor_limit = true;
}

static bool lift_descriptor_limit(void)
{
    struct sci_rlimit limit = {0};
    if (!may_lift_descriptor_limit ||
        SCI_SYSCALL(prlimit64, 0, SCI_RLIMIT_NOFILE, NULL, &limit) != 0 || limit.soft == 0 ||
        limit.soft == limit.hard)
        return false;
    limit.soft = limit.hard;
    return SCI_SYSCALL(prlimit64, 0, SCI_RLIMIT_NOFILE, &limit) == 0;
}

static intptr_t open_or_errno(const char *path, uint32_t flags)
{
    intptr_t result;
    do {
        result = SCI_SYSCALL(openat, SCI_AT_FDCWD, path,
                             flags | SCI_O_CLOEXEC | SCI_O_NOCTTY | SCI_O_LARGEFILE, 0600);
    } while (result == -SCI_EINTR || (result == -SCI_EMFILE && lift_descriptor_limit()));
    return result;
}

static sc_status open_with(const char *path, uint32_t flags, sci_fd *opened)
{
    intptr_t result = open_or_errno(path, flags);
    if (result == -SCI_ENOENT || result == -SCI_ENOTDIR)
        return SC_NOT_FOUND;
    if (result < 0)
        return result == -SCI_EEXIST ? SC_ALREADY_EXISTS : SC_IO_ERROR;
    *opened = (sci_fd)result;
    return SC_OK;
}

sc_status sci_os_open(const char *path, sci_fd *opened)
{
    return open_with(path, SCI_O_NONBLOCK, opened);
}

bool sci_os_is_forbidden(const char *path)
{
    intptr_t result = open_or_errno(path, SCI_O_NONBLOCK);
    if (result >= 0)
        sci_os_close((sci_fd)result);
    return result == -SCI_EPERM || result == -SCI_EACCES || result == -SCI_ENAMETOOLONG ||
           result == -SCI_ENOSYS || result == -SCI_ELOOP;
}

/* With O_EXCL, the kernel follows no link. */
sc_status sci_os_create(const char *path, sci_fd *created)
{
    return open_with(path, SCI_O_WRONLY | SCI_O_CREAT | SCI_O_EXCL, created);
}

void sci_os_make_folder(const char *path)
{
    SCI_SYSCALL(mkdirat, SCI_AT_FDCWD, path, 0777);
}

void sci_os_close(sci_fd fd)
{
    SCI_SYSCALL(close, fd);
}

sci_fd sci_os_duplicate(sci_fd fd)
{
    intptr_t result = SCI_SYSCALL(fcntl, fd, SCI_F_DUPFD_CLOEXEC, FIRST_QUIET_DESCRIPTOR);
    if (result < 0) /* The limit on descriptors may be lower. */
        result = SCI_SYSCALL(fcntl, fd, SCI_F_DUPFD_CLOEXEC, SCI_STDERR + 1);
    return result < 0 ? SCI_NO_FD : (sci_fd)result;
}

sc_status sci_os_read(sci_fd fd, uint64_t offset, void *out, size_t size, size_t *read_bytes)
{
    size_t done = 0;
    while (done < size) {
        /* A 32-bit kernel takes the offset in two words. A 64-bit one ignores the second. */
        uint64_t at = offset + done;
        intptr_t result = SCI_SYSCALL(pread64, fd, (char *)out + done, size - done, at, at >> 32);
        if (result == 0)
            break;
        if (result > 0)
            done += (size_t)result;
        else if (result != -SCI_EINTR)
            return SC_IO_ERROR;
    }
    *read_bytes = done;
    return SC_OK;
}

/* A sandbox allows what its libc calls: fstat or newfstatat, and often not statx. */
sc_status sci_os_file_info(sci_fd fd, struct sci_file_info *info)
{
    struct sci_kernel_stat file = {0};
    if (fd < 0 || (SCI_SYSCALL(fstat, fd, &file) < 0 &&
                   SCI_SYSCALL(newfstatat, fd, "", &file, SCI_AT_EMPTY_PATH) < 0))
        return SC_IO_ERROR;
    const uint64_t second_ns = 1000000000;
    *info = (struct sci_file_info){
        .device = file.st_dev,
        .inode = file.st_ino,
        .size_bytes = file.st_size,
        .modified_ns = file.st_mtim.seconds * second_ns + file.st_mtim.nanoseconds,
        .changed_ns = file.st_ctim.seconds * second_ns + file.st_ctim.nanoseconds,
        .is_regular = (file.st_mode & SCI_S_IFMT) == SCI_S_IFREG,
    };
    return SC_OK;
}

bool sci_os_file_is_fresh(const struct sci_file_info *info)
{
    /* Most file systems stamp by the kernel's tick, and some by the second. */
    enum { STAMP_SECONDS = 1 };
    struct sci_timespec now = {0};
    return SCI_SYSCALL(clock_gettime, SCI_CLOCK_REALTIME, &now) != 0 ||
           (uint64_t)(now.seconds - STAMP_SECONDS) * 1000000000 <= info->changed_ns;
}

sc_status sci_os_read_link(const char *path, char *out, size_t capacity)
{
    intptr_t length = SCI_SYSCALL(readlinkat, SCI_AT_FDCWD, path, out, capacity);
    if (length < 0)
        return length == -SCI_ENOENT ? SC_NOT_FOUND : SC_IO_ERROR;
    if ((size_t)length == capacity)
        return SC_TRUNCATED;
    out[length] = '\0';
    return SC_OK;
}

bool sci_os_is_terminal(sci_fd fd)
{
    uint32_t settings[16]; /* Room for the kernel's struct termios. */
    return SCI_SYSCALL(ioctl, fd, SCI_TCGETS, settings) == 0;
}

bool sci_os_working_directory(char *out, size_t capacity)
{
    /* A directory outside the process's root comes back as "(unreachable)/...". */
    return SCI_SYSCALL(getcwd, out, capacity) > 0 && out[0] == '/';
}
