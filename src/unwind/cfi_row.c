/* Applies one row of call frame information to a frame's registers. */
#include "platform/cpu.h"
#include "unwind/eh_frame.h"

static bool find_cfa(const struct sci_cfi_machine *machine, const struct sci_cfi_row *row,
                     uintptr_t *cfa)
{
    if (row->cfa.kind == SCI_CFI_IS_EXPRESSION)
        return sci_evaluate_cfi(machine, row->cfa.operand, NULL, cfa);
    if (row->cfa.kind != SCI_CFI_IN_REGISTER ||
        !sci_read_register(machine->registers, (uint64_t)row->cfa.operand, cfa))
        return false;
    *cfa += (uintptr_t)row->cfa_offset;
    return true;
}

static bool recover_register(const struct sci_cfi_machine *machine, unsigned number,
                             struct sci_cfi_rule rule, uintptr_t cfa, uintptr_t *value)
{
    switch (rule.kind) {
    case SCI_CFI_SAME:
        *value = cfa;
        return number == SCI_SP_REGISTER || sci_read_register(machine->registers, number, value);
    case SCI_CFI_IN_REGISTER:
        return sci_read_register(machine->registers, (uint64_t)rule.operand, value);
    case SCI_CFI_AT_OFFSET:
    case SCI_CFI_IS_OFFSET:
        *value = cfa + (uintptr_t)rule.operand;
        return rule.kind == SCI_CFI_IS_OFFSET || sci_window_read(machine->memory, *value, value);
    case SCI_CFI_AT_EXPRESSION:
    case SCI_CFI_IS_EXPRESSION:
        return sci_evaluate_cfi(machine, rule.operand, &cfa, value) &&
               (rule.kind == SCI_CFI_IS_EXPRESSION ||
                sci_window_read(machine->memory, *value, value));
    default:
        return false;
    }
}

/* In a realigned function gcc says that registers are saved next to where the frame pointer points,
 * and goes on saying so after the epilogue has restored them, the frame pointer too. By then that
 * no longer points into the frame. */
static bool has_stale_expressions(const struct sci_cfi_machine *machine,
                                  const struct sci_cfi_row *row, uintptr_t cfa)
{
    const uintptr_t *values = machine->registers->values;
    struct sci_cfi_rule rule = row->registers[SCI_FP_REGISTER];
    uintptr_t slot;
    return row->cfa.kind == SCI_CFI_IN_REGISTER && rule.kind == SCI_CFI_AT_EXPRESSION &&
           sci_evaluate_cfi(machine, rule.operand, &cfa, &slot) &&
           slot == values[SCI_FP_REGISTER] && (slot < values[SCI_SP_REGISTER] || slot >= cfa);
}

/* On AArch64, glibc's resolver leaves out of its CFA the two words that the PLT pushed, and so says
 * that the return address is saved in the caller's frame. That frame starts above it. */
static uintptr_t bytes_left_out_of_cfa(const struct sci_fde *fde, const struct sci_cfi_row *row)
{
    struct sci_cfi_rule pc = row->registers[fde->return_register];
    bool is_short = pc.kind == SCI_CFI_AT_OFFSET && pc.operand == SCI_WORD_BYTES &&
                    row->cfa.kind == SCI_CFI_IN_REGISTER && row->cfa.operand == SCI_SP_REGISTER &&
                    row->registers[SCI_SP_REGISTER].kind == SCI_CFI_SAME;
    return is_short && !SCI_CALL_PUSHES_RETURN_ADDRESS ? 2 * SCI_WORD_BYTES : 0;
}

bool sci_apply_cfi_row(const struct sci_cfi_machine *machine, const struct sci_fde *fde,
                       const struct sci_cfi_row *row, struct sci_registers *caller)
{
    uintptr_t cfa = 0;
    if (!find_cfa(machine, row, &cfa))
        return false;
    *caller = (struct sci_registers){0};
    bool is_stale = has_stale_expressions(machine, row, cfa);
    for (unsigned number = 0; number < SCI_REGISTER_COUNT; number++) {
        struct sci_cfi_rule rule = row->registers[number];
        if (is_stale && rule.kind == SCI_CFI_AT_EXPRESSION)
            rule.kind = SCI_CFI_SAME;
        if (recover_register(machine, number, rule, cfa, &caller->values[number]))
            caller->known |= SCI_REGISTER_BIT(number);
    }
    caller->values[SCI_SP_REGISTER] += bytes_left_out_of_cfa(fde, row);
    if (!sci_read_register(caller, fde->return_register, &caller->pc))
        return false;
    caller->pc = sci_cpu_strip_signature(caller->pc);
    return caller->known & SCI_REGISTER_BIT(SCI_SP_REGISTER);
}
