/* Preloaded, this samples the main thread at 10 kHz and at each malloc. At exit it prints how many
 * stacks had a generated frame, and how many of those still reached the first frame under main.
 * It fails unless that share is at least the percentage in WHOLE_PERCENT. */
#include <sancommon/unwind.h>

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <time.h>
#include <unistd.h>

void *__libc_malloc(size_t size);

enum { CAPACITY = 1024, START_CODE_BYTES = 64 };

static struct tally {
    size_t stacks, generated, whole;
} at_malloc, at_timer;
static _Thread_local bool is_main __attribute__((tls_model("initial-exec")));
static uintptr_t entry;
static double least_percent;

static void count_stack(struct tally *tally, const uintptr_t *pcs, size_t count)
{
    struct dl_find_object unused;
    bool has_generated = false;
    for (size_t i = 0; i < count; i++)
        has_generated |= _dl_find_object((void *)pcs[i], &unused) != 0;
    tally->stacks++;
    tally->generated += has_generated;
    tally->whole += has_generated && pcs[count - 1] - entry < START_CODE_BYTES;
}

static void on_timer(int signal, siginfo_t *info, void *ucontext)
{
    (void)signal, (void)info;
    static uintptr_t pcs[CAPACITY];
    count_stack(&at_timer, pcs, sc_unwind_context(ucontext, pcs, CAPACITY));
}

void *malloc(size_t size)
{
    static uintptr_t pcs[CAPACITY];
    if (is_main)
        count_stack(&at_malloc, pcs, sc_unwind(pcs, CAPACITY));
    return __libc_malloc(size);
}

__attribute__((constructor)) static void start_sampling(void)
{
    unsetenv("LD_PRELOAD");
    const char *percent = getenv("WHOLE_PERCENT");
    least_percent = percent ? strtod(percent, NULL) : 0;
    entry = getauxval(AT_ENTRY);
    is_main = true;
    /* node resets the handlers of the classic signals as it starts. */
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGRTMIN + 5};
    event._sigev_un._tid = gettid();
    struct sigaction action = {.sa_sigaction = on_timer, .sa_flags = SA_SIGINFO | SA_RESTART};
    timer_t timer;
    if (sigaction(event.sigev_signo, &action, NULL) ||
        timer_create(CLOCK_MONOTONIC, &event, &timer) ||
        timer_settime(timer, 0, &(struct itimerspec){{0, 100000}, {0, 100000}}, NULL))
        abort();
}

static bool report(const char *when, struct tally tally)
{
    dprintf(STDERR_FILENO, "%s, %s: %zu stacks, %zu through generated code, %zu of those whole\n",
            program_invocation_short_name, when, tally.stacks, tally.generated, tally.whole);
    return 100.0 * (double)tally.whole >= least_percent * (double)tally.generated;
}

__attribute__((destructor)) static void print_results(void)
{
    bool is_good = report("malloc", at_malloc);
    is_good &= report("timer", at_timer);
    if (!is_good || at_timer.stacks < 100 || (least_percent > 0 && at_timer.generated == 0))
        _exit(1);
}
