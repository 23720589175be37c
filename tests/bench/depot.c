/* Replays corpora of real stacks into our depot and LLVM's, and then grows ours to ten million.
 * `make bench-depot` records the corpora; see tests/stackdepot/build.mk.
 * Usage: depot [--no-growth] [CORPUS...] */
#include "corpus.h"
#include "measure.h"
#include "support/random.h"

#include <sancommon/stackdepot.h>
#include <sancommon/unwind.h>

#include <err.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ROUNDS = 3, MILLION = 1000000, SHUFFLED_CALLS = MILLION / 4 };

struct llvm_stack {
    const uintptr_t *pcs;
    uint32_t depth, tag;
};

uint32_t
llvm_put(struct llvm_stack stack) __asm__("_ZN11__sanitizer13StackDepotPutENS_10StackTraceE")
    __attribute__((weak));
struct llvm_stack llvm_get(uint32_t id) __asm__("_ZN11__sanitizer13StackDepotGetEj")
    __attribute__((weak));

enum subject { OURS, LLVM, SUBJECT_COUNT };
enum figure { MEMORY, FIRST_PASS, REPEATED, SHUFFLED, GET, ITERATION, FIGURE_COUNT };
typedef double figures[FIGURE_COUNT][SUBJECT_COUNT][ROUNDS];

static const struct {
    const char *name, *unit;
    double target;
} rows[FIGURE_COUNT] = {
    [MEMORY] = {"depot, resident memory a stack", "bytes", 1 / 9.0},
    [FIRST_PASS] = {"depot, put in the first pass", "ns", 1 / 1.5},
    [REPEATED] = {"depot, repeated put", "ns", 1 / 1.5},
    [SHUFFLED] = {"depot, put in shuffled order", "ns", 1.5},
    [GET] = {"depot, get", "ns", 1 / 0.3},
    [ITERATION] = {"depot, iteration with get", "ns", 1 / 0.3},
};

static sc_depot depot;
static struct corpus corpus;
static uint32_t *shuffled_calls, *ids;
static uintptr_t frames[SC_STACK_MAX_DEPTH];

static inline uint32_t put(enum subject subject, const uintptr_t *pcs, size_t depth)
{
    uint32_t id = subject == OURS ? sc_depot_put(&depot, pcs, depth)
                                  : llvm_put((struct llvm_stack){pcs, (uint32_t)depth, 0});
    if (!id && depth > 0)
        errx(1, "a put was refused");
    return id;
}

static inline void get(enum subject subject, uint32_t id)
{
    if (subject == OURS) {
        sc_depot_get(&depot, id, frames, SC_STACK_MAX_DEPTH);
    } else {
        struct llvm_stack stack = llvm_get(id);
        memcpy(frames, stack.pcs, stack.depth * sizeof *frames);
    }
    __asm__ volatile("" : : "r"(frames) : "memory");
}

/* Each of these returns the mean time of a call. */

static double replay(enum subject subject, const uint32_t *calls, size_t count)
{
    double start = now_ns();
    for (size_t call = 0; call < count; call++) {
        const uintptr_t *stack = corpus.stacks[calls[call]];
        put(subject, stack + 1, stack[0]);
    }
    return (now_ns() - start) / (double)count;
}

static double replay_all(enum subject subject)
{
    return replay(subject, corpus.calls, corpus.counts.calls);
}

/* Reads the stacks of random calls, as reports do. */
static double get_shuffled(enum subject subject)
{
    for (size_t i = 0; i < corpus.counts.stacks; i++)
        ids[i] = put(subject, corpus.stacks[i] + 1, corpus.stacks[i][0]);
    double start = now_ns();
    for (size_t call = 0; call < SHUFFLED_CALLS; call++)
        get(subject, ids[shuffled_calls[call]]);
    return (now_ns() - start) / SHUFFLED_CALLS;
}

/* LLVM's ids are consecutive. */
static double iterate(enum subject subject)
{
    double start = now_ns();
    uint32_t id = 0;
    for (size_t i = 0; i < corpus.counts.stacks; i++)
        get(subject, id = subject == OURS ? sc_depot_next(&depot, id) : id + 1);
    return (now_ns() - start) / (double)corpus.counts.stacks;
}

