/* For a program that plays the one scenario which its first argument names. */
#ifndef TESTS_HOST_PROGRAMS_SCENARIO_H
#define TESTS_HOST_PROGRAMS_SCENARIO_H

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

struct scenario {
    const char *name;
    void (*play)(void);
};

#define SCENARIO(function)  \
    {                       \
#function, function \
    }
#define PLAY_SCENARIO(list, name) play_scenario(list, sizeof(list) / sizeof *(list), name)

#define NOT_INLINED __attribute__((noinline))
#define require(claim) ((claim) ? (void)0 : fail_scenario(__LINE__, #claim))

enum { SCENARIO_FAILED = 99 };

static inline _Noreturn void fail_scenario(int line, const char *claim)
{
    dprintf(STDERR_FILENO, "line %d: not so: %s\n", line, claim);
    for (;;)
        syscall(SYS_exit_group, SCENARIO_FAILED);
}

static inline void play_scenario(const struct scenario *list, size_t count, const char *name)
{
    while (count > 0 && strcmp(list->name, name) != 0)
        list++, count--;
    require(count > 0);
    list->play();
}

static inline void say(const char *line)
{
    require(write(STDOUT_FILENO, line, strlen(line)) > 0 && write(STDOUT_FILENO, "\n", 1) == 1);
}

static inline pthread_t start_thread(void *(*routine)(void *), void *argument)
{
    pthread_t thread;
    require(pthread_create(&thread, NULL, routine, argument) == 0);
    return thread;
}

static inline void run_thread(void *(*routine)(void *))
{
    require(pthread_join(start_thread(routine, NULL), NULL) == 0);
}

static inline void block_all_signals(void)
{
    sigset_t all;
    sigfillset(&all);
    require(pthread_sigmask(SIG_BLOCK, &all, NULL) == 0);
}

/* Goes round libc, which would leave its own signals unblocked. */
static inline void block_even_private_signals(void)
{
    unsigned long all = ~0UL;
    require(syscall(SYS_rt_sigprocmask, SIG_BLOCK, &all, NULL, sizeof all) == 0);
}

static inline void await_count(atomic_int *counter, int wanted)
{
    while (*counter < wanted)
        usleep(200);
}

static inline _Noreturn void sleep_for_ever(void)
{
    for (;;)
        pause();
}

static inline double seconds_on(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Returns memory that has a guard page below it. */
static inline char *map_guarded(size_t size)
{
    size_t page = (size_t)getpagesize();
    char *mapping = mmap(NULL, page + size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(mprotect(mapping + page, size, PROT_READ | PROT_WRITE) == 0);
    return mapping + page;
}

static inline void fill_pipe(int fd)
{
    int flags = fcntl(fd, F_GETFL);
    require(fcntl(fd, F_SETFL, flags | O_NONBLOCK) == 0);
    while (write(fd, (char[512]){0}, 512) > 0)
        continue;
    require(fcntl(fd, F_SETFL, flags) == 0);
}

/* The hard limit leaves room for more. */
static inline void use_up_descriptors(void)
{
    require(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 128}) == 0);
    while (dup(STDOUT_FILENO) >= 0)
        continue;
}

static inline int status_of_child(pid_t child)
{
    int status = -1;
    require(waitpid(child, &status, 0) == child);
    return status;
}

#endif
