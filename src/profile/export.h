/* What the profile formats share: a walk over the stacks that names each distinct frame once. */
#ifndef SCI_PROFILE_EXPORT_H
#define SCI_PROFILE_EXPORT_H

#include "base/memory.h"
#include "output/out.h"

#include <sancommon/profile.h>
#include <sancommon/symbolize.h>

/* The name of a made-up outermost frame, for a stack that was cut. */
#define SCI_CUT_FRAME_NAME "[truncated]"

/* Too large for a signal stack, so it is mapped. */
struct sci_export {
    struct sci_out out; /* Its status is the whole export's. */
    sc_depot *depot;
    size_t first_counter, counter_count;

    sc_stack_id stack;
    uint32_t generation;
    size_t depth;
    uintptr_t pcs[SC_STACK_MAX_DEPTH];

    sc_place place;          /* The frame that was last named. */
    sc_status naming_status; /* Why names or lines were lost. The export goes on without them. */
    sc_depot notes;
    struct sci_arena names;
};

/* What a format remembers about a frame or a module. */
union sci_export_note {
    const char *name;
    uint32_t id;
};

/* Enters the report gate. On success, pair it with sci_export_end. */
sc_status sci_export_begin(struct sci_export **begun, sc_writer *writer, sc_depot *depot,
                           size_t first_counter, size_t counter_count);
sc_status sci_export_end(struct sci_export *walk);

/* Moves to the next stack with a count above 0. Returns false at the end, or after a failure. */
bool sci_export_next_stack(struct sci_export *walk);

/* Records a lack of memory if `memory` is NULL, and returns it. */
void *sci_export_check(struct sci_export *walk, void *memory);

/* Return the note for a key or for a frame of the stack, which starts zeroed, or NULL. */
union sci_export_note *sci_export_note(struct sci_export *walk, const uintptr_t *key, size_t words);
union sci_export_note *sci_export_frame_note(struct sci_export *walk, size_t frame);

/* Fills `place` for a frame of the stack, and returns how many calls it stands for, at least 1. */
size_t sci_export_symbolize(struct sci_export *walk, size_t frame);
/* Returns one of those calls. One that has no name gets "[module]", as in perf's output. */
sc_frame sci_export_call(struct sci_export *walk, size_t call);

#endif