static void measure_subject(figures results, enum subject subject, unsigned round)
{
    resident_bytes(); /* Brings in its own code. */
    size_t before = resident_bytes();
    results[FIRST_PASS][subject][round] = replay_all(subject);
    results[MEMORY][subject][round] =
        (double)(resident_bytes() - before) / (double)corpus.counts.stacks;
    results[REPEATED][subject][round] = replay_all(subject);
    results[SHUFFLED][subject][round] = replay(subject, shuffled_calls, SHUFFLED_CALLS);
    results[GET][subject][round] = get_shuffled(subject);
    results[ITERATION][subject][round] = iterate(subject);
}

/* LLVM's depot cannot be emptied, so each round has a process of its own. */
static void measure_round(figures results, unsigned round)
{
    if (fork() == 0) {
        enum subject last = llvm_put ? LLVM : OURS;
        for (enum subject subject = OURS; subject <= last; subject++)
            measure_subject(results, subject, round);
        _exit(0);
    }
    int status;
    if (wait(&status) < 0 || status != 0)
        errx(1, "a round failed");
}

/* Prints one corpus's figures, and multiplies `products` by them. */
static void compare_with_llvm(double products[FIGURE_COUNT][SUBJECT_COUNT])
{
    figures *results =
        mmap(NULL, sizeof *results, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    uint64_t seed = 1;
    for (size_t call = 0; call < SHUFFLED_CALLS; call++)
        shuffled_calls[call] = corpus.calls[random_below(&seed, (uint32_t)corpus.counts.calls)];
    for (unsigned round = 0; round < ROUNDS; round++)
        measure_round(*results, round);
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++) {
        double ours = median((*results)[figure][OURS], ROUNDS);
        double theirs = median((*results)[figure][LLVM], ROUNDS);
        printf("    %-36s %7.1f /%7.1f %s\n", rows[figure].name, ours, theirs, rows[figure].unit);
        products[figure][OURS] *= ours;
        products[figure][LLVM] *= theirs;
    }
    munmap(results, sizeof *results);
}

/* Pushes each call's innermost frame onto its callers. The corpus's addresses are those of another
 * process, so each becomes one in this program. */
static double push_known_frames(void)
{
    struct push {
        sc_stack_id callers;
        uintptr_t pc;
    } *pushes = calloc(corpus.counts.stacks, sizeof *pushes);
    for (size_t i = 0; i < corpus.counts.stacks; i++) {
        const uintptr_t *stack = corpus.stacks[i];
        pushes[i].callers = sc_depot_put(&depot, stack + 2, stack[0] ? stack[0] - 1 : 0);
        pushes[i].pc = (uintptr_t)push_known_frames + stack[1] % 4096;
        sc_depot_push(&depot, pushes[i].callers, pushes[i].pc);
    }
    double start = now_ns();
    for (size_t call = 0; call < corpus.counts.calls; call++) {
        struct push push = pushes[corpus.calls[call]];
        sc_depot_push(&depot, push.callers, push.pc);
    }
    double push_ns = (now_ns() - start) / (double)corpus.counts.calls;
    sc_depot_destroy(&depot);
    free(pushes);
    return push_ns;
}

static void *replay_from_middle(void *unused)
{
    size_t half = corpus.counts.calls / 2;
    replay(OURS, corpus.calls + half, corpus.counts.calls - half);
    replay(OURS, corpus.calls, half);
    return unused;
}

/* Returns how many times as much two threads put as one. */
static double measure_two_threads(void)
{
    double gains[ROUNDS];
    replay_all(OURS);
    for (unsigned round = 0; round < ROUNDS; round++) {
        double alone_ns = replay_all(OURS) * (double)corpus.counts.calls, start = now_ns();
        pthread_t other;
        pthread_create(&other, NULL, replay_from_middle, NULL);
        replay_all(OURS);
        pthread_join(other, NULL);
        gains[round] = 2 * alone_ns / (now_ns() - start);
    }
    sc_depot_destroy(&depot);
    return median(gains, ROUNDS);
}

