/* Runs `elsewhere` in the way that its argument names, prints "done" and exits with 3. A sleep that
 * is cut short, or a signal that it did not ask for, makes it exit with 1. */
#include "host/programs/scenario.h"
#include "ticks.h"

#include <aio.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static long work_us = 500000, turns_per_us, brief_us, long_us;
static atomic_int is_done;

static long thread_us(void)
{
    struct timespec now;
    syscall(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* It counts turns, since a thread that keeps reading its clock may meet no tick. */
static inline __attribute__((always_inline)) void burn(long us)
{
    uint64_t state = 1;
    for (long turn = us * turns_per_us; turn > 0; turn--) {
        state = state * state + 1;
        __asm__ volatile("" : "+r"(state));
    }
}

static void calibrate(void)
{
    enum { TURNS = 10000000 };
    long start = thread_us();
    turns_per_us = 1;
    burn(TURNS);
    turns_per_us = TURNS / (thread_us() - start + 1) + 1;
}

/* Long work goes by the clock, since load changes how long a turn takes. */
void *elsewhere(void *unused)
{
    enum { STRETCH_US = 20000 };
    if (work_us < STRETCH_US)
        burn(work_us);
    else
        for (long end = thread_us() + work_us; thread_us() < end;)
            burn(STRETCH_US);
    is_done = 1;
    return unused;
}

void in_main(long us)
{
    burn(us);
}

static void sleep_until_done(void)
{
    while (!is_done)
        if (usleep(20000) != 0)
            exit(1);
}

/* It looks at the clock half way, so that all such threads live about as long. */
static void *work_briefly(void *has_met_tick)
{
    enum { BRIEF_US = 1400 };
    long start = ticked_ms();
    burn(BRIEF_US / 2);
    burn(BRIEF_US - thread_us());
    *(bool *)has_met_tick = ticked_ms() > start;
    brief_us += thread_us();
    return NULL;
}

static bool run_brief_thread(void)
{
    bool has_met_tick;
    pthread_join(start_thread(work_briefly, &has_met_tick), NULL);
    return has_met_tick;
}

void *work_at_length(void *unused)
{
    elsewhere(NULL);
    long_us += thread_us();
    return unused;
}

/* The time of a thread that met no tick goes to a later one that meets one, so the last few must.
 */
static void finish_brief_threads(void)
{
    enum { LAST_TICKS = 5 };
    for (unsigned tick_count = 0; tick_count < LAST_TICKS;)
        tick_count += run_brief_thread();
    fprintf(stderr, "brief ms: %ld\nlong ms: %ld\n", brief_us / 1000, long_us / 1000);
}

static void run_short_threads(void)
{
    enum { THREADS = 350 };
    work_at_length(NULL);
    for (unsigned i = 0; i < THREADS; i++)
        run_brief_thread();
    finish_brief_threads();
}

static void await_tick(void)
{
    struct timespec start, now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &start);
    do {
        usleep(100);
        clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    } while (now.tv_nsec == start.tv_nsec);
}

/* Long threads take turns with short ones that start just after a tick, as on a busy machine. */
static void run_short_and_long_threads(void)
{
    enum { ROUNDS = 8, SHORT_EACH_ROUND = 30 };
    work_us = 30000;
    for (unsigned round = 0; round < ROUNDS; round++) {
        for (unsigned i = 0; i < SHORT_EACH_ROUND; i++) {
            await_tick();
            run_brief_thread();
        }
        pthread_join(start_thread(work_at_length, NULL), NULL);
    }
    finish_brief_threads();
}

static void start_thread_through_libc(void)
{
    void *handle = dlopen("libpthread.so.0", RTLD_NOW);
    __typeof__(&pthread_create) create = dlsym(handle, "pthread_create");
    create(&(pthread_t){0}, NULL, elsewhere, NULL);
}

/* On an old glibc, a return would end the whole process. */
static int run_cloned(void *unused)
{
    elsewhere(unused);
    return (int)syscall(SYS_exit, 0);
}

static void start_raw_thread(void)
{
    static _Alignas(16) char stack[1 << 16];
    clone(run_cloned, stack + sizeof stack,
          CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD, NULL);
}

/* Its TLS lies between pages that fault, and begins with a pointer to itself. So the thread
 * stays out of libc, and never ends. */
static int run_without_libc(void *unused)
{
    for (elsewhere(unused);;)
        continue;
}

static void start_thread_with_own_tls(void)
{
    enum { PART_BYTES = 1 << 16 };
    static _Alignas(16) char stack[1 << 16];
    char *parts = mmap(NULL, 3 * PART_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    void **tls = (void **)(parts + PART_BYTES);
    mprotect(tls, PART_BYTES, PROT_READ | PROT_WRITE);
    *tls = tls;
    clone(run_without_libc, stack + sizeof stack,
          CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SETTLS, NULL,
          NULL, tls);
}

static void run_notified(union sigval unused)
{
    elsewhere(unused.sival_ptr);
}

static void start_notification(void)
{
    static char byte;
    static struct aiocb request = {.aio_buf = &byte, .aio_nbytes = 1};
    request.aio_fildes = open("/dev/null", O_RDONLY);
    request.aio_sigevent.sigev_notify = SIGEV_THREAD;
    request.aio_sigevent.sigev_notify_function = run_notified;
    aio_read(&request);
}

static void change_raw_mask(int how)
{
    syscall(SYS_rt_sigprocmask, how, &(uint64_t){UINT64_MAX}, NULL, sizeof(uint64_t));
}

static void start_thread_with_raw_mask(void)
{
    change_raw_mask(SIG_BLOCK);
    pthread_create(&(pthread_t){0}, NULL, elsewhere, NULL);
    change_raw_mask(SIG_UNBLOCK);
}

static void work_as_daemon(void)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    elsewhere(NULL);
    if (sigtimedwait(&all, NULL, &(struct timespec){0}) != -1)
        exit(1);
}

static void work_in_handler(int number)
{
    (void)number;
    elsewhere(NULL);
}

static void *raise_signal(void *unused)
{
    raise(SIGUSR1);
    return unused;
}

/* Unlike sigfillset, memset includes libc's own signals. */
static void start_handler_with_full_mask(void)
{
    struct sigaction action = {.sa_handler = work_in_handler};
    memset(&action.sa_mask, 0xff, sizeof action.sa_mask);
    sigaction(SIGUSR1, &action, NULL);
    pthread_create(&(pthread_t){0}, NULL, raise_signal, NULL);
}

static void *sleep_until_cancelled(void *unused)
{
    while (!is_done)
        pause();
    return unused;
}

static void work_after_cancelling(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, sleep_until_cancelled, NULL);
    usleep(50000);
    pthread_cancel(thread);
    pthread_join(thread, NULL);
    elsewhere(NULL);
}

