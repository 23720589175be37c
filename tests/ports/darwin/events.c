/* The macOS port's thread hook, against the stand-in for libpthread. */
#include "libpthread.h"
#include "support/child.h"

#include <sancommon/mutex.h>
#include <sancommon/thread_registry.h>

#include <criterion/criterion.h>
#include <dlfcn.h>
#include <errno.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(events, .timeout = 120);

static sc_registry threads, other_threads;
static sc_thread_info seen;

static void *do_nothing(void *unused)
{
    return unused;
}

/* Does not adopt. */
static void *look_up_self(void *registry)
{
    sc_registry_get(registry, sc_registry_find_os_id(registry, (uint64_t)gettid()), &seen);
    return NULL;
}

static void run_ordinary_thread(void *(*body)(void *))
{
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, body, NULL), 0);
    pthread_join(thread, NULL);
}

Test(events, adopts_a_system_worker_with_no_parent_before_it_runs)
{
    sc_registry_self(&threads);
    sc_registry_self(&other_threads);
    pthread_t worker = start_system_worker(look_up_self, &threads);
    pthread_join(worker, NULL);
    cr_assert_eq(seen.state, SC_THREAD_RUNNING);
    cr_assert_eq(seen.kind, SC_THREAD_WORKER);
    cr_assert_eq(seen.parent, SC_THREAD_NONE);
    cr_assert_eq(seen.user_id, (uintptr_t)worker);
    cr_assert_eq(sc_registry_counts(&threads).ended, 1);
    cr_assert_eq(sc_registry_counts(&other_threads).ended, 1);
}

Test(events, adopts_nobody_at_an_ordinary_create)
{
    sc_registry_add(&threads, NULL, NULL);
    run_ordinary_thread(do_nothing);
    cr_assert_eq(earlier_hooks_counts[SCI_EVENT_CREATE], 1);
    cr_assert_eq(sc_registry_counts(&threads).total, 1);
}

Test(events, finishes_only_on_the_callers_own_terminate)
{
    sc_registry_self(&threads);
    send_event(SCI_EVENT_TERMINATE, pthread_self() + 1);
    send_event(SCI_EVENT_DESTROY, pthread_self());
    cr_assert_eq(sc_registry_counts(&threads).running, 1);
    send_event(SCI_EVENT_TERMINATE, pthread_self());
    cr_assert_eq(sc_registry_counts(&threads).running, 0);
}

static pthread_key_t key;

static void adopt_in_last_round(void *round)
{
    if ((uintptr_t)round < 4)
        pthread_setspecific(key, (char *)round + 1);
    else
        sc_registry_get(&threads, sc_registry_self(&threads), &seen);
}

static void *set_key(void *unused)
{
    pthread_setspecific(key, (void *)1);
    return unused;
}

Test(events, finishes_a_thread_that_first_called_in_from_its_last_destructor)
{
    pthread_key_create(&key, adopt_in_last_round);
    run_ordinary_thread(set_key);
    cr_assert_eq(seen.state, SC_THREAD_RUNNING);
    cr_assert_eq(sc_registry_counts(&threads).ended, 1);
}

static unsigned order;

static void check_event(unsigned event, pthread_t thread, void *address, size_t size)
{
    cr_assert(address == (void *)thread && size == event);
    order = order * 10 + event;
    errno = EDOM;
}

Test(events, passes_every_event_to_the_earlier_hook)
{
    earlier_hooks_action = check_event;
    sc_registry_self(&threads);
    run_ordinary_thread(do_nothing);
    pthread_join(start_system_worker(do_nothing, NULL), NULL);
    errno = 0;
    send_event(SCI_EVENT_TERMINATE, pthread_self() + 1);
    cr_assert_eq(order, 123412343);
    cr_assert_eq(errno, 0);
}

static bool checks_at_the_very_end;

/* Runs after any destructor of the library's. */
#pragma GCC diagnostic ignored "-Wprio-ctor-dtor" /* NOLINT: clang 14 lacks this warning. */
__attribute__((destructor(100))) static void run_thread_at_the_very_end(void)
{
    if (!checks_at_the_very_end)
        return;
    pthread_join(start_system_worker(do_nothing, NULL), NULL);
    _exit(sc_registry_counts(&threads).ended == 1 ? 42 : 1);
}

