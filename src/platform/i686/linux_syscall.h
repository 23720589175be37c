/* Linux system call numbers on i686. mmap is mmap2, and fcntl is fcntl64. */
#ifndef SCI_PLATFORM_I686_LINUX_SYSCALL_H
#define SCI_PLATFORM_I686_LINUX_SYSCALL_H

#include <stdint.h>

enum {
    SCI_SYS_write = 4,
    SCI_SYS_close = 6,
    SCI_SYS_getpid = 20,
    SCI_SYS_ioctl = 54,
    SCI_SYS_munmap = 91,
    SCI_SYS_rt_sigaction = 174,
    SCI_SYS_rt_sigprocmask = 175,
    SCI_SYS_rt_sigpending = 176,
    SCI_SYS_rt_sigtimedwait = 177,
    SCI_SYS_pread64 = 180,
    SCI_SYS_getcwd = 183,
    SCI_SYS_sigaltstack = 186,
    SCI_SYS_mmap = 192,
    SCI_SYS_fcntl = 221,
    SCI_SYS_gettid = 224,
    SCI_SYS_tkill = 238,
    SCI_SYS_futex = 240,
    SCI_SYS_clock_gettime = 265,
    SCI_SYS_tgkill = 270,
    SCI_SYS_openat = 295,
    SCI_SYS_mkdirat = 296,
    SCI_SYS_readlinkat = 305,
    SCI_SYS_ppoll = 309,
    SCI_SYS_prlimit64 = 340,
    SCI_SYS_fstat = 197,
    SCI_SYS_newfstatat = 300
};

enum { SCI_O_LARGEFILE = 0100000 };

/* The kernel's struct stat64, which fstat64 and fstatat64 fill. */
struct sci_kernel_stat {
    uint64_t st_dev, padding;
    uint32_t st_mode, st_nlink, st_uid, st_gid;
    uint64_t st_rdev;
    uint32_t more_padding;
    uint64_t st_size;
    uint32_t st_blksize;
    uint64_t st_blocks;
    struct {
        uint32_t seconds, nanoseconds;
    } st_atim, st_mtim, st_ctim;
    uint64_t st_ino;
};

__attribute__((visibility("hidden"))) intptr_t sci_syscall(intptr_t number, intptr_t a, intptr_t b,
                                                           intptr_t c, intptr_t d, intptr_t e,
                                                           intptr_t f);

#endif
