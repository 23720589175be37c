/* Finds a row of call frame information by running DW_CFA instructions, and applies it. */
#include "unwind/cfi.h"

/* ---- Finding a row (DWARF 5, section 6.4.2) ---- */

/* Compilers remember one row at a time. */
enum { CFA_MAX_REMEMBERED = 3, CFA_OPERAND_MASK = 0x3f };

/* Any error fails `program`. */
struct cfa_run {
    const struct sci_cfi *cfi;
    struct sci_cursor program;
    uintptr_t location;
    struct sci_cfi_row *row;
    size_t remembered_count;
    struct sci_cfi_row initial, remembered[CFA_MAX_REMEMBERED];
};

static int32_t narrow_cfa_operand(struct cfa_run *run, uint64_t value)
{
    sci_cursor_fail_if(&run->program, (int64_t)value != (int32_t)value);
    return (int32_t)value;
}

static int32_t read_cfa_operand(struct cfa_run *run)
{
    return narrow_cfa_operand(run, sci_cursor_leb(&run->program));
}

static int32_t factor_cfa_offset(struct cfa_run *run, uint64_t count)
{
    return narrow_cfa_operand(run, count * (uint64_t)run->cfi->fde.cie.data_alignment_factor);
}

static int32_t read_factored_offset(struct cfa_run *run)
{
    return factor_cfa_offset(run, sci_cursor_leb(&run->program));
}

static int32_t read_signed_factored_offset(struct cfa_run *run)
{
    return factor_cfa_offset(run, sci_cursor_long_leb(&run->program, true));
}

static int32_t skip_cfa_expression(struct cfa_run *run)
{
    uintptr_t offset = (uintptr_t)run->program.at - run->cfi->frames.bytes.start;
    sci_cursor_block(&run->program);
    return narrow_cfa_operand(run, offset);
}

/* Rules for vector registers are dropped. */
static void set_register_rule(struct cfa_run *run, uint64_t number, enum sci_cfi_rule_kind kind,
                              int32_t operand)
{
    if (number < SCI_REGISTER_COUNT)
        run->row->registers[number] = (struct sci_cfi_rule){kind, operand};
}

static void restore_register_rule(struct cfa_run *run, uint64_t number)
{
    if (number < SCI_REGISTER_COUNT)
        run->row->registers[number] = run->initial.registers[number];
}

/* For the instructions whose first operand is the register that they give a rule. */
static void run_register_instruction(struct cfa_run *run, enum sci_cfa_opcode opcode)
{
    uint64_t number = sci_cursor_leb(&run->program);
    switch (opcode) {
    case DW_CFA_offset_extended:
        set_register_rule(run, number, SCI_CFI_OFFSET, read_factored_offset(run));
        break;
    case DW_CFA_offset_extended_sf:
        set_register_rule(run, number, SCI_CFI_OFFSET, read_signed_factored_offset(run));
        break;
    case DW_CFA_GNU_negative_offset_extended:
        set_register_rule(run, number, SCI_CFI_OFFSET,
                          factor_cfa_offset(run, -sci_cursor_leb(&run->program)));
        break;
    case DW_CFA_val_offset:
        set_register_rule(run, number, SCI_CFI_VAL_OFFSET, read_factored_offset(run));
        break;
    case DW_CFA_val_offset_sf:
        set_register_rule(run, number, SCI_CFI_VAL_OFFSET, read_signed_factored_offset(run));
        break;
    case DW_CFA_restore_extended:
        restore_register_rule(run, number);
        break;
    case DW_CFA_undefined:
        set_register_rule(run, number, SCI_CFI_UNDEFINED, 0);
        break;
    case DW_CFA_same_value:
        set_register_rule(run, number, SCI_CFI_SAME_VALUE, 0);
        break;
    case DW_CFA_register:
        set_register_rule(run, number, SCI_CFI_REGISTER, read_cfa_operand(run));
        break;
    case DW_CFA_expression:
        set_register_rule(run, number, SCI_CFI_EXPRESSION, skip_cfa_expression(run));
        break;
    case DW_CFA_val_expression:
        set_register_rule(run, number, SCI_CFI_VAL_EXPRESSION, skip_cfa_expression(run));
        break;
    default:
        sci_cursor_fail(&run->program);
    }
}

static void advance_cfa_location(struct cfa_run *run, uint64_t count)
{
    run->location += (uintptr_t)(count * run->cfi->fde.cie.code_alignment_factor);
}

