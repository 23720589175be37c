/* Runaway recursion in an array of addresses is folded, and what began it is shown. */
#include "printed.h"
#include "support/random.h"

#include <sancommon/unwind.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

TestSuite(recursion, .timeout = 120);

static uintptr_t pcs[200000];
static size_t depth;

static void add_cycle(uintptr_t first, size_t length, size_t times)
{
    for (size_t i = 0; i < length * times; i++)
        pcs[depth++] = first + 1 + i % length;
}

static void print_array(const sc_report_options *options)
{
    cr_assert_eq(sc_print_pcs(fresh_writer(options), pcs, depth, false), SC_OK);
}

Test(recursion, prints_each_cycle_once_and_keeps_true_numbers)
{
    add_cycle(0x10, 1, 1001);
    add_cycle(0x20, 2, 50000);
    add_cycle(0x30, 1, 1);
    print_array(NULL);
    cr_assert_str_eq(printed, "    #0 0x10  (<unknown module>)\n"
                              "    #1 0x10  (<unknown module>)\n"
                              "    <frame #1 repeats 999 more times>\n"
                              "    #1001 0x20  (<unknown module>)\n"
                              "    #1002 0x21  (<unknown module>)\n"
                              "    <frames #1001 to #1002 repeat 49999 more times>\n"
                              "    #101001 0x30  (<unknown module>)\n");
    print_array(&(sc_report_options){.json = true});
    cr_assert(is_json(printed), "%s", printed);
    assert_contains(printed, "\"repeat\":{\"frames\":2,\"times\":49999}},{\"pc\":\"0x30\"");
}

Test(recursion, is_left_alone_if_it_is_short_or_on_request)
{
    add_cycle(0x10, 1, 60);
    print_array(NULL);
    cr_assert_eq(count_of(printed, "    #"), 60);
    add_cycle(0x10, 1, 2000);
    print_array(&(sc_report_options){.all_frames = true});
    cr_assert_eq(count_of(printed, "    #"), 2060);
}

Test(recursion, with_no_cycle_is_shown_by_its_two_ends)
{
    uint64_t seed = 1;
    while (depth < 100000)
        add_cycle(0x10 + random_below(&seed, 2), 1, 1);
    add_cycle(0x30, 1, 1);
    print_array(NULL);
    cr_assert_eq(count_of(printed, "    #"), SC_STACK_MAX_DEPTH);
    assert_contains(printed, "\n    <98977 frames left out>\n    #99745 0x1");
    assert_contains(printed, "    #100000 0x30 ");
    print_array(&(sc_report_options){.json = true});
    cr_assert(is_json(printed));
    assert_contains(printed, ",\"omitted_callers\":98977}");
}

/* Expands the text again, and compares it with the array. */
static void assert_nothing_is_lost(void)
{
    static uintptr_t expanded[sizeof pcs / sizeof *pcs];
    size_t count = 0;
    for (char *line = strtok(printed, "\n"); line; line = strtok(NULL, "\n")) {
        char *rest;
        size_t number = strtoul(strchr(line, '#') + 1, &rest, 10), length = count - number;
        if (line[strlen("    ")] == '#') {
            cr_assert_eq(number, count);
            expanded[count++] = strtoul(rest, NULL, 16) + 1;
            continue;
        }
        size_t times = strtoul(strchr(strstr(rest, "repeat"), ' '), NULL, 10);
        for (size_t left = times * length; left > 0; left--, count++)
            expanded[count] = expanded[count - length];
    }
    cr_assert(count == depth && memcmp(expanded, pcs, depth * sizeof *pcs) == 0);
}

Test(recursion, is_folded_without_loss)
{
    uint64_t seed = 2;
    for (unsigned round = 0; round < 30; round++) {
        depth = 0;
        for (unsigned part = 0; part < 3; part++) {
            add_cycle(0x10 + random_below(&seed, 2), 1 + random_below(&seed, 64),
                      1 + random_below(&seed, 100));
            depth -= random_below(&seed, 2) * (depth > 1);
        }
        print_array(NULL);
        assert_nothing_is_lost();
    }
}

static volatile unsigned calls_left;

static inline __attribute__((always_inline)) void inlined_step(void (*next)(void))
{
    next();
}

static OWN_FRAME void recurse(void)
{
    if (calls_left-- == 0)
        depth = sc_unwind(pcs, sizeof pcs / sizeof *pcs);
    else
        inlined_step(recurse);
}

static OWN_FRAME void culprit(void)
{
    calls_left = 5000;
    recurse();
}

Test(recursion, counts_inlined_frames_and_names_what_began_it)
{
    culprit();
    print_array(NULL);
    assert_contains(printed, "\n    <frames #1 to #2 repeat 4999 more times>\n    #10001 0x");
    assert_contains(printed, " in culprit ");
}

static void print_stored_recursion(size_t count, const sc_report_options *options)
{
    static sc_depot depot;
    depth = 0;
    add_cycle(0x10, 1, count);
    sc_stack_id id = sc_depot_put(&depot, pcs, depth);
    cr_assert_eq(sc_print_stack(fresh_writer(options), &depot, id), SC_OK);
}

Test(recursion, is_folded_in_a_stored_stack_only_if_that_was_too_deep)
{
    print_stored_recursion(SC_STACK_MAX_DEPTH + 1, NULL);
    cr_assert_str_eq(printed, "    #0 0x10  (<unknown module>)\n"
                              "    #1 0x10  (<unknown module>)\n"
                              "    <frame #1 repeats 1022 more times>\n"
                              "    <stack cut: outer frames were not kept>\n");
    print_stored_recursion(SC_STACK_MAX_DEPTH + 1, &(sc_report_options){.all_frames = true});
    cr_assert_eq(count_of(printed, "    #"), SC_STACK_MAX_DEPTH);
    print_stored_recursion(SC_STACK_MAX_DEPTH, NULL);
    cr_assert_eq(count_of(printed, "    #"), SC_STACK_MAX_DEPTH);
}
