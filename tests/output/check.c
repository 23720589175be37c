/* SC_CHECK and its handler. */
#include "support/child.h"

#include <sancommon/check.h>

#include <criterion/criterion.h>
#include <float.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>

TestSuite(check, .timeout = 120);

static unsigned which;

static void fail_a_check(void)
{
    int16_t negative = -5;
    size_t size = 255;
    if (which == 0)
        SC_CHECK(size == 0);
    if (which == 1)
        SC_CHECK_GE(negative, 0);
    if (which == 2)
        SC_CHECK_LT(size++, 16);
    if (which == 3)
        SC_CHECK_EQ((char *)0x10, NULL);
    if (which == 4)
        SC_CHECK_GT(0.25f, 0.5f);
    if (which == 5)
        SC_CHECK_GT(-DBL_MAX, DBL_MIN);
}

Test(check, shows_the_condition_and_its_operands)
{
    const char *const expected[][2] = {{"check: size == 0\n", "check.c:"},
                                       {"negative >= 0", "left:  -5\n  right: 0\n"},
                                       {"size++ < 16", "left:  255 (0xff)\n  right: 16 (0x10)\n"},
                                       {"== NULL", "left:  0x10\n  right: 0x0\n"},
                                       {"0.25f > 0.5f", "left:  0.25000"},
                                       {"858368.00000000000000000 (0xffefffffffffffff)\n",
                                        "right: 0.00000000000000000 (0x10000000000000)\n"}};
    for (which = 0; which < 6; which++) {
        struct outcome child = run_in_child(fail_a_check);
        cr_assert_eq(child.signal, SIGABRT);
        assert_contains(child.errors, expected[which][0]);
        assert_contains(child.errors, expected[which][1]);
    }
}

Test(check, stays_silent_and_evaluates_once_when_it_holds)
{
    unsigned count = 0;
    SC_CHECK(++count == 1);
    SC_CHECK_LE(++count, 2);
    SC_CHECK_NE(&count, NULL);
    cr_assert_eq(count, 2);
}

static void print_operands(const sc_check_failure *failure)
{
    fprintf(stderr, "%s, %s", failure->left, failure->right);
}

Test(check, aborts_when_a_handler_returns)
{
    cr_assert_null(sc_set_check_handler(print_operands));
    which = 1;
    struct outcome child = run_in_child(fail_a_check);
    cr_assert_eq(child.signal, SIGABRT);
    cr_assert_str_eq(child.errors, "-5, 0");
}

static void fail_in_handler(const sc_check_failure *failure)
{
    fputs("in the handler\n", stderr);
    SC_CHECK(failure == NULL);
}

Test(check, reports_a_failure_inside_the_handler_and_aborts)
{
    sc_set_check_handler(fail_in_handler);
    struct outcome child = run_in_child(fail_a_check);
    cr_assert_eq(child.signal, SIGABRT);
    cr_assert_eq(count_of(child.errors, "in the handler"), 1);
    assert_contains(child.errors, "check: failure == NULL");
}

static jmp_buf after_failure;
static unsigned failures;

static void leave_handler(const sc_check_failure *failure)
{
    (void)failure;
    failures++;
    longjmp(after_failure, 1);
}

__attribute__((noinline)) static void fail_at_depth(unsigned depth)
{
    volatile char frame[200] = {0};
    if (depth > 0)
        fail_at_depth(depth - 1);
    SC_CHECK(frame[0]);
}

Test(check, calls_a_handler_again_after_it_has_left_by_longjmp)
{
    sc_set_check_handler(leave_handler);
    setjmp(after_failure);
    if (failures < 5)
        fail_at_depth(failures * failures * 3);
    cr_assert_eq(failures, 5);
}
