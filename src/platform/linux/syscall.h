/* Linux system calls without libc. They leave errno alone, pass no interposer and are no
 * cancellation points. A failure is the negated error number. */
#ifndef SCI_PLATFORM_LINUX_SYSCALL_H
#define SCI_PLATFORM_LINUX_SYSCALL_H

#include "platform/os.h"

#if defined(__x86_64__)
#include "platform/x86_64/linux_syscall.h"
#elif defined(__aarch64__)
#include "platform/aarch64/linux_syscall.h"
#elif defined(__i386__)
#include "platform/i686/linux_syscall.h"
#else
#error "sancommon has no Linux port for this CPU"
#endif

/* Takes a call's name without its prefix, then one to six arguments. */
#define SCI_SYSCALL(name, ...) SCI_SYSCALL_PADDED(SCI_SYS_##name, __VA_ARGS__, 0, 0, 0, 0, 0, 0)
#define SCI_SYSCALL_PADDED(number, a, b, c, d, e, f, ...)                                          \
    sci_syscall(number, (intptr_t)(a), (intptr_t)(b), (intptr_t)(c), (intptr_t)(d), (intptr_t)(e), \
                (intptr_t)(f))

/* The kernel's constants, under their own names with a prefix. These are the same on every CPU that
 * has a port. The headers above hold those that differ. */

enum {
    SCI_EPERM = 1,
    SCI_ENOENT = 2,
    SCI_ESRCH = 3,
    SCI_EINTR = 4,
    SCI_EAGAIN = 11,
    SCI_EACCES = 13,
    SCI_EEXIST = 17,
    SCI_ENOTDIR = 20,
    SCI_EINVAL = 22,
    SCI_EMFILE = 24,
    SCI_EFBIG = 27,
    SCI_EPIPE = 32,
    SCI_ENAMETOOLONG = 36,
    SCI_ENOSYS = 38,
    SCI_ELOOP = 40,
    SCI_LAST_ERRNO = 4095
};

enum {
    SCI_O_WRONLY = 01,
    SCI_O_CREAT = 0100,
    SCI_O_EXCL = 0200,
    SCI_O_NOCTTY = 0400,
    SCI_O_NONBLOCK = 04000,
    SCI_O_CLOEXEC = 02000000
};

enum { SCI_AT_FDCWD = -100, SCI_AT_EMPTY_PATH = 0x1000 };
enum { SCI_CLOCK_REALTIME = 0, SCI_CLOCK_MONOTONIC = 1 };

enum {
    SCI_SIGILL = 4,
    SCI_SIGTRAP = 5,
    SCI_SIGABRT = 6,
    SCI_SIGBUS = 7,
    SCI_SIGFPE = 8,
    SCI_SIGSEGV = 11,
    SCI_SIGPIPE = 13,
    SCI_SIGXFSZ = 25,
    SCI_SIGSYS = 31
};

enum { SCI_SIG_BLOCK = 0, SCI_SIG_UNBLOCK = 1, SCI_SIG_SETMASK = 2 };
#define SCI_SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))

/* The kernel's native timespec. */
struct sci_timespec {
    intptr_t seconds, nanoseconds;
};

/* As sci_os_page_is_readable, for every page that holds one of the bytes. */
bool sci_pages_are_readable(uintptr_t address, size_t size);

#endif
