/* Linux system call numbers and the calling convention on x86-64. */
#ifndef SCI_PLATFORM_X86_64_LINUX_SYSCALL_H
#define SCI_PLATFORM_X86_64_LINUX_SYSCALL_H

#include <stdint.h>

enum {
    SCI_SYS_write = 1,
    SCI_SYS_close = 3,
    SCI_SYS_mmap = 9,
    SCI_SYS_munmap = 11,
    SCI_SYS_rt_sigaction = 13,
    SCI_SYS_rt_sigprocmask = 14,
    SCI_SYS_ioctl = 16,
    SCI_SYS_pread64 = 17,
    SCI_SYS_getpid = 39,
    SCI_SYS_fcntl = 72,
    SCI_SYS_getcwd = 79,
    SCI_SYS_rt_sigpending = 127,
    SCI_SYS_rt_sigtimedwait = 128,
    SCI_SYS_sigaltstack = 131,
    SCI_SYS_gettid = 186,
    SCI_SYS_tkill = 200,
    SCI_SYS_futex = 202,
    SCI_SYS_clock_gettime = 228,
    SCI_SYS_tgkill = 234,
    SCI_SYS_openat = 257,
    SCI_SYS_mkdirat = 258,
    SCI_SYS_readlinkat = 267,
    SCI_SYS_ppoll = 271,
    SCI_SYS_prlimit64 = 302,
    SCI_SYS_fstat = 5,
    SCI_SYS_newfstatat = 262
};

enum { SCI_O_LARGEFILE = 0 };

/* The kernel's struct stat. */
struct sci_kernel_stat {
    uint64_t st_dev, st_ino, st_nlink;
    uint32_t st_mode, st_uid, st_gid, padding;
    uint64_t st_rdev, st_size, st_blksize, st_blocks;
    struct {
        uint64_t seconds, nanoseconds;
    } st_atim, st_mtim, st_ctim;
    uint64_t unused[3];
};

static inline intptr_t sci_syscall(intptr_t number, intptr_t a, intptr_t b, intptr_t c, intptr_t d,
                                   intptr_t e, intptr_t f)
{
    register intptr_t r10 __asm__("r10") = d;
    register intptr_t r8 __asm__("r8") = e;
    register intptr_t r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

#endif
