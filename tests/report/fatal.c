/* What linking reports adds to lock violations and failed checks. */
#include "printed.h"
#include "support/failures.h"

#include <sancommon/check.h>
#include <sancommon/lock_violation.h>
#include <sancommon/mutex.h>
#include <sancommon/unwind.h>

#include <signal.h>
#include <stdio.h>

TestSuite(fatal_reports, .timeout = 120);

enum { OUTER, INNER };
static const sc_lock_type types[] = {
    [OUTER] = {.name = "out\"er\n\377", .may_lock = SC_BIT(INNER)},
    [INNER] = {.name = "inner"},
};
static sc_lock_table table = SC_LOCK_TABLE(types);
static sc_mutex outer = SC_MUTEX(&table, OUTER), inner = SC_MUTEX(&table, INNER);

static sc_report_options options;

enum { WRAPPER_LINE = __LINE__ + 3 };
static inline __attribute__((always_inline)) void rt_inline_lock(sc_mutex *mutex)
{
    sc_mutex_lock(mutex);
}

static OWN_FRAME void rt_lock(sc_mutex *mutex)
{
    sc_mutex_lock(mutex);
}

enum { TAKEN_LINE = __LINE__ + 3 };
static OWN_FRAME void lock_backwards(void)
{
    rt_inline_lock(&inner);
    rt_lock(&outer);
}

static const char *report_of(void (*body)(void))
{
    sc_set_report_options(&options);
    struct outcome child = run_in_child(body);
    cr_assert_eq(child.signal, SIGABRT, "%s", child.errors);
    return child.errors;
}

Test(fatal_reports, name_where_a_lock_was_taken_and_what_that_was_inlined_in)
{
    char expected[200];
    snprintf(
        expected, sizeof expected,
        "taken at rt_inline_lock, fatal.c:%d\n         inlined in lock_backwards, fatal.c:%d\n",
        WRAPPER_LINE, TAKEN_LINE);
    const char *report = report_of(lock_backwards);
    assert_contains(report, expected);
}

Test(fatal_reports, see_through_the_runtimes_lock_wrappers)
{
    options.hidden_prefixes = (const char *const[]){"rt_", NULL};
    options.path_prefix = SOURCE_DIR;
    const char *report = report_of(lock_backwards);
    assert_contains(report, "taken at lock_backwards, tests/report/fatal.c:");
    assert_contains(report, " at rt_lock, ");
    assert_contains(report, "\n  stack:\n    #0 ");
    assert_contains(report, " in lock_backwards ");
    assert_lacks(report, " in rt_lock ");
}

Test(fatal_reports, give_module_and_offset_without_symbols)
{
    options.no_symbols = true;
    const char *report = report_of(lock_backwards);
    assert_contains(report, "taken at 0x");
    assert_contains(report, "/run+0x");
}

Test(fatal_reports, can_be_one_line_of_json)
{
    options.json = true;
    const char *report = report_of(lock_backwards);
    cr_assert(is_json(report), "%s", report);
    cr_assert_eq(count_of(report, "\n"), 1);
    assert_contains(report, "\"violation\":\"lock order violation\"");
    assert_contains(report,
                    "\"rule\":\"the order table puts out\\\"er\\\\x0a\\\\xff before inner\"");
    assert_contains(report, "\"type\":\"out\\\"er\\u000a\\ufffd\",\"read\":false");
    assert_contains(report, "\"function\":\"rt_inline_lock\"");
    assert_contains(report, ",\"stack\":{\"frames\":[{");
}

Test(fatal_reports, are_valid_json_for_every_kind_of_violation)
{
    options.json = true;
    sc_lock_use use = {.table = &table, .name = "?"};
    for (sc_violation_kind kind = 0; kind <= SC_VIOLATION_HOLDER_STOPPED; kind++) {
        sc_lock_violation violation = {.kind = kind, .wanted = use, .conflict = use};
        cr_assert_eq(sc_print_lock_violation(fresh_writer(&options), &violation), SC_OK);
        cr_assert(is_json(printed), "%s", printed);
        assert_lacks(printed, "\"stack\"");
    }
}

static void nest_the_gate_and_a_mutex_both_ways(void)
{
    sc_report_begin();
    rt_lock(&inner);
    sc_mutex_unlock(&inner);
    sc_report_end();
    rt_lock(&inner);
    sc_report_begin();
}

Test(fatal_reports, name_a_lock_of_the_librarys_in_json)
{
    options.json = true;
    const char *report = report_of(nest_the_gate_and_a_mutex_both_ways);
    cr_assert(is_json(report), "%s", report);
    assert_contains(report, "\"wants\":{\"mutex\":null,\"type\":\"the report gate\"");
}

static OWN_FRAME void print_own_violation(void)
{
    sc_lock_use use = {&inner, &table, "inner", .place = (uintptr_t)__builtin_return_address(0)};
    sc_lock_violation violation = {.kind = SC_VIOLATION_RELOCK, .wanted = use};
    cr_assert_eq(sc_print_lock_violation(fresh_writer(&options), &violation), SC_OK);
}

static inline __attribute__((always_inline)) void handle_violation(void)
{
    print_own_violation();
}

Test(fatal_reports, print_to_a_handlers_own_writer)
{
    handle_violation();
    assert_contains(printed, " at handle_violation, fatal.c:");
    assert_contains(printed, "\n         inlined in ");
    assert_contains(printed, "\n  stack:\n    #0 ");
    assert_lacks(printed, "print_own_violation");
}

static void lock_backwards_without_memory(void)
{
    sc_mutex_lock(&inner);
    fail_from(OS_MAP, 0);
    sc_mutex_lock(&outer);
}

Test(fatal_reports, finish_without_memory)
{
    const char *report = report_of(lock_backwards_without_memory);
    assert_contains(report, "taken at 0x");
    assert_contains(report, "\n  fix: ");
}

static OWN_FRAME void fail_a_check(void)
{
    SC_CHECK_EQ(options.json, 2);
}

Test(fatal_reports, show_a_failed_checks_stack_as_text)
{
    options.json = true;
    const char *report = report_of(fail_a_check);
    assert_contains(report, "\n  stack:\n    #0 ");
    assert_contains(functions_in(report), "fail_a_check run_in_child ");
    assert_lacks(report, "sc_check_failed");
}

static void print_on_abort(int signal_number)
{
    static sc_depot depot;
    static sc_registry threads;
    sc_printf(NULL, "signal %d in T%d\n", signal_number,
              (int)sc_thread_number(sc_registry_self(&threads)));
    sc_print_stack(NULL, &depot, sc_depot_capture(&depot, 0));
}

static void lock_backwards_with_an_abort_handler(void)
{
    sigaction(SIGABRT, &(struct sigaction){.sa_handler = print_on_abort}, NULL);
    lock_backwards();
}

Test(fatal_reports, are_whole_before_an_abort_handler_prints)
{
    const char *report = report_of(lock_backwards_with_an_abort_handler);
    assert_contains(report, "\n  fix: ");
    assert_contains(report, "\nsignal 6 in T0\n    #0 ");
    assert_contains(report, " in print_on_abort ");
}
