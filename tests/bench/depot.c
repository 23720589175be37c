/* Replays corpora of real stacks into our depot and LLVM's. Usage: depot CORPUS... */
#include "corpus.h"
#include "measure.h"
#include "support/random.h"

#include <sancommon/stackdepot.h>

#include <err.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ROUNDS = 3, SPREAD_REGIONS = 48, MILLION = 1000000 };

struct llvm_stack {
    const uintptr_t *pcs;
    uint32_t depth, tag;
};

uint32_t
llvm_put(struct llvm_stack stack) __asm__("_ZN11__sanitizer13StackDepotPutENS_10StackTraceE")
    __attribute__((weak));

enum subject { OURS, LLVM, SUBJECT_COUNT };
enum figure { RESIDENT_BYTES, FIRST_PASS_NS, SECOND_PASS_NS, FOURTH_PASS_NS, FIGURE_COUNT };
typedef double figures[FIGURE_COUNT][SUBJECT_COUNT][ROUNDS];

static sc_depot depot;
static struct corpus corpus;

static inline void put(enum subject subject, const uintptr_t *pcs, size_t depth)
{
    if (!(subject == OURS ? sc_depot_put(&depot, pcs, depth)
                          : llvm_put((struct llvm_stack){pcs, (uint32_t)depth, 0})) &&
        depth > 0)
        errx(1, "a put was refused");
}

/* Returns the mean time of a put, over all calls from `first` on and round to it again. */
static double replay(enum subject subject, size_t first)
{
    double start = now_ns();
    for (size_t left = corpus.counts.calls, call = first; left > 0; left--) {
        const uintptr_t *stack = corpus.stacks[corpus.calls[call]];
        put(subject, stack + 1, stack[0]);
        call = call + 1 == corpus.counts.calls ? 0 : call + 1;
    }
    return (now_ns() - start) / (double)corpus.counts.calls;
}

/* LLVM's depot cannot be emptied, so each round has a process of its own. */
static void measure_round(figures results, unsigned round)
{
    if (fork() == 0) {
        for (enum subject subject = OURS; subject <= (llvm_put ? LLVM : OURS); subject++) {
            resident_bytes(); /* Brings in its own code. */
            size_t before = resident_bytes();
            results[FIRST_PASS_NS][subject][round] = replay(subject, 0);
            results[RESIDENT_BYTES][subject][round] = (double)(resident_bytes() - before);
            results[SECOND_PASS_NS][subject][round] = replay(subject, 0);
            replay(subject, 0);
            results[FOURTH_PASS_NS][subject][round] = replay(subject, 0);
        }
        _exit(0);
    }
    int status;
    if (wait(&status) < 0 || status != 0)
        errx(1, "a round failed");
}

/* Prints a row, and multiplies `ratios` by LLVM's figures over ours. */
static void compare_with_llvm(const char *name, double ratios[FIGURE_COUNT])
{
    figures *results =
        mmap(NULL, sizeof *results, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    for (unsigned round = 0; round < ROUNDS; round++)
        measure_round(*results, round);
    printf("  %-22.22s", name);
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++) {
        double scale = figure == RESIDENT_BYTES ? (double)corpus.counts.stacks : 1;
        double ours = median((*results)[figure][OURS], ROUNDS) / scale;
        double theirs = median((*results)[figure][LLVM], ROUNDS) / scale;
        printf("  %6.1f /%6.1f %5.2fx", ours, theirs, theirs / ours);
        ratios[figure] *= theirs / ours;
    }
    printf("\n");
    munmap(results, sizeof *results);
}

static void *replay_from_middle(void *unused)
{
    replay(OURS, corpus.counts.calls / 2);
    return unused;
}

/* Returns how many times as much two threads put as one. */
static double measure_two_threads(void)
{
    enum { PAIRS = 11 };
    double gains[PAIRS];
    replay(OURS, 0);
    for (unsigned round = 0; round < PAIRS; round++) {
        double alone_ns = replay(OURS, 0) * (double)corpus.counts.calls, start = now_ns();
        pthread_t other;
        pthread_create(&other, NULL, replay_from_middle, NULL);
        replay(OURS, 0);
        pthread_join(other, NULL);
        gains[round] = 2 * alone_ns / (now_ns() - start);
    }
    sc_depot_destroy(&depot);
    return median(gains, PAIRS);
}

