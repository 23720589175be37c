/* What libc knows of the process. */
#include "platform/os.h"

#include <pthread.h>
#include <stdlib.h>

_Atomic(sci_worker_callback *) sci_os_worker_callback;

void sci_os_watch_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void))
{
    pthread_atfork(before, in_parent, in_child);
}

_Noreturn void sci_os_abort(void)
{
    abort();
}

const char *sci_os_environment(const char *name)
{
    return getenv(name);
}
