/* Real threads: the wrapper of pthread_create, adoption, and stack bounds. */
#include "fixtures.h"

#include "support/child.h"

#include <errno.h>
#include <signal.h>
#include <threads.h>
#include <time.h>

TestSuite(creation, .timeout = 120);

static sc_thread_info seen;
static atomic_bool has_run;

static void *note_self(void *result)
{
    seen = info_of(sc_registry_self(&threads));
    has_run = true;
    return result;
}

Test(creation, does_all_the_bookkeeping)
{
    pthread_t thread;
    void *result;
    sc_thread_spec spec = {.stack = 5, .name = "io"};
    cr_assert_eq(
        sc_registry_create_thread(&threads, &spec, pthread_create, &thread, NULL, note_self, &spec),
        0);
    sc_thread_id id = sc_registry_find_user_id(&threads, (uintptr_t)thread);
    pthread_join(thread, &result);
    cr_assert_eq(result, &spec);
    cr_assert(seen.id == id && seen.state == SC_THREAD_RUNNING && seen.kind == SC_THREAD_REGULAR);
    cr_assert(seen.parent == sc_registry_self(&threads) && seen.stack == 5);
    cr_assert_str_eq(seen.name, "io");
    cr_assert_eq(info_of(id).state, SC_THREAD_FINISHED);
    assert_ok(sc_registry_join(&threads, id));
}

Test(creation, reads_detachment_from_the_attributes_and_keeps_a_given_user_id)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    cr_assert_eq(sc_registry_create_thread(&threads, &(sc_thread_spec){.user_id = 77},
                                           pthread_create, &thread, &attributes, note_self, NULL),
                 0);
    wait_until_set(&has_run);
    wait_until_gone(seen.os_id);
    cr_assert_eq(info_of(seen.id).state, SC_THREAD_DETACHED);
    cr_assert_eq(seen.user_id, 77);
}

static int refuse_to_create(pthread_t *thread, const pthread_attr_t *attributes,
                            void *(*routine)(void *), void *argument)
{
    (void)thread, (void)attributes, (void)routine, (void)argument;
    return EPERM;
}

Test(creation, withdraws_a_creation_that_failed)
{
    pthread_t thread;
    cr_assert_eq(
        sc_registry_create_thread(&threads, NULL, refuse_to_create, &thread, NULL, note_self, NULL),
        EPERM);
    cr_assert_eq(sc_registry_create_thread(&threads, &(sc_thread_spec){.parent = 1}, pthread_create,
                                           &thread, NULL, note_self, NULL),
                 EINVAL);
    cr_assert_eq(sc_registry_create_thread(&threads, NULL, NULL, &thread, NULL, note_self, NULL),
                 EINVAL);
    cr_assert_eq(sc_registry_counts(&threads).total, 1);
    sc_registry_destroy(&threads);
}

Test(creation, follows_threads_whose_joins_it_never_sees)
{
    threads.max_ended = 10;
    for (unsigned i = 0; i < 300; i++) {
        pthread_t thread = create_wrapped(note_self, NULL);
        sc_thread_id id = sc_registry_find_user_id(&threads, (uintptr_t)thread);
        pthread_join(thread, NULL);
        cr_assert_eq(id, seen.id);
        wait_until_gone(seen.os_id);
    }
    sc_thread_counts counts = sc_registry_counts(&threads);
    cr_assert(counts.running == 1 && counts.ended == 10 && counts.dropped == 290);
    require_consistent();
}

static void note_self_in_handler(int signal)
{
    (void)signal;
    note_self(NULL);
}

static int create_and_signal(pthread_t *thread, const pthread_attr_t *attributes,
                             void *(*routine)(void *), void *argument)
{
    /* The freeze holds the new thread back before it has started its record. */
    sc_registry_freeze(&threads);
    int error = pthread_create(thread, attributes, routine, argument);
    pthread_kill(*thread, SIGUSR1);
    usleep(20000);
    sc_registry_thaw(&threads);
    return error;
}

