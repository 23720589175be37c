/* The ordered copy that reports print from. */
#include "fixtures.h"

#include "support/failures.h"
#include "thread_registry/snapshot.h"

TestSuite(snapshot, .timeout = 120);

Test(snapshot, lists_threads_oldest_first_though_slots_are_reused)
{
    threads.max_ended = 5000;
    sc_thread_id oldest = add_running(FAKE_OS_ID), dropped = live_and_join();
    for (unsigned i = 0; i < 12344; i++)
        live_and_join();
    struct sci_thread_snapshot snapshot;
    assert_ok(sci_thread_snapshot_take(&snapshot, &threads));
    cr_assert(snapshot.count == 5001 && snapshot.dropped == 7345);
    for (size_t i = 1; i < snapshot.count; i++)
        require(sc_thread_number(snapshot.threads[i]->id) == (int64_t)(7345 + i));
    cr_assert_eq(sci_thread_snapshot_find(&snapshot, oldest), snapshot.threads[0]);
    cr_assert_null(sci_thread_snapshot_find(&snapshot, dropped));
    cr_assert_null(sci_thread_snapshot_find(&snapshot, UINT64_MAX));
    sci_thread_snapshot_release(&snapshot);
}

Test(snapshot, is_empty_for_an_unused_registry_or_without_memory)
{
    struct sci_thread_snapshot snapshot;
    assert_ok(sci_thread_snapshot_take(&snapshot, &threads));
    cr_assert_eq(snapshot.count, 0);
    live_and_join();
    fail_once(OS_MAP, 0);
    assert_status(sci_thread_snapshot_take(&snapshot, &threads), SC_NO_MEMORY);
    cr_assert_eq(snapshot.count, 0);
    sci_thread_snapshot_release(&snapshot);
}

static atomic_bool must_stop;

static void *churn_until_stopped(void *unused)
{
    while (!must_stop)
        live_and_join();
    return unused;
}

Test(snapshot, accounts_for_every_thread_while_others_come_and_go)
{
    threads.max_ended = 200;
    live_and_join();
    pthread_t thread = create_plain(churn_until_stopped, NULL);
    for (unsigned round = 0; round < 2000; round++) {
        struct sci_thread_snapshot snapshot;
        require(sci_thread_snapshot_take(&snapshot, &threads) == SC_OK);
        require(sc_thread_number(snapshot.threads[snapshot.count - 1]->id) + 1 ==
                (int64_t)(snapshot.count + snapshot.dropped));
        sci_thread_snapshot_release(&snapshot);
    }
    must_stop = true;
    cr_assert_eq(pthread_join(thread, NULL), 0);
}
