/* Enrolled mutexes, held mutexes and host handlers across fork. */
#include "fixture.h"

#include "mutex/state.h"
#include "support/failures.h"

#include <sancommon/process.h>

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(mutex_fork, .timeout = 120);

static atomic_bool stop;
static uint64_t twins[2];
static sc_lock_table second_table = SC_LOCK_TABLE(types);
static sc_mutex foreign = SC_MUTEX(&second_table, OUTER);

/* Each chain is a legal order. The hook can know only the first from the tables. */
static sc_mutex *const chains[][4] = {{&outer, &middle, &shards[0], &leaf},
                                      {&foreign, &middle, &nodes[1], &nodes[0]}};

static void lock_chain(sc_mutex *const *chain)
{
    for (size_t index = 0; index < 4; index++)
        sc_mutex_lock(chain[index]);
    if (twins[0]++ != twins[1]++)
        abort();
    for (size_t index = 4; index-- > 0;)
        sc_mutex_unlock(chain[index]);
}

static void *keep_locking(void *chain)
{
    while (!stop)
        lock_chain(chain);
    return NULL;
}

static void lock_both_chains(void)
{
    lock_chain(chains[0]);
    lock_chain(chains[1]);
}

static void enrol(sc_mutex *mutex)
{
    cr_assert_eq(sc_mutex_enrol_for_fork(mutex), SC_OK);
}

static void *keep_forking(void *unused)
{
    for (unsigned round = 0; round < 40; round++)
        if (!succeeded(run_in_child(lock_both_chains)))
            abort();
    return unused;
}

Test(mutex_fork, frees_enrolled_mutexes_in_the_child)
{
    sc_mutex *all[] = {&leaf, &nodes[0], &middle, &foreign, &shards[0], &outer, &nodes[1]};
    for (size_t index = 0; index < 7; index++)
        enrol(all[index]);
    pthread_t lockers[4];
    for (size_t index = 0; index < 4; index++)
        lockers[index] = start_thread(keep_locking, (void *)chains[index % 2]);
    pthread_t second_forking_thread = start_thread(keep_forking, NULL);
    keep_forking(NULL);
    join_thread(second_forking_thread);
    stop = true;
    for (size_t index = 0; index < 4; index++)
        join_thread(lockers[index]);
    cr_assert_gt(twins[0], 0);
}

static void lock_all_shards_in_turn(void)
{
    for (size_t index = 0; index < MULTI_COUNT; index++) {
        sc_mutex_lock(&shards[index]);
        sc_mutex_unlock(&shards[index]);
    }
}

Test(mutex_fork, enrols_more_mutexes_than_a_thread_may_hold)
{
    for (size_t index = MULTI_COUNT; index-- > 0;)
        enrol(&shards[index]);
    cr_assert(succeeded(run_in_child(lock_all_shards_in_turn)));
}

Test(mutex_fork, refuses_a_bad_enrolment)
{
    sc_assert_no_locks_held();
    fail_once(OS_MAP, 0);
    cr_assert_eq(sc_mutex_enrol_for_fork(&inner), SC_NO_MEMORY);
    enrol(&inner);
    cr_assert_eq(sc_mutex_enrol_for_fork(&inner), SC_ALREADY_EXISTS);
    cr_assert_eq(sc_mutex_enrol_for_fork(&(sc_mutex){0}), SC_INVALID_ARGUMENT);
    cr_assert_eq(sc_mutex_enrol_for_fork(NULL), SC_INVALID_ARGUMENT);
}

static void relock_outer(void)
{
    sc_mutex_unlock(&outer);
    lock_both_chains();
}

static void *wait_for_outer(void *unused)
{
    lock_chain(chains[0]);
    return unused;
}

Test(mutex_fork, leaves_held_locks_with_the_forking_thread)
{
    enrol(&outer);
    enrol(&middle);
    sc_mutex_lock(&outer);
    pthread_t waiter = start_thread(wait_for_outer, NULL);
    await_claim(&outer);
    cr_assert(succeeded(run_in_child(relock_outer)));
    relock_outer();
    join_thread(waiter);
}

static void *read_inner_until_stopped(void *reading)
{
    sc_mutex_read_lock(&inner);
    *(atomic_bool *)reading = true;
    while (!stop)
        usleep(100);
    sc_mutex_read_unlock(&inner);
    return NULL;
}

static void upgrade_inner(void)
{
    sc_mutex_read_unlock(&inner);
    sc_mutex_lock(&inner);
}

Test(mutex_fork, forgets_the_other_readers_of_a_held_mutex)
{
    atomic_bool reading = false;
    pthread_t reader = start_thread(read_inner_until_stopped, &reading);
    while (!reading)
        usleep(100);
    sc_mutex_read_lock(&inner);
    cr_assert(succeeded(run_in_child(upgrade_inner)));
    stop = true;
    join_thread(reader);
}

static void fork_holding_inner(void)
{
    sc_mutex_lock(&inner);
    if (fork() == 0)
        _exit(0);
}

Test(mutex_fork, reports_a_held_lock_that_orders_after_an_enrolled_one)
{
    enrol(&apart);
    cr_assert(succeeded(run_in_child(fork_holding_inner)));
    enrol(&outer);
    struct outcome child = run_in_child(fork_holding_inner);
    cr_assert_eq(child.signal, SIGABRT);
    assert_contains(child.errors, "fork takes the enrolled outer, which is before inner");
}

static void fork_holding_a_leaf(void)
{
    sc_mutex_lock(&leaf);
    if (fork() == 0)
        _exit(0);
}

