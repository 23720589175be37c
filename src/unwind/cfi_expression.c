/* Evaluates the DWARF expressions that call frame information may hold (DWARF 5, section 2.5). */
#include "base/checked_read.h"
#include "unwind/cfi.h"

enum cfi_operation {
    DW_OP_addr = 0x03,
    DW_OP_deref = 0x06,
    DW_OP_const1u = 0x08,
    DW_OP_const1s = 0x09,
    DW_OP_const2u = 0x0a,
    DW_OP_const2s = 0x0b,
    DW_OP_const4u = 0x0c,
    DW_OP_const4s = 0x0d,
    DW_OP_const8u = 0x0e,
    DW_OP_const8s = 0x0f,
    DW_OP_constu = 0x10,
    DW_OP_consts = 0x11,
    DW_OP_dup = 0x12,
    DW_OP_drop = 0x13,
    DW_OP_over = 0x14,
    DW_OP_pick = 0x15,
    DW_OP_swap = 0x16,
    DW_OP_rot = 0x17,
    DW_OP_abs = 0x19,
    DW_OP_and = 0x1a,
    DW_OP_div = 0x1b,
    DW_OP_minus = 0x1c,
    DW_OP_mod = 0x1d,
    DW_OP_mul = 0x1e,
    DW_OP_neg = 0x1f,
    DW_OP_not = 0x20,
    DW_OP_or = 0x21,
    DW_OP_plus = 0x22,
    DW_OP_plus_uconst = 0x23,
    DW_OP_shl = 0x24,
    DW_OP_shr = 0x25,
    DW_OP_shra = 0x26,
    DW_OP_xor = 0x27,
    DW_OP_bra = 0x28,
    DW_OP_eq = 0x29,
    DW_OP_ge = 0x2a,
    DW_OP_gt = 0x2b,
    DW_OP_le = 0x2c,
    DW_OP_lt = 0x2d,
    DW_OP_ne = 0x2e,
    DW_OP_skip = 0x2f,
    DW_OP_lit0 = 0x30,
    DW_OP_lit31 = 0x4f,
    DW_OP_breg0 = 0x70,
    DW_OP_breg31 = 0x8f,
    DW_OP_bregx = 0x92,
    DW_OP_deref_size = 0x94,
    DW_OP_nop = 0x96
};

enum { CFI_STACK_DEPTH = 16, CFI_MAX_STEPS = 256, CFI_WORD_BITS = 8 * sizeof(uintptr_t) };

/* Any error fails `code`. */
struct cfi_evaluation {
    struct sci_cfi_machine *machine;
    struct sci_cursor code;
    const uint8_t *code_start;
    size_t depth;
    uintptr_t stack[CFI_STACK_DEPTH];
};

static void push_cfi_value(struct cfi_evaluation *run, uintptr_t value)
{
    if (run->depth < CFI_STACK_DEPTH)
        run->stack[run->depth++] = value;
    else
        sci_cursor_fail(&run->code);
}

static uintptr_t pick_cfi_value(struct cfi_evaluation *run, size_t from_top)
{
    if (from_top < run->depth)
        return run->stack[run->depth - 1 - from_top];
    sci_cursor_fail(&run->code);
    return 0;
}

static uintptr_t pop_cfi_value(struct cfi_evaluation *run)
{
    uintptr_t value = pick_cfi_value(run, 0);
    run->depth -= run->depth > 0;
    return value;
}

static uintptr_t divide_cfi_values(struct cfi_evaluation *run, bool wants_remainder, uintptr_t left,
                                   uintptr_t right)
{
    if (right == 0) {
        sci_cursor_fail(&run->code);
        return 0;
    }
    if (wants_remainder)
        return left % right;
    return (intptr_t)right == -1 ? -left : (uintptr_t)((intptr_t)left / (intptr_t)right);
}

