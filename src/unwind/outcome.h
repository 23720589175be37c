/* What a walk gives besides its frames, whether it follows tables or frame pointers. */
#ifndef SCI_UNWIND_OUTCOME_H
#define SCI_UNWIND_OUTCOME_H

#include "base/bytes.h"

#include <sancommon/unwind.h>

/* A stack is whole only if its walk reached a root. */
enum sci_walk_state {
    SCI_WALK_GOES_ON, /* If it has stopped all the same, it had no room for more frames. */
    SCI_WALK_REACHED_ROOT,
    SCI_WALK_NO_UNWIND_DATA, /* Nothing says where the last frame's caller is. */
    SCI_WALK_BAD_FRAME       /* What does leads to no frame, or to memory that cannot be read. */
};

/* The frames whose pc no call returns to, and so must not be moved back to be named. */
struct sci_exact_frames {
    bool has_any; /* `bits` has no value until this is set. */
    uint32_t bits[SC_CAPTURE_MAX_FRAMES / 32];
};

/* Ignores a frame that no capture keeps. */
static inline void sci_mark_exact(struct sci_exact_frames *exact, size_t index)
{
    if (index >= SC_CAPTURE_MAX_FRAMES)
        return;
    if (!exact->has_any)
        sci_fill(exact->bits, 0, sizeof exact->bits);
    exact->has_any = true;
    exact->bits[index / 32] |= UINT32_C(1) << index % 32;
}

static inline const uint32_t *sci_exact_bits(const struct sci_exact_frames *exact)
{
    return exact->has_any ? exact->bits : NULL;
}

#endif
