/* A walk in progress, and its general step.
 * Most steps follow only the pc, the stack pointer and the frame pointer. The other registers are
 * worked out, from the last frame where all were known, only for the rare frame that needs one. */
#ifndef SCI_UNWIND_WALK_H
#define SCI_UNWIND_WALK_H

#include "modules/records.h"
#include "process/thread.h"
#include "unwind/rule.h"

#include <sancommon/unwind.h>

struct sci_walk {
    struct sci_frame frame; /* The next to be listed, if it turns out to be real. */
    bool is_exact;          /* frame.pc is no return address. */
    bool failed_to_fetch;   /* A call or jump led to frame.pc, but nothing ran there. */
    bool has_ended;
    bool sp_is_bound; /* frame.sp may be too low. Only with a link register. */
    uintptr_t lowest_sp;

    /* What the depot stores with the frames. `exact` has no value until `has_exact` is set. */
    sci_generation generation;
    bool has_exact;
    uint32_t exact[SC_CAPTURE_MAX_FRAMES / 32];

    struct sci_thread *thread;      /* Or NULL. */
    struct sci_rule_caches *caches; /* Or NULL. */
    struct sci_sighting seen;       /* The last module. It has a live frame, so it stays loaded. */
    uintptr_t sighted_address;      /* The last that was looked up, if `has_sighted`. */
    bool has_sighted;
    /* The last frame whose registers are all known. If none is, that is the walker's own. */
    struct sci_registers anchor;
    bool anchor_is_exact;
    struct sci_window stack;
    struct sci_image_layout spare_layout;
};

static inline bool sci_walk_lacks_sp(const struct sci_walk *walk)
{
    return !SCI_CALL_PUSHES_RETURN_ADDRESS && walk->sp_is_bound;
}

/* Makes the interrupted instruction the next frame. */
void sci_walk_enter_context(struct sci_walk *walk, const void *ucontext);

/* Judges the next frame, which would be listed at `index`, and moves on to its caller or ends the
 * walk. Returns false if it was no real frame. */
bool sci_walk_step(struct sci_walk *walk, size_t index);

/* Applies the whole row for the next frame. Sets *is_exact for the caller's pc. */
bool sci_step_all_registers(struct sci_walk *walk, struct sci_frame *caller, bool *is_exact);

/* Returns the module that holds `address`, or NULL, and leaves the rest in walk->seen. */
const struct sci_module *sci_walk_sight(struct sci_walk *walk, uintptr_t address);
/* The same, and counts its generation. */
const struct sci_module *sci_walk_module(struct sci_walk *walk, uintptr_t address);

/* Returns the rule of a pc in a module that was seen, and caches it if it may. `caches` may be
 * NULL. */
sci_rule sci_find_module_rule(struct sci_rule_caches *caches, const struct sci_sighting *seen,
                              uintptr_t pc, bool is_exact);

/* Calls `read` with the tables of any announced code at `address`, and counts its generation. */
void sci_walk_announced(struct sci_walk *walk, uintptr_t address, sci_tables_reader *read,
                        void *context);

/* The key in `by_contents` of a pc in the last module, or 0 if its rule may not be cached. */
static inline uint64_t sci_contents_key(const struct sci_sighting *seen, uintptr_t pc,
                                        bool is_exact)
{
    enum { OFFSET_BITS = 32 };
    uint64_t offset = pc - seen->module->span.start;
    if (seen->contents_id == 0 || offset >> OFFSET_BITS != 0 ||
        !sci_span_holds(seen->module->code, pc - !is_exact))
        return 0;
    return ((uint64_t)seen->contents_id << 1 | is_exact) << OFFSET_BITS | offset;
}

/* Forgets all registers but those of `frame`. */
static inline void sci_registers_of_frame(struct sci_registers *registers, struct sci_frame frame)
{
    registers->pc = registers->values[SCI_RETURN_REGISTER] = frame.pc;
    registers->values[SCI_SP_REGISTER] = frame.sp;
    registers->values[SCI_FP_REGISTER] = frame.fp;
    registers->known = SCI_REGISTER_BIT(SCI_RETURN_REGISTER) | SCI_REGISTER_BIT(SCI_SP_REGISTER) |
                       SCI_REGISTER_BIT(SCI_FP_REGISTER);
}

static inline struct sci_frame sci_frame_of_registers(const struct sci_registers *registers)
{
    struct sci_frame frame = {registers->pc, registers->values[SCI_SP_REGISTER], 0};
    sci_read_register(registers, SCI_FP_REGISTER, &frame.fp);
    return frame;
}

#endif
