/* Spends CPU time in three functions, in the ratio 6 : 3 : 1, prints "done" and exits with 3.
 * `medium` runs on a thread that blocks every signal. With a second argument, a forked child then
 * runs `in_child`, and with a third it leaves by _Exit. The first argument is the unit of time, in
 * milliseconds. */
#include "ticks.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static long unit_ms;

static long thread_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Reads the clock rarely, and goes on until a sample has been due. */
static inline __attribute__((always_inline)) void *burn(long units, void *result)
{
    long end = thread_ms() + units * unit_ms, ticked_end = ticked_ms() + 10;
    while (thread_ms() < end || ticked_ms() < ticked_end)
        for (volatile unsigned i = 0; i < 5000000; i++)
            continue;
    return result;
}

/* Not static, so that no compiler renames a specialised copy. */
void *heavy(void *unused)
{
    return burn(6, unused);
}

void *medium(void *unused)
{
    return burn(3, unused);
}

void *light(void *unused)
{
    return burn(1, unused);
}

void *in_child(void *unused)
{
    return burn(2, unused);
}

int main(int count, char **arguments)
{
    unit_ms = strtol(arguments[1], NULL, 10);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    pthread_create(&thread, NULL, medium, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    heavy(NULL);
    light(NULL);
    pthread_join(thread, NULL);
    if (count > 2 && fork() == 0)
        (count > 3 ? _Exit : _exit)(in_child(NULL) != NULL);
    wait(NULL);
    puts("done");
    return 3;
}
