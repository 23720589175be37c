/* Stops a walk at each instruction, by x86's trap flag, and plays out in a forked child what could
 * happen there to the thread's memo. Prints the number of steps, or fails at the first bad one. */
#include "support/trap_flag.h"
#include "unwind/stack_reader.h"
#include "unwind_shapes.h"

#include <sancommon/unwind.h>

#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

enum { CHAIN_LENGTH = 3, CAPACITY = 32 };

static bool is_stepping, is_child, goes_on, is_capturing;
static sc_depot depots[2], *depot = depots;
static size_t step_count;

/* State that passes to a new thread keeps its memo, and nothing else. */
static void become_new_thread(void)
{
    *sci_unwind_thread_of(sci_thread_self()) = (struct sci_unwind_thread){0};
}

static void check_stack(struct chain *chain)
{
    uintptr_t pcs[CAPACITY] = {0};
    bool is_stepped = is_stepping;
    if (is_stepped)
        flip_trap_flag();
    size_t result = is_capturing ? sc_depot_capture(depot, 0) : sc_unwind(pcs, CAPACITY);
    if (is_stepped && !is_child)
        flip_trap_flag();
    size_t count = is_capturing ? sc_depot_get(depot, (sc_stack_id)result, pcs, CAPACITY) : result;
    for (size_t i = 0; i < CHAIN_LENGTH; i++)
        if (2 + i >= count || pcs[2 + i] != chain->returns[CHAIN_LENGTH - 1 - i])
            errx(1, "frame %zu is wrong", 2 + i);
    if (is_stepped && is_child)
        _exit(0);
}

static void walk_through(enum shape shape)
{
    struct chain chain = {.length = CHAIN_LENGTH, .at_end = check_stack};
    memset(chain.shapes, shape, CHAIN_LENGTH);
    run_chain(&chain);
}

static void on_step(int signal, siginfo_t *info, void *ucontext)
{
    (void)signal, (void)info;
    int status;
    step_count++;
    if (fork() != 0) {
        if (wait(&status) < 0 || status != 0)
            errx(1, "status %#x at step %zu", status, step_count);
        return;
    }
    is_stepping = false;
    if (!goes_on)
        become_new_thread();
    sc_depot *interrupted_depot = depot;
    for (unsigned round = 0; round < 6; round++) {
        depot = &depots[round / 3];
        walk_through(SHAPE_LARGE);
    }
    depot = interrupted_depot;
    if (!goes_on)
        _exit(0);
    is_child = true;
    ((ucontext_t *)ucontext)->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
}

/* With "first", a handler walks inside the thread's first walk, which then goes on. With "inside"
 * that is a later walk. With "fork" the walk never goes on, as when a fork leaves its thread
 * behind, and another thread gets the memo. A second argument makes each walk a capture, of a stack
 * that is "repeated" or "new". */
int main(int count, char **arguments)
{
    bool is_first_walk = strcmp(arguments[1], "first") == 0;
    goes_on = strcmp(arguments[1], "fork") != 0;
    is_capturing = count > 2;
    bool is_surprise = is_capturing && strcmp(arguments[2], "repeated") != 0;
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO}, NULL);
    /* The early rounds fill the caches, so that the last has few steps. */
    for (volatile unsigned round = 0; round < 7; round++) {
        is_stepping = round == 6;
        if (is_stepping && is_first_walk)
            become_new_thread();
        walk_through(is_stepping && is_surprise ? SHAPE_PLAIN_TWIN
                     : round % 2                ? SHAPE_PLAIN
                                                : SHAPE_LARGE);
    }
    printf("%zu\n", step_count);
}
