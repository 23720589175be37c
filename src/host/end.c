/* Runs the runtime's hook however the process ends: once, unless it asks for more.
 *
 * The first thread to end the process claims the end. Any other waits for it, or it would cut the
 * hook's report short. The wait has a limit, since the hook may need a lock that the waiter holds.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "base/bytes.h"
#include "base/memory.h"
#include "host/signals.h"
#include "output/gate.h"
#include "output/log.h"
#include "platform/linux/last_report.h"
#include "platform/linux/libc/pages.h"
#include "process/hooks.h"
#include "process/lock.h"

#include <sancommon/exit.h>
#include <sancommon/guard.h>
#include <sancommon/writer.h>

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define LONGEST_WAIT_FOR_END_NS UINT64_C(10000000000)
enum { LONGEST_WAIT_FOR_READER_SECONDS = 5 };
/* The first is enough for bare frames, and the second for their names. That would eat into the
 * usual limit on mlockall, so it is only for a process that starts with a limit on memory. */
enum { SMALL_RESERVE_BYTES = 256 << 10, LARGE_RESERVE_BYTES = 4 << 20 };

/* Unlike atexit, this can leave the owner out, and so run after every library's destructors. */
int __cxa_atexit(void (*function)(void *), void *argument, void *owner);

/* The other values of `ending_thread` are the OS id of the thread that has claimed the end. */
#define END_UNCLAIMED UINT32_C(0)
#define END_HOOK_HAS_RUN UINT32_MAX

static _Atomic(sc_end_hook *) end_hook;
static _Atomic uint32_t ending_thread;
/* Only the exiting thread may run the hook again, since it would wait for no other's report. */
static _Atomic uint32_t thread_that_may_end_again;
static _Atomic bool is_in_exit_hook;
/* libc has no other way to tell that main has returned. */
static _Atomic bool follows_exit_handlers;
/* Untouched memory, given back for the hook, since a process may end for lack of it. */
static void *_Atomic end_reserve;
static size_t end_reserve_bytes;

bool sci_end_has_begun(void)
{
    return ending_thread != END_UNCLAIMED;
}

static bool claim_end(void)
{
    if (!end_hook || !sci_is_watched_process())
        return false;
    uint32_t self = (uint32_t)sci_os_thread_id();
    uint64_t deadline_ns = sci_os_monotonic_ns() + LONGEST_WAIT_FOR_END_NS;
    for (;;) {
        bool is_again = self == thread_that_may_end_again && ending_thread == END_HOOK_HAS_RUN;
        uint32_t claimant = is_again ? END_HOOK_HAS_RUN : END_UNCLAIMED;
        if (atomic_compare_exchange_strong(&ending_thread, &claimant, self))
            return true;
        uint32_t left_us = sci_microseconds_until(deadline_ns);
        if (claimant == self || claimant == END_HOOK_HAS_RUN || left_us == 0)
            return false;
        /* The hook may stop the world, and this thread may be in a handler. */
        sci_signal_mask signals = sci_os_change_mask(SIG_UNBLOCK, SCI_MASK_OF(SCI_PRIVATE_SIGNAL));
        sci_os_wait(&ending_thread, claimant, left_us);
        sci_os_restore_signals(signals);
    }
}

static void release_end(uint32_t state)
{
    ending_thread = state;
    sci_os_wake(&ending_thread, true);
}

static void call_end_hook(void *end)
{
    sci_unmap(atomic_exchange(&end_reserve, NULL), end_reserve_bytes);
    if (((const sc_end *)end)->kind != SC_END_EXEC)
        sci_os_allow_more_descriptors();
    bool was_crashing = sci_set_crashing(true);
    end_hook(end);
    sci_set_crashing(was_crashing);
}

static bool is_from_timer(const siginfo_t *info)
{
    bool has_timers_number =
        info->si_signo == SIGALRM || info->si_signo == SIGVTALRM || info->si_signo == SIGPROF;
    return info->si_code == SI_TIMER || (info->si_code == SI_KERNEL && has_timers_number);
}

/* The claim stays, so that no other thread gives the process another status. */
static bool end_on_signal(const siginfo_t *info, const ucontext_t *context)
{
    /* Alone, the process would have been gone before the timer fired. */
    if (is_in_exit_hook && is_from_timer(info))
        return false;
    if (claim_end()) {
        siginfo_t cause = *info;
        sci_recover_handed_fault(&cause, &context);
        /* Signals are held off, and the sender of this one may be waiting for us, not reading. */
        sci_os_limit_write_waits(LONGEST_WAIT_FOR_READER_SECONDS);
        call_end_hook(&(sc_end){SC_END_SIGNAL, &cause, context, -1, false});
    }
    return true;
}

/* Returns the status that the hook asks for, or -1. The context is taken here, so that a leak
 * checker scans none of the frames below, in which stale pointers lie. */
static int run_end_hook(sc_end_kind kind)
{
    ucontext_t context = {0};
    sci_os_capture_context(&context);
    sc_end end = {kind, NULL, &context, -1, false};
    if (!claim_end())
        return -1;
    int saved_errno = errno;
    is_in_exit_hook = kind != SC_END_EXEC;
    sci_run_on_library_stack(call_end_hook, &end);
    is_in_exit_hook = false;
    errno = saved_errno;
    if (kind != SC_END_EXEC) {
        thread_that_may_end_again = end.runs_again ? (uint32_t)sci_os_thread_id() : 0;
        release_end(END_HOOK_HAS_RUN);
    }
    return end.new_status;
}

