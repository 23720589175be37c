/* Linux system call numbers and the calling convention on AArch64. */
#ifndef SCI_PLATFORM_AARCH64_LINUX_SYSCALL_H
#define SCI_PLATFORM_AARCH64_LINUX_SYSCALL_H

#include <stdint.h>

enum {
    SCI_SYS_getcwd = 17,
    SCI_SYS_fcntl = 25,
    SCI_SYS_ioctl = 29,
    SCI_SYS_mkdirat = 34,
    SCI_SYS_openat = 56,
    SCI_SYS_close = 57,
    SCI_SYS_write = 64,
    SCI_SYS_pread64 = 67,
    SCI_SYS_ppoll = 73,
    SCI_SYS_readlinkat = 78,
    SCI_SYS_futex = 98,
    SCI_SYS_tkill = 130,
    SCI_SYS_clock_gettime = 113,
    SCI_SYS_tgkill = 131,
    SCI_SYS_sigaltstack = 132,
    SCI_SYS_rt_sigaction = 134,
    SCI_SYS_rt_sigprocmask = 135,
    SCI_SYS_rt_sigpending = 136,
    SCI_SYS_rt_sigtimedwait = 137,
    SCI_SYS_getpid = 172,
    SCI_SYS_gettid = 178,
    SCI_SYS_munmap = 215,
    SCI_SYS_mmap = 222,
    SCI_SYS_prlimit64 = 261,
    SCI_SYS_fstat = 80,
    SCI_SYS_newfstatat = 79
};

enum { SCI_O_LARGEFILE = 0 };

/* The kernel's struct stat. */
struct sci_kernel_stat {
    uint64_t st_dev, st_ino;
    uint32_t st_mode, st_nlink, st_uid, st_gid;
    uint64_t st_rdev, padding, st_size, st_blksize, st_blocks;
    struct {
        uint64_t seconds, nanoseconds;
    } st_atim, st_mtim, st_ctim;
    uint64_t unused;
};

static inline intptr_t sci_syscall(intptr_t number, intptr_t a, intptr_t b, intptr_t c, intptr_t d,
                                   intptr_t e, intptr_t f)
{
    register intptr_t x8 __asm__("x8") = number;
    register intptr_t x0 __asm__("x0") = a;
    register intptr_t x1 __asm__("x1") = b;
    register intptr_t x2 __asm__("x2") = c;
    register intptr_t x3 __asm__("x3") = d;
    register intptr_t x4 __asm__("x4") = e;
    register intptr_t x5 __asm__("x5") = f;
    __asm__ volatile("svc #0"
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    return x0;
}

#endif