static uintptr_t combine_cfi_values(struct cfi_evaluation *run, uint8_t operation)
{
    uintptr_t right = pop_cfi_value(run), left = pop_cfi_value(run);
    switch (operation) {
    case DW_OP_and:
        return left & right;
    case DW_OP_or:
        return left | right;
    case DW_OP_xor:
        return left ^ right;
    case DW_OP_plus:
        return left + right;
    case DW_OP_minus:
        return left - right;
    case DW_OP_mul:
        return left * right;
    case DW_OP_div:
    case DW_OP_mod:
        return divide_cfi_values(run, operation == DW_OP_mod, left, right);
    case DW_OP_shl:
        return right < CFI_WORD_BITS ? left << right : 0;
    case DW_OP_shr:
        return right < CFI_WORD_BITS ? left >> right : 0;
    case DW_OP_shra:
        return (uintptr_t)((intptr_t)left >> SCI_MIN(right, CFI_WORD_BITS - 1));
    case DW_OP_eq:
        return left == right;
    case DW_OP_ne:
        return left != right;
    case DW_OP_ge:
        return (intptr_t)left >= (intptr_t)right;
    case DW_OP_gt:
        return (intptr_t)left > (intptr_t)right;
    case DW_OP_le:
        return (intptr_t)left <= (intptr_t)right;
    case DW_OP_lt:
        return (intptr_t)left < (intptr_t)right;
    default:
        sci_cursor_fail(&run->code);
        return 0;
    }
}

bool sci_cfi_load(struct sci_cfi_machine *machine, uintptr_t address, size_t size, uintptr_t *value)
{
    if (size == 0 || size > SCI_WORD_BYTES || !sci_can_read(&machine->readable, address, size))
        return false;
    /* Byte by byte from aligned words, which are little-endian. */
    uintptr_t result = 0;
    for (size_t i = 0; i < size; i++) {
        size_t within_word = (address + i) % SCI_WORD_BYTES;
        result |= (sci_peek(address + i - within_word) >> 8 * within_word & 0xff) << 8 * i;
    }
    *value = result;
    return true;
}

static uintptr_t load_cfi_value(struct cfi_evaluation *run, size_t size)
{
    uintptr_t value = 0;
    sci_cursor_fail_if(&run->code, !sci_cfi_load(run->machine, pop_cfi_value(run), size, &value));
    return value;
}

static uintptr_t offset_cfi_register(struct cfi_evaluation *run, uint64_t number)
{
    uintptr_t value = 0;
    sci_cursor_fail_if(&run->code, !sci_read_register(run->machine->registers, number, &value));
    return value + (uintptr_t)sci_cursor_long_leb(&run->code, true);
}

/* For the operations that push one value. */
static uintptr_t compute_cfi_value(struct cfi_evaluation *run, uint8_t operation)
{
    struct sci_cursor *code = &run->code;
    if (operation >= DW_OP_lit0 && operation <= DW_OP_lit31)
        return operation - (uintptr_t)DW_OP_lit0;
    if (operation >= DW_OP_breg0 && operation <= DW_OP_breg31)
        return offset_cfi_register(run, operation - (uint64_t)DW_OP_breg0);
    switch (operation) {
    case DW_OP_addr:
        return (uintptr_t)sci_cursor_number(code, sizeof(uintptr_t));
    case DW_OP_const1u:
    case DW_OP_const1s:
        return sci_cursor_integer(code, 1, operation == DW_OP_const1s);
    case DW_OP_const2u:
    case DW_OP_const2s:
        return sci_cursor_integer(code, 2, operation == DW_OP_const2s);
    case DW_OP_const4u:
    case DW_OP_const4s:
        return sci_cursor_integer(code, 4, operation == DW_OP_const4s);
    case DW_OP_const8u:
    case DW_OP_const8s:
        return sci_cursor_integer(code, 8, operation == DW_OP_const8s);
    case DW_OP_constu:
        return (uintptr_t)sci_cursor_long_leb(code, false);
    case DW_OP_consts:
        return (uintptr_t)sci_cursor_long_leb(code, true);
    case DW_OP_bregx:
        return offset_cfi_register(run, sci_cursor_long_leb(code, false));
    case DW_OP_deref:
        return load_cfi_value(run, sizeof(uintptr_t));
    case DW_OP_deref_size:
        return load_cfi_value(run, sci_cursor_byte(code));
    case DW_OP_dup:
    case DW_OP_over:
        return pick_cfi_value(run, operation == DW_OP_over);
    case DW_OP_pick:
        return pick_cfi_value(run, sci_cursor_byte(code));
    case DW_OP_abs:
        return (intptr_t)pick_cfi_value(run, 0) < 0 ? -pop_cfi_value(run) : pop_cfi_value(run);
    case DW_OP_neg:
        return -pop_cfi_value(run);
    case DW_OP_not:
        return ~pop_cfi_value(run);
    case DW_OP_plus_uconst:
        return pop_cfi_value(run) + (uintptr_t)sci_cursor_long_leb(code, false);
    default:
        return combine_cfi_values(run, operation);
    }
}

