/* Steps through the frames whose rules need more than a quick one can say: realigned stacks, PLT
 * entries, the loader's resolver, longjmp. */
#include "platform/cpu.h"
#include "unwind/walk.h"

enum { MAX_CATCH_UP_STEPS = 1 << 16 };

struct whole_step {
    struct sci_walk *walk;
    struct sci_registers *registers;
    uintptr_t address;
    bool has_moved, is_exact;
};

static void step_with_tables(const struct sci_unwind_tables *tables, void *context)
{
    struct whole_step *step = context;
    struct sci_cfi_machine machine = {tables, step->registers, &step->walk->stack};
    struct sci_fde fde;
    struct sci_cfi_row row;
    struct sci_registers caller;
    step->has_moved = sci_find_fde(tables, step->address, &fde) &&
                      sci_find_cfi_row(tables, &fde, step->address, &row) &&
                      sci_apply_cfi_row(&machine, &fde, &row, &caller);
    if (step->has_moved) {
        *step->registers = caller;
        step->is_exact = fde.is_signal_frame;
    }
}

/* Changes nothing if it fails. */
static bool step_registers(struct sci_walk *walk, struct sci_registers *registers, bool *is_exact)
{
    struct whole_step step = {walk, registers, registers->pc - !*is_exact, false, *is_exact};
    const struct sci_module *module = sci_walk_module(walk, step.address);
    if (module)
        step_with_tables(&module->tables, &step);
    if (!step.has_moved)
        sci_walk_announced(walk, step.address, step_with_tables, &step);
    *is_exact = step.is_exact;
    return step.has_moved;
}

static bool anchor_is_next_frame(const struct sci_walk *walk)
{
    return walk->anchor.known != 0 && walk->anchor.pc == walk->frame.pc &&
           walk->anchor.values[SCI_SP_REGISTER] == walk->frame.sp;
}

/* Brings the anchor up to the next frame, through frames that were passed by quicker means. */
static SCI_NOINLINE bool catch_up_anchor(struct sci_walk *walk)
{
    struct sci_registers *anchor = &walk->anchor;
    if (anchor->known == 0) {
        *anchor = (struct sci_registers){.known = SCI_ALL_REGISTERS};
        anchor->pc = sci_cpu_save_registers(anchor->values);
        walk->anchor_is_exact = true;
    }
    sci_generation generation = walk->generation;
    for (unsigned steps = 0; !anchor_is_next_frame(walk); steps++)
        if (steps == MAX_CATCH_UP_STEPS || !step_registers(walk, anchor, &walk->anchor_is_exact))
            return false;
    walk->generation = generation; /* Those frames are counted already, or are not listed. */
    return true;
}

bool sci_step_all_registers(struct sci_walk *walk, struct sci_frame *caller, bool *is_exact)
{
    if (!anchor_is_next_frame(walk)) {
        struct sci_registers few = {0};
        sci_registers_of_frame(&few, walk->frame);
        *is_exact = walk->is_exact;
        if (step_registers(walk, &few, is_exact) && few.known & SCI_REGISTER_BIT(SCI_FP_REGISTER)) {
            *caller = sci_frame_of_registers(&few);
            return true;
        }
        if (!catch_up_anchor(walk))
            return false;
    }
    if (!step_registers(walk, &walk->anchor, &walk->anchor_is_exact))
        return false;
    *caller = sci_frame_of_registers(&walk->anchor);
    *is_exact = walk->anchor_is_exact;
    return true;
}
