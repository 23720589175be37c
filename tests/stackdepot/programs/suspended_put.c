/* Steps through a put with the x86-64 trap flag, and forks before each instruction. In the child
 * the put stays suspended while others finish, grow the depot, and store the same stack. Only then
 * does it go on, and it must arrive at the id that they were given.
 * It also steps through a get, which in the child never goes on. */
#define NUMBERED_MAX_DEPTH 8 /* Quick to step through. */

#include "stackdepot/index.h"
#include "stackdepot/stacks.h"
#include "stackdepot/thread_cursors.h"

#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

enum { TRAP_FLAG = 0x100, OTHER_STACKS = 20 };

static sc_depot depot;
static uint32_t stepped_number, stack_count;
static volatile sc_stack_id id_of_others; /* Set only in a child. */
static volatile bool is_stepping;
static volatile unsigned step_count;
static size_t mapped_before;
static void (*act_in_child)(void);

static void require(bool holds, const char *what)
{
    if (!holds)
        errx(1, "stack %u, instruction %u: %s", stepped_number, step_count, what);
}

static void act_as_other_threads(void)
{
    alarm(30);
    for (sc_stack_id id = SC_STACK_NONE; (id = sc_depot_next(&depot, id));)
        require(sc_depot_get(&depot, id, NULL, 0) > 0, "a walk met a stack with no frames");
    uint32_t first = stepped_number - SCI_MIN(stepped_number, OTHER_STACKS);
    require(stores_range(&depot, first, stack_count - first), "a put failed");
    id_of_others = put_numbered(&depot, stepped_number);
    require(count_by_walking(&depot) == stack_count, "a stack is missing or stored twice");
}

static void on_trap(int signal_number, siginfo_t *info, void *context)
{
    (void)signal_number, (void)info;
    greg_t *flags = &((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL];
    *flags &= ~TRAP_FLAG;
    if (!is_stepping)
        return;
    step_count++;
    sc_fork_before(); /* A port with no libc hears of a fork in no other way. */
    pid_t child = fork();
    if (child == 0) {
        sc_fork_after_in_child();
        act_in_child();
        return;
    }
    sc_fork_after_in_parent();
    int status;
    require(waitpid(child, &status, 0) == child && status == 0, "the child failed");
    *flags |= TRAP_FLAG;
}

static void step_through_put(const char *name, uint32_t number)
{
    struct numbered_stack stack = stack_numbered(number);
    stepped_number = number;
    stack_count = number + OTHER_STACKS;
    step_count = 0;
    act_in_child = act_as_other_threads;
    is_stepping = true;
    __asm__ volatile("int3" ::: "memory");
    sc_stack_id id = sc_depot_put(&depot, stack.pcs, stack.depth);
    is_stepping = false;
    if (id_of_others) {
        require(id == id_of_others, "the resumed put got another id");
        require(stores_range(&depot, stepped_number, OTHER_STACKS),
                "the resumed put harmed a stack");
        require(count_by_walking(&depot) == stack_count, "the resumed put added a stack");
        require(sc_depot_get_stats(&depot).stack_count == stack_count, "the count is wrong");
        sc_depot_destroy(&depot);
        require(sc_mapped_bytes() == mapped_before, "a mapping leaked");
        _exit(0);
    }
    require(step_count > 100, "the trap flag had no effect");
    printf("%s: %u instructions\n", name, step_count);
    fflush(stdout);
    sc_depot_destroy(&depot);
}

enum { READ_DEPTH = 3 };
static const uintptr_t read_stack[READ_DEPTH] = {1, 2, 3}, last_stack[READ_DEPTH] = {4, 5, 6};
static sc_stack_id read_id;

/* As when a fork leaves the reader behind, and a new thread gets its state. */
static void take_over_cursors(void)
{
    sci_return_thread_cursors(
        sci_thread_map(sci_thread_self(), SCI_MAPPING_DEPOT, sizeof(struct sci_thread_cursors)));
    require(gives_back(&depot, read_id, read_stack, READ_DEPTH), "a get mixed two stacks");
    _exit(0);
}

static void step_through_get(void)
{
    uintptr_t pcs[READ_DEPTH];
    read_id = sc_depot_put(&depot, read_stack, READ_DEPTH);
    sc_depot_put(&depot, last_stack, READ_DEPTH);
    step_count = 0;
    act_in_child = take_over_cursors;
    is_stepping = true;
    __asm__ volatile("int3" ::: "memory");
    sc_depot_get(&depot, read_id, pcs, READ_DEPTH);
    is_stepping = false;
    require(step_count > 50, "the trap flag had no effect");
    printf("a get: %u instructions\n", step_count);
}

static uint32_t newest_chunk(void)
{
    return depot.store->newest_chunk;
}

static uint32_t newest_segment(void)
{
    return (depot.store->next_number - 1) >> SCI_SEGMENT_INDEX_BITS;
}

static uint32_t count_overflows(void)
{
    const struct sci_bucket_group *group = sci_group_of(depot.store, SCI_DEPOT_ROOT);
    uint32_t count = 0;
    for (size_t i = 0; i < SCI_COUNT(group->buckets); i++)
        count += sci_overflow_of(&group->buckets[i]) != 0;
    return count;
}

/* Steps through the first put of a new stack that changes what `observe` returns. */
static void step_through_growth(const char *name, uint32_t (*observe)(void))
{
    put_numbered(&depot, 0);
    uint32_t number = 0;
    for (uint32_t before = observe(); observe() == before;)
        put_numbered(&depot, ++number);
    sc_depot_destroy(&depot);
    require(stores_range(&depot, 0, number), "a put failed");
    step_through_put(name, number);
}

int main(void)
{
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO}, NULL);
    /* Small chunks keep the forks quick. */
    depot.max_bytes = 64 << 10;
    mapped_before = mapped_with_cursors();
    step_through_put("the first put", 0);
    require(stores_range(&depot, 0, 3), "a put failed");
    step_through_put("a stored stack", 1);
    step_through_growth("overflow buckets", count_overflows);
    step_through_growth("another chunk", newest_chunk);
    step_through_growth("another segment", newest_segment);
    step_through_get();
}
