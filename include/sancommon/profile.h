/* Counts things by stack, and exports the counts for flame-graph viewers and pprof.
 *
 * A profile is a depot whose payload is an array of uint64_t counters:
 *
 *     enum { CALLS, BYTES, COUNTER_COUNT };
 *     static sc_depot sites = {.payload_bytes = COUNTER_COUNT * sizeof(uint64_t)};
 *     sc_profile_add(&sites, sc_depot_capture(&sites, 0), BYTES, size);
 */
#ifndef SANCOMMON_PROFILE_H
#define SANCOMMON_PROFILE_H

#include "options.h"
#include "stackdepot.h"

SC_BEGIN_DECLS

/* Add to one of a stack's counters, read it, and zero those of every stack.
 *
 * Threads: Any. Lock-free.
 * Signals: Safe.
 * Failure: A stack or counter that the depot lacks takes nothing, and reads as 0. */
void sc_profile_add(sc_depot *depot, sc_stack_id stack, size_t counter, uint64_t amount);
uint64_t sc_profile_get(sc_depot *depot, sc_stack_id stack, size_t counter);
void sc_profile_clear(sc_depot *depot);

/* Writes the stacks with the greatest counts above 0, greatest first, and returns how many it
 * wrote. Of equal counts, the older stack comes first.
 *
 * Threads: Any. Lock-free. Counts that change meanwhile may come out of order.
 * Signals: Safe.
 * Failure: None. */
size_t sc_profile_top(sc_depot *depot, size_t counter, sc_stack_id *stacks, size_t capacity);

/* Prints a line such as "main;parse;malloc 4096" for each stack whose count is above 0.
 *
 * Threads: Any. Waits for another thread's report.
 * Signals: Safe.
 * Failure: SC_INVALID_ARGUMENT for a counter that the depot lacks. After SC_NO_MEMORY, SC_IO_ERROR
 *          or the writer's failure, the output lacks stacks, names or lines. */
sc_status sc_print_folded(sc_writer *writer, sc_depot *depot, size_t counter);

/* Prints the `limit` functions with the greatest counts of their own: those of the stacks that end
 * in them, or in code that was inlined into them.
 *
 * Threads: Any. Waits for another thread's report.
 * Signals: Safe.
 * Failure: As for sc_print_folded. */
sc_status sc_print_top_functions(sc_writer *writer, sc_depot *depot, size_t counter, size_t limit);

/* What a counter measures, such as {"alloc_space", "bytes"}. */
typedef struct sc_counter_type {
    const char *name, *unit;
} sc_counter_type;

/* Writes the first `counter_count` counters as an uncompressed pprof profile. It holds its own
 * names and lines, so it opens without the binaries. pprof shows the last counter by default.
 *
 * Threads: Any. Waits for another thread's report.
 * Signals: Safe.
 * Failure: As for sc_print_folded. */
sc_status sc_print_pprof(sc_writer *writer, sc_depot *depot, const sc_counter_type *types,
                         size_t counter_count);

enum { SC_FORMAT_PPROF, SC_FORMAT_FOLDED };

/* Where and how a user wants a profile saved. Zeroed, it asks for none. */
typedef struct sc_profile_file {
    char path[SC_PATH_BYTES]; /* A prefix for sc_writer_create. */
    unsigned format;
    unsigned folded_counter;
} sc_profile_file;

/* Two entries for a list of options: profile_path and format. */
#define SC_OPTION_PROFILE_FILE(file)                                                     \
    SC_OPTION_PATH("profile_path", (file)->path, "Save a profile to PROFILE_PATH.PID."), \
        SC_OPTION_CHOICE("format", &(file)->format, "pprof|folded", "The format of the profile.")

/* Saves a profile if `file` asks for one, and prints its name or the failure to `messages`.
 *
 * Threads: Any. Waits for another thread's report.
 * Signals: Safe.
 * Failure: As for sc_writer_create and sc_print_folded. */
sc_status sc_profile_save(const sc_profile_file *file, sc_depot *depot,
                          const sc_counter_type *types, size_t counter_count, sc_writer *messages);

SC_END_DECLS

#endif
