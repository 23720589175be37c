/* Preloaded, this samples the main thread at 10 kHz and at each malloc. At exit it prints how many
 * stacks were whole: they reached the program's entry, or its function run_fiber. It fails unless
 * NATIVE_PERCENT of those with no generated frame were, and GENERATED_PERCENT of the others. Both
 * are 99 by default. It also fails if a stack that is not whole lacks the mark that says so. */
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

enum { START_CODE_BYTES = 64, FIBER_CODE_BYTES = 128 };

struct share {
    size_t stacks, whole, unmarked;
};

static struct tally {
    struct share native, generated;
} at_malloc, at_timer;
static _Thread_local bool is_main __attribute__((tls_model("initial-exec")));
static uintptr_t entry, fiber_entry;
static double native_percent, generated_percent;
static sc_depot depot;

static bool is_whole(const uintptr_t *pcs, size_t count)
{
    /* The address that was planted under a fiber may come last. */
    return pcs[count - 1] - entry < START_CODE_BYTES ||
           pcs[count - 1] - fiber_entry < FIBER_CODE_BYTES ||
           (count > 1 && pcs[count - 2] - fiber_entry < FIBER_CODE_BYTES);
}

static void count_stack(struct tally *tally, sc_stack_id id)
{
    uintptr_t pcs[SC_CAPTURE_MAX_FRAMES];
    size_t count = sc_depot_get(&depot, id, pcs, SC_CAPTURE_MAX_FRAMES);
    struct dl_find_object unused;
    bool has_generated = false;
    for (size_t i = 0; i < count; i++)
        has_generated |= _dl_find_object((void *)pcs[i], &unused) != 0;
    struct share *share = has_generated ? &tally->generated : &tally->native;
    share->stacks++;
    share->whole += is_whole(pcs, count) || count == SC_CAPTURE_MAX_FRAMES;
    share->unmarked += !is_whole(pcs, count) && !sc_depot_is_cut(&depot, id);
}

static void on_timer(int signal, siginfo_t *info, void *ucontext)
{
    (void)signal, (void)info;
    count_stack(&at_timer, sc_depot_capture_context(&depot, ucontext));
}

void *malloc(size_t size)
{
    if (is_main)
        count_stack(&at_malloc, sc_depot_capture(&depot, 0));
    return __libc_malloc(size);
}

static double percent_from(const char *variable)
{
    const char *text = getenv(variable);
    return text ? strtod(text, NULL) : 99;
}

__attribute__((constructor)) static void start_sampling(void)
{
    unsetenv("LD_PRELOAD");
    native_percent = percent_from("NATIVE_PERCENT");
    generated_percent = percent_from("GENERATED_PERCENT");
    entry = getauxval(AT_ENTRY);
    fiber_entry = (uintptr_t)dlsym(RTLD_DEFAULT, "run_fiber");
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

static bool report(const char *when, const char *kind, struct share share, double least_percent)
{
    if (share.stacks > 0)
        dprintf(
            STDERR_FILENO, "%s, %s, %s code: %zu of %zu stacks are whole, %zu wrongly marked so\n",
            program_invocation_short_name, when, kind, share.whole, share.stacks, share.unmarked);
    /* A few more may be short, so that a small count does not fail by chance. */
    return share.unmarked == 0 &&
           100.0 * (double)(share.whole + 5) >= least_percent * (double)share.stacks;
}

__attribute__((destructor)) static void print_results(void)
{
    bool is_good = report("malloc", "native", at_malloc.native, native_percent);
    is_good &= report("malloc", "generated", at_malloc.generated, generated_percent);
    is_good &= report("timer", "native", at_timer.native, native_percent);
    is_good &= report("timer", "generated", at_timer.generated, generated_percent);
    bool lacks_generated = getenv("GENERATED_PERCENT") && at_timer.generated.stacks < 100;
    if (!is_good || at_timer.native.whole + at_timer.generated.whole < 20 || lacks_generated)
        _exit(1);
}
