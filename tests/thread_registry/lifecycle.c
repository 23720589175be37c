/* The states of a thread, driven by explicit calls, in right and wrong orders. */
#include "fixtures.h"

#include <errno.h>

TestSuite(lifecycle, .timeout = 120);

Test(lifecycle, keeps_what_it_was_told_through_every_state)
{
    sc_thread_id parent = add_running(FAKE_OS_ID);
    sc_thread_id id = add_thread((sc_thread_spec){
        .parent = parent, .stack = 7, .user_id = 9, .name = "io", .stack_low = 1, .stack_high = 2});
    cr_assert_eq(info_of(id).state, SC_THREAD_CREATED);
    assert_ok(sc_registry_start(&threads, id, FAKE_OS_ID + 1));
    cr_assert_eq(info_of(id).state, SC_THREAD_RUNNING);
    assert_ok(sc_registry_finish(&threads, id));
    cr_assert_eq(info_of(id).state, SC_THREAD_FINISHED);
    assert_ok(sc_registry_join(&threads, id));

    sc_thread_info info = info_of(id);
    cr_assert(info.state == SC_THREAD_JOINED && info.kind == SC_THREAD_REGULAR);
    cr_assert(info.parent == parent && info.stack == 7 && info.user_id == 9);
    cr_assert(info.os_id == FAKE_OS_ID + 1 && info.stack_low == 1 && info.stack_high == 2);
    cr_assert_str_eq(info.name, "io");
    cr_assert(sc_thread_number(parent) == 0 && sc_thread_number(id) == 1);
    cr_assert_eq(sc_thread_number(SC_THREAD_NONE), -1);
    cr_assert_eq(sc_registry_counts(&threads).peak_running, 2);
}

Test(lifecycle, refuses_a_second_join_or_detach)
{
    sc_thread_id joined = live_and_join(), detached = add_running(FAKE_OS_ID);
    assert_status(sc_registry_join(&threads, joined), SC_ALREADY_JOINED);
    assert_status(sc_registry_detach(&threads, joined), SC_ALREADY_JOINED);
    assert_ok(sc_registry_detach(&threads, detached));
    assert_status(sc_registry_detach(&threads, detached), SC_ALREADY_DETACHED);
}

Test(lifecycle, refuses_at_once_to_join_a_running_thread)
{
    sc_thread_id id = add_running(FAKE_OS_ID);
    assert_status(sc_registry_join(&threads, id), SC_NOT_FINISHED);
    assert_ok(sc_registry_detach(&threads, id));
    assert_status(sc_registry_join(&threads, id), SC_ALREADY_DETACHED);
    cr_assert_eq(info_of(id).state, SC_THREAD_RUNNING);
    assert_ok(sc_registry_finish(&threads, id));
    cr_assert_eq(info_of(id).state, SC_THREAD_DETACHED);
}

Test(lifecycle, gives_a_user_id_to_a_new_thread_only_once_the_old_one_has_ended)
{
    sc_thread_spec spec = {.user_id = 5};
    sc_thread_id first = add_thread(spec), second = SC_THREAD_NONE;
    assert_ok(sc_registry_start(&threads, first, FAKE_OS_ID));
    assert_status(sc_registry_add(&threads, &spec, &second), SC_USER_ID_IN_USE);
    cr_assert_eq(sc_registry_find_user_id(&threads, 5), first);
    assert_ok(sc_registry_finish(&threads, first));
    cr_assert_eq(sc_registry_find_user_id(&threads, 5), first);
    assert_ok(sc_registry_add(&threads, &spec, &second));
    cr_assert_eq(sc_registry_find_user_id(&threads, 5), second);
    cr_assert_eq(sc_thread_number(second), 1);
}

Test(lifecycle, finds_the_live_thread_when_an_os_id_is_reused)
{
    sc_thread_id first = add_running(FAKE_OS_ID), second = add_thread((sc_thread_spec){0});
    assert_status(sc_registry_start(&threads, second, FAKE_OS_ID), SC_OS_ID_IN_USE);
    assert_ok(sc_registry_finish(&threads, first));
    cr_assert_eq(sc_registry_find_os_id(&threads, FAKE_OS_ID), SC_THREAD_NONE);
    assert_ok(sc_registry_start(&threads, second, FAKE_OS_ID));
    cr_assert_eq(sc_registry_find_os_id(&threads, FAKE_OS_ID), second);
}

Test(lifecycle, keeps_a_name_given_before_the_start)
{
    sc_thread_id id = add_thread((sc_thread_spec){0});
    assert_ok(sc_registry_set_name(&threads, id, "early"));
    assert_ok(sc_registry_start(&threads, id, FAKE_OS_ID));
    cr_assert_eq(strcmp(info_of(id).name, "early"), 0);
    assert_ok(sc_registry_set_name(&threads, id, NULL));
    cr_assert_eq(info_of(id).name[0], 0);
}

Test(lifecycle, cuts_a_long_name_between_characters_and_marks_it)
{
    char name[SC_THREAD_NAME_BYTES + 1] = {0};
    memset(name, 'a', SC_THREAD_NAME_BYTES - 1);
    sc_thread_info whole = info_of(add_thread((sc_thread_spec){.name = name}));
    cr_assert_str_eq(whole.name, name);
    memcpy(name + 58,
           "\xe2\x82\xac"
           "bcd",
           sizeof "123bcd");
    sc_thread_info cut = info_of(add_thread((sc_thread_spec){.name = name}));
    cr_assert_str_eq(cut.name + 57, "a...");
}

