/* The callback of a stopped world can use a registry, whatever the stopped threads were doing. */
#include "printed.h"

#include <sancommon/thread_wrapper.h>
#include <sancommon/world.h>

#include <stdatomic.h>
#include <unistd.h>

TestSuite(stopped_world, .timeout = 120);

static sc_depot depot;
static sc_registry threads = {.max_ended = 20};
static atomic_bool must_stop;
static unsigned whole_count;

static bool run_fiber(void)
{
    sc_thread_id id;
    return sc_registry_add(&threads, &(sc_thread_spec){.kind = SC_THREAD_FIBER}, &id) == SC_OK &&
           sc_registry_start(&threads, id, 0) == SC_OK && sc_registry_finish(&threads, id) == SC_OK;
}

static void *change_and_freeze(void *unused)
{
    while (!must_stop) {
        run_fiber();
        sc_registry_freeze(&threads);
        run_fiber();
        sc_registry_thaw(&threads);
    }
    return unused;
}

static void use_registry(void *unused, const sc_world *world)
{
    (void)unused, (void)world;
    bool has_changed = sc_registry_self(&threads) != SC_THREAD_NONE && run_fiber();
    sc_thread_counts counts = sc_registry_counts(&threads);
    whole_count += has_changed &&
                   sc_print_thread_history(fresh_writer(NULL), &threads, &depot) == SC_OK &&
                   count_of(printed, "was created by") == counts.total - counts.dropped;
}

Test(stopped_world, lets_its_callback_query_change_and_print_a_busy_registry)
{
    enum { ROUNDS = 30 };
    pthread_t others[2];
    for (size_t i = 0; i < 2; i++)
        cr_assert_eq(sc_registry_create_thread(&threads, NULL, pthread_create, &others[i], NULL,
                                               change_and_freeze, NULL),
                     0);
    for (unsigned round = 0; round < ROUNDS; round++) {
        usleep(200);
        cr_assert_eq(sc_stop_world(NULL, use_registry, NULL), SC_OK);
    }
    must_stop = true;
    for (size_t i = 0; i < 2; i++)
        pthread_join(others[i], NULL);
    cr_assert_eq(whole_count, ROUNDS);
}
