/* Identifies threads and the process, and masks signals. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "platform/linux/proc.h"

#if SCI_TLS
_Thread_local struct sci_thread *sci_tls_thread __attribute__((tls_model("initial-exec")));
#endif

static sci_os_id kernel_thread_id(void)
{
    return (sci_os_id)SCI_SYSCALL(gettid, 0);
}

#if SCI_HOSTED
#include <pthread.h>
#include <time.h>

/* glibc and musl build the id of a thread's CPU clock, ~tid << 3 | flags, from the tid that they
 * keep. vfork and a raw clone leave that as it was. */
sci_os_id sci_os_lasting_thread_id(void)
{
    clockid_t clock = 0;
    if (pthread_getcpuclockid(pthread_self(), &clock) == 0)
        return (sci_os_id) ~(clock >> 3);
    return kernel_thread_id();
}

#if !SCI_TLS
_Atomic intptr_t sci_thread_id_offset;

/* A pthread_t points to libc's record of the thread, which lies at a fixed distance from the thread
 * pointer. The id is in these first bytes of it, so if one word there matches, that is the id. */
#ifdef __GLIBC__
enum { THREAD_RECORD_BYTES = 1024 };
#else
enum { THREAD_RECORD_BYTES = 64 };
#endif

__attribute__((no_sanitize("address", "thread"))) void sci_os_locate_thread_id(void)
{
    if (atomic_load(&sci_thread_id_offset))
        return;
    const uint32_t *record = (const uint32_t *)pthread_self(), *match = NULL;
    sci_os_id id = sci_os_lasting_thread_id();
    unsigned match_count = 0;
    for (const uint32_t *word = record; word < record + THREAD_RECORD_BYTES / sizeof *word;
         word++) {
        if (*word == id) {
            match = word;
            match_count++;
        }
    }
    if (match_count == 1)
        atomic_store(&sci_thread_id_offset, (intptr_t)match - (intptr_t)sci_thread_pointer());
}
#endif

/* The thread that forked leads the child. */
sci_os_id sci_os_forking_thread_id(sci_os_id old_id)
{
    sci_os_id lasting_id = sci_os_lasting_thread_id();
    if (lasting_id == kernel_thread_id())
        return sci_os_process_id();
    return lasting_id == old_id ? sci_os_thread_id() : 0;
}
#endif

/* Without TLS every call asks this, so it avoids a system call. */
sci_os_id sci_os_thread_id(void)
{
    return SCI_HOSTED && !SCI_TLS ? sci_os_lasting_thread_id() : kernel_thread_id();
}

#if SCI_TLS
/* A thread's own pointer tells it from earlier threads, so nothing compares start times. */
uint64_t sci_os_thread_birth(void)
{
    return 0;
}
#else
uint64_t sci_os_thread_birth(void)
{
    return sci_read_stat_field("/proc/thread-self/stat", SCI_STAT_STARTTIME);
}
#endif

__attribute__((noinline)) static bool link_is_missing(const char *path)
{
    char first;
    return SCI_SYSCALL(readlinkat, SCI_AT_FDCWD, path, &first, sizeof first) == -SCI_ENOENT;
}

bool sci_os_thread_is_gone(sci_os_id id)
{
    /* A main thread that has ended stays a zombie, but loses its links. See proc(5). */
    uint64_t process = sci_os_process_id();
    if (id == process)
        return link_is_missing("/proc/self/cwd") && !link_is_missing("/proc/thread-self/cwd");
    if (SCI_SYSCALL(tgkill, process, id, 0) != -SCI_ESRCH)
        return false;
    /* The threads that share a vfork child's memory are in another process. */
    return sci_os_lasting_thread_id() == kernel_thread_id() ||
           SCI_SYSCALL(tkill, id, 0) == -SCI_ESRCH;
}

uint64_t sci_os_process_id(void)
{
    return (uint64_t)SCI_SYSCALL(getpid, 0);
}

sci_signal_mask sci_os_block_signals(void)
{
    /* The kernel kills a thread that raises one of these while it blocks it. */
    sci_signal_mask blocked =
        ~(SCI_SIGNAL_BIT(SCI_SIGILL) | SCI_SIGNAL_BIT(SCI_SIGTRAP) | SCI_SIGNAL_BIT(SCI_SIGBUS) |
          SCI_SIGNAL_BIT(SCI_SIGFPE) | SCI_SIGNAL_BIT(SCI_SIGSEGV) | SCI_SIGNAL_BIT(SCI_SIGSYS));
    sci_signal_mask previous = 0;
    SCI_SYSCALL(rt_sigprocmask, SCI_SIG_BLOCK, &blocked, &previous, sizeof blocked);
    return previous;
}

void sci_os_restore_signals(sci_signal_mask mask)
{
    SCI_SYSCALL(rt_sigprocmask, SCI_SIG_SETMASK, &mask, NULL, sizeof mask);
}