/* Puts distinct stacks of 32 frames: one trunk, under three frames that spell a number. */
static double put_distinct(enum subject subject, uint32_t first, uint32_t end)
{
    enum { DEPTH = 32, AHEAD = 16 };
    static uintptr_t stacks[AHEAD][DEPTH];
    double start = now_ns();
    for (uint32_t batch = first; batch < end; batch += AHEAD) {
        /* Written ahead, so that no put waits for the stores of its own frames. */
        for (uint32_t i = 0; i < AHEAD; i++)
            for (uint32_t frame = 0; frame < DEPTH; frame++)
                stacks[i][frame] =
                    0x400000 + 0x1000 * frame + (frame < 3 ? (batch + i) >> 8 * frame & 0xff : 0);
        for (uint32_t i = 0; i < AHEAD; i++)
            put(subject, stacks[i], DEPTH);
    }
    return (now_ns() - start) / (end - first);
}

/* Returns the time of a load that depends on the last, at random places in `size_bytes`. */
static double measure_miss(size_t size_bytes)
{
    volatile uint8_t *memory = memset(malloc(size_bytes), 1, size_bytes);
    uint64_t seed = 0;
    double start = now_ns();
    for (unsigned i = 0; i < MILLION; i++)
        seed += memory[random_next(&seed) % size_bytes];
    double miss_ns = (now_ns() - start) / MILLION;
    free((void *)memory);
    return miss_ns;
}

static void measure_growth(void)
{
    printf("  %-22s %12s %12s %12s %12s\n", "distinct stacks", "MB", "new put ns", "repeated ns",
           "one miss ns");
    for (uint32_t first = 0, end = 10000; end <= 10 * MILLION; first = end, end *= 10) {
        double new_ns = put_distinct(OURS, first, end);
        uint32_t sample = end < MILLION ? end : MILLION;
        put_distinct(OURS, 0, sample);
        double repeated_ns = put_distinct(OURS, 0, sample);
        size_t size_bytes = sc_depot_get_stats(&depot).mapped_bytes;
        printf("  %-22u %12.1f %12.1f %12.1f %12.1f\n", end, (double)size_bytes / 1e6, new_ns,
               repeated_ns, measure_miss(size_bytes));
    }
    sc_depot_destroy(&depot);
}

int main(int argument_count, char **arguments)
{
    if (argument_count < 2)
        errx(2, "usage: depot CORPUS...");
    printf("Stack depot, ours / LLVM's%s\n  %-22s %22s %22s %22s %22s\n",
           llvm_put ? "" : " (which is not installed)", "corpus", "resident bytes a stack",
           "first pass, ns a put", "second pass", "fourth pass");
    double ratios[FIGURE_COUNT] = {1, 1, 1, 1}, spread_ratios[FIGURE_COUNT] = {1, 1, 1, 1},
           gain = 1;
    for (int i = 1; i < argument_count; i++) {
        corpus = read_corpus(arguments[i]);
        compare_with_llvm(basename(arguments[i]), ratios);
        gain *= measure_two_threads();
        spread_corpus(&corpus, SPREAD_REGIONS);
        compare_with_llvm("  over 48 regions", spread_ratios);
        free_corpus(&corpus);
    }
    double root = 1.0 / (argument_count - 1);
    if (llvm_put) {
        print_at_least("times less resident memory", pow(ratios[RESIDENT_BYTES], root), 6);
        print_at_least("first pass, times as fast", pow(ratios[FIRST_PASS_NS], root), 1);
        print_at_least("repeated put, second pass, times as fast",
                       pow(ratios[SECOND_PASS_NS], root), 1.3);
        print_at_least("repeated put, fourth pass, times as fast",
                       pow(ratios[FOURTH_PASS_NS], root), 1.3);
    }
    print_at_least("repeated puts of two threads over one", pow(gain, root), 1.7);
    fflush(stdout);
    measure_growth();
}