static void *wait_for_handler(void *unused)
{
    wait_until_set(&has_run);
    return unused;
}

Test(creation, lets_no_handler_meet_a_thread_before_its_start)
{
    signal(SIGUSR1, note_self_in_handler);
    pthread_t thread;
    sc_registry_create_thread(&threads, NULL, create_and_signal, &thread, NULL, wait_for_handler,
                              NULL);
    pthread_join(thread, NULL);
    cr_assert_eq(seen.parent, sc_registry_self(&threads));
    cr_assert_eq(sc_registry_counts(&threads).total, 2);
}

static void raise_at_start(void *context, sc_thread_event event, sc_thread_id id, void *payload)
{
    (void)context, (void)payload;
    if (event != SC_ON_START || sc_thread_number(id) == 0)
        return;
    raise(SIGUSR1);
    require(seen.id == id);
}

Test(creation, lets_signals_in_before_the_start_callback)
{
    threads.on_event = raise_at_start;
    signal(SIGUSR1, note_self_in_handler);
    pthread_join(create_wrapped(wait_for_handler, NULL), NULL);
    cr_assert_eq(seen.state, SC_THREAD_RUNNING);
}

static void *copy_signal_mask(void *mask)
{
    pthread_sigmask(SIG_BLOCK, NULL, mask);
    return NULL;
}

Test(creation, gives_the_thread_the_signal_mask_it_would_have_had)
{
    sigset_t mask, inherited;
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR1);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    pthread_join(create_wrapped(copy_signal_mask, &inherited), NULL);
    cr_assert(sigismember(&inherited, SIGUSR1) && !sigismember(&inherited, SIGUSR2));
    copy_signal_mask(&mask);
    cr_assert(sigismember(&mask, SIGUSR1) && !sigismember(&mask, SIGUSR2));
#ifdef PTHREAD_ATTR_NO_SIGMASK_NP
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    sigemptyset(&mask);
    pthread_attr_setsigmask_np(&attributes, &mask);
    sc_registry_create_thread(&threads, NULL, pthread_create, &thread, &attributes,
                              copy_signal_mask, &inherited);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
    cr_assert_not(sigismember(&inherited, SIGUSR1));
#endif
}

static void assert_adopted_and_finished(void)
{
    wait_until_set(&has_run);
    wait_until_gone(seen.os_id);
    cr_assert(seen.parent == SC_THREAD_NONE && seen.kind == SC_THREAD_WORKER);
    cr_assert(seen.state == SC_THREAD_RUNNING && seen.os_id != own_os_id());
    cr_assert_eq(info_of(seen.id).state, SC_THREAD_FINISHED);
}

static int note_self_in_c11_thread(void *unused)
{
    return note_self(unused) != NULL;
}

static void note_self_in_timer(union sigval unused)
{
    note_self(unused.sival_ptr);
}

Test(creation, adopts_a_c11_thread)
{
    thrd_t thread;
    cr_assert_eq(thrd_create(&thread, note_self_in_c11_thread, NULL), thrd_success);
    thrd_join(thread, NULL);
    assert_adopted_and_finished();
    cr_assert_eq(sc_registry_find_user_id(&threads, (uintptr_t)thread), seen.id);
}

Test(creation, adopts_a_timer_thread)
{
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_THREAD,
                             .sigev_notify_function = note_self_in_timer};
    cr_assert_eq(timer_create(CLOCK_MONOTONIC, &event, &timer), 0);
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1}, NULL);
    wait_until_set(&has_run);
    timer_delete(timer); /* musl keeps the thread until then. */
    assert_adopted_and_finished();
}

static void require_own_stack_bounds(void)
{
    sc_thread_info info = info_of(sc_registry_self(&threads));
    uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
    require(info.stack_low < frame && frame < info.stack_high);
}

Test(creation, adopts_the_main_thread_once)
{
    sc_thread_id id = sc_registry_self(&threads);
    sc_thread_info info = info_of(id);
    cr_assert(info.kind == SC_THREAD_REGULAR && info.parent == SC_THREAD_NONE);
    cr_assert_eq(info.os_id, (uint64_t)getpid());
    cr_assert_eq(sc_registry_self(&threads), id);
    require_own_stack_bounds();
}

