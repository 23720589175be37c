/* Stacks keep the names of withdrawn code, or say that it is gone. */
#include "generated.h"
#include "jit/jit.h"
#include "support/child.h"
#include "support/random.h"

#include <sancommon/report.h>

#include <stdio.h>
#include <string.h>

TestSuite(history, .timeout = 120);

Test(history, each_stack_names_the_code_that_had_the_address)
{
    static const char *const names[] = {"first", "second", "third"};
    char *code = generate(1);
    sc_stack_id stacks[3];
    for (size_t i = 0; i < 3; i++) {
        sc_jit_withdraw(code);
        assert_ok(announce(code, names[i]));
        stacks[i] = capture_through(code);
    }
    for (size_t i = 0; i < 3; i++)
        cr_assert_str_eq(name_of_frame(stacks[i], 0), names[i]);
}

static void assert_only_announced_code_is_named(char *code)
{
    sc_stack_id before = capture_through(code);
    cr_assert_neq(before, SC_STACK_NONE);
    assert_ok(announce(code, "announced"));
    sc_stack_id during = capture_through(code);
    cr_assert_str_empty(name_of_frame(before, 0));
    assert_ok(sc_jit_withdraw(code));
    sc_stack_id after = capture_through(code);
    cr_assert_str_empty(name_of_frame(before, 0));
    cr_assert_str_eq(name_of_frame(during, 0), "announced");
    cr_assert_str_empty(name_of_frame(after, 0));
}

Test(history, code_that_is_not_announced_borrows_no_name)
{
    assert_only_announced_code_is_named(generate(1));
}

Test(history, code_in_a_buffer_of_the_program_borrows_no_name)
{
    enum { LARGEST_PAGE_BYTES = 64 << 10 };
    static char buffer[2 * LARGEST_PAGE_BYTES];
    char *code = buffer + -(uintptr_t)buffer % LARGEST_PAGE_BYTES;
    cr_assert_eq(mprotect(code, LARGEST_PAGE_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC), 0);
    memcpy(code, machine_code, sizeof machine_code);
    __builtin___clear_cache(code, code + sizeof machine_code);
    assert_only_announced_code_is_named(code);
}

Test(history, other_code_coming_and_going_does_not_split_a_stack)
{
    char *code = generate(2);
    assert_ok(announce(code, "stays"));
    sc_stack_id stacks[2];
    for (volatile size_t i = 0; i < 2; i++) { /* Not unrolled, so there is one call site. */
        stacks[i] = capture_through(code);
        assert_ok(announce(code + SLOT_BYTES, "passes"));
        capture_through(code + SLOT_BYTES);
        assert_ok(sc_jit_withdraw(code + SLOT_BYTES));
    }
    cr_assert_eq(stacks[0], stacks[1]);
}

static void print_stack_after_its_history_is_dropped(void)
{
    char *code = generate(1);
    sc_jit_set_history_limit(1 << 20);
    announce(code, "old_owner");
    sc_stack_id stack = capture_through(code);
    sc_jit_withdraw(code);
    for (unsigned i = 0; i < 30000; i++) {
        announce(code, "new_owner");
        meet(code);
        sc_jit_withdraw(code);
    }
    announce(code, "new_owner");
    meet(code);
    sc_writer out = sc_writer_to_fd(1);
    sc_print_stack(&out, &test_depot, stack);
}

Test(history, a_dropped_frame_prints_as_unloaded_code)
{
    struct outcome child = run_in_child(print_stack_after_its_history_is_dropped);
    cr_assert_eq(count_of(child.output, "unloaded code"), 1, "%s", child.output);
    assert_lacks(child.output, "_owner");
    assert_contains(child.output, "capture_through");
}

Test(history, code_that_was_in_no_stack_pushes_nothing_out)
{
    char *code = generate(1);
    assert_ok(sc_jit_set_history_limit(1000));
    assert_ok(announce(code, "sampled"));
    sc_stack_id stack = capture_through(code);
    for (unsigned i = 0; i < 1000; i++) {
        assert_ok(sc_jit_withdraw(code));
        assert_ok(announce(code, "never_sampled"));
    }
    cr_assert_str_eq(name_of_frame(stack, 0), "sampled");
}

Test(history, a_record_above_the_limit_pushes_nothing_out)
{
    static char long_name[2000];
    char *code = map_code(2);
    assert_ok(sc_jit_set_history_limit(1000));
    assert_ok(announce_span(code, 1, "small"));
    assert_ok(announce_span(code + 1, 1, (char *)memset(long_name, 'x', sizeof long_name - 1)));
    uint32_t small = meet(code), large = meet(code + 1);
    assert_ok(sc_jit_withdraw(code));
    assert_ok(sc_jit_withdraw(code + 1));
    cr_assert_str_eq(name_in(code, small), "small");
    cr_assert_str_eq(name_in(code + 1, large), "unloaded code");
}

