/* The signal that stops and samples threads. It is one that libc keeps for itself, so no program
 * can block it, handle it or wait for it. Each of ours carries the address of its handler's slot.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "host/signals.h"

#include <errno.h>

struct private_delivery {
    sci_private_handler *handler;
    siginfo_t *info;
    ucontext_t *context;
};

static _Atomic(sci_private_handler *) private_handlers[SCI_PRIVATE_USE_COUNT];

static void deliver_private_signal(void *argument)
{
    const struct private_delivery *delivery = argument;
    sci_prepare_thread(sci_thread_self(), delivery->context);
    delivery->handler(delivery->info, delivery->context);
}

static void handle_private_signal(int number, siginfo_t *info, void *context)
{
    (void)number;
    struct private_delivery delivery = {.info = info, .context = context};
    bool has_value = info->si_code == SI_QUEUE || info->si_code == SI_TIMER;
    for (size_t use = 0; has_value && use < SCI_PRIVATE_USE_COUNT; use++)
        if (info->si_value.sival_ptr == &private_handlers[use])
            delivery.handler = private_handlers[use];
    if (!delivery.handler) {
        sci_os_pass_on_private_signal(info, context);
        return;
    }
    /* The test does not hold in the child of a raw fork, where libc has its parent's ids. */
    if (sci_is_watched_process() && !sci_os_thread_has_libc_storage())
        return;
    int saved_errno = errno;
    sci_run_on_library_stack(deliver_private_signal, &delivery);
    errno = saved_errno;
}

void *sci_use_private_signal(enum sci_private_use use, sci_private_handler *handler)
{
    private_handlers[use] = handler;
    bool is_ours = sci_os_take_private_signal(handle_private_signal, SCI_HELD_OFF_SIGNALS);
    return is_ours ? (void *)&private_handlers[use] : NULL;
}
