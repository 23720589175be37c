/* Who gets past the report gate while another thread holds it. */
#include "platform/os.h"
#include "support/child.h"

#include <sancommon/check.h>
#include <sancommon/once.h>
#include <sancommon/writer.h>

#include <criterion/criterion.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

TestSuite(gate, .timeout = 120);

static atomic_bool is_reporting;

static void *report_for_ever(void *unused)
{
    sc_report_begin();
    is_reporting = true;
    while (is_reporting)
        pause();
    return unused;
}

static void jam_the_gate(void)
{
    pthread_t reporter;
    pthread_create(&reporter, NULL, report_for_ever, NULL);
    pthread_detach(reporter);
    while (!is_reporting)
        usleep(100);
}

Test(gate, is_not_taken_for_a_private_buffer)
{
    char text[8];
    sc_writer own = sc_writer_to_buffer(text, sizeof text);
    jam_the_gate();
    cr_assert_eq(sc_printf(&own, "%d", 12), SC_OK);
    cr_assert_str_eq(text, "12");
}

/* Were each line to wait two seconds, the child's alarm would end it. */
static void print_many_lines(void)
{
    for (unsigned line = 0; line < 100; line++)
        sc_printf(NULL, "line\n");
}

static void print_in_check_handler(const sc_check_failure *failure)
{
    (void)failure;
    print_many_lines();
}

static void fail_a_check_at_a_jammed_gate(void)
{
    jam_the_gate();
    sc_set_check_handler(print_in_check_handler);
    SC_CHECK(!is_reporting);
}

static void report_fatally_at_a_jammed_gate(void)
{
    jam_the_gate();
    sc_report_begin_fatal();
    sc_report_begin();
    sc_report_end();
    print_many_lines();
    sc_report_end();
}

static void print_in_crash_handler(int number)
{
    (void)number;
    print_many_lines();
}

static void crash_at_a_jammed_gate(void)
{
    jam_the_gate();
    signal(SIGABRT, print_in_crash_handler);
    raise(SIGABRT);
}

static void assert_gets_through(void (*report)(void))
{
    cr_assert_eq(count_of(run_in_child(report).errors, "line\n"), 100);
}

Test(gate, lets_a_check_handler_through_when_its_owner_never_returns)
{
    assert_gets_through(fail_a_check_at_a_jammed_gate);
}

Test(gate, lets_a_fatal_report_through_when_its_owner_never_returns)
{
    assert_gets_through(report_fatally_at_a_jammed_gate);
}

Test(gate, lets_the_handler_of_a_crash_through_when_its_owner_never_returns)
{
    assert_gets_through(crash_at_a_jammed_gate);
}

static void crash_into_a_one_shot_handler_that_blocks_everything(void)
{
    jam_the_gate();
    struct sigaction action = {.sa_handler = print_in_crash_handler, .sa_flags = SA_RESETHAND};
    sigfillset(&action.sa_mask);
    sigaction(SIGBUS, &action, NULL);
    raise(SIGBUS);
}

Test(gate, lets_a_crash_handler_through_that_blocks_every_signal)
{
    assert_gets_through(crash_into_a_one_shot_handler_that_blocks_everything);
}

static void *print_with_signals_blocked(void *unused)
{
    static char signal_stack[1 << 16];
    stack_t earlier;
    sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, &earlier);
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    sc_printf(NULL, "worker");
    sigaltstack(&earlier, NULL);
    return unused;
}

static void keep_a_worker_waiting(void)
{
    /* One handler would have another stack, and one another mask. */
    struct sigaction action = {.sa_handler = print_in_crash_handler, .sa_flags = SA_ONSTACK};
    sigfillset(&action.sa_mask);
    sigaction(SIGSEGV, &action, NULL);
    if (!sci_race_detector_is_present()) /* It has every handler block every signal. */
        signal(SIGFPE, print_in_crash_handler);
    sc_report_begin();
    pthread_t worker;
    pthread_create(&worker, NULL, print_with_signals_blocked, NULL);
    usleep(2300000);
    sc_printf(NULL, "report, ");
    sc_report_end();
    pthread_join(worker, NULL);
}

Test(gate, does_not_take_a_thread_that_blocks_every_signal_to_be_crashing)
{
    cr_assert_str_eq(run_in_child(keep_a_worker_waiting).errors, "report, worker");
}

static sc_once_flag flag;
static atomic_bool is_initializing;

static void print_once_reporting(void *unused)
{
    (void)unused;
    is_initializing = true;
    while (!is_reporting)
        usleep(100);
    sc_report_begin();
    sc_printf(NULL, "initializer, ");
    sc_report_end();
}

static void *initialize_then_print(void *unused)
{
    sc_once(&flag, print_once_reporting, NULL);
    sc_printf(NULL, "later");
    return unused;
}

static void wait_for_an_initializer_that_prints(void)
{
    pthread_t initializer;
    pthread_create(&initializer, NULL, initialize_then_print, NULL);
    while (!is_initializing)
        usleep(100);
    sc_report_begin();
    is_reporting = true;
    sc_once(&flag, print_once_reporting, NULL);
    usleep(20000);
    sc_printf(NULL, "report, ");
    sc_report_end();
    pthread_join(initializer, NULL);
}

Test(gate, lets_a_thread_through_only_while_its_owner_waits_for_that_thread)
{
    cr_assert_str_eq(run_in_child(wait_for_an_initializer_that_prints).errors,
                     "initializer, report, later");
}
