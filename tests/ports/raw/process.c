/* What PLATFORM=linux-raw does in place of libc. */
#include "platform/os.h"
#include "support/child.h"

#include <criterion/criterion.h>
#include <signal.h>
#include <unistd.h>

TestSuite(process, .timeout = 120);

static void note_abort(int signal)
{
    (void)signal;
    sci_os_write(SCI_STDERR, "handled", strlen("handled"));
}

static void abort_with_signal_handled_and_blocked(void)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    signal(SIGABRT, note_abort);
    sci_os_abort();
}

Test(process, aborts_after_one_call_of_the_programs_handler)
{
    struct outcome child = run_in_child(abort_with_signal_handled_and_blocked);
    cr_assert_eq(child.signal, SIGABRT);
    cr_assert_str_eq(child.errors, "handled");
}

Test(process, finds_whole_names_in_the_first_environment)
{
    cr_assert_str_eq(sci_os_environment("PATH"), getenv("PATH"));
    cr_assert_str_eq(sci_os_environment("FEWER_REPEATS"), "1");
    cr_assert_null(sci_os_environment("FEWER_REPEAT"));
    cr_assert_null(sci_os_environment("FEWER_REPEATS_"));
    cr_assert_null(sci_os_environment("REPEATS"));
}
