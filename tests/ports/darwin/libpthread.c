#include "libpthread.h"

#include <limits.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

sci_introspection_hook *_Atomic earlier_hooks_action;
_Atomic unsigned earlier_hooks_counts[SCI_EVENT_DESTROY + 1];
void (*during_install)(void);

static sci_introspection_hook *_Atomic installed_hook;

void earlier_hook(unsigned event, pthread_t thread, void *address, size_t size)
{
    earlier_hooks_counts[event]++;
    sci_introspection_hook *action = earlier_hooks_action;
    if (action)
        action(event, thread, address, size);
}

sci_introspection_hook *pthread_introspection_hook_install(sci_introspection_hook *hook)
{
    if (!hook) /* Older versions do this. In newer ones, an exiting thread may call the NULL. */
        abort();
    sci_introspection_hook *previous = atomic_exchange(&installed_hook, hook);
    if (during_install)
        during_install();
    return previous;
}

void send_event(unsigned event, pthread_t thread)
{
    if (installed_hook)
        installed_hook(event, thread, (void *)thread, event);
}

/* TERMINATE follows every destructor. Keys go in order, so this is the last round of a high one. */
static pthread_key_t last_key;

static void run_round(void *round)
{
    if ((uintptr_t)round < PTHREAD_DESTRUCTOR_ITERATIONS) {
        pthread_setspecific(last_key, (char *)round + 1);
        return;
    }
    send_event(SCI_EVENT_TERMINATE, pthread_self());
    send_event(SCI_EVENT_DESTROY, pthread_self());
}

__attribute__((constructor)) static void make_last_key(void)
{
    pthread_key_t lower[31];
    for (size_t i = 0; i < 31; i++)
        pthread_key_create(&lower[i], NULL);
    pthread_key_create(&last_key, run_round);
    for (size_t i = 0; i < 31; i++)
        pthread_key_delete(lower[i]);
    pthread_setspecific(last_key, (void *)1);
}

struct launch {
    void *(*body)(void *);
    void *argument;
    bool is_system_worker;
    atomic_bool is_announced;
};

static void *run_launch(void *argument)
{
    struct launch *launch = argument;
    while (!launch->is_announced)
        sched_yield();
    void *(*body)(void *) = launch->body, *body_argument = launch->argument;
    if (launch->is_system_worker)
        send_event(SCI_EVENT_CREATE, pthread_self());
    free(launch);
    pthread_setspecific(last_key, (void *)1);
    send_event(SCI_EVENT_START, pthread_self());
    return body(body_argument);
}

__typeof__(pthread_create) __real_pthread_create, __wrap_pthread_create;

static int create(pthread_t *thread, const pthread_attr_t *attributes, void *(*body)(void *),
                  void *argument, bool is_system_worker)
{
    struct launch *launch = malloc(sizeof *launch);
    if (!launch)
        abort();
    *launch = (struct launch){body, argument, is_system_worker, false};
    int error = __real_pthread_create(thread, attributes, run_launch, launch);
    if (error) {
        free(launch);
        return error;
    }
    if (!is_system_worker)
        send_event(SCI_EVENT_CREATE, *thread);
    launch->is_announced = true;
    return 0;
}

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*body)(void *), void *argument)
{
    return create(thread, attributes, body, argument, false);
}

pthread_t start_system_worker(void *(*body)(void *), void *argument)
{
    pthread_t thread;
    if (create(&thread, NULL, body, argument, true) != 0)
        abort();
    return thread;
}
