/* Threads and the process, with no libc to ask. */
#include "platform/linux/proc.h"

/* The program calls sc_thread_ending and the sc_fork_ functions itself. */
void sci_os_watch_thread_exit(sci_exit_callback *callback)
{
    (void)callback;
}

void sci_os_watch_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void))
{
    (void)before, (void)in_parent, (void)in_child;
}

/* Only its maker knows a thread's stack, so the unwinder checks each read. */
void sci_os_describe_thread(struct sci_os_thread *thread)
{
    *thread = (struct sci_os_thread){.is_main = sci_os_thread_id() == sci_os_process_id()};
}

/* The program's handler gets one chance. If it returns, the default action follows. */
_Noreturn void sci_os_abort(void)
{
    static const uint64_t default_action[4]; /* A struct sigaction of zeros is SIG_DFL. */
    sci_signal_mask signal = SCI_SIGNAL_BIT(SCI_SIGABRT);
    for (unsigned attempt = 0; attempt < 2; attempt++) {
        SCI_SYSCALL(rt_sigprocmask, SCI_SIG_UNBLOCK, &signal, NULL, sizeof signal);
        SCI_SYSCALL(tgkill, sci_os_process_id(), sci_os_thread_id(), SCI_SIGABRT);
        SCI_SYSCALL(rt_sigaction, SCI_SIGABRT, default_action, NULL, sizeof signal);
    }
    __builtin_trap();
}

/* Searches the strings that the kernel put on the first stack. */
const char *sci_os_environment(const char *name)
{
    static const char path[] = "/proc/thread-self/stat";
    const char *at = (const char *)(uintptr_t)sci_read_stat_field(path, SCI_STAT_ENV_START);
    uintptr_t end = (uintptr_t)sci_read_stat_field(path, SCI_STAT_ENV_END);
    while (at && (uintptr_t)at < end) {
        const char *rest = name;
        for (; *rest && *rest == *at; at++)
            rest++;
        if (!*rest && *at == '=')
            return at + 1;
        while (*at++)
            continue;
    }
    return NULL;
}
