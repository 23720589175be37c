/* What differs between libcs in a thread's attributes. It is apart from os.h because it needs
 * libc's types, and _GNU_SOURCE. */
#ifndef SCI_PLATFORM_POSIX_PTHREAD_H
#define SCI_PLATFORM_POSIX_PTHREAD_H

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>

/* sci_os_attributes_signal_mask returns false unless the attributes give the new thread a signal
 * mask of its own. Only glibc has such masks, from 2.32 on. */
#ifdef __GLIBC__

/* Weak, since the library may be built with one glibc, and be linked or run with another. */
#define SCI_IF_GLIBC_HAS(name) __asm__(name) __attribute__((weak, visibility("default")))
int sci_glibc_get_mask(const pthread_attr_t *attributes, sigset_t *mask)
    SCI_IF_GLIBC_HAS("pthread_attr_getsigmask_np");
int sci_glibc_set_mask(pthread_attr_t *attributes, const sigset_t *mask)
    SCI_IF_GLIBC_HAS("pthread_attr_setsigmask_np");

/* glibc's struct pthread_attr_extension, and the start of its struct pthread_attr. */
struct sci_glibc_extension {
    void *cpuset;
    size_t cpusetsize;
    sigset_t sigmask;
    bool sigmask_set;
};

struct __attribute__((may_alias)) sci_glibc_attributes {
    int schedparam, schedpolicy, flags;
    size_t guardsize;
    void *stackaddr;
    size_t stacksize;
    const struct sci_glibc_extension *extension;
};

static inline bool sci_os_attributes_signal_mask(const pthread_attr_t *attributes, sigset_t *mask)
{
    if (sci_glibc_get_mask)
        return sci_glibc_get_mask(attributes, mask) == 0;
    if (!sci_glibc_set_mask)
        return false;
    /* A static program holds only the functions that it calls, so it may have the setter alone. */
    const struct sci_glibc_extension *extension =
        ((const struct sci_glibc_attributes *)attributes)->extension;
    if (!extension || !extension->sigmask_set)
        return false;
    *mask = extension->sigmask;
    return true;
}

#else

static inline bool sci_os_attributes_signal_mask(const pthread_attr_t *attributes, sigset_t *mask)
{
    (void)attributes, (void)mask;
    return false;
}

#endif

#endif