Test(mutex_fork, reports_a_fork_under_the_leaf_of_another_table)
{
    cr_assert(succeeded(run_in_child(fork_holding_a_leaf)));
    enrol(&foreign);
    cr_assert(succeeded(run_in_child(fork_holding_inner)));
    struct outcome child = run_in_child(fork_holding_a_leaf);
    cr_assert_eq(child.signal, SIGABRT);
    assert_contains(child.errors, "unlock leaf before forking");
}

static void (*host_prepare)(void), (*host_resume)(void);

static void run_host_prepare(void)
{
    if (host_prepare)
        host_prepare();
}

static void run_host_resume(void)
{
    if (host_resume)
        host_resume();
}

/* Registered before the library's handlers, so these run between them. */
__attribute__((constructor(101))) static void register_host_handlers(void)
{
    pthread_atfork(run_host_prepare, run_host_resume, run_host_resume);
}

static void lock_outer(void)
{
    sc_mutex_lock(&outer);
}

static void read_outer(void)
{
    sc_mutex_read_lock(&outer);
}

static void upgrade_outer(void)
{
    sc_mutex_read_unlock(&outer);
    lock_both_chains();
}

Test(mutex_fork, lets_host_handlers_pass_through_enrolled_mutexes)
{
    enrol(&outer);
    enrol(&middle);
    host_prepare = lock_outer;
    host_resume = relock_outer;
    cr_assert(succeeded(run_in_child(lock_both_chains)));
    host_resume = NULL;
    cr_assert(succeeded(run_in_child(relock_outer)));
    cr_assert_not(sc_mutex_try_lock(&outer));
    relock_outer();
    host_prepare = read_outer;
    cr_assert(succeeded(run_in_child(upgrade_outer)));
    upgrade_outer();
}

static void lock_early(void)
{
    sc_mutex_lock(&early);
    sc_mutex_unlock(&early);
}

static void lock_inner(void)
{
    sc_mutex_lock(&inner);
    sc_mutex_unlock(&inner);
}

static void print_nothing(void)
{
    sc_printf(NULL, "%s", "");
}

static void (*handler_to_install)(void);

static void fork_with_handler(void)
{
    host_prepare = handler_to_install;
    if (fork() == 0)
        _exit(0);
}

static const char *errors_with_handler(void (*handler)(void))
{
    handler_to_install = handler;
    return run_in_child(fork_with_handler).errors;
}

Test(mutex_fork, checks_a_host_handler_against_the_enrolled_mutexes)
{
    enrol(&middle);
    cr_assert_str_empty(errors_with_handler(lock_inner));
    assert_contains(errors_with_handler(lock_early),
                    "wait for early under a fork closes a cycle with a fork under middle");
    cr_assert_str_empty(errors_with_handler(print_nothing));
    sc_report_begin();
    lock_early();
    sc_report_end();
    assert_contains(errors_with_handler(print_nothing), "wait for the report gate under a fork");
}

static void fork_inside_a_report(void)
{
    sc_report_begin();
    if (fork() == 0)
        _exit(0);
}

Test(mutex_fork, counts_a_fork_inside_a_report_as_taking_the_enrolled_mutexes)
{
    enrol(&middle);
    sc_mutex_lock(&outer);
    print_nothing();
    sc_mutex_unlock(&outer);
    cr_assert(succeeded(run_in_child(fork_inside_a_report)));
    sc_mutex_lock(&inner);
    print_nothing();
    sc_mutex_unlock(&inner);
    assert_contains(run_in_child(fork_inside_a_report).errors,
                    "wait for middle under the report gate");
}

static pid_t parent;

static void print_in_child(void)
{
    if (getpid() != parent)
        print_nothing();
}

Test(mutex_fork, lets_a_host_handler_print_in_the_child)
{
    enrol(&inner);
    sc_report_begin();
    lock_inner();
    sc_report_end();
    parent = getpid();
    host_resume = print_in_child;
    cr_assert(succeeded(run_in_child(lock_inner)));
}

Test(mutex_fork, has_explicit_hooks_that_nest)
{
    enrol(&middle);
    pthread_t locker = start_thread(keep_locking, (void *)chains[0]);
    enrol(&outer);
    for (unsigned round = 0; round < 20; round++) {
        sc_fork_before();
        pid_t child = round % 2 ? fork() : (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
        if (child == 0) {
            sc_fork_after_in_child();
            lock_chain(chains[0]);
            syscall(SYS_exit_group, 0);
        }
        sc_fork_after_in_parent();
        int status;
        cr_assert_eq(waitpid(child, &status, 0), child);
        cr_assert_eq(status, 0);
    }
    stop = true;
    join_thread(locker);
}

static void *fork_and_wait(void *unused)
{
    return succeeded(run_in_child(lock_both_chains)) ? &outer : unused;
}

Test(mutex_fork, lets_another_thread_fork_after_deeply_nested_hooks)
{
    for (unsigned level = 0; level < 100; level++)
        sc_fork_before();
    for (unsigned level = 0; level < 100; level++)
        sc_fork_after_in_parent();
    cr_assert_not_null(join_thread(start_thread(fork_and_wait, NULL)));
}

static void *write_once(void *mutex)
{
    sc_mutex_lock(mutex);
    sc_mutex_unlock(mutex);
    return NULL;
}

static void require_claim_to_end(void)
{
    sc_mutex_read_unlock(&outer);
    write_once(&outer);
    if (sci_mutex_state(&outer) != 0)
        abort();
}

/* A claimed mutex never takes the short path. */
Test(mutex_fork, ends_the_claim_of_a_waiter_that_was_left_behind)
{
    sc_mutex_read_lock(&outer);
    pthread_t writer = start_thread(write_once, &outer);
    await_claim(&outer);
    cr_assert(succeeded(run_in_child(require_claim_to_end)));
    sc_mutex_read_unlock(&outer);
    join_thread(writer);
}
