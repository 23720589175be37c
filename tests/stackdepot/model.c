/* Seeded call sequences, wrong calls included, against a plain array of stacks. */
#include "stackdepot/depot.h"
#include "stacks.h"

#include <criterion/criterion.h>

TestSuite(depot_model, .timeout = 120);

enum { LONGEST_PUT = SC_STACK_MAX_DEPTH + 20, STEP_COUNT = 3000 };

struct model_stack {
    size_t depth;
    uint32_t generation;
    bool is_cut;
    uint32_t exact[SCI_EXACT_WORDS];
    uintptr_t pcs[LONGEST_PUT];
    sc_stack_id id;
    uint8_t payload_fill;
};

static struct model_stack stacks[STEP_COUNT];
static size_t stack_count, refused_count;
static sc_depot depot;
static uint64_t seed;

static bool one_in(uint32_t chances)
{
    return random_below(&seed, chances) == 0;
}

static uintptr_t random_frame(void)
{
    static const uintptr_t common[] = {0, 1, 0x1000, UINTPTR_MAX, UINTPTR_MAX << 16};
    if (one_in(2))
        return common[random_below(&seed, SCI_COUNT(common))];
    /* The same low half, in many 4 GiB regions. */
    return (uintptr_t)(one_in(2) ? random_next(&seed) << 32 | 0x1000 : random_next(&seed));
}

static bool is_exact(const struct model_stack *stack, size_t frame)
{
    return frame < stack->depth && stack->exact[frame / 32] >> frame % 32 & 1;
}

static void change_one_thing(struct model_stack *stack)
{
    uint32_t frame = random_below(&seed, (uint32_t)stack->depth);
    switch (random_below(&seed, 8)) {
    case 0:
        stack->pcs[frame] = random_frame();
        break;
    case 1:
        stack->depth -= frame;
        memmove(stack->pcs, stack->pcs + frame, stack->depth * sizeof(uintptr_t));
        break;
    case 2:
        stack->depth = frame + 1;
        break;
    case 3:
        stack->generation = (uint32_t)random_frame();
        break;
    case 4:
        stack->is_cut = !stack->is_cut;
        break;
    case 5:
        frame = one_in(2) ? 0 : frame;
        stack->exact[frame / 32] ^= 1u << frame % 32;
        break;
    default:
        break;
    }
}

static struct model_stack random_stack(void)
{
    struct model_stack stack = {0};
    if (stack_count > 0 && !one_in(8)) {
        stack = stacks[one_in(3) ? stack_count - 1 : random_below(&seed, (uint32_t)stack_count)];
        change_one_thing(&stack);
        return stack;
    }
    stack.depth = one_in(20) ? LONGEST_PUT - random_below(&seed, 40) : 1 + random_below(&seed, 70);
    for (size_t i = 0; i < stack.depth; i++)
        stack.pcs[i] = random_frame();
    return stack;
}

static bool are_equal(const struct model_stack *a, const struct model_stack *b)
{
    bool equal = a->depth == b->depth && a->generation == b->generation && a->is_cut == b->is_cut;
    for (size_t i = 0; equal && i < a->depth; i++)
        equal = a->pcs[i] == b->pcs[i] && is_exact(a, i) == is_exact(b, i);
    return equal;
}

static struct model_stack *stack_with_id(sc_stack_id id)
{
    for (size_t i = 0; i < stack_count; i++)
        if (stacks[i].id == id)
            return &stacks[i];
    return NULL;
}

static sc_stack_id put_from_cursor(const struct model_stack *stack, struct sci_stack_marks marks)
{
    static struct sci_depot_cursor cursor;
    static struct model_stack last;
    size_t kept_count = 0;
    while (kept_count < SCI_MIN(stack->depth, last.depth) && !one_in(100) &&
           stack->pcs[stack->depth - 1 - kept_count] == last.pcs[last.depth - 1 - kept_count])
        kept_count++;
    last = *stack;
    return sci_depot_put_from(&depot, &cursor, stack->pcs, stack->depth, kept_count, &marks);
}

static sc_stack_id put_some_way(const struct model_stack *stack)
{
    bool has_exact = false;
    for (size_t i = 0; i < SCI_EXACT_WORDS; i++)
        has_exact |= stack->exact[i] != 0;
    if (!has_exact && !stack->generation && !stack->is_cut && one_in(2))
        return sc_depot_put(&depot, stack->pcs, stack->depth);
    struct sci_stack_marks marks = {has_exact || one_in(2) ? stack->exact : NULL, stack->generation,
                                    stack->is_cut};
    if (stack->depth <= SC_STACK_MAX_DEPTH && one_in(2))
        return put_from_cursor(stack, marks);
    return sci_depot_put_marked(&depot, stack->pcs, stack->depth, marks);
}

static struct model_stack push_random_frame(const struct model_stack *callers)
{
    uint32_t generation = one_in(4) ? (uint32_t)random_frame() : 0;
    struct model_stack stack = {.depth = callers->depth + 1,
                                .generation = SCI_MAX(callers->generation, generation),
                                .is_cut = callers->is_cut,
                                .pcs = {random_frame()}};
    for (size_t i = 1; i < SCI_MIN(stack.depth, SC_STACK_MAX_DEPTH); i++) {
        stack.pcs[i] = callers->pcs[i - 1];
        stack.exact[i / 32] |= (uint32_t)is_exact(callers, i - 1) << i % 32;
    }
    stack.id = sci_depot_push(&depot, callers->id, stack.pcs[0], generation);
    return stack;
}

