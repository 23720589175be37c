/* Makes the calls that a port with no libc leaves to the program, so that the ordinary suites can
 * run on it. The link routes pthread_create here. */
#include <sancommon/process.h>

#include <limits.h>
#include <pthread.h>
#include <stdlib.h>

static pthread_key_t ending_key;

static void end_in_last_round(void *round)
{
    if ((uintptr_t)round < PTHREAD_DESTRUCTOR_ITERATIONS)
        pthread_setspecific(ending_key, (char *)round + 1);
    else
        sc_thread_ending();
}

__attribute__((constructor(101))) static void take_on_duties(void)
{
    pthread_atfork(sc_fork_before, sc_fork_after_in_parent, sc_fork_after_in_child);
    pthread_key_create(&ending_key, end_in_last_round);
}

struct duty_launch {
    void *(*body)(void *);
    void *argument;
};

static void *run_with_duties(void *argument)
{
    struct duty_launch launch = *(struct duty_launch *)argument;
    free(argument);
    pthread_setspecific(ending_key, (void *)1);
    return launch.body(launch.argument);
}

__typeof__(pthread_create) __real_pthread_create, __wrap_pthread_create;

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*body)(void *), void *argument)
{
    struct duty_launch *launch = malloc(sizeof *launch);
    if (!launch)
        abort();
    *launch = (struct duty_launch){body, argument};
    int error = __real_pthread_create(thread, attributes, run_with_duties, launch);
    if (error)
        free(launch);
    return error;
}
