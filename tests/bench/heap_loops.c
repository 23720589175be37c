/* Programs for whole-run benchmarks. Usage: heap_loops plain|fibers|threads ROUNDS
 * "plain" is a loop that does nothing but replace one of 64 blocks. "fibers" runs the same loop at
 * the end of a chain of calls, on each of 64 fibers in turn. "threads" shares the rounds among
 * eight threads, each with blocks of its own. */
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

enum { BLOCKS = 64, FIBERS = 64, FIBER_STACK_BYTES = 65536, CALL_DEPTH = 20, TURN_ROUNDS = 20 };

static _Thread_local void *volatile blocks[BLOCKS];
static ucontext_t scheduler, fibers[FIBERS];

static void replace_blocks(size_t rounds)
{
    for (size_t i = 0; i < rounds; i++) {
        free(blocks[i % BLOCKS]);
        blocks[i % BLOCKS] = malloc(16 + i * 24 % 256);
    }
}

__attribute__((noinline)) static void descend(unsigned depth)
{
    if (depth == 0)
        replace_blocks(TURN_ROUNDS);
    else
        descend(depth - 1);
    __asm__ volatile("" ::: "memory"); /* No tail call. */
}

static void run_fiber(int number)
{
    for (;;) {
        descend(CALL_DEPTH / 2 + (unsigned)number % CALL_DEPTH);
        swapcontext(&fibers[number], &scheduler);
    }
}

static void run_fibers(size_t rounds)
{
    for (int i = 0; i < FIBERS; i++) {
        getcontext(&fibers[i]);
        fibers[i].uc_stack =
            (stack_t){.ss_sp = malloc(FIBER_STACK_BYTES), .ss_size = FIBER_STACK_BYTES};
        makecontext(&fibers[i], (void (*)(void))run_fiber, 1, i);
    }
    for (size_t turn = 0; turn < rounds / TURN_ROUNDS; turn++)
        swapcontext(&scheduler, &fibers[turn % FIBERS]);
}

static void *run_thread(void *rounds)
{
    replace_blocks(*(size_t *)rounds);
    return NULL;
}

static void run_threads(size_t rounds)
{
    enum { THREADS = 8 };
    pthread_t threads[THREADS];
    rounds /= THREADS;
    for (int i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, run_thread, &rounds) != 0)
            exit(1);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

int main(int count, char **arguments)
{
    if (count != 3)
        return 2;
    size_t rounds = strtoul(arguments[2], NULL, 10);
    if (strcmp(arguments[1], "fibers") == 0)
        run_fibers(rounds);
    else if (strcmp(arguments[1], "threads") == 0)
        run_threads(rounds);
    else
        replace_blocks(rounds);
    return 0;
}