enum { MODEL_BYTES = 512, MODEL_STEPS = 6000 };

struct sample {
    uint32_t offset, generation, owner;
};

/* Announces, withdraws and meets random spans beside a table of each byte's owner. Returns how many
 * samples have lost their names. */
static unsigned check_against_model(uint64_t seed)
{
    static struct sample samples[MODEL_STEPS];
    uint32_t owners[MODEL_BYTES] = {0};
    char *code = map_code(MODEL_BYTES), name[16];
    for (uint32_t step = 0; step < MODEL_STEPS; step++) {
        uint32_t start = random_below(&seed, MODEL_BYTES - 64), size = 1 + random_below(&seed, 64);
        uint32_t owner = owners[start];
        if (step % 3 == 0) {
            assert_status(sc_jit_withdraw(code + start), owner ? SC_OK : SC_NOT_FOUND);
            for (size_t i = 0; i < MODEL_BYTES; i++)
                owners[i] = owners[i] == owner ? 0 : owners[i];
        } else {
            for (uint32_t i = 0; i < size; i++)
                owner |= owners[start + i];
            sprintf(name, "%u", step);
            assert_status(announce_span(code + start, size, name),
                          owner ? SC_ALREADY_EXISTS : SC_OK);
            for (uint32_t i = 0; i < size && !owner; i++)
                owners[start + i] = step;
        }
        uint32_t offset = random_below(&seed, MODEL_BYTES);
        /* Another frame of the same stack may raise its generation. */
        uint32_t other = meet(code + random_below(&seed, MODEL_BYTES)), own = meet(code + offset);
        samples[step] = (struct sample){offset, own > other ? own : other, owners[offset]};
    }
    unsigned lost = 0;
    for (size_t i = 0; i < MODEL_STEPS; i++) {
        const char *found = name_in(code + samples[i].offset, samples[i].generation);
        sprintf(name, "%.0u", samples[i].owner);
        if (strcmp(found, "unloaded code") == 0)
            lost++;
        else
            cr_assert_str_eq(found, name, "step %zu: %s is not %s", i, found, name);
    }
    return lost;
}

Test(history, agrees_with_a_model_while_it_has_room)
{
    cr_assert_eq(check_against_model(1), 0);
}

Test(history, gives_the_right_name_or_none_once_it_is_full)
{
    assert_ok(sc_jit_set_history_limit(32 << 10));
    unsigned lost = check_against_model(2);
    cr_assert(lost > 0 && lost < MODEL_STEPS - 500, "%u", lost);
}

Test(history, holds_a_large_jits_churn_by_default)
{
    enum { FUNCTIONS = 100000, REPLACEMENTS = 200000, STRIDE = 7919, CHECK_EVERY = 997 };
    static uint32_t generations[FUNCTIONS + REPLACEMENTS];
    char *code = map_code((size_t)FUNCTIONS * SLOT_BYTES), name[32];
    for (size_t i = 0; i < FUNCTIONS + REPLACEMENTS; i++) {
        char *function = code + i * STRIDE % FUNCTIONS * SLOT_BYTES;
        sprintf(name, "compiled_method_%zu", i);
        if ((i >= FUNCTIONS && sc_jit_withdraw(function) != SC_OK) ||
            announce(function, name) != SC_OK)
            cr_assert(false, "%s", name);
        generations[i] = meet(function);
    }
    for (size_t i = 0; i < FUNCTIONS + REPLACEMENTS; i += CHECK_EVERY) {
        sprintf(name, "compiled_method_%zu", i);
        cr_assert_str_eq(name_in(code + i * STRIDE % FUNCTIONS * SLOT_BYTES, generations[i]), name);
    }
}

Test(history, knows_which_addresses_have_had_other_code)
{
    char *code = map_code(30);
    assert_ok(announce_span(code, 10, "first"));
    assert_ok(announce_span(code + 10, 10, "neighbour"));
    meet(code);
    cr_assert_not(sci_jit_was_replaced((uintptr_t)code));
    assert_ok(sc_jit_withdraw(code));
    assert_ok(announce_span(code, 10, "second"));
    assert_ok(announce_span(code + 20, 10, "newcomer"));
    cr_assert(sci_jit_was_replaced((uintptr_t)code));
    cr_assert_not(sci_jit_was_replaced((uintptr_t)code + 10));
    cr_assert_not(sci_jit_was_replaced((uintptr_t)code + 20));
}
