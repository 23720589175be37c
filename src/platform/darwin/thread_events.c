/* Sees threads begin and end, through the pthread introspection hook.
 * CREATE runs on the creator, but on the new thread itself for a worker that the system made.
 * TERMINATE runs on the ending thread, after all its destructors. */
#include "platform/cpu.h"
#include "platform/darwin/introspection.h"
#include "platform/os.h"

#include <errno.h>
#include <stdatomic.h>

static _Atomic(sci_exit_callback *) exit_callback;
static sci_introspection_hook on_thread_event;
/* It is on_thread_event itself until the install has returned. */
static _Atomic(sci_introspection_hook *) previous_hook = on_thread_event;

static void call_previous_hook(unsigned event, pthread_t thread, void *address, size_t size)
{
    sci_introspection_hook *previous;
    while ((previous = atomic_load(&previous_hook)) == on_thread_event)
        sci_cpu_relax();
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

__attribute__((constructor(101))) static void install_thread_hook(void)
{
    atomic_store(&previous_hook, pthread_introspection_hook_install(on_thread_event));
}

/* A hook that came later keeps its place. It still calls ours, so this code must then stay. */
__attribute__((destructor(101))) static void remove_thread_hook(void)
{
    sci_introspection_hook *newest =
        pthread_introspection_hook_install(atomic_load(&previous_hook));
    if (newest != on_thread_event)
        pthread_introspection_hook_install(newest);
}

void sci_os_watch_thread_exit(sci_exit_callback *callback)
{
    atomic_store(&exit_callback, callback);
}
