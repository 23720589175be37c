/* Allocates in known ways, prints "done" and exits with 3. Tests find lines by their comments. */
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define EXPECT(condition) ((condition) ? (void)0 : abort())

static void *volatile kept;
static atomic_bool stop;

/* Makes 11 allocations of 17,376 bytes, and frees them all. */
static void use_whole_family(void)
{
    volatile size_t huge = PTRDIFF_MAX;
    char *text = malloc(100), *zeroes = calloc(10, 20);
    EXPECT(zeroes[199] == 0 && malloc_usable_size(text) >= 100 && (uintptr_t)text % 16 == 0);
    strcpy(text, "kept");
    text = realloc(text, 5000);
    EXPECT(!realloc(text, huge) && errno == ENOMEM && !malloc(huge) && !calloc(huge, 4));
    text = reallocarray(text, 3, 4);
    EXPECT(strcmp(text, "kept") == 0);
    void *aligned[] = {aligned_alloc(256, 512), memalign(256, 256), valloc(3000), pvalloc(8192),
                       NULL};
    EXPECT(posix_memalign(&aligned[4], 256, 99) == 0 &&
           posix_memalign(&aligned[0], 3, 1) == EINVAL);
    for (size_t i = 0; i < 5; i++) {
        EXPECT(aligned[i] && (uintptr_t)aligned[i] % 256 == 0);
        free(aligned[i]);
    }
    free(malloc(0));
    EXPECT(!realloc(realloc(NULL, 5), 0));
    free(text);
    free(zeroes);
    free(NULL);
}

static void *leak_in_thread(void *unused)
{
    for (volatile unsigned i = 0; i < 3; i++)
        kept = malloc(7000); /* thread's leak */
    return unused;
}

static void leak(void)
{
    kept = malloc(50000); /* main's leak */
    volatile size_t huge = PTRDIFF_MAX;
    EXPECT(!realloc(kept, huge));
    pthread_t thread;
    pthread_create(&thread, NULL, leak_in_thread, NULL);
    pthread_join(thread, NULL);
}

static void *churn(void *rounds)
{
    for (uintptr_t i = 0; i < (uintptr_t)rounds && !stop; i++)
        use_whole_family();
    return NULL;
}

static void wait_for_success(pid_t child)
{
    int status;
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
}

static void run_threads(uintptr_t rounds, unsigned fork_count)
{
    pthread_t threads[4];
    for (size_t i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, churn, (void *)rounds);
    for (unsigned i = 0; i < fork_count; i++) {
        pid_t child = fork();
        if (child == 0) {
            use_whole_family();
            (i % 2 ? exit : _exit)(0);
        }
        wait_for_success(child);
    }
    stop = fork_count > 0;
    for (size_t i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
}

static void borrow_memory(void)
{
    pid_t child = vfork();
    if (child == 0)
        _exit(0);
    wait_for_success(child);
}

static void *hold_across_peak(void)
{
    return malloc(3000000);
}

static void rise_to_peak(void)
{
    free(realloc(malloc(1000000), 5000000));
}

static void stay_below_peak(void)
{
    for (unsigned i = 0; i < 100; i++)
        free(malloc(4000000));
}

static void peak(void)
{
    stay_below_peak();
    void *held = hold_across_peak();
    rise_to_peak();
    free(held);
    stay_below_peak();
}

/* The two sizes add up to a power of two, so a sampler with a fixed stride would see only one. */
static void alternate(void)
{
    for (unsigned i = 0; i < 1000000; i++) {
        void *small = malloc(24), *large = malloc(1000);
        free(small);
        if (i % 4)
            free(large);
    }
}

/* Leaks from 2^branches sites, each with a deep stack. */
static void leak_widely(unsigned depth, unsigned branches)
{
    if (depth > branches) {
        leak_widely(depth - 1, branches);
    } else if (depth > 0) {
        leak_widely(depth - 1, branches);
        leak_widely(depth - 1, branches);
    } else {
        kept = malloc(100);
    }
}

static void hand_to_deep_plugin(const char *path)
{
    void *plugin = dlopen(path, RTLD_NOW | RTLD_DEEPBIND);
    EXPECT(plugin);
    kept = ((void *(*)(void *))dlsym(plugin, "swap_block"))(malloc(54321));
}

static void use_own_memory(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(memory != MAP_FAILED);
    memset(memory, 1, size);
}

/* Waits until dump `number`, from 0, has been saved under the prefix "dump". */
static void await_dump(unsigned number)
{
    char name[64];
    snprintf(name, sizeof name, "dump.%d%s%.0u", getpid(), number ? "." : "", number);
    while (access(name, F_OK) != 0)
        EXPECT(usleep(1000) == 0);
}

static void note_signal(int number)
{
    stop = number == SIGUSR2;
}

static void ask_for_dumps(void)
{
    kept = malloc(11111);
    kill(getpid(), SIGUSR2);
    await_dump(0);
    signal(SIGUSR2, note_signal);
    raise(SIGUSR2);
    EXPECT(stop);
    await_dump(1);
    pid_t child = fork();
    if (child == 0) {
        sigset_t all;
        sigfillset(&all);
        sigprocmask(SIG_BLOCK, &all, NULL);
        stop = 0;
        kill(getpid(), SIGUSR2);
        await_dump(0);
        EXPECT(!stop && sigpending(&all) == 0 && sigismember(&all, SIGUSR2));
        _exit(0);
    }
    wait_for_success(child);
}

static void sleep_through_signals(void)
{
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR2};
    const struct itimerspec period = {{0, 50000000}, {0, 50000000}};
    EXPECT(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    EXPECT(timer_settime(timer, 0, &period, NULL) == 0 && usleep(200000) == 0);
    timer_delete(timer);
    await_dump(0);
}

static void *outlive_main(void *unused)
{
    await_dump(5);
    printf("done\n");
    return unused;
}

int main(int count, char **arguments)
{
    const char *mode = count > 1 ? arguments[1] : "";
    if (strcmp(mode, "family") == 0)
        use_whole_family();
    if (strcmp(mode, "leak") == 0)
        leak();
    if (strcmp(mode, "empty_leak") == 0)
        kept = malloc(0);
    if (strcmp(mode, "threads") == 0)
        run_threads(strtoul(arguments[2], NULL, 10), 0);
    if (strcmp(mode, "fork") == 0)
        run_threads(UINTPTR_MAX, 10);
    if (strcmp(mode, "vfork") == 0)
        borrow_memory();
    if (strcmp(mode, "peak") == 0)
        peak();
    if (strcmp(mode, "alternate") == 0)
        alternate();
    if (strcmp(mode, "wide_leak") == 0)
        leak_widely(60, 8);
    if (strcmp(mode, "deep_plugin") == 0)
        hand_to_deep_plugin(arguments[2]);
    if (strcmp(mode, "own_memory") == 0)
        use_own_memory(strtoul(arguments[2], NULL, 10) << 20);
    if (strcmp(mode, "signals") == 0)
        ask_for_dumps();
    if (strcmp(mode, "signalled_sleep") == 0)
        sleep_through_signals();
    if (strcmp(mode, "sleep") == 0)
        await_dump(110);
    if (strcmp(mode, "main_ends_first") == 0) {
        pthread_create(&(pthread_t){0}, NULL, outlive_main, NULL);
        pthread_exit(NULL);
    }
    EXPECT(write(STDOUT_FILENO, "done\n", 5) == 5 && chdir("/") == 0);
    if (strcmp(arguments[count - 1], "keep_stderr") != 0)
        close(STDERR_FILENO);
    return 3;
}
