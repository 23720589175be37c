/* Prints a program's thread history to stderr as it ends. The program needs no change:
 *
 *     LD_PRELOAD=build/examples/thread_history.so xz -T4 big-file
 *
 * It sees threads being made by pthread_create and thrd_create. One made some other way, such as
 * libc's timer thread, is listed with no parent if it is still running at exit.
 *
 * THREAD_HISTORY_OPTIONS=help=1 lists its options. Names are the kernel's, so a thread that sets
 * none has its creator's. Programs that the process starts inherit LD_PRELOAD, and report for
 * themselves. A forked child lists the threads from before the fork as finished. It may be a
 * daemon, so it holds no pipe or socket open: if stderr is one and the child closes it, that child
 * prints nothing. */
#include <sancommon/sancommon.h>

#include <errno.h>
#include <sys/prctl.h>
#include <unistd.h>

static sc_thread_callback name_ending_thread;

static sc_depot stacks;
static sc_registry threads = {.on_event = name_ending_thread};

static sc_report_options style;
static sc_log output = {.options = &style};
static const sc_option option_list[] = {
    SC_OPTION_FLAG("json", &style.json, "Print one line of JSON."),
    SC_OPTION_FLAG("all_frames", &style.all_frames, "Show start-up frames too."),
    SC_OPTION_FLAG("no_symbols", &style.no_symbols, "Print modules and offsets, for offline use."),
    SC_OPTION_LOG_PATH(&output),
};
static const sc_options options = SC_OPTIONS("THREAD_HISTORY_OPTIONS", option_list);

SC_DEFINE_THREAD_HOOKS(&threads, &stacks)
SC_DEFINE_END_WRAPPERS
SC_DEFINE_FRAME_REGISTRATION();

/* A name is the kernel's, as `ps -L` shows it, so it does not matter how it was set. */
static void name_ending_thread(void *context, sc_thread_event event, sc_thread_id id, void *payload)
{
    (void)context, (void)payload;
    sc_thread_info info;
    char name[SC_THREAD_NAME_BYTES];
    if (event == SC_ON_FINISH && sc_registry_get(&threads, id, &info) == SC_OK &&
        info.os_id == sc_os_thread_id() && prctl(PR_GET_NAME, name) == 0)
        sc_registry_set_name(&threads, id, name);
}

static uint64_t inherited_count;

static void follow_fork(void)
{
    inherited_count = sc_registry_counts(&threads).total;
}

static void print_heading(sc_writer *out)
{
    if (style.json) {
        sc_printf(out, "{\"pid\":%d,\"inherited\":%llu,\"history\":", getpid(),
                  (unsigned long long)inherited_count);
        return;
    }
    sc_printf(out, "==%d== Thread history of ", getpid());
    sc_print_escaped(out, program_invocation_short_name);
    if (inherited_count)
        sc_printf(out, " (forked with %llu on record; only the forking thread lived on)",
                  (unsigned long long)inherited_count);
    sc_printf(out, "\n");
}

/* A child that goes on to exec, as a shell's does, has no history of its own. */
static void report(sc_end *end)
{
    if (end->kind == SC_END_EXEC && sc_registry_counts(&threads).total == inherited_count)
        return;
    sc_registry_refresh(&threads);
    sc_report_begin();
    sc_writer *out = sc_log_writer(&output);
    print_heading(out);
    sc_print_thread_history(out, &threads, &stacks);
    sc_printf(out, "%s", style.json ? "}\n" : "\n");
    sc_report_end();
}

__attribute__((constructor)) static void start(void)
{
    sc_options_load(&options);
    pthread_atfork(NULL, NULL, follow_fork);
    sc_at_end(report);
}