static long read_clock(clockid_t id)
{
    struct timespec now;
    clock_gettime(id, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void time_brief_work(void)
{
    clockid_t by_pid;
    clock_getcpuclockid(getpid(), &by_pid);
    int still[3] = {0};
    for (int i = 0; i < 150; i++) {
        int way = i % 3;
        clockid_t id = way == 1 ? by_pid : CLOCK_PROCESS_CPUTIME_ID;
        long before = way ? read_clock(id) : clock();
        burn(100);
        still[way] += before == (way ? read_clock(id) : clock());
    }
    for (int way = 0; way < 3; way++)
        fprintf(stderr, "clock %d is %s\n", way, still[way] > 25 ? "coarse" : "fine");
    is_done = 1;
}

/* No signal can reach this. */
static void work_with_raw_mask(void)
{
    change_raw_mask(SIG_BLOCK);
    elsewhere(NULL);
}

int main(int count, char **arguments)
{
    static const struct scenario ways[] = {
        {"short", run_short_threads},       {"libc", start_thread_through_libc},
        {"clone", start_raw_thread},        {"aio", start_notification},
        {"daemon", work_as_daemon},         {"inherited", start_thread_with_raw_mask},
        {"hidden", work_with_raw_mask},     {"handler", start_handler_with_full_mask},
        {"tls", start_thread_with_own_tls}, {"clocks", time_brief_work},
        {"cancel", work_after_cancelling},  {"mixed", run_short_and_long_threads}};
    calibrate();
    PLAY_SCENARIO(ways, arguments[1]);
    while (count > 2 && !is_done)
        in_main(1000);
    sleep_until_done();
    puts("done");
    return 3;
}
