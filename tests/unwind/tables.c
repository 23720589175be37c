/* Hand-assembled call frame information, for the instructions that compilers seldom write. */
#include "unwind/cfi.h"

#include <criterion/criterion.h>
#include <string.h>

TestSuite(tables, .timeout = 120);

enum { CODE = 0x10000, CODE_BYTES = 0x20000, SP = SCI_SP_REGISTER, RA = SCI_RETURN_REGISTER };

#define BYTES(...) (const uint8_t[]){__VA_ARGS__}, sizeof((uint8_t[]){__VA_ARGS__})

static const uint8_t cie[] = {14, 0, 0,    0,  0,    0,  0, 0,         1,
                              0,  1, 0x78, RA, 0x0c, SP, 8, 0x80 | RA, 1};
static uint8_t frames[256];
static size_t frames_size;
static uintptr_t stack[8] = {0x1111, 0x2222, 0x3333, 0x4444, 0x5555, 0x6666, 0x7777, 0x8888};
static struct sci_registers caller;

static void append(const void *bytes, size_t size)
{
    memcpy(frames + frames_size, bytes, size);
    frames_size += size;
}

/* Steps from `offset` in a function whose CIE puts the return address at the top of the stack.
 * Register N starts as 100 + N. */
static bool step(uintptr_t offset, const uint8_t *program, size_t size)
{
    frames_size = 0;
    append(cie, sizeof cie);
    append((uint32_t[]){20 + (uint32_t)size, sizeof cie + 4}, 8);
    append((uint64_t[]){CODE, CODE_BYTES}, 16);
    append(program, size);

    struct sci_cfi cfi = {.frames.bytes = {(uintptr_t)frames, (uintptr_t)frames + frames_size}};
    struct sci_registers registers = {.known = SCI_ALL_REGISTERS};
    for (size_t i = 0; i < SCI_REGISTER_COUNT; i++)
        registers.values[i] = i == SP ? (uintptr_t)stack : 100 + i;
    struct sci_cfi_machine machine = {.cfi = &cfi, .registers = &registers};
    struct sci_cfi_row row;
    return sci_eh_find_fde(&cfi.frames, (struct sci_span){0}, CODE + offset, &cfi.fde) &&
           sci_find_cfi_row(&cfi, CODE + offset, &row) &&
           sci_apply_cfi_row(&machine, &row, &caller);
}

/* Returns the caller's register 3, or -1 if the step fails, or -2 if only that is not known. */
static intptr_t register_after(uintptr_t offset, const uint8_t *program, size_t size)
{
    if (!step(offset, program, size))
        return -1;
    return caller.known & SCI_REGISTER_BIT(3) ? (intptr_t)caller.values[3] : -2;
}

static intptr_t value_of(const uint8_t *expression, size_t size)
{
    uint8_t program[64] = {0x16, 3, (uint8_t)size};
    memcpy(program + 3, expression, size);
    return register_after(0, program, 3 + size);
}

Test(tables, covers_only_the_functions_range)
{
    cr_assert(step(CODE_BYTES - 1, BYTES(0)));
    cr_assert_eq(caller.pc, 0x1111);
    cr_assert_eq(caller.values[SP], (uintptr_t)&stack[1]);
    cr_assert_not(step(CODE_BYTES, BYTES(0)));
    cr_assert_not(step((uintptr_t)-1, BYTES(0)));
}

/* An empty function shares its address with the next, and lld indexes only the first of the two. */
Test(tables, finds_an_fde_that_an_empty_one_hides_from_the_index)
{
    static struct {
        uint8_t head[4];
        int32_t frames_offset, count, code_offset, fde_offset;
    } index = {.head = {1, 0x1b, 0x03, 0x3b}, .count = 1};
    uintptr_t code = (uintptr_t)&index + CODE;
    append(cie, sizeof cie);
    for (uint64_t size_bytes = 0; size_bytes <= 16; size_bytes += 16) {
        append((uint32_t[]){20, (uint32_t)frames_size + 4}, 8);
        append((uint64_t[]){code, size_bytes}, 16);
    }
    index.code_offset = CODE;
    index.fde_offset = (int32_t)((uintptr_t)frames + sizeof cie - (uintptr_t)&index);

    struct sci_eh_frame table = {.bytes = {(uintptr_t)frames, (uintptr_t)frames + frames_size}};
    struct sci_span index_bytes = {(uintptr_t)&index, (uintptr_t)(&index + 1)};
    struct sci_eh_fde fde;
    cr_assert(sci_eh_find_fde(&table, index_bytes, code + 15, &fde) && fde.code.end == code + 16);
    cr_assert_not(sci_eh_find_fde(&table, index_bytes, code + 16, &fde));
}

