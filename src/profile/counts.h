/* Counts by stack, however they are stored. Ranking and export read them through this. */
#ifndef SCI_PROFILE_COUNTS_H
#define SCI_PROFILE_COUNTS_H

#include <sancommon/profile.h>

struct sci_counts {
    sc_depot *depot;
    size_t counter_count;
    uint64_t (*get)(sc_depot *depot, sc_stack_id stack, size_t counter);
    /* Returns the first stack after `stack` whose count is above `limit`, or SC_STACK_NONE. */
    sc_stack_id (*next_above)(sc_depot *depot, sc_stack_id stack, size_t counter, uint64_t limit);
};

sc_stack_id sci_profile_next_above(sc_depot *depot, sc_stack_id stack, size_t counter,
                                   uint64_t limit);

/* The counts of a depot whose payload is an array of counters. */
static inline struct sci_counts sci_counts_in(sc_depot *depot)
{
    return (struct sci_counts){depot, depot->payload_bytes / sizeof(uint64_t), sc_profile_get,
                               sci_profile_next_above};
}

static inline uint64_t sci_count_of(struct sci_counts counts, sc_stack_id stack, size_t counter)
{
    return counts.get(counts.depot, stack, counter);
}

/* These do the work of sc_profile_top, sc_print_folded, sc_print_pprof and sc_profile_save. The
 * third takes the period from `file`, which may be NULL. */
size_t sci_rank_stacks(struct sci_counts counts, size_t counter, sc_stack_id *stacks,
                       size_t capacity);
sc_status sci_print_folded(sc_writer *writer, struct sci_counts counts, size_t counter);
sc_status sci_print_pprof(sc_writer *writer, struct sci_counts counts, const sc_counter_type *types,
                          size_t counter_count, const sc_profile_file *file);
sc_status sci_save_profile(const sc_profile_file *file, struct sci_counts counts,
                           const sc_counter_type *types, size_t counter_count, sc_writer *messages);

#endif
