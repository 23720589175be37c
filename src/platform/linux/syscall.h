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

enum {
    SCI_ENOENT = 2,
    SCI_ESRCH = 3,
    SCI_EINTR = 4,
    SCI_EAGAIN = 11,
    SCI_EFAULT = 14,
    SCI_EEXIST = 17,
    SCI_ENOTDIR = 20,
    SCI_EINVAL = 22,
    SCI_EPIPE = 32,
    SCI_LAST_ERRNO = 4095
};

enum { SCI_SIG_BLOCK = 0, SCI_SIG_UNBLOCK = 1, SCI_SIG_SETMASK = 2 };
#define SCI_SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))

/* The kernel's native timespec. */
struct sci_timespec {
    intptr_t seconds, nanoseconds;
};

/* Returns a numeric field of a stat file in /proc, counting from 1, or 0 if it cannot be read. */
uint64_t sci_read_stat_field(const char *path, unsigned wanted);

#endif