Test(tables, applies_each_kind_of_register_rule)
{
    cr_assert_eq(register_after(0, BYTES(0x0e, 32, 0x83, 2)), 0x3333);
    cr_assert_eq(register_after(0, BYTES(0x0e, 32, 0x05, 3, 3)), 0x2222);
    cr_assert_eq(register_after(0, BYTES(0x11, 3, 0x7e)), 0x4444);
    cr_assert_eq(register_after(0, BYTES(0x2f, 3, 3)), 0x5555);
    cr_assert_eq(register_after(0, BYTES(0x14, 3, 1)), (intptr_t)stack);
    cr_assert_eq(register_after(0, BYTES(0x15, 3, 0x7f)), (intptr_t)&stack[2]);
    cr_assert_eq(register_after(0, BYTES(0x09, 3, 12)), 112);
    cr_assert_eq(register_after(0, BYTES(0x10, 3, 2, 0x23, 8)), 0x3333);
    cr_assert_eq(register_after(0, BYTES(0x07, 3)), -2);
    cr_assert_eq(register_after(0, BYTES(0x07, 3, 0x08, 3)), 103);
    cr_assert_eq(register_after(0, BYTES(0x07, 3, 0xc3)), 103);
    cr_assert_eq(register_after(0, BYTES(0x07, 3, 0x06, 3)), 103);
    cr_assert_eq(register_after(0, BYTES(0x05, 70, 1, 0x2e, 16, 0x2d)), 103);
}

Test(tables, applies_each_kind_of_frame_rule)
{
    cr_assert(step(0, BYTES(0x12, SP, 0x7d)) && caller.pc == 0x3333);
    cr_assert(step(0, BYTES(0x13, 0x7c)) && caller.pc == 0x4444);
    cr_assert(step(0, BYTES(0x0f, 2, 0x70 + SP, 40)) && caller.pc == 0x5555);
    cr_assert(step(0, BYTES(0x0e, 48, 0x0f, 1, 0x30, 0x0d, SP)) && caller.pc == 0x6666);
}

Test(tables, starts_each_row_at_its_own_address)
{
    const uint8_t program[] = {0x41, 0x09, 3, 1,    0x02, 0xff, 0x09, 3, 2,    0x03, 0, 1,
                               0x09, 3,    4, 0x04, 0,    0,    1,    0, 0x09, 3,    5, 0x01,
                               0,    3,    2, 0,    0,    0,    0,    0, 0x07, 3};
    const struct {
        uintptr_t offset;
        intptr_t value;
    } rows[] = {{0, 103}, {1, 101}, {0x100, 102}, {0x200, 104}, {0x10200, 105}, {0x10300, -2}};
    for (size_t i = 1; i < SCI_COUNT(rows); i++) {
        cr_assert_eq(register_after(rows[i].offset - 1, program, sizeof program),
                     rows[i - 1].value);
        cr_assert_eq(register_after(rows[i].offset, program, sizeof program), rows[i].value);
    }
}

Test(tables, remembers_and_restores_rows)
{
    cr_assert(step(0, BYTES(0x0e, 16, 0x0a, 0x0e, 24, 0x0a, 0x0e, 32, 0x0b, 0x0b)));
    cr_assert_eq(caller.pc, 0x2222);
}

Test(tables, refuses_corrupt_programs)
{
    cr_assert_not(step(0, BYTES(0x0b)));
    cr_assert_not(step(0, BYTES(0x0a, 0x0a, 0x0a, 0x0a, 0x0a, 0x0a, 0x0a, 0x0a, 0x0a)));
    cr_assert_not(step(0, BYTES(0x3f, 0)));
    cr_assert_not(step(0, BYTES(0x0e)));
    cr_assert_not(step(0, BYTES(0x0e, 0x80, 0x80, 0x80, 0x80, 0x10)));
    cr_assert_not(step(0, BYTES(0x0d, 99)));
    cr_assert_not(step(0, BYTES(0x0d, 3)));
    cr_assert_not(step(0, BYTES(0x0f, 9, 0x30)));
}

