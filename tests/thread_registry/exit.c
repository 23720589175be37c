/* When a real thread's record finishes, and what its last destructors see. */
#include "fixtures.h"

#include "platform/os.h"
#include "support/child.h"

#include <sancommon/mutex.h>

#include <sched.h>

TestSuite(thread_exit, .timeout = 120);

enum { DESTRUCTOR_ROUNDS = 4, MARK = 0x5a };

static pthread_key_t key;
static _Atomic sc_thread_id ending_id;
static _Atomic uint64_t ending_os_id;
static sc_thread_state state_in_round[DESTRUCTOR_ROUNDS + 1];
static atomic_bool is_in_last_round, may_end;

/* ThreadSanitizer cannot run instrumented code in the fourth. */
static uintptr_t last_round(void)
{
    return DESTRUCTOR_ROUNDS - sci_race_detector_is_present();
}

static void mark_self(void)
{
    ending_os_id = own_os_id();
    ending_id = sc_registry_self(&threads);
    *(char *)sc_registry_payload(&threads, ending_id) = MARK;
}

/* Its key comes after the library's, so in the last round the record has already finished. */
static void check_self_each_round(void *value)
{
    uintptr_t round = (uintptr_t)value;
    if (round < last_round()) {
        pthread_setspecific(key, (void *)(round + 1));
    } else {
        is_in_last_round = true;
        wait_until_set(&may_end);
    }
    require(sc_registry_self(&threads) == ending_id);
    require(*(char *)sc_registry_payload(&threads, ending_id) == MARK);
    state_in_round[round] = info_of(ending_id).state;
}

enum ending { BY_RETURN, BY_EXIT, BY_CANCELLATION };

static void *mark_and_end(void *ending)
{
    mark_self();
    pthread_setspecific(key, (void *)1);
    if ((uintptr_t)ending == BY_EXIT)
        pthread_exit(NULL);
    if ((uintptr_t)ending == BY_CANCELLATION) {
        pthread_cancel(pthread_self());
        pthread_testcancel();
    }
    return NULL;
}

Test(thread_exit, finishes_in_the_last_round_however_the_thread_ends)
{
    threads.payload_bytes = 1;
    may_end = true;
    pthread_key_create(&key, check_self_each_round);
    for (uintptr_t ending = BY_RETURN; ending <= BY_CANCELLATION; ending++) {
        memset(state_in_round, 0, sizeof state_in_round);
        pthread_join(create_wrapped(mark_and_end, (void *)ending), NULL);
        cr_assert_eq(state_in_round[last_round() - 1], SC_THREAD_RUNNING);
        cr_assert_eq(state_in_round[last_round()], SC_THREAD_FINISHED);
        assert_ok(sc_registry_join(&threads, ending_id));
    }
    cr_assert_eq(sc_registry_counts(&threads).total, 4);
}

Test(thread_exit, keeps_the_payload_past_the_limit_until_the_os_thread_is_gone)
{
    threads = (sc_registry)SC_REGISTRY(2, 1, NULL, NULL);
    pthread_key_create(&key, check_self_each_round);
    pthread_t thread = create_wrapped(mark_and_end, NULL);
    wait_until_set(&is_in_last_round);
    assert_ok(sc_registry_detach(&threads, ending_id));
    for (unsigned i = 0; i < 100; i++)
        live_and_join();
    cr_assert_eq(sc_registry_counts(&threads).ended, 3);
    may_end = true;
    pthread_join(thread, NULL);
    wait_until_gone(ending_os_id);
    live_and_join();
    assert_status(sc_registry_get(&threads, ending_id, NULL), SC_STALE_THREAD);
    cr_assert_eq(sc_registry_counts(&threads).ended, 2);
}

Test(thread_exit, keeps_the_index_until_the_os_thread_is_gone)
{
    threads.payload_bytes = 1;
    pthread_key_create(&key, check_self_each_round);
    pthread_t thread = create_wrapped(mark_and_end, NULL);
    wait_until_set(&is_in_last_round);
    uint64_t index = info_of(ending_id).index;
    cr_assert_neq(info_of(add_running(FAKE_OS_ID)).index, index);
    may_end = true;
    pthread_join(thread, NULL);
    wait_until_gone(ending_os_id);
    cr_assert_eq(info_of(add_running(FAKE_OS_ID + 1)).index, index);
}

static uintptr_t adoption_round;

static void adopt_in_its_round(void *value)
{
    uintptr_t round = (uintptr_t)value;
    if (round < adoption_round)
        pthread_setspecific(key, (void *)(round + 1));
    else
        mark_self();
}

/* By default so late that the thread misses its last round, under ThreadSanitizer too. */
static void adopt_in_destructors(void)
{
    threads.payload_bytes = 1;
    adoption_round = DESTRUCTOR_ROUNDS - 1;
    pthread_key_create(&key, adopt_in_its_round);
}

static void *set_key(void *unused)
{
    pthread_setspecific(key, (void *)1);
    return unused;
}

/* Leaves the record of a dead thread that missed its last round. */
static sc_thread_id die_unnoticed(const pthread_attr_t *attributes)
{
    pthread_t thread;
    require(pthread_create(&thread, attributes, set_key, NULL) == 0);
    pthread_join(thread, NULL);
    wait_until_gone(ending_os_id);
    require(info_of(ending_id).state == SC_THREAD_RUNNING);
    return ending_id;
}