static void measure_corpora(char **paths, int count)
{
    printf("Stack depot, ours / LLVM's%s\n", llvm_put ? "" : " (which is not installed)");
    double products[FIGURE_COUNT][SUBJECT_COUNT], push_product = 1, gain = 1, root = 1.0 / count;
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
        products[figure][OURS] = products[figure][LLVM] = 1;
    shuffled_calls = calloc(SHUFFLED_CALLS, sizeof *shuffled_calls);
    for (int i = 0; i < count; i++) {
        corpus = read_corpus(paths[i]);
        ids = calloc(corpus.counts.stacks, sizeof *ids);
        printf("  %s: %llu stacks\n", basename(paths[i]), (unsigned long long)corpus.counts.stacks);
        compare_with_llvm(products);
        push_product *= push_known_frames();
        gain *= measure_two_threads();
        free(ids);
        free_corpus(&corpus);
    }
    puts("Geometric means");
    for (enum figure figure = 0; llvm_put && figure < FIGURE_COUNT; figure++)
        print_cost(rows[figure].name, pow(products[figure][OURS], root), "LLVM",
                   pow(products[figure][LLVM], root), rows[figure].unit, rows[figure].target);
    print_cost("depot, push of a known frame", pow(push_product, root), "our repeated put",
               pow(products[REPEATED][OURS], root), "ns", 0.5);
    print_at_least("repeated puts of two threads over one", pow(gain, root), 1.7);
}

/* Puts distinct stacks of 32 frames: one trunk, under frames that spell a number in digits of
 * `digit_bits`. Returns the mean time. */
static double put_distinct(uint32_t count, unsigned digit_bits)
{
    enum { DEPTH = 32, AHEAD = 16, NUMBER_BITS = 24 };
    static uintptr_t stacks[AHEAD][DEPTH];
    for (uint32_t i = 0; i < AHEAD * DEPTH; i++)
        stacks[i / DEPTH][i % DEPTH] = 0x400000 + 0x1000 * (i % DEPTH);
    double start = now_ns();
    for (uint32_t batch = 0; batch < count; batch += AHEAD) {
        /* Written ahead, so that no put waits for the stores of its own frames. */
        for (uint32_t i = 0; i < AHEAD; i++)
            for (unsigned frame = 0, bit = 0; bit < NUMBER_BITS; frame++, bit += digit_bits)
                stacks[i][frame] = 0x800000 + ((batch + i) >> bit & ((1U << digit_bits) - 1));
        for (uint32_t i = 0; i < AHEAD; i++)
            put(OURS, stacks[i], DEPTH);
    }
    return (now_ns() - start) / count;
}

static void measure_growth(const char *shape, unsigned digit_bits)
{
    double new_ns[2], repeated_ns[2], bytes[2];
    printf("Distinct stacks %s\n", shape);
    for (uint32_t size = 0, count = MILLION; size < 2; size++, count *= 10) {
        new_ns[size] = put_distinct(count, digit_bits);
        repeated_ns[size] = put_distinct(count, digit_bits);
        bytes[size] = (double)sc_depot_get_stats(&depot).mapped_bytes / count;
        printf("  %8u: new put %5.1f ns, repeated put %5.1f ns, %4.1f bytes each\n", count,
               new_ns[size], repeated_ns[size], bytes[size]);
        sc_depot_destroy(&depot);
    }
    print_at_most("new put, ten million over one", new_ns[1] / new_ns[0], 2);
    print_at_most("repeated put, ten million over one", repeated_ns[1] / repeated_ns[0], 2);
    print_at_most("memory a stack, ten million over one", bytes[1] / bytes[0], 2);
}

int main(int argument_count, char **arguments)
{
    bool skips_growth = argument_count > 1 && strcmp(arguments[1], "--no-growth") == 0;
    int first = 1 + skips_growth;
    if (first < argument_count)
        measure_corpora(arguments + first, argument_count - first);
    if (!skips_growth) {
        measure_growth("with 16 callees to a frame", 4);
        measure_growth("that are all callees of one frame", 24);
    }
}
