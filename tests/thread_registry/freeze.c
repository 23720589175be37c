/* The freeze delays other threads' changes, and nothing else. */
#include "fixtures.h"

#include "support/child.h"

#include <sancommon/mutex.h>
#include <sancommon/writer.h>

#include <signal.h>

TestSuite(freeze, .timeout = 120);

enum { LONG_ENOUGH_TO_FINISH_US = 30000 };

static atomic_bool is_ready, may_go, is_done;

static void *add_one(void *unused)
{
    add_thread((sc_thread_spec){0});
    is_done = true;
    return unused;
}

Test(freeze, delays_other_threads_changes_until_the_last_thaw)
{
    assert_ok(sc_registry_freeze(&threads));
    assert_ok(sc_registry_freeze(&threads));
    pthread_t thread = create_plain(add_one, NULL);
    live_and_join();
    assert_ok(sc_registry_thaw(&threads));
    usleep(LONG_ENOUGH_TO_FINISH_US);
    cr_assert_not(is_done);
    assert_ok(sc_registry_thaw(&threads));
    pthread_join(thread, NULL);
    cr_assert_eq(sc_registry_counts(&threads).total, 2);
    assert_status(sc_registry_thaw(&threads), SC_NOT_FROZEN);
}

static void *query_and_end(void *unused)
{
    is_ready = true;
    wait_until_set(&may_go);
    require(info_of(sc_registry_self(&threads)).state == SC_THREAD_RUNNING);
    require_consistent();
    require(sc_registry_thaw(&threads) == SC_NOT_FROZEN);
    sc_registry other = {0};
    require(sc_registry_add(&other, NULL, NULL) == SC_OK);
    sc_registry_destroy(&other);
    is_done = true;
    return unused;
}

Test(freeze, answers_queries_and_keeps_running_threads_alive)
{
    pthread_t thread = create_wrapped(query_and_end, NULL);
    wait_until_set(&is_ready);
    assert_ok(sc_registry_freeze(&threads));
    may_go = true;
    wait_until_set(&is_done);
    usleep(LONG_ENOUGH_TO_FINISH_US);
    cr_assert_eq(sc_registry_counts(&threads).running, 2);
    cr_assert_neq(pthread_tryjoin_np(thread, NULL), 0);
    assert_ok(sc_registry_thaw(&threads));
    pthread_join(thread, NULL);
    cr_assert_eq(sc_registry_counts(&threads).running, 1);
}

static void *do_nothing(void *unused)
{
    return unused;
}

Test(freeze, ends_when_the_registry_is_destroyed)
{
    assert_ok(sc_registry_freeze(&threads));
    pthread_t thread = create_wrapped(do_nothing, NULL);
    sc_registry_destroy(&threads);
    cr_assert_eq(pthread_join(thread, NULL), 0);
    cr_assert_eq(sc_registry_counts(&threads).total, 0);
}

static void *freeze_and_end(void *unused)
{
    require(sc_registry_freeze(&threads) == SC_OK);
    return unused;
}

Test(freeze, ends_with_the_thread_that_held_it)
{
    pthread_join(create_plain(freeze_and_end, NULL), NULL);
    live_and_join();
    assert_ok(sc_registry_freeze(&threads));
    assert_ok(sc_registry_thaw(&threads));
    assert_status(sc_registry_thaw(&threads), SC_NOT_FROZEN);
}

static void *freeze_until_told(void *unused)
{
    require(sc_registry_freeze(&threads) == SC_OK);
    is_ready = true;
    wait_until_set(&may_go);
    require(sc_registry_thaw(&threads) == SC_OK);
    return unused;
}

static int create_and_wait_for_freeze(pthread_t *thread, const pthread_attr_t *attributes,
                                      void *(*routine)(void *), void *argument)
{
    int error = pthread_create(thread, attributes, routine, argument);
    wait_until_set(&is_ready);
    return error;
}

Test(freeze, does_not_hold_up_the_creator_of_the_thread_that_froze)
{
    pthread_t thread;
    cr_assert_eq(sc_registry_create_thread(&threads, NULL, create_and_wait_for_freeze, &thread,
                                           NULL, freeze_until_told, NULL),
                 0);
    may_go = true;
    pthread_join(thread, NULL);
}

static void *add_one_within_a_report(void *unused)
{
    sc_report_begin();
    is_ready = true;
    add_one(unused);
    sc_report_end();
    return unused;
}

Test(freeze, lets_its_holder_print_while_it_delays_a_thread_that_is_in_a_report)
{
    assert_ok(sc_registry_freeze(&threads));
    pthread_t thread = create_plain(add_one_within_a_report, NULL);
    wait_until_set(&is_ready);
    char text[16];
    sc_writer writer = sc_writer_to_buffer(text, sizeof text);
    sc_report_begin();
    assert_ok(sc_printf(&writer, "leak"));
    sc_report_end();
    cr_assert_not(is_done);
    assert_ok(sc_registry_thaw(&threads));
    pthread_join(thread, NULL);
    assert_ok(sc_printf(&writer, "s"));
    cr_assert_str_eq(text, "leaks");
}

static const sc_lock_type types[] = {{.name = "heap"}};
static sc_lock_table table = SC_LOCK_TABLE(types);
static sc_mutex heap = SC_MUTEX(&table, 0);

static void lock_during_a_freeze(void)
{
    require(sc_registry_freeze(&threads) == SC_OK);
    sc_mutex_lock(&heap);
    sc_mutex_unlock(&heap);
    require(sc_registry_thaw(&threads) == SC_OK);
    live_and_join();
}

static void also_change_under_the_lock(void)
{
    lock_during_a_freeze();
    sc_mutex_lock(&heap);
    live_and_join();
    sc_mutex_unlock(&heap);
}

Test(freeze, is_known_to_the_lock_checker)
{
    struct outcome child = run_in_child(also_change_under_the_lock);
    cr_assert_eq(child.signal, SIGABRT);
    assert_contains(child.errors, "heap");
    assert_contains(child.errors, "freeze");
    child = run_in_child(lock_during_a_freeze);
    cr_assert(succeeded(child), "%s", child.errors);
}
