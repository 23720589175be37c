/* Prints stacks and thread history, as text in the sanitizers' line shape or as JSON.
 *
 *     Thread T1/4101 (worker) was created by T0/4100 (main)
 *         #0 0x55afbe832a28 in start_pool src/pool.c:35:9
 *
 * A NULL writer means stderr. Output is well formed whatever the status, unless the writer fails.
 * A program that makes any call here also gets names and stacks in its lock violations and failed
 * checks. */
#ifndef SANCOMMON_REPORT_H
#define SANCOMMON_REPORT_H

#include "stackdepot.h"
#include "symbolize.h"
#include "thread_registry.h"
#include "writer.h"

SC_BEGIN_DECLS

typedef enum sc_color {
    SC_COLOR_AUTO, /* On a terminal, unless NO_COLOR is set or TERM is "dumb". */
    SC_COLOR_NEVER,
    SC_COLOR_ALWAYS
} sc_color;

/* Zero is the default for every member. A writer's `options` points at one of these. */
typedef struct sc_report_options {
    /* A list that ends with NULL. Frames at the top of a stack are left out while their demangled
     * names start with one of these, or they belong to this library. */
    const char *const *hidden_prefixes;
    const char *path_prefix; /* A folder to drop from the start of paths. */
    bool all_frames;         /* Leaves out and folds no frame. */
    bool no_symbols;         /* Reads no file: prints module, offset and build id. */
    bool json;               /* A stack or history is one JSON value, with no newline. */
    sc_color color;
} sc_report_options;

/* Sets the options of every writer that has none, and so of the default reports of lock violations
 * and failed checks. Returns the last ones. `options` is borrowed. NULL restores the defaults.
 *
 * Threads: Any. A report that has begun keeps the options that it began with.
 * Signals: Safe.
 * Failure: None. */
const sc_report_options *sc_set_report_options(const sc_report_options *options);

/* Prints a stored stack, one line for each frame. SC_STACK_NONE prints as an empty stack.
 * Recursion is folded in a stack that was too deep to store whole.
 *
 * Threads: Any. Waits for another thread's report.
 * Signals: Safe, on an alternate stack of 32 KB too. Keeps errno.
 * Failure: Returns the writer's status, or else SC_UNKNOWN_STACK for an id that the depot never
 *          issued, or SC_NO_MEMORY if names are missing for lack of it. */
sc_status sc_print_stack(sc_writer *writer, sc_depot *depot, sc_stack_id id);

/* Prints return addresses, as sc_unwind gives them, from the code that is mapped now. Set
 * `first_is_exact` if pcs[0] is an interrupted instruction, as from sc_unwind_context. Runaway
 * recursion is folded, so an array may hold all of a stack that overflowed.
 *
 * Threads: Any. Waits for another thread's report.
 * Signals: Safe, on an alternate stack of 32 KB too. Keeps errno.
 * Failure: Returns the writer's status, or else SC_NO_MEMORY if names are missing for lack of it.
 *          Prints nothing and returns SC_INVALID_ARGUMENT if `count` frames are at NULL. */
sc_status sc_print_pcs(sc_writer *writer, const uintptr_t *pcs, size_t count, bool first_is_exact);

/* Is given one frame of a stack, and returns false to stop. `pc` is as a report prints it. What is
 * not known of `frame` is NULL or 0. `place` gives its module. Both last only for the call. */
typedef bool sc_frame_visitor(void *context, uintptr_t pc, const sc_frame *frame,
                              const sc_place *place);

/* Calls `visit` with each frame of a stored stack that a report would show, innermost first.
 * NULL `options` means the process's.
 *
 * Threads: Any. `visit` may call the library.
 * Signals: Safe, on an alternate stack of 32 KB too.
 * Failure: Returns SC_UNKNOWN_STACK for an id that the depot never issued, and SC_NO_MEMORY or
 *          SC_IO_ERROR if names were missing for that reason. */
sc_status sc_visit_frames(sc_depot *depot, sc_stack_id id, const sc_report_options *options,
                          sc_frame_visitor *visit, void *context);

/* Prints every thread on record with its parent, in linear time. Threads that share a creation
 * stack form a group, and the stack prints once, after the group.
 *
 * Threads: Any. Waits for another thread's report, but not for a freeze.
 * Signals: Safe, on an alternate stack of 32 KB too. Keeps errno.
 * Failure: As sc_print_stack. With SC_NO_MEMORY the threads may be ungrouped, and it says so.
 *          Prints nothing and returns SC_INVALID_ARGUMENT if `registry` is NULL. */
sc_status sc_print_thread_history(sc_writer *writer, sc_registry *registry, sc_depot *depot);

/* Prints where a thread was created, then where its parent was, as far back as is on record.
 *
 * Threads: Any. Waits for another thread's report, but not for a freeze.
 * Signals: Safe, on an alternate stack of 32 KB too. Keeps errno.
 * Failure: As sc_print_stack, or SC_UNKNOWN_THREAD or SC_STALE_THREAD for `id`, and it says so.
 *          Prints nothing and returns SC_INVALID_ARGUMENT if `registry` is NULL. */
sc_status sc_print_thread_ancestry(sc_writer *writer, sc_registry *registry, sc_depot *depot,
                                   sc_thread_id id);

/* Print text that may hold any bytes. The first gives valid UTF-8 on one line, with control and
 * invalid bytes as \xNN. The second gives a quoted JSON string. NULL prints as nothing, or null.
 *
 * Threads: Any. Wait for another thread's report.
 * Signals: Safe.
 * Failure: Return the writer's status. */
sc_status sc_print_escaped(sc_writer *writer, const char *text);
sc_status sc_print_json_string(sc_writer *writer, const char *text);

SC_END_DECLS

#endif