static void assert_every_call_gives(sc_thread_id id, sc_status expected)
{
    assert_status(sc_registry_start(&threads, id, 1), expected);
    assert_status(sc_registry_finish(&threads, id), expected);
    assert_status(sc_registry_join(&threads, id), expected);
    assert_status(sc_registry_detach(&threads, id), expected);
    assert_status(sc_registry_withdraw(&threads, id), expected);
    assert_status(sc_registry_set_name(&threads, id, "x"), expected);
    assert_status(sc_registry_set_user_id(&threads, id, 1), expected);
    assert_status(sc_registry_get(&threads, id, &(sc_thread_info){0}), expected);
    cr_assert_null(sc_registry_payload(&threads, id));
}

Test(lifecycle, says_that_an_id_it_never_issued_is_unknown)
{
    threads.payload_bytes = 8;
    assert_every_call_gives(12345, SC_UNKNOWN_THREAD);
    sc_thread_id real = add_running(FAKE_OS_ID);
    sc_thread_id never[] = {SC_THREAD_NONE, 1, real + 1, real * 2, UINT64_MAX};
    for (size_t i = 0; i < sizeof never / sizeof *never; i++)
        assert_every_call_gives(never[i], SC_UNKNOWN_THREAD);
    assert_status(sc_registry_add(&threads, &(sc_thread_spec){.parent = real * 2}, NULL),
                  SC_UNKNOWN_THREAD);
}

Test(lifecycle, refuses_an_id_whose_slot_was_reused)
{
    threads = (sc_registry)SC_REGISTRY(1, 8, NULL, NULL);
    sc_thread_id parent = live_and_join();
    sc_thread_id child = add_thread((sc_thread_spec){.parent = parent});
    for (unsigned i = 0; i < 5; i++) {
        live_and_join();
        assert_every_call_gives(parent, SC_STALE_THREAD);
    }
    cr_assert_eq(info_of(child).parent, parent);
    cr_assert_eq(sc_thread_number(parent), 0);
}

Test(lifecycle, withdraws_only_a_thread_that_has_not_started)
{
    sc_thread_id id = add_thread((sc_thread_spec){.user_id = 3});
    assert_ok(sc_registry_withdraw(&threads, id));
    assert_every_call_gives(id, SC_STALE_THREAD);
    cr_assert_eq(sc_registry_counts(&threads).total, 0);
    cr_assert_gt(add_thread((sc_thread_spec){.user_id = 3}), id);
    assert_status(sc_registry_withdraw(&threads, add_running(0)), SC_ALREADY_STARTED);
}

Test(lifecycle, runs_many_fibers_on_one_os_thread)
{
    sc_thread_id self = sc_registry_self(&threads);
    for (unsigned i = 0; i < 3; i++) {
        sc_thread_id fiber = add_thread((sc_thread_spec){.kind = SC_THREAD_FIBER});
        assert_ok(sc_registry_start(&threads, fiber, own_os_id()));
    }
    cr_assert_eq(sc_registry_counts(&threads).running, 4);
    cr_assert_eq(sc_registry_self(&threads), self);
    cr_assert_eq(sc_registry_find_os_id(&threads, own_os_id()), self);
}

Test(lifecycle, refuses_bad_specs_and_settings)
{
    assert_status(sc_registry_add(&threads, &(sc_thread_spec){.kind = 9}, NULL),
                  SC_INVALID_ARGUMENT);
    assert_status(sc_registry_add(&threads, &(sc_thread_spec){.stack_low = 9}, NULL),
                  SC_INVALID_ARGUMENT);
    sc_registry greedy = {.payload_bytes = SC_MAX_THREAD_PAYLOAD_BYTES + 1};
    assert_status(sc_registry_add(&greedy, NULL, NULL), SC_INVALID_ARGUMENT);
    cr_assert_eq(sc_registry_self(&greedy), SC_THREAD_NONE);
}

Test(lifecycle, keeps_errno)
{
    errno = EDOM;
    sc_registry_self(&threads);
    live_and_join();
    sc_registry_reap(&threads);
    sc_registry_destroy(&threads);
    cr_assert_eq(errno, EDOM);
}

Test(lifecycle, takes_a_null_registry_as_an_empty_one_that_cannot_grow)
{
    sc_thread_id id = add_running(FAKE_OS_ID);
    assert_status(sc_registry_add(NULL, NULL, NULL), SC_INVALID_ARGUMENT);
    assert_status(sc_registry_freeze(NULL), SC_INVALID_ARGUMENT);
    assert_status(sc_registry_finish(NULL, id), SC_UNKNOWN_THREAD);
    assert_status(sc_registry_set_name(NULL, id, "name"), SC_UNKNOWN_THREAD);
    cr_assert_eq(sc_registry_self(NULL), SC_THREAD_NONE);
    cr_assert_null(sc_registry_payload(NULL, id));
    cr_assert_eq(sc_registry_counts(NULL).total, 0);
    cr_assert_not(sc_registry_next(&threads, NULL, NULL));
    sc_registry_destroy(NULL);
}

Test(lifecycle, does_not_take_an_id_near_a_real_one_for_a_dropped_thread)
{
    sc_thread_id first = live_and_join();
    for (unsigned i = 0; i < 100; i++)
        live_and_join();
    for (sc_thread_id id = first + 1; id < first + 200; id++) {
        assert_status(sc_registry_join(&threads, id), SC_UNKNOWN_THREAD);
        assert_status(sc_registry_add(&threads, &(sc_thread_spec){.parent = id}, NULL),
                      SC_UNKNOWN_THREAD);
    }
}
