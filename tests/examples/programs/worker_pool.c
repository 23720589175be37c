/* A library that, as OpenBLAS does, joins its worker before a fork. The worker allocates as it
 * ends. */
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdlib.h>

static pthread_t worker;
static sem_t told_to_stop;
static bool is_running;

static void *work(void *unused)
{
    while (sem_wait(&told_to_stop) != 0)
        continue;
    free(malloc(1));
    return unused;
}

static void stop_worker(void)
{
    if (!is_running)
        return;
    is_running = false;
    sem_post(&told_to_stop);
    pthread_join(worker, NULL);
}

__attribute__((constructor)) static void start_worker(void)
{
    sem_init(&told_to_stop, 0, 0);
    is_running = pthread_create(&worker, NULL, work, NULL) == 0;
    pthread_atfork(stop_worker, NULL, NULL);
}
