/* The retention limit, growth, running out of memory, and destruction. */
#include "fixtures.h"

#include "process/thread.h"
#include "support/child.h"
#include "support/failures.h"

#include <errno.h>

TestSuite(memory, .timeout = 120);

/* Maps the calling thread's own state, which is not the registry's. */
static size_t bytes_before_first_use(void)
{
    sci_thread_self();
    return sc_mapped_bytes();
}

Test(memory, levels_off_within_eight_megabytes)
{
    size_t before = bytes_before_first_use(), level = 0;
    unsigned count = sci_race_detector_is_present() ? 50000 : repeats(5000000);
    sc_thread_id last = SC_THREAD_NONE;
    for (unsigned i = 1; i <= count; i++) {
        last = live_and_join();
        if (i == 2 * SC_DEFAULT_MAX_ENDED)
            level = sc_mapped_bytes();
    }
    cr_assert_eq(sc_mapped_bytes(), level);
    cr_assert_leq(level - before, 8000000);
    cr_assert_eq(sc_thread_number(last), count - 1);
    sc_thread_counts counts = sc_registry_counts(&threads);
    cr_assert(counts.ended == SC_DEFAULT_MAX_ENDED && counts.dropped == count - counts.ended);
    sc_registry_destroy(&threads);
    cr_assert_eq(sc_mapped_bytes(), before);
}

Test(memory, keeps_every_live_thread_whatever_the_limit)
{
    threads.max_ended = 1;
    for (uint64_t i = 1; i <= 20000; i++)
        require(sc_registry_start(&threads, add_thread((sc_thread_spec){.user_id = i << 12}),
                                  FAKE_OS_ID + i) == SC_OK);
    cr_assert_eq(sc_registry_counts(&threads).running, 20000);
    require_consistent();
}

Test(memory, drops_joined_and_detached_threads_before_joinable_ones)
{
    threads.max_ended = 3;
    sc_thread_id joinable = add_running(FAKE_OS_ID), detached = add_running(FAKE_OS_ID + 1);
    assert_ok(sc_registry_finish(&threads, joinable));
    assert_ok(sc_registry_detach(&threads, detached));
    assert_ok(sc_registry_finish(&threads, detached));
    for (unsigned i = 0; i < 100; i++)
        live_and_join();
    assert_status(sc_registry_get(&threads, detached, NULL), SC_STALE_THREAD);
    assert_ok(sc_registry_join(&threads, joinable));
}

Test(memory, stays_bounded_if_no_join_is_reported)
{
    threads.max_ended = 3;
    sc_thread_id last = SC_THREAD_NONE;
    for (unsigned i = 0; i < 100; i++)
        assert_ok(sc_registry_finish(&threads, last = add_running(FAKE_OS_ID)));
    cr_assert_eq(sc_registry_counts(&threads).ended, 3);
    cr_assert_eq(info_of(last).index, 0);
}

Test(memory, survives_the_failure_of_each_mapping_in_turn)
{
    size_t before = bytes_before_first_use();
    for (unsigned successes = 0;; successes++) {
        fail_once(OS_MAP, successes);
        unsigned refusals = 0;
        for (uint64_t user_id = 1; user_id <= 300; user_id++) {
            sc_status status =
                sc_registry_add(&threads, &(sc_thread_spec){.user_id = user_id}, NULL);
            require(status == SC_OK || status == SC_NO_MEMORY);
            refusals += status != SC_OK;
        }
        cr_assert_eq(refusals, stop_failing(OS_MAP));
        cr_assert_eq(sc_registry_counts(&threads).created, 300 - refusals);
        require_consistent();
        sc_registry_destroy(&threads);
        cr_assert_eq(sc_mapped_bytes(), before);
        if (!refusals)
            break;
    }
}

static void *pass_back(void *result)
{
    return result;
}

Test(memory, adopts_and_creates_nothing_without_memory)
{
    pthread_t thread;
    fail_from(OS_MAP, 0);
    cr_assert_eq(sc_registry_self(&threads), SC_THREAD_NONE);
    assert_status(sc_registry_freeze(&threads), SC_NO_MEMORY);
    cr_assert_eq(
        sc_registry_create_thread(&threads, NULL, pthread_create, &thread, NULL, pass_back, NULL),
        EAGAIN);
    stop_failing(OS_MAP);
    cr_assert_eq(sc_thread_number(sc_registry_self(&threads)), 0);
}

Test(memory, still_runs_a_thread_that_it_has_no_memory_to_follow)
{
    void *result;
    sc_registry_self(&threads);
    fail_from(OS_MAP, 0);
    pthread_join(create_wrapped(pass_back, &threads), &result);
    cr_assert_eq(result, &threads);
    cr_assert_eq(sc_registry_counts(&threads).ended, 1);
}

Test(memory, may_be_destroyed_while_its_threads_start_and_exit)
{
    for (unsigned round = 0; round < 100; round++) {
        pthread_t racers[3];
        for (size_t i = 0; i < 3; i++)
            racers[i] = create_wrapped(pass_back, NULL);
        sc_registry_destroy(&threads);
        for (size_t i = 0; i < 3; i++)
            pthread_join(racers[i], NULL);
        cr_assert_eq(sc_thread_number(sc_registry_self(&threads)), 0);
    }
}
