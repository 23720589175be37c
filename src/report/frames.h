/* The one iterator over a stack's named frames, for reports, profiles and suppressions.
 *
 * A stack is a list of addresses. Each address stands for one frame or more, since calls are
 * inlined. The iterator names one address at a time, so any depth takes the same small space.
 *
 *     struct sci_frames frames = {.options = sci_report_options(writer)};
 *     sci_frames_start(&frames, sci_stack_in_depot(depot, id));
 *     while (sci_frames_next(&frames))
 *         use(frames.pc, frames.frame, &frames.place);
 *     sci_frames_release(&frames);
 */
#ifndef SCI_REPORT_FRAMES_H
#define SCI_REPORT_FRAMES_H

#include "base/base.h"

#include <sancommon/report.h>
#include <sancommon/unwind.h>

enum { SCI_STACK_WINDOW_PCS = 32 };

/* A stored stack, or else an array. */
struct sci_stack {
    sc_depot *depot;
    sc_stack_id id;
    const uintptr_t *pcs;
    bool first_is_exact; /* Of `pcs`. */
    bool is_cut;
    uint32_t generation;
    size_t first, end;              /* The range of addresses to use. */
    const struct sci_lookup *names; /* One for each index, or NULL. See sci_name_stack. */

    /* A copy of some of a stored stack, since the depot reads one from its start. */
    size_t window_end;
    uintptr_t window[SCI_STACK_WINDOW_PCS];
};

/* An id that the depot never issued, or a NULL depot, gives a stack with no addresses. */
struct sci_stack sci_stack_in_depot(sc_depot *depot, sc_stack_id id);
uintptr_t sci_stack_pc(struct sci_stack *stack, size_t index);
/* The same, but a return address is moved back into its call. */
uintptr_t sci_stack_exact_pc(struct sci_stack *stack, size_t index);

/* A stack is cut either at a limit on its depth, or where the walk could not go on. */
static inline bool sci_stack_is_too_deep(const struct sci_stack *stack)
{
    return stack->is_cut && stack->end >= SC_CAPTURE_MAX_FRAMES;
}

/* Works zeroed but for its first two members, and serves any number of stacks in turn. */
struct sci_frames {
    const sc_report_options *options;
    bool hides_lock_wrappers; /* Those of C++, where they are inlined. */

    /* What is shown of the stack: its addresses, less this many inlined frames of the first. */
    struct sci_stack stack;
    size_t hidden_inlined_count;

    /* The current frame. It is NULL before the first, and zeroed for an address with no name. */
    const sc_frame *frame;
    /* Its address. A return address has been moved back into its call. */
    size_t index;
    uintptr_t pc;
    sc_place place;
    sc_status place_status;
    bool is_ambiguous; /* `place` is empty, because other code has had the address too. */

    /* SC_NO_MEMORY or SC_IO_ERROR, once that has cost any address a name. */
    sc_status failure;
};

/* Returns a writer's options, or else the process's. `writer` may be NULL. Never returns NULL. */
const sc_report_options *sci_report_options(const sc_writer *writer);

/* Begins a stack. Unless the options say otherwise, it hides the innermost frames that belong to
 * this library or match hidden_prefixes, but never all frames. It names only those and one more. */
void sci_frames_start(struct sci_frames *frames, struct sci_stack stack);
/* Moves outwards by one frame. Returns false at the end. */
bool sci_frames_next(struct sci_frames *frames);
void sci_frames_release(struct sci_frames *frames);

/* For a caller that names only some addresses, from stack.first up to stack.end. The first moves
 * to the innermost shown frame of an address. The second moves outwards within that address. */
void sci_frames_seek(struct sci_frames *frames, size_t index);

static inline bool sci_frames_next_at_address(struct sci_frames *frames)
{
    if (!frames->frame->inlined)
        return false;
    frames->frame++;
    return true;
}

/* Returns `stack` less the outer frames that only start a process, a thread or a constructor,
 * unless the options keep them. A cut stack that reaches such frames is whole. Call
 * sci_frames_start afterwards. */
struct sci_stack sci_without_start_up(struct sci_frames *frames, struct sci_stack stack);

#endif
