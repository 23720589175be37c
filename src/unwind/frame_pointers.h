/* The walk by frame pointers alone. */
#ifndef SCI_UNWIND_FRAME_POINTERS_H
#define SCI_UNWIND_FRAME_POINTERS_H

#include "unwind/outcome.h"

struct sci_chain {
    uintptr_t record; /* The next to be read, or the one at which the walk has ended. */
    uintptr_t lowest_record;
    enum sci_walk_state state;
    struct sci_exact_frames exact; /* Among those last listed. */
};

/* `record` is the frame record of a live function. */
static inline void sci_start_chain(struct sci_chain *chain, uintptr_t record)
{
    chain->record = chain->lowest_record = record;
    chain->state = SCI_WALK_GOES_ON;
}

/* Lists the next return addresses, and returns their count. */
size_t sci_follow_chain(struct sci_chain *chain, uintptr_t *pcs, size_t capacity);

/* The same, after passing `skip` of them. */
static inline size_t sci_follow_chain_after(struct sci_chain *chain, size_t skip, uintptr_t *pcs,
                                            size_t capacity)
{
    while (skip > 0 && chain->state == SCI_WALK_GOES_ON)
        skip -= sci_follow_chain(chain, pcs, SCI_MIN(skip, capacity));
    return sci_follow_chain(chain, pcs, capacity);
}

/* The frame record of the function that uses this. Follow a call that takes it by
 * sc_internal_keep_frame, or the record may be gone. */
#define SCI_OWN_FRAME_RECORD() ((uintptr_t)__builtin_frame_address(0))

#endif
