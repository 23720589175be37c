/* A sampling CPU profiler. Each thread has a timer on its own CPU clock, and the timer's signal
 * handler takes and stores the stack.
 *
 *     LD_PRELOAD=build/examples/cpu_profiler.so CPU_PROFILER_OPTIONS=help=1 PROGRAM
 */
#include <sancommon/sancommon.h>

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

/* Options */

static uint64_t frequency = 250, top = 20;
static sc_profile_file profile_file = {.period_type = {"cpu", "nanoseconds"}};
static sc_dumps dumps;
static sc_log output;

static const sc_option option_list[] = {
    SC_OPTION_NUMBER("frequency", &frequency, 2, 10000, "Samples for each second of CPU time."),
    SC_OPTION_NUMBER("top", &top, 0, 100000, "How many functions to print."),
    SC_OPTION_PROFILE_FILE(&profile_file),
    SC_OPTION_DUMPS(&dumps),
    SC_OPTION_LOG_PATH(&output),
};
static const sc_options options = SC_OPTIONS("CPU_PROFILER_OPTIONS", option_list);

/* Sampling */

enum { SAMPLES, NANOSECONDS, COUNTER_COUNT };

static const sc_counter_type counter_types[] = {
    [SAMPLES] = {"samples", "count"},
    [NANOSECONDS] = {"cpu", "nanoseconds"},
};

static sc_depot samples = {.payload_bytes = COUNTER_COUNT * sizeof(uint64_t)};
static atomic_uint_least64_t sample_count;

/* These may interrupt malloc, the loader, or the profiler itself. */

static sc_stack_id take_sample(void *context)
{
    return sc_depot_capture_context(&samples, context);
}

static void count_sample(sc_stack_id stack, int64_t periods)
{
    if (periods < -(int64_t)sc_profile_get(&samples, stack, SAMPLES))
        return; /* It corrects a sample that a forked child has cleared. */
    sc_profile_add(&samples, stack, SAMPLES, (uint64_t)periods);
    sc_profile_add(&samples, stack, NANOSECONDS, (uint64_t)periods * profile_file.period);
    sample_count += (uint64_t)periods;
}

/* glibc calls this as it creates a thread, just after it has taken the samples' signal. */
void *calloc(size_t count, size_t size)
{
    sc_sampling_keep_signal();
    return SC_REAL(calloc)(count, size);
}

SC_DEFINE_THREAD_HOOKS(NULL, NULL)
SC_DEFINE_END_WRAPPERS
SC_DEFINE_SAMPLING_WRAPPERS
SC_DEFINE_FRAME_REGISTRATION();

static void start_afresh_in_child(void)
{
    sc_profile_clear(&samples);
    sample_count = 0;
}

/* Reporting */

static void report(void)
{
    sc_sampling_gaps gaps = sc_sampling_get_gaps();
    sc_sampling_pause();
    sc_report_begin();
    sc_writer *out = sc_log_writer(&output);
    sc_printf(out, "cpu_profiler: process %d\nsamples: %" PRIu64 "\n", getpid(), sample_count);
    size_t refused = sc_depot_get_stats(&samples).refused_count;
    if (refused > 0)
        sc_printf(out, "incomplete: there was no room for %zu stacks\n", refused);
    if (gaps.threads_without_timer > 0)
        sc_printf(out, "incomplete: the kernel had no timer for %zu threads (see ulimit -i)\n",
                  gaps.threads_without_timer);
    else if (gaps.unsampled_ns > 0)
        sc_printf(out,
                  "incomplete: %" PRIu64 " ms of CPU time has no samples: its threads did not "
                  "come from pthread_create, blocked signals by a raw system call, or ran only "
                  "between the kernel's ticks\n",
                  gaps.unsampled_ns / 1000000);
    sc_profile_save(&profile_file, &samples, counter_types, COUNTER_COUNT, out);
    sc_print_top_functions(out, &samples, SAMPLES, top);
    sc_report_end();
    sc_sampling_resume();
}

static void report_at_end(sc_end *end)
{
    (void)end;
    report();
}

__attribute__((constructor)) static void start(void)
{
    if (sc_options_load(&options) != SC_OK)
        _Exit(1);
    profile_file.period = 1000000000 / frequency;
    pthread_atfork(NULL, NULL, start_afresh_in_child);
    sc_at_end(report_at_end);
    sc_sampling_start(profile_file.period, take_sample, count_sample);
    if (sc_dumps_start(&dumps, report) != SC_OK)
        _Exit(1);
}
