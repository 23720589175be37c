/* The walk by frame pointers alone. */
#ifndef SCI_UNWIND_FRAME_POINTERS_H
#define SCI_UNWIND_FRAME_POINTERS_H

#include "unwind/outcome.h"

struct sci_chain_end {
    enum sci_walk_state state;
    uintptr_t last_record; /* The one that held the last return address. */
    struct sci_exact_frames exact;
};

/* Lists return addresses from `record`, which is the frame record of a live function, less the
 * first `skip`, and returns their count. */
size_t sci_follow_frame_records(uintptr_t record, size_t skip, uintptr_t *pcs, size_t capacity,
                                struct sci_chain_end *end);

/* The frame record of the function that uses this. Follow a call that takes it by
 * sc_internal_keep_frame, or the record may be gone. */
#define SCI_OWN_FRAME_RECORD() ((uintptr_t)__builtin_frame_address(0))

#endif