static void exit_and_check(void)
{
    sc_registry_self(&threads);
    checks_at_the_very_end = true;
    exit(0);
}

Test(events, keeps_its_hook_while_the_process_exits)
{
    cr_assert_eq(run_in_child(exit_and_check).exit_code, 42);
}

Test(events, keeps_a_plugin_loaded_since_its_hook_stays)
{
    void *plugin = dlopen(BUILD_DIR "/tests/programs/hooking_plugin.so", RTLD_NOW);
    cr_assert_not_null(plugin, "%s", dlerror());
    ((void (*)(void))dlsym(plugin, "use_plugin"))();
    dlclose(plugin);
    run_ordinary_thread(do_nothing);
    cr_assert_eq(earlier_hooks_counts[SCI_EVENT_TERMINATE], 1);
}

static const sc_lock_type types[] = {{.name = "leaf", .flags = SC_LOCK_LEAF}, {.name = "other"}};
static sc_lock_table table = SC_LOCK_TABLE(types);
static sc_mutex first = SC_MUTEX(&table, 0), second = SC_MUTEX(&table, 1);

static void *keep_lock(void *unused)
{
    sc_mutex_lock(&first);
    return unused;
}

static void end_with_a_lock(void)
{
    run_ordinary_thread(keep_lock);
}

Test(events, reports_a_lock_that_is_held_at_terminate)
{
    struct outcome child = run_in_child(end_with_a_lock);
    cr_assert_eq(child.signal, SIGABRT);
    assert_contains(child.errors, "leaf");
}

static jmp_buf escape;
static sc_violation_kind early_violation;

static void note_violation(const sc_lock_violation *violation)
{
    early_violation = violation->kind;
    longjmp(escape, 1);
}

static void break_the_order(void)
{
    sc_set_lock_handler(note_violation);
    sc_mutex_lock(&first);
    if (!setjmp(escape))
        sc_mutex_lock(&second);
    sc_mutex_unlock(&first);
    sc_set_lock_handler(NULL);
}

static bool saw_early_end, saw_early_fork, survived_fork_in_install;

/* In a child, so that the tests find no registry in use. */
static bool holds_in_child(bool (*claim)(void))
{
    int status = 1;
    pid_t child = fork();
    if (child == 0)
        _exit(!claim());
    return waitpid(child, &status, 0) == child && status == 0;
}

static bool finds_itself_by_its_os_id(void)
{
    return sc_registry_find_os_id(&threads, (uint64_t)gettid()) != SC_THREAD_NONE;
}

static bool sees_a_fork(void)
{
    sc_registry_self(&threads);
    return holds_in_child(finds_itself_by_its_os_id);
}

static bool sees_a_thread_end(void)
{
    sc_registry_self(&threads);
    send_event(SCI_EVENT_TERMINATE, pthread_self());
    return sc_registry_counts(&threads).ended == 1;
}

static bool gets_through_an_event(void)
{
    struct rlimit seconds = {5, 5};
    setrlimit(RLIMIT_CPU, &seconds);
    send_event(SCI_EVENT_START, pthread_self());
    return true;
}

static void fork_in_install(void)
{
    during_install = NULL;
    survived_fork_in_install = holds_in_child(gets_through_an_event);
}

static bool survives_a_fork_in_the_install(void)
{
    during_install = fork_in_install;
    sc_registry_self(&threads);
    return survived_fork_in_install;
}

/* Runs before the library's constructors, as any of the runtime's may on macOS. */
__attribute__((constructor(100))) static void use_the_library_early(void)
{
    pthread_introspection_hook_install(earlier_hook);
    saw_early_fork = holds_in_child(sees_a_fork);
    saw_early_end = holds_in_child(sees_a_thread_end);
    survived_fork_in_install = holds_in_child(survives_a_fork_in_the_install);
    break_the_order();
}

Test(events, does_not_wait_in_a_child_for_its_parent_to_install_the_hook)
{
    cr_assert(survived_fork_in_install);
}

Test(events, checks_locks_before_any_constructor_has_run)
{
    cr_assert_eq(early_violation, SC_VIOLATION_UNDER_LEAF);
}

Test(events, sees_forks_and_ends_of_threads_before_any_constructor_has_run)
{
    cr_assert(saw_early_fork);
    cr_assert(saw_early_end);
}
