/* System V's and BSD's calls for masks and actions. libc's own would go round the wrappers, so
 * these are written on the wrappers of sigaction and sigprocmask. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "host/signals.h"

#include <sancommon/signal_wrapper.h>

int sc_internal_mask_one(int how, int number)
{
    sigset_t set;
    sigemptyset(&set);
    return sigaddset(&set, number) == 0 ? sc_internal_sigprocmask(how, &set, NULL) : -1;
}

/* libc's sigprocmask leaves out the last bit, which is the marker signal. */
int sc_internal_mask_by_bits(int how, int bits)
{
    sigset_t set;
    sigemptyset(&set);
    sci_store_mask(&set, (uint32_t)bits);
    return sc_internal_sigprocmask(how, &set, &set) == 0 ? (int)sci_mask_of_set(&set) : -1;
}

int sc_internal_sigignore(int number)
{
    return sc_internal_sigaction(number, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
}

sc_internal_handler *sc_internal_sigset(int number, sc_internal_handler *handler)
{
    bool holds = handler == SIG_HOLD;
    struct sigaction action = {.sa_handler = handler};
    sigset_t mask;
    if (sc_internal_sigaction(number, holds ? NULL : &action, &action) != 0 ||
        sc_internal_sigprocmask(SIG_BLOCK, NULL, &mask) != 0 ||
        sc_internal_mask_one(holds ? SIG_BLOCK : SIG_UNBLOCK, number) != 0)
        return SIG_ERR;
    return sigismember(&mask, number) ? SIG_HOLD : action.sa_handler;
}
