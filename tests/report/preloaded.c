/* examples/thread_history, preloaded into tests/report/programs/thread_tree.c. */
#include "printed.h"

#include <string.h>

#define PRELOAD "LD_PRELOAD=" PROGRAMS "thread_history.so "
#define THREAD_TREE PRELOAD "$EMULATOR " PROGRAMS "thread_tree "

TestSuite(preloaded_history, .timeout = 120);

static struct outcome run_case(const char *name)
{
    struct outcome run = run_command(THREAD_TREE "%s", name);
    cr_assert_eq(run.exit_code, 7, "%s", run.errors);
    return run;
}

/* Returns the text less every "/1234", since OS ids change from run to run. */
static const char *without_os_ids(const char *text)
{
    char *end = printed;
    while (*text) {
        size_t digits = *text == '/' ? strspn(text + 1, "0123456789") : 0;
        if (digits)
            text += 1 + digits;
        else
            *end++ = *text++;
    }
    *end = '\0';
    return printed;
}

Test(preloaded_history, shows_parents_names_and_each_stack_once)
{
    struct outcome run = run_command(THREAD_TREE);
    cr_assert(succeeded(run));
    cr_assert_str_eq(run.output, "pool done\n");
    const char *text = without_os_ids(run.errors);
    assert_contains(text, "Thread T0 (thread_tree) was created by T-1\n    <empty stack>\n\n"
                          "Thread T1 (worker) was created by T0 (thread_tree) [joined]\n"
                          "Thread T2 (worker) was created by T0 (thread_tree) [joined]\n"
                          "Thread T3 (worker) was created by T0 (thread_tree) [joined]\n    #0 ");
    assert_contains(text, "\n\nThread T4 (helper) was created by T2 (worker) [joined]\n    #0 ");
    cr_assert_str_eq(functions_in(text), "run_pool main run_helper work ");
}

Test(preloaded_history, can_be_json)
{
    const char *text = run_command("THREAD_HISTORY_OPTIONS=json=1 " THREAD_TREE).errors;
    cr_assert(is_json(text), "%s", text);
    cr_assert_eq(count_of(text, "\"number\""), 5);
}

Test(preloaded_history, names_a_thread_that_is_still_running)
{
    assert_contains(without_os_ids(run_case("running").errors),
                    "Thread T1 (idle\\x0aforged) was created by T0 (thread_tree)\n");
}

Test(preloaded_history, follows_c11_threads_and_keeps_their_results)
{
    struct outcome run = run_case("c11");
    cr_assert_str_eq(run.output, "-42\n");
    assert_contains(run.errors, "[joined]\n");
    cr_assert_str_eq(functions_in(run.errors), "run_c11_thread main ");
}

Test(preloaded_history, lists_a_thread_that_libc_made_with_no_parent)
{
    assert_contains(without_os_ids(run_case("timer").errors),
                    "Thread T1 (thread_tree) was created by T-1\n");
}

Test(preloaded_history, leaves_out_a_creation_that_failed)
{
    struct outcome run = run_case("refused");
    cr_assert_str_eq(run.output, "refused\n");
    cr_assert_eq(count_of(run.errors, "was created by"), 1);
}

Test(preloaded_history, outlasts_a_closed_stderr)
{
    assert_contains(run_case("close").errors, "Thread T0/");
    struct outcome piped = run_command(THREAD_TREE "child_closes 2>&1 | cat");
    cr_assert_eq(count_of(piped.output, "Thread T0/"), 2, "%s", piped.output);
}

Test(preloaded_history, reports_when_the_last_thread_ends_the_process)
{
    struct outcome run = run_command(THREAD_TREE "main_exits");
    cr_assert(succeeded(run));
    cr_assert_eq(count_of(run.errors, "was created by"), 2, "%s", run.errors);
    assert_contains(run.errors, "(helper)");
}

Test(preloaded_history, gives_a_forked_child_its_own_report)
{
    const char *text = without_os_ids(run_case("fork").errors);
    cr_assert_eq(count_of(text, "== Thread history of thread_tree"), 2);
    cr_assert_eq(count_of(text, "(forked with 2 on record"), 1);
    cr_assert_eq(count_of(text, "Thread T2 (helper)"), 1);
    cr_assert_eq(count_of(text, "[finished]"), 1);
}

/* The daemon lives until `cat` ends, and `cat` ends once every writer of its pipe has let go. */
Test(preloaded_history, does_not_hold_a_pipe_open_in_a_daemon)
{
    struct outcome run = run_command(
        "d=$(mktemp -d) && mkfifo $d/in && { " THREAD_TREE "daemon 2>&1 <$d/in >$d/log | "
        "timeout 30 cat 3>$d/in; echo status $?; cat $d/log; rm -r $d; }");
    assert_contains(run.output, "status 0\n");
    cr_assert_eq(count_of(run.output, "Thread history"), 1);
}

Test(preloaded_history, keeps_the_status_of_a_shell_whose_stderr_is_closed)
{
    struct outcome run = run_command(PRELOAD "sh -c 'echo out; exit 3' 2>&-");
    cr_assert_eq(run.exit_code, 3);
    cr_assert_str_eq(run.output, "out\n");
}
