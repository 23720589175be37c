/* Prints every thread of an unmodified program when it crashes, or when it is sent SIGQUIT.
 *
 *     LD_PRELOAD=build/examples/crash_reporter.so CRASH_REPORTER_OPTIONS=help=1 PROGRAM
 *
 * It reports from the hook for the end of the process, and not from a filter. So it passes over the
 * faults that a program handles itself, as Java and node do, and the process ends as it would have.
 */
#include <sancommon/sancommon.h>

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static bool every_signal, on_quit = true;
static sc_report_options style;
static sc_log output = {.options = &style};

static const sc_option option_list[] = {
    SC_OPTION_FLAG("every_signal", &every_signal, "Also report signals such as SIGTERM."),
    SC_OPTION_FLAG("on_quit", &on_quit, "Print every thread at each SIGQUIT."),
    SC_OPTION_FLAG("all_frames", &style.all_frames, "Show start-up frames too."),
    SC_OPTION_FLAG("no_symbols", &style.no_symbols, "Print modules and offsets, for offline use."),
    SC_OPTION_LOG_PATH(&output),
};
static const sc_options options = SC_OPTIONS("CRASH_REPORTER_OPTIONS", option_list);

static sc_depot stacks;
static sc_registry threads;

SC_DEFINE_THREAD_HOOKS(&threads, &stacks)
SC_DEFINE_END_WRAPPERS
SC_DEFINE_FRAME_REGISTRATION();

static void report(const sc_signal_description *signal, const void *context)
{
    sc_report_begin_fatal();
    sc_writer *out = sc_log_fatal_writer(&output);
    sc_print_signal(out, "crash_reporter", signal, sc_registry_self(&threads));
    sc_print_all_threads(out, &threads, &stacks, context);
    sc_print_summary(out, "crash_reporter", signal->kind, &stacks,
                     sc_depot_capture_context(&stacks, context));
    sc_report_end();
}

/* The others are orders to stop, and no fault of the program's. */
static bool is_crash(int number)
{
    return number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE ||
           number == SIGABRT || number == SIGTRAP || number == SIGSYS || number == SIGXCPU ||
           number == SIGXFSZ;
}

static void report_end(sc_end *end)
{
    sc_report_begin(); /* Waits for another thread's report of a SIGQUIT. */
    sc_report_end();
    end->runs_again = true; /* The rest of an exit may still crash. */
    if (end->kind != SC_END_SIGNAL)
        return;
    sc_signal_description signal = sc_describe_signal(end->signal_info, end->context);
    if (is_crash(signal.number) || every_signal || (signal.number == SIGQUIT && on_quit))
        report(&signal, end->context);
}

/* The signal goes on to the program, which may handle it, ignore it or die of it. */
static bool report_quit(void *info, void *context)
{
    /* One that ends the process is left to the end hook, which does not wait for ever to write. */
    struct sigaction action;
    if (sigaction(SIGQUIT, NULL, &action) == 0 && action.sa_handler == SIG_DFL && getpid() != 1)
        return false;
    sc_signal_description signal = sc_describe_signal(info, context);
    report(&signal, context);
    return false;
}

__attribute__((constructor)) static void start(void)
{
    if (sc_options_load(&options) != SC_OK)
        _Exit(1);
    sc_at_end(report_end);
    if (on_quit)
        sc_signal_share(SIGQUIT, report_quit);
}
