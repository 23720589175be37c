/* Signals and signal stacks by raw system calls, since libc's functions refuse the private
 * signal, and since a runtime's wrappers hide the others.
 *
 * The private signal is libc's: glibc uses it to make every thread follow a setuid, and musl to
 * cancel a thread. Both send it with tgkill, and we never do, so each can tell its own. glibc
 * installs its handler as the first thread is created, and musl at the first cancellation. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "platform/linux/libc/host_shared.h"
#include "platform/linux/libc/link_map.h"

#include <pthread.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <time.h>

struct kernel_sigaction {
    sci_signal_handler *handler;
    uintptr_t flags;
    void (*restorer)(void);
    sci_signal_mask mask;
};

enum {
    KERNEL_SA_RESTORER = 0x04000000,
    /* This flag means nothing for the private signal, so it marks a copy of this library. */
    COPY_OF_THE_LIBRARY = SA_NOCLDSTOP,
    /* Copies that have displaced each other form a ring, so a signal counts its hops. */
    MOST_PRIVATE_SIGNAL_HOPS = 8
};

static _Atomic(sci_signal_handler *) libc_private_handler, other_private_handler;

sci_signal_mask sci_os_change_mask(int how, sci_signal_mask mask)
{
    sci_signal_mask earlier = 0;
    SCI_SYSCALL(rt_sigprocmask, how, &mask, &earlier, sizeof mask);
    return earlier;
}

sci_signal_mask sci_os_pending_signals(void)
{
    sci_signal_mask pending = 0;
    SCI_SYSCALL(rt_sigpending, &pending, sizeof pending);
    return pending;
}

void sci_os_raise(int number)
{
    SCI_SYSCALL(tgkill, sci_os_process_id(), sci_os_kernel_thread_id(), number);
}

/* The kernel takes kill's si_code only from a thread that names itself as the target. */
bool sci_os_send_again(const siginfo_t *info)
{
    sci_os_id self = sci_os_kernel_thread_id();
    if (info->si_code != SI_TKILL)
        return SCI_LIBC_SYSCALL(rt_sigqueueinfo, self, info->si_signo, info) == 0;
    return SCI_LIBC_SYSCALL(rt_tgsigqueueinfo, sci_os_process_id(), self, info->si_signo, info) ==
           0;
}

bool sci_os_swap_signal_stack(const stack_t *wanted, stack_t *earlier)
{
    return SCI_LIBC_SYSCALL(sigaltstack, wanted, earlier) == 0;
}

size_t sci_os_make_guard_page(void *mapping)
{
    size_t page_bytes = sci_auxiliary_value(AT_PAGESZ);
    SCI_LIBC_SYSCALL(mprotect, mapping, page_bytes, PROT_NONE);
    return page_bytes;
}

/* From the top down, as a stack grows. The kernel stores the signal mask, or says EFAULT. */
bool sci_os_probe_for_writing(struct sci_span span)
{
    for (uintptr_t at = span.end - sizeof(sci_signal_mask);; at -= SCI_PAGE_BYTES) {
        bool is_last = at <= span.start;
        if (SCI_SYSCALL(rt_sigprocmask, SIG_BLOCK, NULL, is_last ? span.start : at,
                        sizeof(sci_signal_mask)) != 0)
            return false;
        if (is_last)
            return true;
    }
}

bool sci_os_take_private_signal(sci_signal_handler *handler, sci_signal_mask blocked)
{
    struct kernel_sigaction present = {0};
    if (SCI_SYSCALL(rt_sigaction, SCI_PRIVATE_SIGNAL, NULL, &present, sizeof blocked) != 0)
        return false;
    if (present.handler == handler)
        return true;
    /* posix_spawn leaves it ignored in the new program. */
    if ((uintptr_t)present.handler > (uintptr_t)SIG_IGN)
        *(present.flags & COPY_OF_THE_LIBRARY ? &other_private_handler : &libc_private_handler) =
            present.handler;
    struct kernel_sigaction ours = {
        .handler = handler,
        .flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART | KERNEL_SA_RESTORER | COPY_OF_THE_LIBRARY,
        .restorer = sci_os_signal_return,
        .mask = blocked,
    };
    return SCI_SYSCALL(rt_sigaction, SCI_PRIVATE_SIGNAL, &ours, NULL, sizeof blocked) == 0;
}

sci_os_id sci_os_kernel_thread_id(void)
{
    return (sci_os_id)SCI_SYSCALL(gettid, 0);
}

/* libc's record of a thread holds an id, from which it makes that of the thread's CPU clock,
 * ~id << 3 | flags. A clone that shares its maker's TLS finds the maker's. */
bool sci_os_thread_has_libc_storage(void)
{
    pthread_t self = pthread_self();
    uintptr_t page = (uintptr_t)self / SCI_PAGE_BYTES * SCI_PAGE_BYTES;
    clockid_t clock = 0;
    return sci_os_page_is_readable(page) && pthread_getcpuclockid(self, &clock) == 0 &&
           SCI_SYSCALL(tgkill, sci_os_process_id(), ~(clock >> 3), 0) == 0;
}

void sci_os_pass_on_private_signal(siginfo_t *info, void *context)
{
    sci_signal_handler *next = info->si_code == SI_TKILL ? libc_private_handler : NULL;
    if (!next && info->si_errno++ < MOST_PRIVATE_SIGNAL_HOPS)
        next = other_private_handler;
    if (next)
        next(SCI_PRIVATE_SIGNAL, info, context);
}