Test(tables, evaluates_constants_and_loads)
{
    cr_assert_eq(value_of(BYTES(0x4f)), 31);
    cr_assert_eq(value_of(BYTES(0x08, 0xf0)), 0xf0);
    cr_assert_eq(value_of(BYTES(0x09, 0xf0)), -16);
    cr_assert_eq(value_of(BYTES(0x0b, 0, 0xff)), -256);
    cr_assert_eq(value_of(BYTES(0x0c, 0, 0, 0, 0x80)), 0x80000000);
    cr_assert_eq(value_of(BYTES(0x0e, 1, 0, 0, 0, 1, 0, 0, 0)), 0x100000001);
    cr_assert_eq(value_of(BYTES(0x03, 2, 0, 0, 0, 1, 0, 0, 0)), 0x100000002);
    cr_assert_eq(value_of(BYTES(0x10, 0x80, 1)), 128);
    cr_assert_eq(value_of(BYTES(0x11, 0x80, 0x7f)), -128);
    cr_assert_eq(value_of(BYTES(0x92, 5, 0x7f)), 104);
    cr_assert_eq(value_of(BYTES(0x06, 0x96)), 0x2222);
    cr_assert_eq(value_of(BYTES(0x94, 1)), 0x22);
}

Test(tables, evaluates_arithmetic)
{
    const struct {
        uint8_t operation;
        intptr_t result;
    } cases[] = {{0x1a, 0},   {0x1b, -6},   {0x1c, -23},
                 {0x1d, 2},   {0x1e, -60},  {0x21, -17},
                 {0x22, -17}, {0x24, -160}, {0x25, (intptr_t)((uintptr_t)-20 >> 3)},
                 {0x26, -3},  {0x27, -17},  {0x29, 0},
                 {0x2a, 0},   {0x2b, 0},    {0x2c, 1},
                 {0x2d, 1},   {0x2e, 1}};
    for (size_t i = 0; i < SCI_COUNT(cases); i++)
        cr_assert_eq(value_of(BYTES(0x09, (uint8_t)-20, 0x33, cases[i].operation)), cases[i].result,
                     "operation %#x", cases[i].operation);
    cr_assert_eq(value_of(BYTES(0x35, 0x1f)), -5);
    cr_assert_eq(value_of(BYTES(0x35, 0x20)), -6);
    cr_assert_eq(value_of(BYTES(0x35, 0x1f, 0x19)), 5);
}

Test(tables, evaluates_stack_operations_and_branches)
{
    cr_assert_eq(value_of(BYTES(0x35, 0x12, 0x22)), 10);
    cr_assert_eq(value_of(BYTES(0x35, 0x36, 0x13)), 5);
    cr_assert_eq(value_of(BYTES(0x35, 0x36, 0x14)), 5);
    cr_assert_eq(value_of(BYTES(0x35, 0x36, 0x37, 0x15, 2)), 5);
    cr_assert_eq(value_of(BYTES(0x35, 0x39, 0x16, 0x1c)), 4);
    cr_assert_eq(value_of(BYTES(0x35, 0x36, 0x37, 0x17)), 6);
    cr_assert_eq(value_of(BYTES(0x35, 0x36, 0x37, 0x17, 0x13, 0x13)), 7);
    cr_assert_eq(value_of(BYTES(0x35, 0x2f, 1, 0, 0x36)), 5);
    cr_assert_eq(value_of(BYTES(0x35, 0x31, 0x28, 1, 0, 0x36)), 5);
    cr_assert_eq(value_of(BYTES(0x35, 0x30, 0x28, 1, 0, 0x36)), 6);
}

Test(tables, gives_up_on_bad_expressions)
{
    cr_assert_eq(value_of(BYTES(0x13, 0x13)), -2);
    cr_assert_eq(value_of(BYTES(0x30, 0x1b)), -2);
    cr_assert_eq(value_of(BYTES(0x30, 0x06)), -2);
    cr_assert_eq(value_of(BYTES(0x17)), -2);
    cr_assert_eq(value_of(BYTES(0x30, 0xff)), -2);
    cr_assert_eq(value_of(BYTES(0x2f, 9, 0)), -2);
    cr_assert_eq(value_of(BYTES(0x2f, 0xfd, 0xff)), -2);
    cr_assert_eq(value_of(BYTES(0x30, 0x2f, 0xfc, 0xff)), -2);
}
