/* What the profile formats share: a walk over the stacks that have counts.
 * Stacks are many and their addresses few, so a format names each distinct address once, and keeps
 * what it made of it in the address's site. */
#ifndef SCI_PROFILE_EXPORT_H
#define SCI_PROFILE_EXPORT_H

#include "base/hash_table.h"
#include "base/memory.h"
#include "output/out.h"
#include "profile/counts.h"
#include "report/frames.h"

/* The name of a made-up outermost frame, for a stack that was cut. */
#define SCI_CUT_FRAME_NAME "[truncated]"

/* All that decides which frames an address shows. */
struct sci_site_key {
    uintptr_t pc;
    uint32_t generation;
    uint32_t hidden_inlined_count;
    bool is_exact;
};

struct sci_site {
    struct sci_site_key key;
    struct sci_site *next; /* With the same hash. */

    /* What reports hide of it at the top of a stack, once `is_judged`. */
    bool is_judged, is_hidden;
    uint32_t inlined_count_to_hide;

    /* The format's own. They start zeroed. */
    const char *name;
    uint32_t id;
};

/* Too large for a signal stack, so it is mapped. */
struct sci_export {
    struct sci_out out; /* Its status is the whole export's. */
    struct sci_counts counts;
    size_t first_counter, counter_count;

    /* The current stack. It shows the addresses from `first` up to `depth`. */
    sc_stack_id stack;
    uint32_t generation;
    size_t first, depth;
    uint32_t hidden_inlined_count; /* Of the first. */
    uintptr_t pcs[SC_STACK_MAX_DEPTH];

    struct sci_frames frames;
    struct sci_hash_table sites; /* From a hash of a key to a list. */
    struct sci_arena arena;      /* Holds the sites, and the formats' names. */
};

/* Enters the report gate. On success, pair it with sci_export_end. */
sc_status sci_export_begin(struct sci_export **begun, sc_writer *writer, struct sci_counts counts,
                           size_t first_counter, size_t counter_count);
/* Also returns why any names or lines were lost. The export has gone on without them. */
sc_status sci_export_end(struct sci_export *walk);

/* Has the symbolizer work out the innermost `depth` addresses of all the stacks together, which is
 * much quicker than in the order that the stacks give. Call it before the walk. */
void sci_export_prepare(struct sci_export *walk, size_t depth);

/* Moves to the next stack with a count above 0. Returns false at the end, or after a failure. */
bool sci_export_next_stack(struct sci_export *walk);

/* Records a lack of memory if `memory` is NULL, and returns it. */
static inline void *sci_export_check(struct sci_export *walk, void *memory)
{
    if (!memory && walk->out.status == SC_OK)
        walk->out.status = SC_NO_MEMORY;
    return memory;
}

/* Returns the site of one of the stack's addresses, or NULL. */
struct sci_site *sci_export_site(struct sci_export *walk, size_t index);

/* Moves walk->frames to the innermost frame that one of the stack's addresses shows. */
void sci_export_seek(struct sci_export *walk, size_t index);
/* Returns a frame of that address. One that has no name gets "[module]", as in perf's output. */
sc_frame sci_export_named(struct sci_export *walk, const sc_frame *frame);

#endif
