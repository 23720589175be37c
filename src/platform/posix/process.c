/* What libc knows of the process. */
#include "platform/os.h"

#include <pthread.h>
#include <stdlib.h>

_Atomic(sci_worker_callback *) sci_os_worker_callback;

#if defined(__linux__) && defined(__GLIBC__)
/* From the Linux Standard Base. pthread_atfork calls it with the caller's __dso_handle. */
__attribute__((visibility("default"))) int __register_atfork(void (*before)(void),
                                                             void (*in_parent)(void),
                                                             void (*in_child)(void), void *owner);

void sci_os_watch_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void))
{
    __register_atfork(before, in_parent, in_child, sci_os_fork_handler_owner(sci_own_dso_handle));
}
#else
void sci_os_watch_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void))
{
    pthread_atfork(before, in_parent, in_child);
}
#endif

_Noreturn void sci_os_abort(void)
{
    abort();
}

const char *sci_os_environment(const char *name)
{
    return getenv(name);
}
