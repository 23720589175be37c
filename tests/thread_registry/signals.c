/* Queries answer, and agree with each other, wherever a change is interrupted or stopped. */
#include "fixtures.h"

#include "platform/os.h"
#include "thread_registry/snapshot.h"

#include <sched.h>
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>

TestSuite(signals, .timeout = 120);

static sc_thread_id main_id;
static atomic_uint handled, refused;
static atomic_bool must_stop;

static void require_consistent_answers(void)
{
    require_consistent();
    sc_thread_info info;
    for (size_t cursor = 0; sc_registry_next(&threads, &cursor, &info);)
        require(strspn(info.name, (char[]){info.name[0], 0}) == strlen(info.name));
}

static void require_whole_snapshot(void)
{
    struct sci_thread_snapshot snapshot;
    require(sci_thread_snapshot_take(&snapshot, &threads) == SC_OK);
    require(snapshot.count + snapshot.dropped == sc_registry_counts(&threads).total);
    sci_thread_snapshot_release(&snapshot);
}

/* Makes every kind of change. A name is one letter many times, so that a torn one shows. */
static void change_everything(unsigned round)
{
    char name[SC_THREAD_NAME_BYTES] = {0};
    memset(name, 'a' + (int)(round % 26), sizeof name - 1);
    sc_thread_id id = add_thread((sc_thread_spec){.user_id = 1 + round % 2, .name = "zzzzzzzzzzz"});
    require(sc_registry_start(&threads, id, FAKE_OS_ID + round) == SC_OK);
    require(sc_registry_set_name(&threads, id, name) == SC_OK);
    require(sc_registry_finish(&threads, id) == SC_OK);
    require(round % 3 || sc_registry_join(&threads, id) == SC_OK);
    require(sc_registry_withdraw(&threads, add_thread((sc_thread_spec){.user_id = 3})) == SC_OK);
}

static void query_and_change(int signal)
{
    (void)signal;
    require_consistent_answers();
    require(sc_registry_self(&threads) == main_id);
    require_whole_snapshot();
    sc_status status = sc_registry_set_name(&threads, main_id, "m");
    require(status == SC_OK || status == SC_REENTERED);
    refused += status == SC_REENTERED;
    handled++;
}

Test(signals, answers_a_timer_handler_that_interrupts_changes)
{
    threads.max_ended = 20;
    main_id = sc_registry_self(&threads);
    signal(SIGALRM, query_and_change);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    for (unsigned round = 0; handled < 200; round++)
        change_everything(round);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    cr_assert_eq(sc_registry_counts(&threads).running, 1);
}

static atomic_bool is_suspended, may_resume;

static void suspend(int signal)
{
    (void)signal;
    is_suspended = true;
    wait_until_set(&may_resume);
    may_resume = false;
    is_suspended = false;
}

static void *change_until_stopped(void *unused)
{
    for (unsigned round = 0; !must_stop; round++)
        change_everything(round);
    return unused;
}

Test(signals, answers_while_a_changing_thread_is_suspended)
{
    threads.max_ended = 20;
    main_id = sc_registry_self(&threads);
    signal(SIGUSR1, suspend);
    pthread_t thread = create_plain(change_until_stopped, NULL);
    for (unsigned round = 0; round < 200; round++) {
        usleep(100);
        pthread_kill(thread, SIGUSR1);
        wait_until_set(&is_suspended);
        require_consistent_answers();
        require_whole_snapshot();
        cr_assert_eq(sc_registry_self(&threads), main_id);
        may_resume = true;
        while (may_resume || is_suspended)
            usleep(50);
    }
    must_stop = true;
    pthread_join(thread, NULL);
}

enum { STEADY_USER_ID = 1000, STEADY_THREADS = 60 };

/* Moves user ids around, so that the index shifts the cells of the others back and forth. */
static void *shuffle_user_ids(void *ids)
{
    for (uint64_t round = 0; !must_stop; round++)
        sc_registry_set_user_id(&threads, ((sc_thread_id *)ids)[round % STEADY_THREADS],
                                (round + 1) * (round + 7) << 16);
    return NULL;
}

Test(signals, finds_steady_threads_and_whole_records_beside_a_busy_writer)
{
    sc_thread_id moving[STEADY_THREADS], steady[STEADY_THREADS];
    threads.max_ended = 2;
    for (uint64_t i = 0; i < STEADY_THREADS; i++) {
        moving[i] = add_thread((sc_thread_spec){.user_id = 5000 + i * i});
        steady[i] = add_thread((sc_thread_spec){.user_id = STEADY_USER_ID + i * i});
    }
    pthread_t shuffler = create_plain(shuffle_user_ids, moving);
    pthread_t changer = create_plain(change_until_stopped, NULL);
    for (unsigned round = 0; round < 10000; round++) {
        for (uint64_t i = 0; i < STEADY_THREADS; i++)
            require(sc_registry_find_user_id(&threads, STEADY_USER_ID + i * i) == steady[i]);
        sc_thread_info info;
        for (size_t cursor = 2 * STEADY_THREADS; sc_registry_next(&threads, &cursor, &info);)
            require(info.name[0] == info.name[10]);
        sc_thread_counts counts = sc_registry_counts(&threads);
        require(counts.total == counts.created + counts.running + counts.ended + counts.dropped);
    }
    must_stop = true;
    pthread_join(shuffler, NULL);
    cr_assert_eq(pthread_join(changer, NULL), 0);
}

