/* Reads a stack one address at a time, with names, so that any depth takes the same small space. */
#ifndef SCI_REPORT_FRAMES_H
#define SCI_REPORT_FRAMES_H

#include "base/base.h"

#include <sancommon/report.h>
#include <sancommon/symbolize.h>

/* A stored stack, or else an array. */
struct sci_stack {
    sc_depot *depot;
    sc_stack_id id;
    const uintptr_t *pcs;
    bool first_is_exact; /* Of `pcs`. */
    bool is_cut;
    uint32_t generation;
    size_t first, end; /* The addresses to use. */
};

/* An id that the depot never issued, or a NULL depot, gives a stack with no addresses. */
struct sci_stack sci_stack_in_depot(sc_depot *depot, sc_stack_id id);
uintptr_t sci_stack_pc(const struct sci_stack *stack, size_t index);

/* Works zeroed but for `options`, and serves any number of stacks. */
struct sci_frame_reader {
    const sc_report_options *options;
    /* The last address read. A return address is moved back into its call. */
    uintptr_t pc;
    uint32_t generation;
    sc_place place;
    sc_status status;
    bool has_place;

    bool ran_out_of_memory; /* At any address so far. */
    bool knows_own_place;
    sc_place own_place; /* Of this library's code, which tells its module and source folder. */
};

void sci_read_frames(struct sci_frame_reader *reader, const struct sci_stack *stack, size_t index);
void sci_frame_reader_release(struct sci_frame_reader *reader);

/* Narrows `stack` to the frames that the options show, and never to nothing. Returns how many
 * inlined frames to leave out at its first address. */
size_t sci_trim_frames(struct sci_frame_reader *reader, struct sci_stack *stack);

/* Returns the end of `stack` less the frames that only start a process, thread or constructor. */
size_t sci_end_before_start_up(struct sci_frame_reader *reader, const struct sci_stack *stack);

#endif