Test(thread_exit, finds_dead_a_thread_that_was_adopted_in_a_destructor)
{
    adopt_in_destructors();
    assert_ok(sc_registry_join(&threads, die_unnoticed(NULL)));

    sc_thread_id id = die_unnoticed(NULL);
    assert_ok(sc_registry_reap(&threads));
    cr_assert_eq(info_of(id).state, SC_THREAD_FINISHED);

    id = die_unnoticed(NULL);
    assert_ok(sc_registry_freeze(&threads));
    cr_assert_eq(info_of(id).state, SC_THREAD_FINISHED);
    assert_ok(sc_registry_thaw(&threads));

    id = die_unnoticed(NULL);
    sc_thread_id successor = add_running(ending_os_id);
    cr_assert_eq(info_of(id).state, SC_THREAD_FINISHED);
    cr_assert_eq(sc_registry_find_os_id(&threads, ending_os_id), successor);
}

Test(thread_exit, joins_such_a_thread_as_soon_as_the_real_join_returns)
{
    adopt_in_destructors();
    for (unsigned i = 0; i < 300; i++) {
        pthread_t thread = create_plain(set_key, NULL);
        while (pthread_tryjoin_np(thread, NULL) != 0)
            sched_yield();
        assert_ok(sc_registry_join(&threads, ending_id));
    }
    assert_status(sc_registry_join(&threads, sc_registry_self(&threads)), SC_NOT_FINISHED);
}

Test(thread_exit, survives_a_first_call_from_any_round)
{
    adopt_in_destructors();
    for (adoption_round = 1; adoption_round <= last_round(); adoption_round++) {
        pthread_join(create_plain(set_key, NULL), NULL);
        assert_ok(sc_registry_join(&threads, ending_id));
    }
    cr_assert_eq(sc_registry_counts(&threads).ended, last_round());
}

Test(thread_exit, does_not_revive_a_record_that_a_dead_threads_finish_drops)
{
    adopt_in_destructors();
    threads.max_ended = 1;
    sc_thread_id oldest = add_running(FAKE_OS_ID);
    assert_ok(sc_registry_finish(&threads, oldest));
    uint64_t user_id = info_of(die_unnoticed(NULL)).user_id;
    assert_status(sc_registry_set_user_id(&threads, oldest, user_id), SC_STALE_THREAD);
    assert_status(sc_registry_get(&threads, oldest, NULL), SC_STALE_THREAD);
    require_consistent();
}

Test(thread_exit, bounds_the_threads_that_die_unnoticed)
{
    adopt_in_destructors();
    for (unsigned i = 0; i < 200; i++) {
        sc_thread_id id = die_unnoticed(NULL);
        /* Otherwise the next thread's equal pthread_t would give this one away. */
        assert_ok(sc_registry_set_user_id(&threads, id, 0));
    }
    cr_assert_lt(sc_registry_counts(&threads).peak_running, 50);
}

static void *start_and_finish_explicitly(void *unused)
{
    sc_thread_id id = add_running(own_os_id());
    require(sc_registry_self(&threads) == id);
    require(sc_registry_finish(&threads, id) == SC_OK);
    require(sc_registry_self(&threads) == id);
    ending_id = add_running(own_os_id());
    require(sc_registry_self(&threads) == ending_id);
    return unused;
}

Test(thread_exit, follows_a_thread_that_starts_its_own_records)
{
    pthread_join(create_plain(start_and_finish_explicitly, NULL), NULL);
    cr_assert_eq(info_of(ending_id).state, SC_THREAD_FINISHED);
    cr_assert_eq(sc_registry_counts(&threads).total, 2);
}

Test(thread_exit, lets_go_of_a_record_that_its_own_starter_joins)
{
    threads.max_ended = 1;
    sc_thread_id id = add_running(own_os_id());
    assert_ok(sc_registry_finish(&threads, id));
    assert_ok(sc_registry_join(&threads, id));
    live_and_join();
    assert_status(sc_registry_get(&threads, id, NULL), SC_STALE_THREAD);
    cr_assert_eq(info_of(sc_registry_self(&threads)).state, SC_THREAD_RUNNING);
    require_consistent();
}

static void *lock_and_end(void *name)
{
    static const sc_lock_type types[] = {{.name = "cache"}};
    static sc_lock_table table = SC_LOCK_TABLE(types);
    static sc_mutex mutex = SC_MUTEX(&table, 0);
    sc_registry_set_name(&threads, sc_registry_self(&threads), name);
    sc_mutex_lock(&mutex);
    return NULL;
}

static void end_a_thread_with_a_lock_held(void)
{
    pthread_join(create_wrapped(lock_and_end, "io\n"), NULL);
}

Test(thread_exit, names_a_thread_that_ends_with_a_lock_held)
{
    struct outcome child = run_in_child(end_a_thread_with_a_lock_held);
    cr_assert_not(succeeded(child));
    assert_contains(child.errors, "T1 \"io\\x0a\"");
    assert_contains(child.errors, "cache");
}

Test(thread_exit, finishes_after_cxx_thread_local_destructors)
{
    struct outcome run =
        run_command("$EMULATOR " BUILD_DIR "/tests/programs/registry_thread_local");
    cr_assert(succeeded(run), "%s", run.errors);
    cr_assert_str_eq(run.output, "destructor: running\njoined: finished\n");
}
