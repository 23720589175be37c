/* The library knows which threads exist where the kernel's ids mislead: in a vfork child, in a
 * thread that a host's fork handler starts, and after the main thread has ended. */
#include "fixtures.h"

#include "support/child.h"

#include <sancommon/mutex.h>

#include <sys/wait.h>

TestSuite(identity, .timeout = 120);

static atomic_bool is_ready, must_stop;
static _Atomic sc_thread_id other;

static void call_in_vfork_child(void (*body)(void))
{
    /* NOLINTBEGIN(clang-analyzer-*fork): the call in the child is what is tested. */
    pid_t child = vfork();
    if (child == 0) {
        body();
        _exit(0);
    }
    /* NOLINTEND(clang-analyzer-*fork) */
    int status;
    require(waitpid(child, &status, 0) == child && status == 0);
}

static void reap(void)
{
    require(sc_registry_reap(&threads) == SC_OK);
}

static void *stay_until_stopped(void *unused)
{
    other = sc_registry_self(&threads);
    is_ready = true;
    wait_until_set(&must_stop);
    return unused;
}

static void assert_other_outlives(void *(*routine)(void *), void (*in_vfork_child)(void))
{
    sc_registry_self(&threads);
    pthread_t thread = create_plain(routine, NULL);
    wait_until_set(&is_ready);
    call_in_vfork_child(in_vfork_child);
    reap();
    cr_assert_eq(info_of(other).state, SC_THREAD_RUNNING);
    cr_assert_eq(sc_registry_find_os_id(&threads, own_os_id()), sc_registry_self(&threads));
    cr_assert_eq(sc_registry_counts(&threads).running, 2);
    must_stop = true;
    pthread_join(thread, NULL);
}

Test(identity, takes_no_live_thread_for_dead_in_a_vfork_child)
{
    assert_other_outlives(stay_until_stopped, reap);
}

static void *stay_in_a_fork(void *unused)
{
    sc_fork_before();
    stay_until_stopped(NULL);
    sc_fork_after_in_parent();
    return unused;
}

static void query(void)
{
    sc_registry_counts(&threads);
}

Test(identity, does_not_take_a_vfork_child_for_the_child_of_another_threads_fork)
{
    assert_other_outlives(stay_in_a_fork, query);
}

static void adopt(void)
{
    require(sc_registry_self(&threads) != SC_THREAD_NONE);
}

static void *be_adopted_in_vfork_child(void *kind)
{
    call_in_vfork_child(adopt);
    sc_thread_info info = info_of(sc_registry_self(&threads));
    require(info.os_id == own_os_id() && info.kind == *(sc_thread_kind *)kind);
    return NULL;
}

Test(identity, adopts_the_thread_that_made_a_vfork_child)
{
    be_adopted_in_vfork_child(&(sc_thread_kind){SC_THREAD_REGULAR});
    pthread_join(create_plain(be_adopted_in_vfork_child, &(sc_thread_kind){SC_THREAD_WORKER}),
                 NULL);
    cr_assert_eq(sc_registry_counts(&threads).total, 2);
}

static const sc_lock_type types[] = {{.name = "held"}};
static sc_lock_table table = SC_LOCK_TABLE(types);
static sc_mutex held = SC_MUTEX(&table, 0);

static bool host_starts_thread, host_waits;
static pthread_t host_thread;
static sc_thread_id forking_thread;

static void *try_forking_threads_mutex(void *unused)
{
    require(!sc_mutex_try_lock(&held));
    return stay_until_stopped(unused);
}

static void restart_host_thread(void)
{
    if (host_starts_thread)
        host_thread = create_plain(try_forking_threads_mutex, NULL);
    if (host_waits)
        wait_until_set(&is_ready);
}

/* Registered before the library's handlers, so in a child it runs first. */
__attribute__((constructor(101))) static void register_host_handler(void)
{
    pthread_atfork(NULL, NULL, restart_host_thread);
}

static void require_both_running(void)
{
    wait_until_set(&is_ready);
    reap();
    require(sc_registry_self(&threads) == forking_thread && other != forking_thread);
    require(sc_registry_find_os_id(&threads, own_os_id()) == forking_thread);
    require(info_of(other).state == SC_THREAD_RUNNING);
    must_stop = true;
    pthread_join(host_thread, NULL);
    require(sc_registry_counts(&threads).running == 1);
}

Test(identity, tells_the_forking_thread_from_one_that_a_host_handler_starts)
{
    forking_thread = sc_registry_self(&threads);
    assert_ok(sc_mutex_enrol_for_fork(&held));
    sc_mutex_lock(&held);
    host_starts_thread = true;
    for (unsigned round = 0; round < repeats(100); round++) {
        host_waits = round % 2 == 0;
        struct outcome child = run_in_child(require_both_running);
        cr_assert(succeeded(child), "%s", child.errors);
    }
    sc_mutex_unlock(&held);
}

static void *change_and_exit(void *unused)
{
    sc_thread_id added = add_thread((sc_thread_spec){0});
    require(is_ready && info_of(added).state == SC_THREAD_CREATED);
    _exit(0);
    return unused;
}

static void end_main_thread_in_a_freeze(void)
{
    require(sc_registry_freeze(&threads) == SC_OK);
    create_plain(change_and_exit, NULL);
    usleep(20000);
    is_ready = true;
    pthread_exit(NULL);
}

Test(identity, sees_that_the_main_thread_is_gone)
{
    struct outcome child = run_in_child(end_main_thread_in_a_freeze);
    cr_assert(succeeded(child), "%s", child.errors);
}
