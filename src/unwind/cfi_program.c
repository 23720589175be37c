/* Runs the DW_CFA instructions of a CIE and an FDE, as in section 6.4.2 of DWARF 5. */
#include "unwind/eh_frame.h"

enum cfa_opcode {
    CFA_NOP = 0x00,
    CFA_SET_LOC = 0x01,
    CFA_ADVANCE_LOC1 = 0x02,
    CFA_ADVANCE_LOC2 = 0x03,
    CFA_ADVANCE_LOC4 = 0x04,
    CFA_OFFSET_EXTENDED = 0x05,
    CFA_RESTORE_EXTENDED = 0x06,
    CFA_UNDEFINED = 0x07,
    CFA_SAME_VALUE = 0x08,
    CFA_REGISTER = 0x09,
    CFA_REMEMBER_STATE = 0x0a,
    CFA_RESTORE_STATE = 0x0b,
    CFA_DEF_CFA = 0x0c,
    CFA_DEF_CFA_REGISTER = 0x0d,
    CFA_DEF_CFA_OFFSET = 0x0e,
    CFA_DEF_CFA_EXPRESSION = 0x0f,
    CFA_EXPRESSION = 0x10,
    CFA_OFFSET_EXTENDED_SF = 0x11,
    CFA_DEF_CFA_SF = 0x12,
    CFA_DEF_CFA_OFFSET_SF = 0x13,
    CFA_VAL_OFFSET = 0x14,
    CFA_VAL_OFFSET_SF = 0x15,
    CFA_VAL_EXPRESSION = 0x16,
    CFA_AARCH64_NEGATE_RA_STATE_WITH_PC = 0x2c,
    CFA_AARCH64_NEGATE_RA_STATE = 0x2d,
    CFA_GNU_ARGS_SIZE = 0x2e,
    CFA_GNU_NEGATIVE_OFFSET_EXTENDED = 0x2f,
    /* These hold an operand in their low six bits. */
    CFA_ADVANCE_LOC = 0x40,
    CFA_OFFSET = 0x80,
    CFA_RESTORE = 0xc0
};

/* Compilers remember one row at a time. */
enum { CFA_MAX_REMEMBERED = 3, CFA_OPERAND_MASK = 0x3f };

struct cfa_run {
    const struct sci_unwind_tables *tables;
    const struct sci_fde *fde;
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
    return narrow_cfa_operand(run, sci_cursor_long_leb(&run->program, false));
}

static int32_t read_factored_offset(struct cfa_run *run, bool is_signed)
{
    uint64_t count = sci_cursor_long_leb(&run->program, is_signed);
    return narrow_cfa_operand(run, count * (uint64_t)run->fde->data_factor);
}

static int32_t skip_cfa_expression(struct cfa_run *run)
{
    uintptr_t offset = (uintptr_t)run->program.at - run->tables->frames.start;
    sci_cursor_block(&run->program);
    return narrow_cfa_operand(run, offset);
}

static struct sci_cfi_rule read_register_rule(struct cfa_run *run, enum cfa_opcode opcode,
                                              uint64_t number)
{
    switch (opcode) {
    case CFA_OFFSET_EXTENDED:
    case CFA_OFFSET_EXTENDED_SF:
        return (struct sci_cfi_rule){SCI_CFI_AT_OFFSET,
                                     read_factored_offset(run, opcode == CFA_OFFSET_EXTENDED_SF)};
    case CFA_GNU_NEGATIVE_OFFSET_EXTENDED:
        return (struct sci_cfi_rule){
            SCI_CFI_AT_OFFSET,
            narrow_cfa_operand(run, -(uint64_t)read_factored_offset(run, false))};
    case CFA_VAL_OFFSET:
    case CFA_VAL_OFFSET_SF:
        return (struct sci_cfi_rule){SCI_CFI_IS_OFFSET,
                                     read_factored_offset(run, opcode == CFA_VAL_OFFSET_SF)};
    case CFA_RESTORE_EXTENDED:
        return run->initial.registers[SCI_MIN(number, SCI_REGISTER_COUNT - 1)];
    case CFA_UNDEFINED:
        return (struct sci_cfi_rule){SCI_CFI_UNDEFINED, 0};
    case CFA_REGISTER:
        return (struct sci_cfi_rule){SCI_CFI_IN_REGISTER, read_cfa_operand(run)};
    case CFA_EXPRESSION:
        return (struct sci_cfi_rule){SCI_CFI_AT_EXPRESSION, skip_cfa_expression(run)};
    case CFA_VAL_EXPRESSION:
        return (struct sci_cfi_rule){SCI_CFI_IS_EXPRESSION, skip_cfa_expression(run)};
    default:
        sci_cursor_fail_if(&run->program, opcode != CFA_SAME_VALUE);
        return (struct sci_cfi_rule){SCI_CFI_SAME, 0};
    }
}

