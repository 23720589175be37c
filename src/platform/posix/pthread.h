/* What differs between libcs in a thread's attributes. It is apart from os.h because it needs
 * libc's types, and _GNU_SOURCE. */
#ifndef SCI_PLATFORM_POSIX_PTHREAD_H
#define SCI_PLATFORM_POSIX_PTHREAD_H

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>

/* Returns false unless the attributes give the new thread a signal mask of its own. */
static inline bool sci_os_attributes_signal_mask(const pthread_attr_t *attributes, sigset_t *mask)
{
#ifdef PTHREAD_ATTR_NO_SIGMASK_NP
    return pthread_attr_getsigmask_np(attributes, mask) == 0;
#else
    (void)attributes;
    (void)mask;
    return false;
#endif
}

#endif
