/* Printing loses no frame of a stored stack, and marks whatever it cannot show. */
#include "printed.h"
#include "support/failures.h"

#include <sancommon/process.h>
#include <sancommon/symbolize.h>
#include <sancommon/unwind.h>

#include <errno.h>
#include <stdio.h>
#include <string.h>

TestSuite(stored_stacks, .timeout = 120);

static sc_depot depot;

static void print_made_up_stack(size_t depth)
{
    static uintptr_t pcs[SC_STACK_MAX_DEPTH + 1];
    for (size_t i = 0; i < depth; i++)
        pcs[i] = 0x101 + i;
    cr_assert_eq(sc_print_stack(fresh_writer(NULL), &depot, sc_depot_put(&depot, pcs, depth)),
                 SC_OK);
}

Test(stored_stacks, print_whole_up_to_the_depots_limit)
{
    static const size_t depths[] = {255, 256, 1000, SC_STACK_MAX_DEPTH};
    for (size_t i = 0; i < sizeof depths / sizeof *depths; i++) {
        char last[64];
        snprintf(last, sizeof last, "#%zu 0x%zx ", depths[i] - 1, 0xff + depths[i]);
        print_made_up_stack(depths[i]);
        cr_assert_eq(count_of(printed, "\n"), depths[i]);
        assert_contains(printed, last);
    }
}

Test(stored_stacks, say_that_they_were_cut)
{
    print_made_up_stack(SC_STACK_MAX_DEPTH + 1);
    cr_assert_eq(count_of(printed, "    #"), SC_STACK_MAX_DEPTH);
    assert_contains(printed, "\n    <stack cut: outer frames were not kept>\n");
}

Test(stored_stacks, go_on_past_a_zero_pc)
{
    sc_print_stack(fresh_writer(NULL), &depot, sc_depot_put(&depot, (uintptr_t[]){9, 0, 5}, 3));
    cr_assert_str_eq(printed, "    #0 0x8  (<unknown module>)\n"
                              "    #1 0x0  (<unknown module>)\n"
                              "    #2 0x4  (<unknown module>)\n");
}

Test(stored_stacks, tell_an_empty_stack_from_an_unknown_one)
{
    cr_assert_eq(sc_print_stack(fresh_writer(NULL), &depot, SC_STACK_NONE), SC_OK);
    cr_assert_str_eq(printed, "    <empty stack>\n");
    cr_assert_eq(sc_print_stack(fresh_writer(NULL), &depot, 77), SC_UNKNOWN_STACK);
    cr_assert_str_eq(printed, "    <unknown stack>\n");
    cr_assert_eq(sc_print_stack(fresh_writer(&(sc_report_options){.json = true}), NULL, 77),
                 SC_UNKNOWN_STACK);
    cr_assert_str_eq(printed, "{\"frames\":[],\"cut\":false,\"note\":\"unknown stack\"}");
}

Test(stored_stacks, print_from_an_array_too)
{
    sc_print_pcs(fresh_writer(NULL), (uintptr_t[]){9, 9}, 2, true);
    cr_assert_str_eq(printed, "    #0 0x9  (<unknown module>)\n    #1 0x8  (<unknown module>)\n");
    cr_assert_eq(sc_print_pcs(fresh_writer(NULL), NULL, 0, false), SC_OK);
    cr_assert_str_eq(printed, "    <empty stack>\n");
    cr_assert_eq(sc_print_pcs(fresh_writer(NULL), NULL, 1, false), SC_INVALID_ARGUMENT);
    cr_assert_str_empty(printed);
}

Test(stored_stacks, return_the_writers_failure_and_keep_errno)
{
    sc_writer closed = sc_writer_to_fd(-1);
    errno = EDOM;
    cr_assert_eq(sc_print_stack(&closed, &depot, sc_depot_capture(&depot, 0)), SC_IO_ERROR);
    cr_assert_eq(errno, EDOM);
}

/* One frame, so that no large debug file of libc's is read again and again. */
static OWN_FRAME sc_stack_id store_own_call(void)
{
    return sc_depot_put(&depot, (uintptr_t[]){(uintptr_t)__builtin_return_address(0)}, 1);
}

Test(stored_stacks, lose_only_names_when_memory_or_files_fail)
{
    static const enum os_call calls[] = {OS_MAP, OS_OPEN, OS_READ};
    static char whole[1024];
    sc_stack_id stack = store_own_call();
    sc_print_stack(fresh_writer(NULL), &depot, stack);
    memcpy(whole, printed, sizeof whole);
    sc_symbols_release();
    size_t mapped_bytes = sc_mapped_bytes();
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        unsigned successes = 0;
        for (bool failed = true; failed; successes++) {
            fail_from(calls[i], successes);
            sc_status status = sc_print_stack(fresh_writer(NULL), &depot, stack);
            failed = stop_failing(calls[i]);
            cr_assert_eq(count_of(printed, "    #0 0x"), 1);
            if (strcmp(printed, whole) != 0 && calls[i] == OS_MAP)
                cr_assert_eq(status, SC_NO_MEMORY, "%s", printed);
            assert_lacks(printed, "unknown module");
            sc_symbols_release();
            cr_assert_eq(sc_mapped_bytes(), mapped_bytes);
        }
        cr_assert_gt(successes, 1);
        cr_assert_str_eq(printed, whole);
    }
}

static bool list_function(void *list, uintptr_t pc, const sc_frame *frame, const sc_place *place)
{
    cr_assert(pc && place->module);
    sc_printf(list, "%s ", frame->function);
    return strcmp(frame->function, "call_the_runtime") != 0;
}

static OWN_FRAME sc_stack_id runtime_capture(void)
{
    return sc_depot_capture(&depot, 0);
}

static OWN_FRAME sc_stack_id call_the_runtime(void)
{
    return runtime_capture();
}

Test(stored_stacks, are_visited_as_they_print_until_the_visitor_stops)
{
    sc_report_options hiding = {.hidden_prefixes = (const char *[]){"runtime_", NULL}};
    sc_stack_id stack = call_the_runtime();
    cr_assert_eq(sc_visit_frames(&depot, stack, NULL, list_function, fresh_writer(NULL)), SC_OK);
    cr_assert_str_eq(printed, "runtime_capture call_the_runtime ");
    cr_assert_eq(sc_visit_frames(&depot, stack, &hiding, list_function, fresh_writer(NULL)), SC_OK);
    cr_assert_str_eq(printed, "call_the_runtime ");
    cr_assert_eq(sc_visit_frames(&depot, 77777, NULL, list_function, NULL), SC_UNKNOWN_STACK);
}
