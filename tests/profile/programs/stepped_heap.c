/* Steps through a heap profile's calls with the x86-64 trap flag, and forks before each
 * instruction. In two runs the child is the stepping thread, whose signal handler counts blocks
 * before it goes on. In the third the child has lost that thread, half way through its log. */
#include <sancommon/heap_profile.h>
#include <sancommon/process.h>

#include <err.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

enum { TRAP_FLAG = 0x100, PEAK_BYTES = 1 << 20 };
enum { PEAK_SITE, SMALL_SITE, GROWING_SITE, LARGE_SITE, SITE_COUNT };

static sc_heap_profile heap = SC_HEAP_PROFILE;
static sc_stack_id sites[SITE_COUNT];
static uint64_t allocated_bytes[SITE_COUNT], live_bytes[SITE_COUNT];
static void (*volatile at_each_step)(void);
static volatile unsigned step_count;
static volatile bool is_child, may_hold_lock;
static sem_t fork_wanted, fork_done;

static void require(bool holds, const char *what)
{
    if (!holds)
        errx(1, "instruction %u: %s", step_count, what);
}

/* Each block has its size for an address. */
static void add_block(unsigned site, size_t size)
{
    sc_heap_add(&heap, (void *)(32 * size), &(sc_heap_block){size, sites[site], 1, 0});
}

static void remove_block(size_t size)
{
    sc_heap_remove(&heap, (void *)(32 * size), NULL);
}

static void expect_block(unsigned site, size_t size, bool stays)
{
    allocated_bytes[site] += size;
    live_bytes[site] += stays ? size : 0;
}

static void count_block(unsigned site, size_t size, bool stays)
{
    add_block(site, size);
    if (!stays)
        remove_block(size);
    expect_block(site, size, stays);
}

/* Changes go to the thread's log only once the heap has stayed below its peak for a while. */
static void open_lane(void)
{
    for (unsigned i = 0; i < 40; i++)
        count_block(PEAK_SITE, 1, false);
    /* This empties the log, so that there is less to step through. */
    sc_heap_totals(&heap, (uint64_t[SC_HEAP_COUNTER_COUNT]){0});
    count_block(PEAK_SITE, 1, false);
}

static void require_exact_counts(void)
{
    uint64_t totals[SC_HEAP_COUNTER_COUNT], allocated = 0, live = 0;
    for (unsigned site = 0; site < SITE_COUNT; site++) {
        require(sc_heap_get(&heap, sites[site], SC_HEAP_ALLOCATED_BYTES) == allocated_bytes[site] &&
                    sc_heap_get(&heap, sites[site], SC_HEAP_LIVE_BYTES) == live_bytes[site],
                "a site's counts are wrong");
        require(sc_heap_get(&heap, sites[site], SC_HEAP_PEAK_BYTES) ==
                    (site == PEAK_SITE ? PEAK_BYTES : 0),
                "a site's share of the peak is wrong");
        allocated += allocated_bytes[site];
        live += live_bytes[site];
    }
    sc_heap_totals(&heap, totals);
    require(totals[SC_HEAP_ALLOCATED_BYTES] == allocated && totals[SC_HEAP_LIVE_BYTES] == live &&
                totals[SC_HEAP_PEAK_BYTES] == PEAK_BYTES,
            "the totals are wrong");
}

/* Returns true in the child. The parent waits for it. */
static bool fork_and_wait(void)
{
    sc_fork_before(); /* A port with no libc hears of a fork in no other way. */
    pid_t child = fork();
    if (child == 0) {
        sc_fork_after_in_child();
        alarm(30);
        return is_child = true;
    }
    sc_fork_after_in_parent();
    int status;
    require(waitpid(child, &status, 0) == child && status == 0, "the child failed");
    return false;
}

static void on_trap(int signal_number, siginfo_t *info, void *context)
{
    (void)signal_number, (void)info;
    if (at_each_step) {
        step_count++;
        at_each_step();
    }
    greg_t *flags = &((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL];
    *flags = at_each_step ? *flags | TRAP_FLAG : *flags & ~TRAP_FLAG;
}

static void start_stepping(void (*action)(void))
{
    step_count = 0;
    at_each_step = action;
    __asm__ volatile("int3" ::: "memory");
}

static void stop_stepping(const char *name)
{
    at_each_step = NULL;
    if (is_child) {
        require_exact_counts();
        _exit(0);
    }
    require(step_count > 100, "the trap flag had no effect");
    printf("%s: %u instructions\n", name, step_count);
    fflush(stdout);
}

static void count_in_handler_of_child(void)
{
    if (!fork_and_wait())
        return;
    at_each_step = NULL;
    for (size_t size = 30; size < 33; size++) {
        size_t lost_count = heap.lost_count;
        add_block(LARGE_SITE, size);
        if (!may_hold_lock || heap.lost_count == lost_count)
            expect_block(LARGE_SITE, size, true);
    }
}

static void step_through_changes(void)
{
    open_lane();
    expect_block(SMALL_SITE, 10, false);
    start_stepping(count_in_handler_of_child);
    add_block(SMALL_SITE, 10);
    remove_block(10);
    stop_stepping("a block");
}

/* This makes the thread's lane, and a leaf of the table. */
static void step_through_first_block(void)
{
    sc_depot_put(&heap.sites, &(uintptr_t){0}, 1); /* The thread's state is made with no signals. */
    may_hold_lock = true;
    expect_block(SMALL_SITE, 100, true);
    start_stepping(count_in_handler_of_child);
    add_block(SMALL_SITE, 100);
    stop_stepping("a thread's first block");
}

static void have_main_thread_fork(void)
{
    sem_post(&fork_wanted);
    sem_wait(&fork_done);
}

static void *step_through_log(void *unused)
{
    step_through_first_block();
    open_lane();
    count_block(SMALL_SITE, 20, true);
    count_block(SMALL_SITE, 21, false);
    count_block(GROWING_SITE, 3000, true);
    count_block(GROWING_SITE, 3001, false);
    count_block(LARGE_SITE, 22, false);
    start_stepping(have_main_thread_fork);
    sc_heap_totals(&heap, (uint64_t[SC_HEAP_COUNTER_COUNT]){0});
    stop_stepping("a log");
    sem_post(&fork_wanted);
    return unused;
}

int main(void)
{
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO}, NULL);
    sc_heap_expect_every_block(&heap);
    for (uintptr_t site = 0; site < SITE_COUNT; site++)
        sites[site] = sc_depot_put(&heap.sites, &site, 1);
    count_block(PEAK_SITE, PEAK_BYTES, false);
    count_block(LARGE_SITE, 5000, true);
    step_through_changes();

    sem_init(&fork_wanted, 0, 0);
    sem_init(&fork_done, 0, 0);
    pthread_t thread;
    require(pthread_create(&thread, NULL, step_through_log, NULL) == 0, "no thread");
    for (; sem_wait(&fork_wanted) == 0 && at_each_step; sem_post(&fork_done)) {
        if (fork_and_wait()) {
            require_exact_counts();
            count_block(GROWING_SITE, 40, true);
            require_exact_counts();
            _exit(0);
        }
    }
    return pthread_join(thread, NULL);
}