/* ---- Exits ---- */

static void end_after_exit_handlers(void *unused)
{
    (void)unused;
    int new_status = run_end_hook(SC_END_EXIT);
    if (new_status >= 0)
        sci_os_finish_exit(new_status);
}

static void end_after_quick_exit_handlers(void)
{
    int new_status = run_end_hook(SC_END_QUICK_EXIT);
    if (new_status >= 0)
        SC_REAL(_exit)(new_status);
}

void sc_internal_exit_at_once(int status)
{
    int new_status = run_end_hook(SC_END_QUICK_EXIT);
    SC_REAL(_exit)(new_status >= 0 ? new_status : status);
    __builtin_unreachable();
}

/* The exit handlers that come next may close stderr. */
static void note_start_of_exit(void *unused)
{
    (void)unused;
    if (sci_is_watched_process())
        sci_logs_hold_pipes();
}

void sc_internal_exit(int status)
{
    note_start_of_exit(NULL);
    SC_REAL(exit)(status);
    __builtin_unreachable();
}

/* Exit handlers run newest first, so ours goes after each. C++ destructors, which have an argument,
 * are passed over: a plugin that is loaded again and again would pile ours up. */
int sc_internal_at_exit(void (*handler)(void *), void *argument, void *owner)
{
    int result = SC_REAL(__cxa_atexit)(handler, argument, owner);
    if (follows_exit_handlers && !argument)
        SC_REAL(__cxa_atexit)(note_start_of_exit, NULL, NULL);
    return result;
}

/* A program that closes stderr through stdio is checking for write errors on its way out, as xz
 * does just before it calls exit. One that means to run on redirects or closes the descriptor. */
int sc_internal_fclose(void *stream)
{
    if (stream == stderr)
        note_start_of_exit(NULL);
    return SC_REAL(fclose)(stream);
}

static void forget_end_in_child(void)
{
    ending_thread = END_UNCLAIMED;
    is_in_exit_hook = false;
}

sc_status sc_at_end(sc_end_hook *hook)
{
    static const struct sci_process_hooks hooks = {.reset_child = forget_end_in_child};
    if (!hook)
        return SC_INVALID_ARGUMENT;
    if (!SC_REAL(sigaction))
        return SC_UNSUPPORTED;
    if (!atomic_compare_exchange_strong(&end_hook, &(sc_end_hook *){NULL}, hook))
        return SC_ALREADY_EXISTS;
    sci_set_hooks(SCI_HOOKS_END, &hooks);
    end_reserve_bytes =
        sci_os_memory_limit() == UINT64_MAX ? SMALL_RESERVE_BYTES : LARGE_RESERVE_BYTES;
    end_reserve = sci_map(end_reserve_bytes);
    sci_watch_fatal_signals(end_on_signal);

    /* What libc allocates here is not the program's. */
    int saved_errno = errno;
    bool is_guarded = sc_guard_enter();
    follows_exit_handlers = !sci_os_watch_start_of_exit(note_start_of_exit);
    sc_internal_at_exit(end_after_exit_handlers, NULL, NULL);
    at_quick_exit(end_after_quick_exit_handlers);
    sci_logs_let_go_of_pipes();
    if (is_guarded)
        sc_guard_leave();
    errno = saved_errno;
    return SC_OK;
}

/* ---- exec ---- */

/* Shells try each folder of PATH in turn, and fall back to other ways. Those tries are no end. */
static bool exec_may_succeed(const char *file, bool searches)
{
    const char *folders = getenv("PATH");
    if (!file || (searches && !folders))
        return true;
    if (!searches || sci_base_name(file) != file)
        return sci_os_may_execute(file);
    for (const char *folder = folders, *end = folder;; folder = ++end) {
        while (*end && *end != ':')
            end++;
        char path[SCI_PATH_BYTES];
        sc_snprintf(path, sizeof path, "%.*s%s%s", (int)(end - folder), folder,
                    end > folder ? "/" : "", file);
        if (sci_os_may_execute(path))
            return true;
        if (!*end)
            return false;
    }
}

void sc_internal_before_exec(const char *file, bool searches)
{
    if (end_hook && sci_is_watched_process() && exec_may_succeed(file, searches))
        run_end_hook(SC_END_EXEC);
    sci_release_ignored_signals();
}

int sc_internal_after_exec(void)
{
    sci_retake_ignored_signals();
    if (sci_is_watched_process() && ending_thread == (uint32_t)sci_os_thread_id())
        release_end(END_UNCLAIMED);
    return -1;
}

int sc_internal_exec_list(const char *file, bool searches, bool has_variables, const char *first,
                          va_list rest)
{
    size_t count = 0;
    va_list counted;
    va_copy(counted, rest);
    for (const char *argument = first; argument; argument = va_arg(counted, const char *))
        count++;
    va_end(counted);

    char **arguments = __builtin_alloca((count + 1) * sizeof *arguments);
    arguments[0] = (char *)(uintptr_t)first;
    for (size_t i = 1; i <= count; i++)
        arguments[i] = va_arg(rest, char *);
    sc_internal_before_exec(file, searches);
    if (searches)
        SC_REAL(execvp)(file, arguments);
    else
        SC_REAL(execve)(file, arguments, has_variables ? va_arg(rest, char **) : environ);
    return sc_internal_after_exec();
}