/* Rules for vector registers are read and dropped. */
static void set_register_rule(struct cfa_run *run, enum cfa_opcode opcode, uint64_t number)
{
    struct sci_cfi_rule rule = read_register_rule(run, opcode, number);
    if (number < SCI_REGISTER_COUNT)
        run->row->registers[number] = rule;
}

static void set_cfa_rule(struct cfa_run *run, enum cfa_opcode opcode)
{
    struct sci_cfi_row *row = run->row;
    if (opcode == CFA_DEF_CFA_EXPRESSION)
        row->cfa = (struct sci_cfi_rule){SCI_CFI_IS_EXPRESSION, skip_cfa_expression(run)};
    if (opcode == CFA_DEF_CFA || opcode == CFA_DEF_CFA_SF || opcode == CFA_DEF_CFA_REGISTER)
        row->cfa = (struct sci_cfi_rule){SCI_CFI_IN_REGISTER, read_cfa_operand(run)};
    if (opcode == CFA_DEF_CFA || opcode == CFA_DEF_CFA_OFFSET)
        row->cfa_offset = read_cfa_operand(run);
    if (opcode == CFA_DEF_CFA_SF || opcode == CFA_DEF_CFA_OFFSET_SF)
        row->cfa_offset = read_factored_offset(run, true);
}

static void remember_or_restore_row(struct cfa_run *run, bool remember)
{
    if (run->remembered_count == (remember ? CFA_MAX_REMEMBERED : 0))
        sci_cursor_fail(&run->program);
    else if (remember)
        run->remembered[run->remembered_count++] = *run->row;
    else
        *run->row = run->remembered[--run->remembered_count];
}

static void advance_cfa_location(struct cfa_run *run, uint64_t count)
{
    run->location += (uintptr_t)(count * run->fde->code_factor);
}

static void run_long_instruction(struct cfa_run *run, enum cfa_opcode opcode)
{
    struct sci_cursor *program = &run->program;
    switch (opcode) {
    case CFA_NOP:
    case CFA_AARCH64_NEGATE_RA_STATE: /* Signatures are always stripped. */
    case CFA_AARCH64_NEGATE_RA_STATE_WITH_PC:
        break;
    case CFA_SET_LOC:
        run->location = sci_eh_address(program, run->fde->address_encoding);
        break;
    case CFA_ADVANCE_LOC1:
    case CFA_ADVANCE_LOC2:
    case CFA_ADVANCE_LOC4:
        advance_cfa_location(run, sci_cursor_number(program, 1U << (opcode - CFA_ADVANCE_LOC1)));
        break;
    case CFA_REMEMBER_STATE:
    case CFA_RESTORE_STATE:
        remember_or_restore_row(run, opcode == CFA_REMEMBER_STATE);
        break;
    case CFA_DEF_CFA:
    case CFA_DEF_CFA_SF:
    case CFA_DEF_CFA_REGISTER:
    case CFA_DEF_CFA_OFFSET:
    case CFA_DEF_CFA_OFFSET_SF:
    case CFA_DEF_CFA_EXPRESSION:
        set_cfa_rule(run, opcode);
        break;
    case CFA_GNU_ARGS_SIZE:
        sci_cursor_long_leb(program, false);
        break;
    default:
        set_register_rule(run, opcode, sci_cursor_long_leb(program, false));
    }
}

static bool run_cfa_program(struct cfa_run *run, struct sci_cursor program, uintptr_t address)
{
    run->program = program;
    while (run->location <= address && sci_cursor_left(&run->program) > 0) {
        uint8_t byte = sci_cursor_byte(&run->program), operand = byte & CFA_OPERAND_MASK;
        if (byte >= CFA_RESTORE)
            set_register_rule(run, CFA_RESTORE_EXTENDED, operand);
        else if (byte >= CFA_OFFSET)
            set_register_rule(run, CFA_OFFSET_EXTENDED, operand);
        else if (byte >= CFA_ADVANCE_LOC)
            advance_cfa_location(run, operand);
        else
            run_long_instruction(run, (enum cfa_opcode)byte);
    }
    return !sci_cursor_failed(&run->program);
}

bool sci_find_cfi_row(const struct sci_unwind_tables *tables, const struct sci_fde *fde,
                      uintptr_t address, struct sci_cfi_row *row)
{
    struct cfa_run run;
    run.tables = tables;
    run.fde = fde;
    run.location = fde->code.start;
    run.row = row;
    run.remembered_count = 0;
    run.initial = *row = (struct sci_cfi_row){.cfa.kind = SCI_CFI_UNDEFINED};
    if (!run_cfa_program(&run, fde->shared_program, address))
        return false;
    run.initial = *row;
    return run_cfa_program(&run, fde->program, address);
}
