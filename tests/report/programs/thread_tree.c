/* A small threaded program for examples/thread_history to watch. With no argument it starts a pool
 * of three, one of which starts a helper. An argument picks one of the harder cases below. */
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <threads.h>
#include <time.h>
#include <unistd.h>

enum { POOL_SIZE = 3, EXIT_MARK = 7 };

static sem_t ready;

static void *help(void *unused)
{
    prctl(PR_SET_NAME, "helper");
    return unused;
}

static void run_helper(void)
{
    pthread_t helper;
    pthread_create(&helper, NULL, help, NULL);
    pthread_join(helper, NULL);
}

static void *work(void *needs_help)
{
    pthread_setname_np(pthread_self(), "worker");
    sem_wait(&ready);
    if (needs_help)
        run_helper();
    return NULL;
}

static void run_pool(void)
{
    pthread_t pool[POOL_SIZE];
    for (size_t i = 0; i < POOL_SIZE; i++)
        pthread_create(&pool[i], NULL, work, i == 1 ? pool : NULL);
    for (size_t i = 0; i < POOL_SIZE; i++)
        sem_post(&ready);
    for (size_t i = 0; i < POOL_SIZE; i++)
        pthread_join(pool[i], NULL);
}

static void *idle(void *unused)
{
    sem_post(&ready);
    pause();
    return unused;
}

static void leave_one_running(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, idle, NULL);
    sem_wait(&ready);
    pthread_setname_np(thread, "idle\nforged");
}

static int answer(void *unused)
{
    (void)unused;
    return -42;
}

static void run_c11_thread(void)
{
    thrd_t thread;
    int result = 0;
    if (thrd_create(&thread, answer, NULL) == thrd_success)
        thrd_join(thread, &result);
    printf("%d\n", result);
}

static void ignore_timer(union sigval unused)
{
    (void)unused;
}

static void start_timer_thread(void)
{
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = ignore_timer};
    timer_create(CLOCK_MONOTONIC, &event, &timer);
}

static void fail_to_create(void)
{
    pthread_t thread;
    pthread_attr_t huge;
    pthread_attr_init(&huge);
    pthread_attr_setstacksize(&huge, (size_t)1 << 60);
    puts(pthread_create(&thread, &huge, help, NULL) ? "refused" : "created");
}

static void close_stderr(void)
{
    fclose(stderr);
}

static void close_stderr_at_exit(void)
{
    atexit(close_stderr);
}

static void fork_with_threads(void)
{
    leave_one_running();
    if (fork() == 0) {
        run_helper();
        _exit(0);
    }
    wait(NULL);
}

static void close_stderr_in_a_child(void)
{
    close_stderr_at_exit();
    if (fork() == 0)
        exit(0);
    wait(NULL);
}

/* The daemon lives until its standard input ends. */
static void fork_a_daemon(void)
{
    if (fork() != 0)
        return;
    close(STDERR_FILENO);
    dup2(STDOUT_FILENO, STDERR_FILENO);
    getchar();
    _exit(0);
}

static void end_main_first(void)
{
    pthread_t helper;
    pthread_create(&helper, NULL, help, NULL);
    pthread_exit(NULL);
}

static const struct {
    const char *name;
    void (*run)(void);
} cases[] = {
    {"running", leave_one_running},
    {"c11", run_c11_thread},
    {"timer", start_timer_thread},
    {"refused", fail_to_create},
    {"close", close_stderr_at_exit},
    {"fork", fork_with_threads},
    {"child_closes", close_stderr_in_a_child},
    {"daemon", fork_a_daemon},
    {"main_exits", end_main_first},
};

int main(int count, char **arguments)
{
    sem_init(&ready, 0, 0);
    if (count == 1) {
        run_pool();
        return puts("pool done") < 0;
    }
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        if (strcmp(arguments[1], cases[i].name) == 0)
            cases[i].run();
    return EXIT_MARK;
}
