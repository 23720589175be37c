/* A forked child can use the registry, whatever other threads were doing. */
#include "fixtures.h"

#include "platform/os.h"
#include "support/child.h"

#include <sancommon/stackdepot.h>

#include <sys/wait.h>

TestSuite(fork, .timeout = 120);

static atomic_bool is_ready, must_stop;
static sc_thread_id forking_thread;

static void *idle_until_stopped(void *unused)
{
    wait_until_set(&must_stop);
    return unused;
}

static void require_only_forking_thread_running(void)
{
    require(sc_registry_counts(&threads).running == 1);
    require(sc_registry_self(&threads) == forking_thread);
    require(sc_registry_find_os_id(&threads, (uint64_t)getpid()) == forking_thread);
    live_and_join();
    require_consistent();
}

static void assert_child_passes(void (*body)(void))
{
    struct outcome child = run_in_child(body);
    cr_assert(succeeded(child), "%s", child.errors);
}

static void stop_and_join(pthread_t *others, size_t count)
{
    must_stop = true;
    for (size_t i = 0; i < count; i++)
        pthread_join(others[i], NULL);
}

static void create_a_thread_and_destroy(void)
{
    require_only_forking_thread_running();
    require(sc_registry_counts(&threads).ended == 8 + 1);
    must_stop = true;
    /* ThreadSanitizer allows no new thread in the child of a threaded process. */
    if (!sci_race_detector_is_present())
        pthread_join(create_wrapped(idle_until_stopped, NULL), NULL);
    require(sc_registry_counts(&threads).running == 1);
    sc_registry_destroy(&threads);
}

Test(fork, leaves_only_the_forking_thread_running)
{
    pthread_t others[8];
    forking_thread = sc_registry_self(&threads);
    /* Some of these may not have started yet. */
    for (size_t i = 0; i < 8; i++)
        others[i] = create_wrapped(idle_until_stopped, NULL);
    assert_child_passes(create_a_thread_and_destroy);
    cr_assert_eq(sc_registry_counts(&threads).ended, 0);
    stop_and_join(others, 8);
}

static sc_thread_id fiber, not_started;

static void use_what_is_only_memory(void)
{
    require(sc_registry_finish(&threads, fiber) == SC_OK);
    require(sc_registry_start(&threads, not_started, own_os_id()) == SC_OK);
}

Test(fork, keeps_fibers_and_threads_that_the_child_may_start)
{
    fiber = add_thread((sc_thread_spec){.kind = SC_THREAD_FIBER});
    assert_ok(sc_registry_start(&threads, fiber, 0));
    not_started = add_thread((sc_thread_spec){0});
    assert_child_passes(use_what_is_only_memory);
}

static void store_a_stack_and_a_thread(void)
{
    static sc_depot depot;
    uintptr_t pcs[] = {1, (uintptr_t)sc_thread_number(live_and_join()) % 1000};
    require(sc_depot_put(&depot, pcs, 2) != SC_STACK_NONE);
}

static void *churn_until_stopped(void *unused)
{
    while (!must_stop)
        store_a_stack_and_a_thread();
    return unused;
}

Test(fork, gives_a_thousand_children_a_whole_registry)
{
    pthread_t others[4];
    threads.max_ended = 100;
    forking_thread = sc_registry_self(&threads);
    for (size_t i = 0; i < 4; i++)
        others[i] = create_wrapped(churn_until_stopped, NULL);
    for (unsigned round = 0; round < (sci_race_detector_is_present() ? 50 : repeats(1000));
         round++) {
        int status = -1;
        pid_t child = fork();
        if (child == 0) {
            store_a_stack_and_a_thread();
            require_only_forking_thread_running();
            _exit(0);
        }
        waitpid(child, &status, 0);
        cr_assert_eq(status, 0);
    }
    stop_and_join(others, 4);
}

static void *freeze_until_stopped(void *unused)
{
    sc_registry_freeze(&threads);
    is_ready = true;
    wait_until_set(&must_stop);
    sc_registry_thaw(&threads);
    return unused;
}

Test(fork, lifts_the_freeze_of_a_thread_that_was_left_behind)
{
    forking_thread = sc_registry_self(&threads);
    pthread_t freezer = create_wrapped(freeze_until_stopped, NULL);
    wait_until_set(&is_ready);
    assert_child_passes(require_only_forking_thread_running);
    stop_and_join(&freezer, 1);
}

static void thaw_once(void)
{
    require(sc_registry_thaw(&threads) == SC_OK);
    require(sc_registry_thaw(&threads) == SC_NOT_FROZEN);
}

Test(fork, leaves_the_forking_thread_its_own_freeze)
{
    assert_ok(sc_registry_freeze(&threads));
    assert_child_passes(thaw_once);
}

/* A host's handlers that were registered before ours run between our hooks. */
Test(fork, lets_the_forking_thread_through_between_the_hooks)
{
    forking_thread = sc_registry_self(&threads);
    pthread_t freezer = create_wrapped(freeze_until_stopped, NULL);
    wait_until_set(&is_ready);
    sc_fork_before();
    live_and_join();
    assert_status(sc_registry_freeze(&threads), SC_REENTERED);
    /* The hooks nest, so those that fork runs leave ours in force. */
    assert_child_passes(require_only_forking_thread_running);
    sc_fork_after_in_parent();
    stop_and_join(&freezer, 1);
}

/* OpenBLAS, for one, joins its threads in a fork handler. */
Test(fork, lets_other_threads_start_and_end_between_the_hooks)
{
    must_stop = true;
    sc_fork_before();
    pthread_join(create_wrapped(idle_until_stopped, NULL), NULL);
    sc_fork_after_in_parent();
    cr_assert_eq(sc_registry_counts(&threads).ended, 1);
}
