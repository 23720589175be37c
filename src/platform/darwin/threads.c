/* Identifies threads and the process, and masks signals. It touches no _Thread_local and no key,
 * so it works from the first malloc of a process. */
#include "platform/os.h"

#include <errno.h>
#include <libproc.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

sci_os_id sci_os_thread_id(void)
{
    uint64_t id = 0;
    pthread_threadid_np(NULL, &id);
    return id;
}

/* The kernel never gives an id out twice. */
uint64_t sci_os_thread_birth(void)
{
    return 0;
}

bool sci_os_thread_is_gone(sci_os_id id)
{
    struct proc_threadinfo info;
    int saved_errno = errno;
    bool is_gone = proc_pidinfo(getpid(), PROC_PIDTHREADID64INFO, id, &info, sizeof info) <= 0 &&
                   errno == ESRCH;
    errno = saved_errno;
    return is_gone;
}

/* The TERMINATE event comes before a join returns, so the registry has no need to ask. */
bool sci_os_thread_is_exiting(sci_os_id id)
{
    (void)id;
    return false;
}

void sci_os_describe_thread(struct sci_os_thread *thread)
{
    pthread_t self = pthread_self();
    uintptr_t top = (uintptr_t)pthread_get_stackaddr_np(self);
    *thread = (struct sci_os_thread){.handle = (uintptr_t)self,
                                     .stack_low = top - pthread_get_stacksize_np(self),
                                     .stack_high = top,
                                     .is_main = pthread_main_np() == 1};
}

uint64_t sci_os_process_id(void)
{
    return (uint64_t)getpid();
}

sci_signal_mask sci_os_block_signals(void)
{
    static const int raised_by_faults[] = {SIGILL, SIGTRAP, SIGBUS, SIGFPE, SIGSEGV, SIGSYS};
    sigset_t blocked, previous = 0;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof raised_by_faults / sizeof *raised_by_faults; i++)
        sigdelset(&blocked, raised_by_faults[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, &previous);
    return previous;
}

void sci_os_restore_signals(sci_signal_mask mask)
{
    pthread_sigmask(SIG_SETMASK, &(sigset_t){(sigset_t)mask}, NULL);
}