/* The trap flag raises SIGTRAP after each instruction. */
#ifdef __x86_64__
enum { TRAP_FLAG = 0x100 };

static void (*at_each_step)(int signal);

static void step(int signal, siginfo_t *info, void *context)
{
    (void)info;
    greg_t *flags = &((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL];
    *flags = must_stop ? *flags & ~TRAP_FLAG : *flags | TRAP_FLAG;
    at_each_step(signal);
}

static void start_stepping(void (*handler)(int signal))
{
    at_each_step = handler;
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = step, .sa_flags = SA_SIGINFO}, NULL);
    raise(SIGTRAP);
}

Test(signals, answers_after_every_instruction_of_every_change)
{
    threads.max_ended = 2;
    main_id = sc_registry_self(&threads);
    start_stepping(query_and_change);
    for (unsigned round = 0; round < 5; round++)
        change_everything(round);
    must_stop = true;
    cr_assert(refused > 1000 && refused < handled);
}

static void query(int signal)
{
    (void)signal;
    if (++handled % 4 == 0)
        require_consistent();
}

Test(signals, answers_while_the_tables_grow)
{
    for (uint64_t user_id = 1; user_id <= 128; user_id++)
        add_thread((sc_thread_spec){.user_id = user_id});
    size_t before = sc_mapped_bytes();
    start_stepping(query);
    add_thread((sc_thread_spec){.user_id = 129});
    must_stop = true;
    cr_assert_gt(sc_mapped_bytes(), before);
}

static atomic_bool is_child;

/* The child returns into the interrupted change. Under a sanitizer, the change has many times the
 * instructions, and a fork is slow. */
static void fork_now(int signal)
{
    enum { PLAIN_INSTRUCTIONS = 800 };
    (void)signal;
    if (is_child || must_stop)
        return;
    unsigned step = ++handled;
    if (step % (step < PLAIN_INSTRUCTIONS ? 3 : 53))
        return;
    int status = -1;
    pid_t child = fork();
    is_child = child == 0;
    require(is_child || (waitpid(child, &status, 0) == child && status == 0));
}

Test(signals, survives_a_fork_from_a_handler_that_interrupts_a_change)
{
    main_id = sc_registry_self(&threads);
    add_running(FAKE_OS_ID);
    start_stepping(fork_now);
    add_thread((sc_thread_spec){.user_id = 1});
    must_stop = true;
    if (is_child) {
        require(sc_registry_counts(&threads).running == 1);
        require(sc_registry_find_os_id(&threads, own_os_id()) == main_id);
        require_consistent();
        _exit(0);
    }
    cr_assert_gt(handled, 100);
}

static _Atomic uint32_t is_paused;

static void pause_for_fork(int signal)
{
    (void)signal;
    is_paused = 1;
    sci_os_wake(&is_paused, true);
    while (is_paused)
        sci_os_wait(&is_paused, 1, SCI_FOREVER);
}

static void *finish_step_by_step(void *unused)
{
    sc_thread_id id = add_running(FAKE_OS_ID);
    start_stepping(pause_for_fork);
    sc_registry_finish(&threads, id);
    add_thread((sc_thread_spec){.user_id = 9});
    must_stop = true;
    return unused;
}

static void use_repaired_registry(void)
{
    require_consistent();
    require_whole_snapshot();
    require(sc_registry_counts(&threads).running == 0);
    for (unsigned round = 0; round < 6; round++)
        change_everything(round);
    require_consistent();
    require_whole_snapshot();
    require(sc_registry_counts(&threads).ended == threads.max_ended);
}

Test(signals, survives_a_fork_after_every_instruction_of_another_threads_change)
{
    threads.max_ended = 2;
    change_everything(0);
    change_everything(1);
    pthread_t thread = create_plain(finish_step_by_step, NULL);
    unsigned forks = 0;
    for (bool is_last = false; !is_last; forks++) {
        while (!is_paused)
            sci_os_wait(&is_paused, 0, SCI_FOREVER);
        int status = -1;
        if (fork() == 0) {
            use_repaired_registry();
            _exit(0);
        }
        require(wait(&status) > 0 && status == 0);
        is_last = must_stop;
        is_paused = 0;
        sci_os_wake(&is_paused, true);
    }
    pthread_join(thread, NULL);
    cr_assert_gt(forks, 100);
}
#endif
