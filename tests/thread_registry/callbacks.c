/* Payloads and the callbacks that mark their life. */
#include "fixtures.h"

TestSuite(callbacks, .timeout = 120);

static char trace[64];

static void trace_event(void *context, sc_thread_event event, sc_thread_id id, void *payload)
{
    require(context == trace && (uintptr_t)payload % 16 == 0);
    if (event == SC_ON_ADD) {
        require(*(sc_thread_id *)payload == 0);
        *(sc_thread_id *)payload = id;
    }
    require(*(sc_thread_id *)payload == id);
    char *end = trace + strlen(trace);
    end[0] = "asfjdr"[event];
    end[1] = (char)('0' + sc_thread_number(id));
}

Test(callbacks, mark_each_step_and_release_every_record_once)
{
    threads = (sc_registry)SC_REGISTRY(1, sizeof(sc_thread_id), trace_event, trace);
    live_and_join();
    sc_thread_id id = add_running(FAKE_OS_ID);
    assert_ok(sc_registry_detach(&threads, id));
    assert_ok(sc_registry_finish(&threads, id));
    assert_ok(sc_registry_withdraw(&threads, add_thread((sc_thread_spec){0})));
    assert_status(sc_registry_finish(&threads, id), SC_ALREADY_FINISHED);
    sc_registry_destroy(&threads);
    cr_assert_str_eq(trace, "a0s0f0j0a1s1d1f1r0a2r2r1");
}

static void push_out_own_record(void *context, sc_thread_event event, sc_thread_id id,
                                void *payload)
{
    trace_event(context, event, id, payload);
    if (event != SC_ON_JOIN || sc_thread_number(id) != 0)
        return;
    live_and_join();
    add_thread((sc_thread_spec){0});
    require(sc_registry_get(&threads, id, NULL) == SC_STALE_THREAD);
    require(*(sc_thread_id *)payload == id);
}

Test(callbacks, may_make_changes_and_keep_their_payload_meanwhile)
{
    threads = (sc_registry)SC_REGISTRY(1, sizeof(sc_thread_id), push_out_own_record, trace);
    live_and_join();
    cr_assert_str_eq(trace, "a0s0f0j0a1s1f1j1a2r0");
}

static void ask_for_self(void *context, sc_thread_event event, sc_thread_id id, void *payload)
{
    trace_event(context, event, id, payload);
    require(sc_registry_self(&threads) != SC_THREAD_NONE);
}

Test(callbacks, may_ask_for_the_thread_that_is_being_adopted)
{
    threads = (sc_registry)SC_REGISTRY(0, sizeof(sc_thread_id), ask_for_self, trace);
    sc_registry_self(&threads);
    sc_registry_destroy(&threads);
    cr_assert_str_eq(trace, "a0s0r0");
}

static void add_during_finish(void *added, sc_thread_event event, sc_thread_id id, void *payload)
{
    (void)id, (void)payload;
    if (event == SC_ON_FINISH)
        *(sc_thread_id *)added = add_thread((sc_thread_spec){0});
}

Test(callbacks, keep_their_threads_index_from_a_new_thread)
{
    sc_thread_id added;
    threads = (sc_registry)SC_REGISTRY(0, 0, add_during_finish, &added);
    cr_assert_eq(info_of(live_and_join()).index, 0);
    cr_assert_eq(info_of(added).index, 1);
    cr_assert_eq(info_of(add_thread((sc_thread_spec){0})).index, 0);
}

static atomic_long live_payloads;

static void count_payloads(void *context, sc_thread_event event, sc_thread_id id, void *payload)
{
    (void)context;
    if (event == SC_ON_ADD)
        *(sc_thread_id *)payload = id;
    require(*(sc_thread_id *)payload == id);
    live_payloads += (event == SC_ON_ADD) - (event == SC_ON_RELEASE);
}

static void *churn(void *unused)
{
    for (unsigned i = 0; i < 20000; i++)
        live_and_join();
    return unused;
}

Test(callbacks, stay_balanced_when_threads_race)
{
    threads = (sc_registry)SC_REGISTRY(2, sizeof(sc_thread_id), count_payloads, NULL);
    pthread_t racers[4];
    for (size_t i = 0; i < 4; i++)
        racers[i] = create_wrapped(churn, NULL);
    for (size_t i = 0; i < 4; i++)
        pthread_join(racers[i], NULL);
    require_consistent();
    sc_registry_destroy(&threads);
    cr_assert_eq(live_payloads, 0);
}