Test(creation, knows_a_thread_in_each_of_two_registries)
{
    sc_registry other = {0};
    assert_ok(sc_registry_add(&other, NULL, NULL));
    for (unsigned i = 0; i < 3; i++) {
        cr_assert_eq(sc_thread_number(sc_registry_self(&threads)), 0);
        cr_assert_eq(sc_thread_number(sc_registry_self(&other)), 1);
    }
}

static void *compare_stack_with_libc(void *unused)
{
    pthread_attr_t attributes;
    void *low;
    size_t size_bytes;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstack(&attributes, &low, &size_bytes);
    pthread_attr_destroy(&attributes);
    note_self(unused);
    require(seen.stack_low == (uintptr_t)low && seen.stack_high == (uintptr_t)low + size_bytes);
    return unused;
}

Test(creation, finds_the_same_stack_bounds_as_libc)
{
    static _Alignas(64) char own_stack[(2 << 20) + 64];
    for (unsigned shape = 0; shape < 6; shape++) {
        pthread_t thread;
        pthread_attr_t attributes;
        pthread_attr_init(&attributes);
        pthread_attr_setguardsize(&attributes, (size_t)shape * 8192);
        if (shape % 3 == 1)
            pthread_attr_setstacksize(&attributes, 3 << 20);
        if (shape % 3 == 2)
            pthread_attr_setstack(&attributes, own_stack + 64, 2 << 20);
        has_run = false;
        sc_registry_create_thread(&threads, NULL, pthread_create, &thread, &attributes,
                                  compare_stack_with_libc, NULL);
        pthread_join(thread, NULL);
        cr_assert(has_run);
    }
}

static void adopt_in_new_registry(void)
{
    require_own_stack_bounds();
    require(info_of(sc_registry_self(&threads)).kind == SC_THREAD_REGULAR);
}

static void *fork_and_adopt(void *outcome)
{
    *(struct outcome *)outcome = run_in_child(adopt_in_new_registry);
    return NULL;
}

Test(creation, finds_the_stack_of_a_child_forked_from_an_ordinary_thread)
{
    struct outcome child;
    pthread_join(create_plain(fork_and_adopt, &child), NULL);
    cr_assert(succeeded(child), "%s", child.errors);
}

static _Atomic uint64_t waiting_os_id;
static atomic_bool is_waiting, is_started;

static void *wait_to_be_started(void *unused)
{
    waiting_os_id = own_os_id();
    is_waiting = true;
    wait_until_set(&is_started);
    return note_self(unused);
}

Test(creation, recognizes_a_thread_that_its_creator_started)
{
    pthread_t thread = create_plain(wait_to_be_started, NULL);
    wait_until_set(&is_waiting);
    sc_thread_id id = add_running(waiting_os_id);
    is_started = true;
    pthread_join(thread, NULL);
    cr_assert(seen.id == id && seen.stack_high != 0);
    cr_assert_eq(info_of(id).state, SC_THREAD_FINISHED);
}

static atomic_bool has_asked, may_leave;

static void *ask_once_and_linger(void *unused)
{
    wait_to_be_started(unused);
    has_asked = true;
    wait_until_set(&may_leave);
    return unused;
}

Test(creation, finishes_such_a_thread_though_it_only_asked_during_a_freeze)
{
    pthread_t thread = create_plain(ask_once_and_linger, NULL);
    wait_until_set(&is_waiting);
    sc_thread_id id = add_running(waiting_os_id);
    assert_ok(sc_registry_freeze(&threads));
    is_started = true;
    wait_until_set(&has_asked);
    assert_ok(sc_registry_thaw(&threads));
    may_leave = true;
    pthread_join(thread, NULL);
    cr_assert_eq(seen.id, id);
    cr_assert_eq(info_of(id).state, SC_THREAD_FINISHED);
}
