/* A sampling CPU profiler. Each thread has a timer on its own CPU clock, and the timer's signal
 * handler takes and stores the stack.
 *
 *     LD_PRELOAD=build/examples/cpu_profiler.so CPU_PROFILER_OPTIONS=help=1 PROGRAM
 */
#include <sancommon/sancommon.h>

#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#ifndef sigev_notify_thread_id /* glibc 2.36 lacks the documented name. */
#define sigev_notify_thread_id _sigev_un._tid
#endif

/* Options */

static uint64_t frequency = 250, top = 20;
static sc_profile_file profile_file;
static sc_log output;

static const sc_option option_list[] = {
    SC_OPTION_NUMBER("frequency", &frequency, 2, 10000, "Samples for each second of CPU time."),
    SC_OPTION_NUMBER("top", &top, 0, 100000, "How many functions to print."),
    SC_OPTION_PROFILE_FILE(&profile_file),
    SC_OPTION_LOG_PATH(&output),
};
static const sc_options options = SC_OPTIONS("CPU_PROFILER_OPTIONS", option_list);

/* Sampling */

/* Not SIGPROF, which kills a program that resets its handlers, and which `sort` takes as an order
 * to stop. A stray SIGURG is ignored. */
enum { SAMPLE_SIGNAL = SIGURG };
enum { SAMPLES, NANOSECONDS, COUNTER_COUNT };

static const sc_counter_type counter_types[] = {
    [SAMPLES] = {"samples", "count"},
    [NANOSECONDS] = {"cpu", "nanoseconds"},
};

static sc_depot samples = {.payload_bytes = COUNTER_COUNT * sizeof(uint64_t)};
static atomic_uint_least64_t sample_count;
static atomic_bool is_finished; /* The report is no part of the program's profile. */

static uint64_t period_ns(void)
{
    return 1000000000 / frequency;
}

/* This may interrupt malloc, the loader, or the profiler itself. */
static bool take_sample(void *signal_info, void *context)
{
    const siginfo_t *info = signal_info;
    if (info->si_code != SI_TIMER || info->si_value.sival_ptr != &samples)
        return false;
    if (is_finished)
        return true;
    /* The kernel looks at CPU timers once a tick, and says how many periods it passed over. */
    uint64_t periods = 1 + (uint64_t)info->si_overrun;
    sc_stack_id stack = sc_depot_capture_context(&samples, context);
    sc_profile_add(&samples, stack, SAMPLES, periods);
    sc_profile_add(&samples, stack, NANOSECONDS, periods * period_ns());
    sample_count += periods;
    return true;
}

/* A program that handles the signal too still gets its own, and none of ours. */
SC_DEFINE_SIGNAL_WRAPPERS

/* Threads */

/* The registry keeps one of these for each thread. */
struct sampler {
    timer_t timer;
    pid_t process; /* A child inherits this record, but not the timer. */
};

static void start_sampling(struct sampler *sampler)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SAMPLE_SIGNAL};
    event.sigev_notify_thread_id = gettid();
    event.sigev_value.sival_ptr = &samples;
    if (timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &sampler->timer) != 0)
        return;
    sampler->process = getpid();
    struct timespec period = {.tv_nsec = (long)period_ns()};
    timer_settime(sampler->timer, 0, &(struct itimerspec){period, period}, NULL);
}

static void follow_thread(void *context, sc_thread_event event, sc_thread_id thread, void *payload)
{
    (void)context, (void)thread;
    struct sampler *sampler = payload;
    if (event == SC_ON_START)
        start_sampling(sampler);
    else if (event == SC_ON_FINISH && sampler->process == getpid())
        timer_delete(sampler->timer);
}

static sc_registry threads = {.payload_bytes = sizeof(struct sampler), .on_event = follow_thread};

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*routine)(void *),
                   void *argument)
{
    /* Programs often block every signal here, for the new thread to inherit. */
    sigset_t sample, before;
    sigemptyset(&sample);
    sigaddset(&sample, SAMPLE_SIGNAL);
    pthread_sigmask(SIG_UNBLOCK, &sample, &before);
    int error = sc_registry_create_thread(&threads, NULL, SC_REAL(pthread_create), thread,
                                          attributes, routine, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

static void start_afresh_in_child(void)
{
    sc_profile_clear(&samples);
    sample_count = 0;
    struct sampler *sampler = sc_registry_payload(&threads, sc_registry_self(&threads));
    if (sampler && sampler->process != getpid())
        start_sampling(sampler);
}

/* Reporting */

__attribute__((destructor)) static void report(void)
{
    if (atomic_exchange(&is_finished, true))
        return;
    sc_report_begin();
    sc_writer *out = sc_log_writer(&output);
    sc_printf(out, "cpu_profiler: process %d\nsamples: %" PRIu64 "\n", getpid(), sample_count);
    size_t refused = sc_depot_get_stats(&samples).refused_count;
    if (refused > 0)
        sc_printf(out, "incomplete: there was no room for %zu stacks\n", refused);
    sc_profile_save(&profile_file, &samples, counter_types, COUNTER_COUNT, out);
    sc_print_top_functions(out, &samples, SAMPLES, top);
    sc_report_end();
}

/* No destructor runs on these ways out. The registry does not know a vfork child, which must leave
 * its parent's samples alone. */
void _exit(int status)
{
    if (sc_registry_find_os_id(&threads, (uint64_t)gettid()))
        report();
    SC_REAL(_exit)(status);
    __builtin_unreachable();
}

void _Exit(int status)
{
    _exit(status);
}

__attribute__((constructor)) static void start(void)
{
    if (sc_options_load(&options) != SC_OK)
        _Exit(1);
    sc_signal_share(SAMPLE_SIGNAL, take_sample);
    at_quick_exit(report);
    pthread_atfork(NULL, NULL, start_afresh_in_child);
    sc_registry_self(&threads); /* Adopts the main thread, which starts its timer. */
}
