/* Sees threads begin and end, through the pthread introspection hook.
 * CREATE runs on the creator, but on the new thread itself for a worker that the system made.
 * TERMINATE runs on the ending thread, after all its destructors.
 *
 * A hook cannot be taken out again. libpthread tests its pointer and then loads it again to call
 * it, so NULL could crash a thread. And a hook that came later keeps calling this one. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "platform/cpu.h"
#include "platform/darwin/introspection.h"
#include "platform/os.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <unistd.h>

static _Atomic(sci_exit_callback *) exit_callback;
static sci_introspection_hook on_thread_event;
/* It is on_thread_event itself until the install has returned. */
static _Atomic(sci_introspection_hook *) previous_hook = on_thread_event;
static _Atomic pid_t installing_process;

/* In the child of a fork that came during the install, nobody is left to say what the hook was. */
static void call_previous_hook(unsigned event, pthread_t thread, void *address, size_t size)
{
    sci_introspection_hook *previous;
    while ((previous = atomic_load(&previous_hook)) == on_thread_event) {
        if (atomic_load(&installing_process) != getpid())
            return;
        sci_cpu_relax();
    }
    if (previous)
        previous(event, thread, address, size);
}

/* The earlier hook runs while the thread is registered: after its start and before its end. */
static void on_thread_event(unsigned event, pthread_t thread, void *address, size_t size)
{
    int saved_errno = errno;
    bool is_own = pthread_equal(thread, pthread_self());
    sci_worker_callback *on_worker = atomic_load(&sci_os_worker_callback);
    if (is_own && event == SCI_EVENT_CREATE && on_worker)
        on_worker();
    call_previous_hook(event, thread, address, size);
    sci_exit_callback *on_exit = atomic_load(&exit_callback);
    if (is_own && event == SCI_EVENT_TERMINATE && on_exit)
        on_exit(true);
    errno = saved_errno;
}

/* The first call installs the hook, since it may come before any constructor of ours. */
void sci_os_watch_thread_exit(sci_exit_callback *callback)
{
    if (atomic_exchange(&exit_callback, callback))
        return;
    atomic_store(&installing_process, getpid());
    atomic_store(&previous_hook, pthread_introspection_hook_install(on_thread_event));
}

bool sci_os_constructors_may_run_late(void)
{
    return true;
}

/* The hook stays, and so do the fork handlers, so dlclose must not unmap their code. */
__attribute__((constructor)) static void keep_own_image_loaded(void)
{
    Dl_info own;
    int saved_errno = errno;
    if (dladdr(&exit_callback, &own) &&
        !dlopen(own.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE))
        dlerror();
    errno = saved_errno;
}
