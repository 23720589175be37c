/* The parts of a crash report, in the sanitizers' words. Needs libc. */
#ifndef SANCOMMON_CRASH_H
#define SANCOMMON_CRASH_H

#include "report.h"

SC_BEGIN_DECLS

typedef enum sc_access { SC_ACCESS_UNKNOWN, SC_ACCESS_READ, SC_ACCESS_WRITE } sc_access;

typedef struct sc_signal_description {
    int number;
    /* "stack-overflow", or the signal's name without SIG, such as "SEGV". "UNKNOWN SIGNAL" for a
     * real-time one. */
    const char *kind;
    bool is_fault;    /* An instruction caused it. Otherwise it was sent. */
    bool has_address; /* A fault may have none, as at an address that the CPU cannot form. */
    uintptr_t address, pc, stack_pointer;
    sc_access access;
    uint64_t sender; /* The process that sent it, or 0. */
} sc_signal_description;

/* Describes a signal, from the siginfo_t and the ucontext_t that its handler got.
 *
 * Threads: The one that got the signal.
 * Signals: Safe.
 * Failure: None. */
sc_signal_description sc_describe_signal(const void *info, const void *context);

/* Prints the line `==PID==ERROR: TOOL: KIND on ...` with `thread`, which may be SC_THREAD_NONE, and
 * then what is known of the cause.
 *
 * Threads: Any. Waits for another thread's report.
 * Signals: Safe.
 * Failure: Returns the writer's status. */
sc_status sc_print_signal(sc_writer *writer, const char *tool, const sc_signal_description *signal,
                          sc_thread_id thread);

/* Stops the world for as long as it takes to walk every thread's whole stack, and then prints them,
 * the caller's first, and the threads' history. `context` is a ucontext_t that stands for the
 * caller, or NULL. `registry` may be NULL, and is refreshed. `depot` holds its creation stacks.
 *
 * Threads: Any. Waits for another thread's report.
 * Signals: Safe.
 * Failure: As sc_print_stack, or else as sc_stop_world. What it leaves out, it names
 *          on a line that starts with `incomplete:`. */
sc_status sc_print_all_threads(sc_writer *writer, sc_registry *registry, sc_depot *depot,
                               const void *context);

/* Prints `SUMMARY: TOOL: KIND FILE:LINE:COLUMN in FUNCTION`, for the first frame of a stored stack
 * that a report would show.
 *
 * Threads: Any. Waits for another thread's report.
 * Signals: Safe.
 * Failure: Returns the writer's status. What is not known of the frame is left out. */
sc_status sc_print_summary(sc_writer *writer, const char *tool, const char *kind, sc_depot *depot,
                           sc_stack_id stack);

SC_END_DECLS

#endif