static void check_put(void)
{
    struct model_stack stack = random_stack();
    if (stack_count > 0 && one_in(5))
        stack = push_random_frame(&stacks[random_below(&seed, (uint32_t)stack_count)]);
    else
        stack.id = put_some_way(&stack);
    stack.is_cut |= stack.depth > SC_STACK_MAX_DEPTH;
    stack.depth = SCI_MIN(stack.depth, SC_STACK_MAX_DEPTH);
    stack.payload_fill = 0;
    for (size_t i = 0; i < stack_count; i++) {
        if (are_equal(&stacks[i], &stack)) {
            cr_assert_eq(stack.id, stacks[i].id);
            return;
        }
    }
    cr_assert_null(stack_with_id(stack.id));
    if (stack.id)
        stacks[stack_count++] = stack;
    else
        refused_count++;
}

static void check_payload(struct model_stack *stack)
{
    uint8_t *payload = sc_depot_payload(&depot, stack->id);
    cr_assert_eq(payload != NULL, stack->id && depot.payload_bytes);
    if (!payload)
        return;
    size_t changed = 0;
    for (size_t i = 0; i < depot.payload_bytes; i++)
        changed += payload[i] != stack->payload_fill;
    cr_assert_eq(changed, 0);
    stack->payload_fill = (uint8_t)random_next(&seed);
    memset(payload, stack->payload_fill, depot.payload_bytes);
}

static void check_reads(sc_stack_id id)
{
    static struct model_stack none;
    struct model_stack *stack = stack_with_id(id) ? stack_with_id(id) : &none;
    size_t first = random_below(&seed, (uint32_t)stack->depth + 2);
    size_t capacity = random_below(&seed, 50);
    uintptr_t pcs[51], expected[51];
    for (size_t i = 0; i < SCI_COUNT(pcs); i++) {
        pcs[i] = 0xabc;
        expected[i] = i < capacity && first + i < stack->depth ? stack->pcs[first + i] : 0xabc;
    }
    cr_assert_eq(sci_depot_read(&depot, id, first, pcs, capacity), stack->depth);
    cr_assert_arr_eq(pcs, expected, sizeof pcs);
    cr_assert(gives_back(&depot, id, stack->pcs, stack->depth));
    cr_assert_eq(sc_depot_is_cut(&depot, id), stack->is_cut);
    cr_assert_eq(sc_depot_generation(&depot, id), stack->generation);
    size_t wrong_marks = 0;
    for (size_t frame = 0; frame < stack->depth + 40; frame++)
        wrong_marks += sc_depot_is_exact(&depot, id, frame) != is_exact(stack, frame);
    cr_assert_eq(wrong_marks, 0);
    check_payload(stack);
    if (stack == &none && id != SC_STACK_NONE)
        cr_assert_eq(sc_depot_next(&depot, id), SC_STACK_NONE);
}

static sc_stack_id random_id(void)
{
    if (stack_count == 0 || one_in(10))
        return (sc_stack_id)random_next(&seed) >> random_below(&seed, 32);
    sc_stack_id id = stacks[random_below(&seed, (uint32_t)stack_count)].id;
    return one_in(3) ? id + random_below(&seed, 41) - 20 : id;
}

static void check_totals(void)
{
    sc_stack_id id = SC_STACK_NONE;
    size_t in_order = 0;
    while (in_order < stack_count && (id = sc_depot_next(&depot, id)) == stacks[in_order].id)
        in_order++;
    cr_assert_eq(in_order, stack_count);
    cr_assert_eq(sc_depot_next(&depot, id), SC_STACK_NONE);
    sc_depot_stats stats = sc_depot_get_stats(&depot);
    cr_assert_eq(stats.stack_count, stack_count);
    cr_assert_eq(stats.refused_count, refused_count);
}

/* Returns the number of refusals. */
static size_t run_model(size_t max_bytes, size_t payload_bytes)
{
    depot = (sc_depot)SC_DEPOT(max_bytes, payload_bytes);
    seed = max_bytes + payload_bytes;
    for (unsigned step = 0; step < STEP_COUNT; step++) {
        check_reads(random_id());
        check_put();
        if (step % 100 == 0)
            check_totals();
        if (step == STEP_COUNT / 10) {
            sc_depot_destroy(&depot);
            stack_count = refused_count = 0;
        }
    }
    check_totals();
    return refused_count;
}

Test(depot_model, agrees_with_default_settings)
{
    cr_assert_eq(run_model(0, 0), 0);
}

Test(depot_model, agrees_with_an_odd_payload)
{
    cr_assert_eq(run_model(0, 21), 0);
}

/* Such a depot aligns its tails more widely. */
Test(depot_model, agrees_with_no_bound)
{
    cr_assert_eq(run_model(SIZE_MAX, 8), 0);
}

Test(depot_model, agrees_as_the_depot_fills)
{
    cr_assert_gt(run_model(100000, 16), 0);
}

Test(depot_model, agrees_with_the_largest_payload)
{
    cr_assert_gt(run_model(8 << 20, SC_DEPOT_MAX_PAYLOAD_BYTES), 0);
}
