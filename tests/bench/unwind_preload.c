/* Preloaded into a real program, this takes the stack at every malloc in each of several ways,
 * times them, and checks ours against libunwind's. The order turns from one malloc to the next, so
 * each meets a cold stack equally often. Any difference makes the exit status 1. */
#define UNW_LOCAL_ONLY
#include "measure.h"
#include "unwind_methods.h"
#include "unwind_ticks.h"

#include <dlfcn.h>
#include <errno.h>
#include <libunwind.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void *__libc_malloc(size_t size);

enum { NOTHING, LIBUNWIND, UNWIND, CAPTURE, GLIBC, METHOD_COUNT };
/* glibc's walk is slow enough to empty the caches of the others, so it runs seldom. */
enum { GLIBC_PERIOD = 257, DIFFERENCES_SHOWN = 3 };
/* A call that takes this long has lost the CPU, and is not counted. */
enum { PREEMPTED_TICKS = 500000 };

static int (*glibc_backtrace)(void **, int);

static size_t take_nothing(uintptr_t *pcs)
{
    (void)pcs;
    return 0;
}

static size_t take_by_libunwind(uintptr_t *pcs)
{
    return keep_frame((size_t)unw_backtrace((void **)pcs, MAX_FRAMES));
}

static size_t take_by_glibc(uintptr_t *pcs)
{
    return keep_frame((size_t)glibc_backtrace((void **)pcs, MAX_FRAMES));
}

static struct method {
    size_t (*take)(uintptr_t *pcs);
    uint64_t ticks, calls;
    size_t count;
    uintptr_t pcs[MAX_FRAMES];
} methods[METHOD_COUNT] = {[NOTHING] = {.take = take_nothing},
                           [LIBUNWIND] = {.take = take_by_libunwind},
                           [UNWIND] = {.take = take_by_unwind},
                           [CAPTURE] = {.take = take_by_capture},
                           [GLIBC] = {.take = take_by_glibc}};

/* Only the main thread is measured. */
static _Thread_local bool is_measuring __attribute__((tls_model("initial-exec")));
static uint64_t stack_count, frame_count, difference_count, start_ticks;
static double start_ns;
static FILE *report;

static __attribute__((noinline)) void run_method(struct method *method)
{
    uint64_t start = read_ticks();
    method->count = method->take(method->pcs);
    uint64_t ticks = read_ticks() - start;
    if (ticks > PREEMPTED_TICKS)
        return;
    method->ticks += ticks;
    method->calls++;
}

static void print_stack(const char *whose, const struct method *method)
{
    fprintf(report, "%s:\n", whose);
    for (size_t i = 1; i < method->count; i++) {
        Dl_info info = {.dli_fname = "?"};
        dladdr((void *)method->pcs[i], &info);
        fprintf(report, "  %s+%#lx\n", info.dli_fname, method->pcs[i] - (uintptr_t)info.dli_fbase);
    }
}

static void compare_with_libunwind(const struct method *ours)
{
    const struct method *theirs = &methods[LIBUNWIND];
    if (ours->count == theirs->count && ours->count > 1 &&
        memcmp(ours->pcs + 1, theirs->pcs + 1, (ours->count - 1) * sizeof *ours->pcs) == 0)
        return;
    if (difference_count++ < DIFFERENCES_SHOWN) {
        print_stack("ours", ours);
        print_stack("libunwind's", theirs);
    }
}

static void measure_stack(void)
{
    /* Steps of 1 and 3 give both directions round the four. */
    unsigned step = stack_count / GLIBC % 2 ? 1 : 3;
    /* Volatile, so that the loop is not unrolled: all must be called from one place. */
    for (volatile unsigned turn = 0; turn < GLIBC; turn++)
        run_method(&methods[(stack_count + turn * step) % GLIBC]);
    if (++stack_count % GLIBC_PERIOD == 0)
        run_method(&methods[GLIBC]);
    frame_count += methods[LIBUNWIND].count;
    methods[CAPTURE].count = read_last_capture(methods[CAPTURE].pcs);
    compare_with_libunwind(&methods[UNWIND]);
    compare_with_libunwind(&methods[CAPTURE]);
}

void *malloc(size_t size)
{
    if (is_measuring) {
        int saved_errno = errno;
        is_measuring = false;
        measure_stack();
        is_measuring = true;
        errno = saved_errno;
    }
    return __libc_malloc(size);
}

__attribute__((constructor)) static void start_measuring(void)
{
    unsetenv("LD_PRELOAD");
    report = fdopen(dup(STDERR_FILENO), "w");
    /* libunwind exports a `backtrace` of its own. */
    glibc_backtrace = (int (*)(void **, int))dlsym(dlopen("libc.so.6", RTLD_LAZY), "backtrace");
    take_by_glibc(methods[GLIBC].pcs); /* This loads libgcc. */
    start_ns = now_ns();
    start_ticks = read_ticks();
    is_measuring = true;
}

static double mean_ticks(const struct method *method)
{
    return (double)method->ticks / (double)method->calls;
}

__attribute__((destructor)) static void print_results(void)
{
    is_measuring = false;
    double ns_per_tick = (now_ns() - start_ns) / (double)(read_ticks() - start_ticks);
    double ns[METHOD_COUNT];
    for (size_t i = 0; i < METHOD_COUNT; i++)
        ns[i] = (mean_ticks(&methods[i]) - mean_ticks(&methods[NOTHING])) * ns_per_tick;
    stdout = report;
    printf("%s: %lu stacks of %.1f frames, %lu differ from libunwind's\n",
           program_invocation_short_name, stack_count, (double)frame_count / (double)stack_count,
           difference_count);
    printf("  ns a stack: sc_unwind %.1f, sc_depot_capture %.1f, unw_backtrace %.1f, "
           "backtrace %.0f\n",
           ns[UNWIND], ns[CAPTURE], ns[LIBUNWIND], ns[GLIBC]);
    fflush(report);
    if (difference_count > 0)
        _exit(1);
}
