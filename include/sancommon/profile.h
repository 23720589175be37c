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

/* Add to one of a stack's counters, read it, and zero those of every stack. A counter wraps, so
 * adding a negative number takes that much away.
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

/* Prints a stack as sc_print_stack does, but in at most `max_bytes`, which should be 1,000 or more.
 * The outer frames that do not fit are counted on a last line. JSON is never shortened.
 *
 * Threads: Any. Waits for another thread's report.
 * Signals: Safe.
 * Failure: As for sc_print_stack. */
sc_status sc_print_stack_within(sc_writer *writer, sc_depot *depot, sc_stack_id id,
                                size_t max_bytes);

/* Prints a line such as "main;parse;malloc 4096" for each stack whose count is above 0.
 *
 * Threads: Any. Waits for another thread's report.
 * Signals: Safe.
 * Failure: SC_INVALID_ARGUMENT for a counter that the depot lacks. After SC_NO_MEMORY, SC_IO_ERROR
 *          or the writer's failure, the output lacks stacks, names or lines. */
sc_status sc_print_folded(sc_writer *writer, sc_depot *depot, size_t counter);

/* Prints the `limit` functions with the greatest counts of their own: those of the stacks that end
 * in them, or in code that was inlined into them. A name is cut after 2,000 bytes.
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
    /* For pprof, unless it is 0: how much of what lies between two samples. */
    uint64_t period;
    sc_counter_type period_type;
} sc_profile_file;

/* Two entries for a list of options: profile_path and format. */
#define SC_OPTION_PROFILE_FILE(file)                                                     \
    SC_OPTION_PATH("profile_path", (file)->path, "Save a profile to PROFILE_PATH.PID."), \
        SC_OPTION_CHOICE("format", &(file)->format, "pprof|folded", "The format of the profile.")

/* Saves a profile if `file` asks for one, and prints its name or the failure to `messages`.
 * Each call makes a new file: PATH.PID, then PATH.PID.1 and so on.
 *
 * Threads: Any. Waits for another thread's report.
 * Signals: Safe.
 * Failure: As for sc_writer_create and sc_print_folded. */
sc_status sc_profile_save(const sc_profile_file *file, sc_depot *depot,
                          const sc_counter_type *types, size_t counter_count, sc_writer *messages);

enum {
    SC_SAMPLER_MAX_PERIOD_BYTES = 1 << 30,
    /* To follow such a block costs far less than to fill it, so none is left to chance. */
    SC_SAMPLER_LARGE_BLOCK_BYTES = 32 << 10
};

/* Picks blocks so that each byte has the same chance. Keep one for each thread. It works zeroed. */
typedef struct sc_sampler {
    uint64_t seed; /* Set it to repeat a run. With 0, each run differs. */

    /* The rest is private. */
    size_t bytes_to_skip, bytes_from_pick;
} sc_sampler;

/* Offer each block to the first, which only compares and subtracts. If that returns false, give the
 * block to the second. It returns how many such blocks this one stands for, or 0 if it is no sample
 * after all. A large block, or one of `period_bytes` or more, stands for itself, and an empty one
 * has the chance of one byte. Until the second is called with a smaller block, the first always
 * returns false.
 *
 * Threads: One at a time for each sampler.
 * Signals: Safe, but a handler's blocks may skew the count of the block that it interrupted.
 * Failure: None. */
static inline bool sc_sampler_skips(sc_sampler *sampler, size_t size)
{
    size_t bytes_to_skip = sampler->bytes_to_skip;
    bool is_empty_or_large = size - 1 >= SC_SAMPLER_LARGE_BLOCK_BYTES - 1;
    if (__builtin_expect(size >= bytes_to_skip || is_empty_or_large, 0))
        return false;
    sampler->bytes_to_skip = bytes_to_skip - size;
    return true;
}

uint32_t sc_sampler_weigh(sc_sampler *sampler, size_t size, size_t period_bytes);

SC_END_DECLS

#endif