static void read_cfa_register(struct cfa_run *run)
{
    run->row->cfa = (struct sci_cfi_rule){SCI_CFI_REGISTER, read_cfa_operand(run)};
}

static void run_extended_instruction(struct cfa_run *run, enum sci_cfa_opcode opcode)
{
    struct sci_cursor *program = &run->program;
    struct sci_cfi_row *row = run->row;
    switch (opcode) {
    case DW_CFA_nop:
    case DW_CFA_AARCH64_negate_ra_state: /* Signatures are always stripped. */
    case DW_CFA_AARCH64_negate_ra_state_with_pc:
        break;
    case DW_CFA_GNU_args_size:
        sci_cursor_leb(program);
        break;
    case DW_CFA_set_loc:
        run->location =
            sci_eh_pointer(&run->cfi->frames, program, run->cfi->fde.cie.address_encoding);
        break;
    case DW_CFA_advance_loc1:
        advance_cfa_location(run, sci_cursor_byte(program));
        break;
    case DW_CFA_advance_loc2:
        advance_cfa_location(run, sci_cursor_number(program, 2));
        break;
    case DW_CFA_advance_loc4:
        advance_cfa_location(run, sci_cursor_number(program, 4));
        break;
    case DW_CFA_remember_state:
        if (run->remembered_count < CFA_MAX_REMEMBERED)
            run->remembered[run->remembered_count++] = *row;
        else
            sci_cursor_fail(program);
        break;
    case DW_CFA_restore_state:
        if (run->remembered_count > 0)
            *row = run->remembered[--run->remembered_count];
        else
            sci_cursor_fail(program);
        break;
    case DW_CFA_def_cfa:
        read_cfa_register(run);
        row->cfa_offset = read_cfa_operand(run);
        break;
    case DW_CFA_def_cfa_sf:
        read_cfa_register(run);
        row->cfa_offset = read_signed_factored_offset(run);
        break;
    case DW_CFA_def_cfa_register:
        read_cfa_register(run);
        break;
    case DW_CFA_def_cfa_offset:
        row->cfa_offset = read_cfa_operand(run);
        break;
    case DW_CFA_def_cfa_offset_sf:
        row->cfa_offset = read_signed_factored_offset(run);
        break;
    case DW_CFA_def_cfa_expression:
        row->cfa = (struct sci_cfi_rule){SCI_CFI_VAL_EXPRESSION, skip_cfa_expression(run)};
        break;
    default:
        run_register_instruction(run, opcode);
    }
}

static bool run_cfa_program(struct cfa_run *run, struct sci_cursor program, uintptr_t address)
{
    run->program = program;
    while (run->location <= address && sci_cursor_left(&run->program) > 0) {
        uint8_t byte = sci_cursor_byte(&run->program), operand = byte & CFA_OPERAND_MASK;
        if (byte - operand == DW_CFA_advance_loc)
            advance_cfa_location(run, operand);
        else if (byte - operand == DW_CFA_offset)
            set_register_rule(run, operand, SCI_CFI_OFFSET, read_factored_offset(run));
        else if (byte - operand == DW_CFA_restore)
            restore_register_rule(run, operand);
        else
            run_extended_instruction(run, (enum sci_cfa_opcode)byte);
    }
    return !sci_cursor_failed(&run->program);
}

bool sci_find_cfi_row(const struct sci_cfi *cfi, uintptr_t address, struct sci_cfi_row *row)
{
    struct cfa_run run; /* No initializer, which would clear the remembered rows for nothing. */
    run.cfi = cfi;
    run.location = cfi->fde.code.start;
    run.row = row;
    run.remembered_count = 0;
    run.initial = *row = (struct sci_cfi_row){.cfa.kind = SCI_CFI_UNDEFINED};
    if (cfi->fde.cie.return_address_register >= SCI_REGISTER_COUNT ||
        !run_cfa_program(&run, cfi->fde.cie.initial_instructions, address))
        return false;
    run.initial = *row;
    return run_cfa_program(&run, cfi->fde.instructions, address);
}

/* ---- Applying a row ---- */

