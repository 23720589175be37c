/* Steps through the frames that need their whole row: PLT entries, the loader's resolver, longjmp
 * and some hand-written assembly.
 *
 * Other steps follow only the pc, the stack pointer and the frame pointer. If a row needs more, the
 * walk goes back to its anchor, the last frame whose registers were all known, and works them out
 * from there. */
#include "jit/jit.h"
#include "unwind/walk.h"

enum { MAX_CATCH_UP_STEPS = 1 << 16 };

/* Moves `registers` to the caller. Changes nothing if it fails. */
static bool step_registers(struct sci_walk *walk, struct sci_registers *registers, bool *is_exact)
{
    uintptr_t address = registers->pc - !*is_exact;
    struct sci_cfi cfi;
    struct sci_jit_range *pin = NULL;
    if (!sci_find_module_cfi(sci_walk_look_up(walk, address), address, &cfi) &&
        !(pin = sci_jit_pin_fde(address, &cfi.frames, &cfi.fde)))
        return false;

    struct sci_cfi_machine machine = {&cfi, registers, walk->stack.readable};
    struct sci_cfi_row row;
    struct sci_registers caller;
    bool has_moved =
        sci_find_cfi_row(&cfi, address, &row) && sci_apply_cfi_row(&machine, &row, &caller);
    if (pin)
        sci_jit_unpin(pin);
    if (has_moved) {
        *registers = caller;
        /* A pc that is computed, not saved, was pushed by no call. It is where the code will go on,
         * as for the stubs through which glibc 2.17 waits for a lock. */
        *is_exact =
            cfi.fde.cie.is_signal_frame ||
            row.registers[cfi.fde.cie.return_address_register].kind == SCI_CFI_VAL_EXPRESSION;
    }
    return has_moved;
}

static bool anchor_is_next_frame(const struct sci_walk *walk)
{
    return walk->anchor.known != 0 && walk->anchor.pc == walk->frame.pc &&
           walk->anchor.values[SCI_SP_REGISTER] == walk->frame.sp;
}

/* Brings the anchor up to the next frame. The saved registers are those of this function's frame,
 * so it must stay live for the whole loop. */
static SCI_NOINLINE bool catch_up_anchor(struct sci_walk *walk)
{
    struct sci_registers *anchor = &walk->anchor;
    if (anchor->known == 0) {
        *anchor = (struct sci_registers){.known = SCI_ALL_REGISTERS};
        anchor->pc = sci_cpu_save_registers(anchor->values);
        walk->anchor_is_exact = true;
    }
    for (unsigned steps = 0; !anchor_is_next_frame(walk); steps++)
        if (steps == MAX_CATCH_UP_STEPS || !step_registers(walk, anchor, &walk->anchor_is_exact))
            return false;
    return true;
}

bool sci_find_caller_by_row(struct sci_walk *walk, struct sci_frame *caller, bool *is_exact)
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
