/* The library that the tests link has its assertions on. */
#include "base/digits.h"
#include "support/child.h"

#include <criterion/criterion.h>
#include <signal.h>

TestSuite(assertions, .timeout = 120);

static void spell_most_digits(void)
{
    sci_spell_real(&(struct sci_real_digits){0}, 0, SCI_MAX_FRACTION_DIGITS);
}

static void spell_too_many_digits(void)
{
    sci_spell_real(&(struct sci_real_digits){0}, 0, SCI_MAX_FRACTION_DIGITS + 1);
}

Test(assertions, stop_a_call_that_breaks_a_precondition)
{
    cr_assert(succeeded(run_in_child(spell_most_digits)));
    struct outcome child = run_in_child(spell_too_many_digits);
    cr_assert_eq(child.signal, SIGABRT);
    assert_contains(child.errors, "fraction_digits <= SCI_MAX_FRACTION_DIGITS\n");
}