static bool find_cfa(struct sci_cfi_machine *machine, const struct sci_cfi_row *row, uintptr_t *cfa)
{
    if (row->cfa.kind == SCI_CFI_VAL_EXPRESSION)
        return sci_evaluate_cfi(machine, row->cfa.operand, NULL, cfa);
    if (row->cfa.kind != SCI_CFI_REGISTER ||
        !sci_read_register(machine->registers, (uint64_t)row->cfa.operand, cfa))
        return false;
    *cfa += (uintptr_t)row->cfa_offset;
    return true;
}

static bool recover_register(struct sci_cfi_machine *machine, unsigned number,
                             struct sci_cfi_rule rule, uintptr_t cfa, uintptr_t *value)
{
    switch (rule.kind) {
    case SCI_CFI_SAME_VALUE:
        *value = cfa;
        return number == SCI_SP_REGISTER || sci_read_register(machine->registers, number, value);
    case SCI_CFI_REGISTER:
        return sci_read_register(machine->registers, (uint64_t)rule.operand, value);
    case SCI_CFI_OFFSET:
        return sci_cfi_load(machine, cfa + (uintptr_t)rule.operand, SCI_WORD_BYTES, value);
    case SCI_CFI_VAL_OFFSET:
        *value = cfa + (uintptr_t)rule.operand;
        return true;
    case SCI_CFI_EXPRESSION:
        return sci_evaluate_cfi(machine, rule.operand, &cfa, value) &&
               sci_cfi_load(machine, *value, SCI_WORD_BYTES, value);
    case SCI_CFI_VAL_EXPRESSION:
        return sci_evaluate_cfi(machine, rule.operand, &cfa, value);
    default:
        return false;
    }
}

/* In a realigned function gcc says that registers are saved next to where the frame pointer points,
 * and goes on saying so after the epilogue has restored them, the frame pointer too. By then that
 * no longer points into the frame. */
static bool has_stale_expressions(struct sci_cfi_machine *machine, const struct sci_cfi_row *row,
                                  uintptr_t cfa)
{
    const uintptr_t *values = machine->registers->values;
    struct sci_cfi_rule rule = row->registers[SCI_FP_REGISTER];
    uintptr_t slot;
    return row->cfa.kind == SCI_CFI_REGISTER && rule.kind == SCI_CFI_EXPRESSION &&
           sci_evaluate_cfi(machine, rule.operand, &cfa, &slot) &&
           slot == values[SCI_FP_REGISTER] && (slot < values[SCI_SP_REGISTER] || slot >= cfa);
}

/* On AArch64, glibc's resolver leaves out of its CFA the two words that the PLT pushed, and so says
 * that the return address is saved in the caller's frame. That frame starts above it. */
static uintptr_t bytes_left_out_of_cfa(const struct sci_cfi_row *row, struct sci_cfi_rule pc)
{
    bool is_short = pc.kind == SCI_CFI_OFFSET && pc.operand == SCI_WORD_BYTES &&
                    row->cfa.kind == SCI_CFI_REGISTER && row->cfa.operand == SCI_SP_REGISTER &&
                    row->registers[SCI_SP_REGISTER].kind == SCI_CFI_SAME_VALUE;
    return is_short && !SCI_CALL_PUSHES_RETURN_ADDRESS ? 2 * SCI_WORD_BYTES : 0;
}

bool sci_apply_cfi_row(struct sci_cfi_machine *machine, const struct sci_cfi_row *row,
                       struct sci_registers *caller)
{
    uintptr_t cfa = 0;
    if (!find_cfa(machine, row, &cfa))
        return false;
    *caller = (struct sci_registers){0};
    bool is_stale = has_stale_expressions(machine, row, cfa);
    for (unsigned number = 0; number < SCI_REGISTER_COUNT; number++) {
        struct sci_cfi_rule rule = row->registers[number];
        if (is_stale && rule.kind == SCI_CFI_EXPRESSION)
            rule.kind = SCI_CFI_SAME_VALUE;
        if (recover_register(machine, number, rule, cfa, &caller->values[number]))
            caller->known |= SCI_REGISTER_BIT(number);
    }
    uint64_t pc_register = machine->cfi->fde.cie.return_address_register;
    if (!sci_read_register(caller, pc_register, &caller->pc))
        return false;
    caller->pc = sci_cpu_strip_signature(caller->pc);
    caller->values[SCI_SP_REGISTER] += bytes_left_out_of_cfa(row, row->registers[pc_register]);
    return caller->known & SCI_REGISTER_BIT(SCI_SP_REGISTER);
}
