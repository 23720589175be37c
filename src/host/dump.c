/* Runs a runtime's dumps on a thread of their own.
 *
 * A timer's signal would make the program's sleeps fail with EINTR, and a dump in a handler could
 * find the runtime's records half changed. So the handler of the dump signal only wakes the thread.
 * The thread accepts that signal too, for a program whose own threads all block it. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "host/signals.h"
#include "output/out.h"
#include "process/lock.h"

#include <sancommon/dump.h>
#include <sancommon/guard.h>
#include <sancommon/signal_wrapper.h>

#include <errno.h>
#include <pthread.h>

#define DUMP_THREAD_NAME "sancommon-dump"

enum { LONE_THREAD_CHECK_US = 50000 };

static _Atomic(sc_dump_hook *) dump_hook;
static uint64_t dump_interval_ns;
static int dump_signal;
static _Atomic sci_os_id dump_thread;
/* The thread that started it: the main thread, or in a child the one that forked. */
static pthread_t dump_starter;
static pthread_key_t dump_starter_key;

/* The bits of `dump_events`, for which the thread waits. */
enum { DUMP_IS_WANTED = 1, DUMP_STARTER_HAS_ENDED = 2 };
static _Atomic uint32_t dump_events;

static void post_dump_event(uint32_t event)
{
    dump_events |= event;
    sci_os_wake(&dump_events, false);
}

static void resume_own_sleep(const siginfo_t *info, ucontext_t *context)
{
    struct sci_thread *self = sci_own_thread();
    if (!self)
        return;
    sci_os_note_interruption(&sci_host_of(self)->resumed_sleep);
    sci_os_resume_sleep(info, context, &sci_host_of(self)->resumed_sleep);
}

/* Keeps the signal only from its default action, which may be to end the process. The program's
 * handler must not run on a thread that the program does not know, as Go's would then end it. */
static bool request_dump(void *info, void *context)
{
    post_dump_event(DUMP_IS_WANTED);
    struct sigaction action;
    if (sc_internal_sigaction(dump_signal, NULL, &action) != 0 || action.sa_handler == SIG_DFL ||
        action.sa_handler == SIG_IGN) {
        resume_own_sleep(info, context);
        return true;
    }
    if (dump_thread != sci_os_thread_id())
        return false;
    if (!(dump_events & DUMP_STARTER_HAS_ENDED))
        pthread_kill(dump_starter, dump_signal);
    return true;
}

static void note_end_of_dump_starter(void *unused)
{
    (void)unused;
    post_dump_event(DUMP_STARTER_HAS_ENDED);
}

/* The name also tells the dump thread of another copy of the library. */
static void note_program_thread(void *is_found, sci_os_id os_id)
{
    char name[SCI_THREAD_NAME_BYTES];
    if (!*(bool *)is_found && sci_os_thread_name(os_id, name))
        *(bool *)is_found = os_id != sci_os_thread_id() &&
                            !sci_string_equals(name, DUMP_THREAD_NAME) &&
                            !sci_os_thread_runs_no_code(os_id);
}

static bool program_has_threads(void)
{
    bool is_found = false;
    sci_os_list_threads(note_program_thread, &is_found);
    return is_found;
}

/* A process whose main thread has called pthread_exit ends with its last thread. So this returns
 * false once the program has no thread left. */
static bool await_dump(void)
{
    uint64_t due_ns = dump_interval_ns ? sci_os_monotonic_ns() + dump_interval_ns : UINT64_MAX;
    for (;;) {
        uint32_t events = atomic_fetch_and(&dump_events, ~(uint32_t)DUMP_IS_WANTED);
        bool may_be_alone = events & DUMP_STARTER_HAS_ENDED;
        if (may_be_alone && !program_has_threads())
            return false;
        uint32_t left_us = sci_microseconds_until(due_ns);
        if (events & DUMP_IS_WANTED || left_us == 0)
            return true;
        sci_os_wait(&dump_events, events,
                    may_be_alone ? SCI_MIN(left_us, LONE_THREAD_CHECK_US) : left_us);
    }
}

static void *run_dumps(void *unused)
{
    dump_thread = sci_os_thread_id();
    pthread_setname_np(pthread_self(), DUMP_THREAD_NAME);
    sci_signal_mask accepted = SCI_MASK_OF(SCI_MARKER_SIGNAL) | SCI_MASK_OF(SCI_PRIVATE_SIGNAL) |
                               (dump_signal ? SCI_MASK_OF(dump_signal) : 0);
    sci_os_change_mask(SIG_SETMASK, SCI_HELD_OFF_SIGNALS & ~accepted);
    while (await_dump()) {
        sc_report_begin();
        if (!sci_end_has_begun())
            dump_hook();
        sc_report_end();
    }
    return unused;
}

