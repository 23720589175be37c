/* Evaluates the DWARF expressions that call frame information may hold (DWARF 5, section 2.5). */
#include "unwind/eh_frame.h"

enum cfi_operation {
    CFI_OP_ADDR = 0x03,
    CFI_OP_DEREF = 0x06,
    CFI_OP_CONST1U = 0x08, /* Then 1s, 2u, 2s, 4u, 4s, 8u and 8s. */
    CFI_OP_CONSTU = 0x10,
    CFI_OP_CONSTS,
    CFI_OP_DUP,
    CFI_OP_DROP,
    CFI_OP_OVER,
    CFI_OP_PICK,
    CFI_OP_SWAP,
    CFI_OP_ROT,
    CFI_OP_ABS = 0x19,
    CFI_OP_AND,
    CFI_OP_DIV,
    CFI_OP_MINUS,
    CFI_OP_MOD,
    CFI_OP_MUL,
    CFI_OP_NEG,
    CFI_OP_NOT,
    CFI_OP_OR,
    CFI_OP_PLUS,
    CFI_OP_PLUS_UCONST,
    CFI_OP_SHL,
    CFI_OP_SHR,
    CFI_OP_SHRA,
    CFI_OP_XOR,
    CFI_OP_BRA,
    CFI_OP_EQ,
    CFI_OP_GE,
    CFI_OP_GT,
    CFI_OP_LE,
    CFI_OP_LT,
    CFI_OP_NE,
    CFI_OP_SKIP,
    CFI_OP_LIT0,
    CFI_OP_REG0 = 0x50,
    CFI_OP_BREG0 = 0x70,
    CFI_OP_REGX = 0x90,
    CFI_OP_BREGX = 0x92,
    CFI_OP_DEREF_SIZE = 0x94,
    CFI_OP_NOP = 0x96
};

enum { CFI_STACK_DEPTH = 16, CFI_MAX_STEPS = 256, CFI_WORD_BITS = 8 * sizeof(uintptr_t) };

/* Any error fails `code`. */
struct cfi_evaluation {
    const struct sci_cfi_machine *machine;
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
    case CFI_OP_AND:
        return left & right;
    case CFI_OP_OR:
        return left | right;
    case CFI_OP_XOR:
        return left ^ right;
    case CFI_OP_PLUS:
        return left + right;
    case CFI_OP_MINUS:
        return left - right;
    case CFI_OP_MUL:
        return left * right;
    case CFI_OP_DIV:
    case CFI_OP_MOD:
        return divide_cfi_values(run, operation == CFI_OP_MOD, left, right);
    case CFI_OP_SHL:
        return right < CFI_WORD_BITS ? left << right : 0;
    case CFI_OP_SHR:
        return right < CFI_WORD_BITS ? left >> right : 0;
    case CFI_OP_SHRA:
        return (uintptr_t)((intptr_t)left >> SCI_MIN(right, CFI_WORD_BITS - 1));
    case CFI_OP_EQ:
        return left == right;
    case CFI_OP_NE:
        return left != right;
    case CFI_OP_GE:
        return (intptr_t)left >= (intptr_t)right;
    case CFI_OP_GT:
        return (intptr_t)left > (intptr_t)right;
    case CFI_OP_LE:
        return (intptr_t)left <= (intptr_t)right;
    case CFI_OP_LT:
        return (intptr_t)left < (intptr_t)right;
    default:
        sci_cursor_fail(&run->code);
        return 0;
    }
}

static uintptr_t load_cfi_value(struct cfi_evaluation *run, size_t size)
{
    uintptr_t value = 0;
    sci_cursor_fail_if(&run->code, size > sizeof value ||
                                       sci_window_copy(run->machine->memory, pop_cfi_value(run),
                                                       &value, size) != size);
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
    if (operation >= CFI_OP_LIT0 && operation < CFI_OP_REG0)
        return operation - (uintptr_t)CFI_OP_LIT0;
    if (operation >= CFI_OP_BREG0 && operation < CFI_OP_REGX)
        return offset_cfi_register(run, operation - (uint64_t)CFI_OP_BREG0);
    if (operation >= CFI_OP_CONST1U && operation < CFI_OP_CONSTU) {
        size_t size = (size_t)1 << (operation - CFI_OP_CONST1U) / 2;
        return sci_cursor_integer(code, size, operation & 1);
    }
    switch (operation) {
    case CFI_OP_ADDR:
        return (uintptr_t)sci_cursor_number(code, sizeof(uintptr_t));
    case CFI_OP_CONSTU:
        return (uintptr_t)sci_cursor_long_leb(code, false);
    case CFI_OP_CONSTS:
        return (uintptr_t)sci_cursor_long_leb(code, true);
    case CFI_OP_BREGX:
        return offset_cfi_register(run, sci_cursor_long_leb(code, false));
    case CFI_OP_DEREF:
        return load_cfi_value(run, sizeof(uintptr_t));
    case CFI_OP_DEREF_SIZE:
        return load_cfi_value(run, sci_cursor_byte(code));
    case CFI_OP_DUP:
    case CFI_OP_OVER:
        return pick_cfi_value(run, operation == CFI_OP_OVER);
    case CFI_OP_PICK:
        return pick_cfi_value(run, sci_cursor_byte(code));
    case CFI_OP_ABS:
        return (intptr_t)pick_cfi_value(run, 0) < 0 ? -pop_cfi_value(run) : pop_cfi_value(run);
    case CFI_OP_NEG:
        return -pop_cfi_value(run);
    case CFI_OP_NOT:
        return ~pop_cfi_value(run);
    case CFI_OP_PLUS_UCONST:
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
    if (operation == CFI_OP_DROP)
        pop_cfi_value(run);
    else if (operation == CFI_OP_SWAP || operation == CFI_OP_ROT)
        sink_cfi_value(run, operation == CFI_OP_SWAP ? 2 : 3);
    else if (operation == CFI_OP_SKIP || operation == CFI_OP_BRA)
        branch_in_cfi(run, operation == CFI_OP_SKIP || pop_cfi_value(run) != 0);
    else if (operation != CFI_OP_NOP)
        push_cfi_value(run, compute_cfi_value(run, operation));
}

bool sci_evaluate_cfi(const struct sci_cfi_machine *machine, int32_t offset, const uintptr_t *cfa,
                      uintptr_t *result)
{
    struct sci_span frames = machine->tables->frames;
    struct sci_cursor rest = sci_cursor_over(frames.start + (uintptr_t)offset, frames.end);
    struct cfi_evaluation run = {.machine = machine};
    run.code = sci_cursor_block(&rest);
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