/* Moves the top value down to the last of `count` places. */
static void sink_cfi_value(struct cfi_evaluation *run, size_t count)
{
    uintptr_t top = pick_cfi_value(run, 0);
    pick_cfi_value(run, count - 1);
    if (sci_cursor_failed(&run->code))
        return;
    uintptr_t *last = &run->stack[run->depth - count];
    for (size_t i = count - 1; i > 0; i--)
        last[i] = last[i - 1];
    *last = top;
}

static void branch_in_cfi(struct cfi_evaluation *run, bool is_taken)
{
    uintptr_t distance = sci_cursor_integer(&run->code, sizeof(int16_t), true);
    uintptr_t target = (uintptr_t)run->code.at + (is_taken ? distance : 0);
    if (target < (uintptr_t)run->code_start || target > (uintptr_t)run->code.end)
        sci_cursor_fail(&run->code);
    else
        run->code.at = (const uint8_t *)target;
}

static void run_cfi_operation(struct cfi_evaluation *run, uint8_t operation)
{
    if (operation == DW_OP_drop)
        pop_cfi_value(run);
    else if (operation == DW_OP_swap || operation == DW_OP_rot)
        sink_cfi_value(run, operation == DW_OP_swap ? 2 : 3);
    else if (operation == DW_OP_skip || operation == DW_OP_bra)
        branch_in_cfi(run, operation == DW_OP_skip || pop_cfi_value(run) != 0);
    else if (operation != DW_OP_nop)
        push_cfi_value(run, compute_cfi_value(run, operation));
}

static struct sci_cursor cfi_expression_at(const struct sci_cfi *cfi, int32_t offset)
{
    struct sci_span bytes = cfi->frames.bytes;
    struct sci_cursor rest = sci_cursor_over(bytes.start + (uintptr_t)offset, bytes.end);
    return sci_cursor_block(&rest);
}

bool sci_cfi_is_register_plus(const struct sci_cfi *cfi, int32_t offset, unsigned number,
                              bool is_loaded, int64_t *addend)
{
    struct sci_cursor code = cfi_expression_at(cfi, offset);
    bool has_register = sci_cursor_byte(&code) == DW_OP_breg0 + number;
    *addend = (int64_t)sci_cursor_long_leb(&code, true);
    return has_register && (!is_loaded || sci_cursor_byte(&code) == DW_OP_deref) &&
           !sci_cursor_failed(&code) && sci_cursor_left(&code) == 0;
}

bool sci_evaluate_cfi(struct sci_cfi_machine *machine, int32_t offset, const uintptr_t *cfa,
                      uintptr_t *result)
{
    struct cfi_evaluation run = {.machine = machine};
    run.code = cfi_expression_at(machine->cfi, offset);
    run.code_start = run.code.at;
    if (cfa)
        push_cfi_value(&run, *cfa);
    for (unsigned steps = 0; sci_cursor_left(&run.code) > 0; steps++) {
        if (steps == CFI_MAX_STEPS)
            return false;
        run_cfi_operation(&run, sci_cursor_byte(&run.code));
    }
    *result = pop_cfi_value(&run);
    return !sci_cursor_failed(&run.code);
}
