/* Four threads announce, publish, sample and withdraw code a million times in all. It fails unless
 * memory is as it was after the first quarter. Every cycle leaves history, which is the worst case.
 */
#include "bench/measure.h"
#include "jit/code_memory.h"

#include <sancommon/jit.h>
#include <sancommon/process.h>
#include <sancommon/unwind.h>

#include <err.h>
#include <pthread.h>
#include <stdio.h>

enum { THREADS = 4, ROUNDS = 4, CYCLES = 1000000, SLOTS = 256 };
/* For code that is first run late, and a few more records in flight. */
enum { SLACK_BYTES = 256 << 10 };

static pthread_barrier_t between_rounds;

static void sample(void)
{
    uintptr_t pcs[4];
    if (sc_unwind(pcs, 4) != 4)
        errx(1, "the stack ended in generated code");
}

static void run_cycle(char *code, unsigned cycle)
{
    char name[64];
    snprintf(name, sizeof name, "trace_%0*u", (int)(cycle % 48), cycle % 1000);
    struct unwind_data data = unwind_data_for(code);
    sc_jit_line line = {0, cycle, 1, "cycles.script"};
    sc_jit_code function = {code, sizeof machine_code, name, &line, 1, &data, sizeof data};
    if (sc_jit_announce(&function) != SC_OK || sc_jit_publish(code) != SC_OK)
        errx(1, "cannot announce in cycle %u", cycle);
    CALL_THROUGH(code, sample);
    if (sc_jit_withdraw(code) != SC_OK)
        errx(1, "cannot withdraw in cycle %u", cycle);
}

static void *run_cycles(void *unused)
{
    char *code = generate(SLOTS);
    for (unsigned round = 0; round < ROUNDS; round++) {
        for (unsigned cycle = 0; cycle < CYCLES / ROUNDS / THREADS; cycle++)
            run_cycle(code + (size_t)(cycle % SLOTS) * SLOT_BYTES, cycle);
        pthread_barrier_wait(&between_rounds);
        pthread_barrier_wait(&between_rounds); /* Until memory has been measured. */
    }
    return unused;
}

int main(void)
{
    pthread_t threads[THREADS];
    size_t mapped[ROUNDS], resident[ROUNDS];
    sc_jit_set_history_limit(4 << 20);
    pthread_barrier_init(&between_rounds, NULL, THREADS + 1);
    for (size_t i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, run_cycles, NULL);
    for (unsigned round = 0; round < ROUNDS; round++) {
        pthread_barrier_wait(&between_rounds);
        mapped[round] = sc_mapped_bytes();
        resident[round] = resident_bytes();
        pthread_barrier_wait(&between_rounds);
    }
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (unsigned round = 0; round < ROUNDS; round++)
        printf("after %7u cycles: %zu KB mapped, %zu KB resident\n", (round + 1) * CYCLES / ROUNDS,
               mapped[round] >> 10, resident[round] >> 10);
    if (mapped[ROUNDS - 1] > mapped[0] + SLACK_BYTES ||
        resident[ROUNDS - 1] > resident[0] + SLACK_BYTES)
        errx(1, "memory grew");
    return 0;
}