/* What libc allocates here is not the program's. */
static sc_status start_dump_thread(void)
{
    int saved_errno = errno;
    bool is_guarded = sc_guard_enter();
    dump_starter = pthread_self();
    pthread_setspecific(dump_starter_key, &dump_starter_key);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    sci_signal_mask signals = sci_os_change_mask(SIG_BLOCK, SCI_HELD_OFF_SIGNALS);
    int error = SC_REAL(pthread_create)(&(pthread_t){0}, &attributes, run_dumps, NULL);
    sci_os_restore_signals(signals);
    pthread_attr_destroy(&attributes);
    if (is_guarded)
        sc_guard_leave();
    errno = saved_errno;
    if (error)
        sc_printf(NULL, "sancommon: there will be no dumps, since no thread can be started\n");
    return error ? SC_NO_MEMORY : SC_OK;
}

static void restart_dumps_in_child(void)
{
    dump_events = 0;
    start_dump_thread();
}

/* Returns 0, having said why, unless `text` names a signal that only comes when it is sent. */
static int parse_dump_signal(const char *text)
{
    static const struct {
        const char *name;
        int number;
    } signals[] = {{"USR1", SIGUSR1}, {"USR2", SIGUSR2},   {"HUP", SIGHUP},   {"INT", SIGINT},
                   {"QUIT", SIGQUIT}, {"TERM", SIGTERM},   {"ALRM", SIGALRM}, {"PROF", SIGPROF},
                   {"URG", SIGURG},   {"WINCH", SIGWINCH}, {"PWR", SIGPWR}};
    char capitals[sizeof((sc_dumps){0}.signal)] = "";
    for (size_t i = 0; i + 1 < sizeof capitals && text[i]; i++)
        capitals[i] = (char)(text[i] >= 'a' && text[i] <= 'z' ? text[i] - 'a' + 'A' : text[i]);
    const char *name = sci_string_starts_with(capitals, "SIG") ? capitals + 3 : capitals;
    for (size_t i = 0; i < SCI_COUNT(signals); i++) {
        char digits[sizeof "64"];
        sc_snprintf(digits, sizeof digits, "%d", signals[i].number);
        if (sci_string_equals(name, signals[i].name) || sci_string_equals(text, digits))
            return signals[i].number;
    }
    struct sci_out out;
    sci_out_begin(&out, NULL);
    sci_out_text(&out, "sancommon: \"dump_signal\" cannot be \"");
    sci_out_escaped(&out, text);
    sci_out_text(&out, "\"; it takes one of ");
    for (size_t i = 0; i < SCI_COUNT(signals); i++)
        sci_out_format(&out, "%s%c", signals[i].name, i + 1 < SCI_COUNT(signals) ? '|' : '\n');
    sci_out_end(&out);
    return 0;
}

sc_status sc_dumps_start(const sc_dumps *dumps, sc_dump_hook *hook)
{
    if (!dumps || !hook)
        return SC_INVALID_ARGUMENT;
    if (!*dumps->signal && !dumps->interval_ms)
        return SC_OK;
    int number = 0;
    if (*dumps->signal && !(number = parse_dump_signal(dumps->signal)))
        return SC_INVALID_ARGUMENT;
    if (!SC_REAL(pthread_create))
        return SC_UNSUPPORTED;
    if (!atomic_compare_exchange_strong(&dump_hook, &(sc_dump_hook *){NULL}, hook))
        return SC_ALREADY_STARTED;
    dump_signal = number;
    dump_interval_ns = SCI_MIN(dumps->interval_ms, UINT32_MAX) * UINT64_C(1000000);
    sci_resumes_sleeps = number != 0;
    sc_status status = number ? sc_signal_share(number, request_dump) : SC_OK;
    if (status == SC_OK && pthread_key_create(&dump_starter_key, note_end_of_dump_starter) != 0)
        status = SC_LIMIT_REACHED;
    if (status == SC_OK)
        status = start_dump_thread();
    /* The allocator has been used by now, so its own fork handler will have run before this one. */
    if (status == SC_OK)
        pthread_atfork(NULL, NULL, restart_dumps_in_child);
    else
        dump_hook = NULL;
    return status;
}
