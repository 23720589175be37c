/* The cost of announcing, unwinding through and withdrawing a function, beside libgcc's
 * __register_frame and _Unwind_Backtrace, which is what a JIT would otherwise use. Then the cost of
 * naming a frame as its address is reused.
 *
 * Usage: jit [FUNCTIONS]. libgcc keeps a tree in recent versions. Older ones have a list, which is
 * no fair peer. */
#include "jit/code_memory.h"
#include "measure.h"
#include "support/random.h"

#include <sancommon/jit.h>
#include <sancommon/report.h>
#include <sancommon/unwind.h>

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
#include <unwind.h>

void __register_frame(void *frames);
void __deregister_frame(void *frames);

enum { DEPTH = 3, SAMPLES = 20000, HOT_FUNCTIONS = 16, RUNS = 9 };
enum step { ANNOUNCE, UNWIND_ANY, UNWIND_HOT, WITHDRAW, STEP_COUNT };

struct function {
    char *code;
    struct unwind_data frames;
    uint32_t terminator;
};

struct contender {
    void (*announce)(struct function *function);
    void (*unwind)(void);
    void (*withdraw)(struct function *function);
};

static void announce_to_us(struct function *function)
{
    sc_jit_code code = {function->code, function->frames.fde.size_bytes, "function",
                        .eh_frame = &function->frames, .eh_frame_bytes = sizeof function->frames};
    if (sc_jit_announce(&code) != SC_OK)
        errx(1, "cannot announce");
}

static void unwind_with_us(void)
{
    uintptr_t pcs[DEPTH];
    if (sc_unwind(pcs, DEPTH) != DEPTH)
        errx(1, "our stack is short");
}

static void withdraw_from_us(struct function *function)
{
    if (sc_jit_withdraw(function->code) != SC_OK)
        errx(1, "cannot withdraw");
}

static void announce_to_libgcc(struct function *function)
{
    __register_frame(&function->frames);
}

static _Unwind_Reason_Code count_frame(struct _Unwind_Context *context, void *depth)
{
    (void)context;
    return ++*(unsigned *)depth < DEPTH ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static void unwind_with_libgcc(void)
{
    unsigned depth = 0;
    _Unwind_Backtrace(count_frame, &depth);
    if (depth != DEPTH)
        errx(1, "libgcc's stack is short");
}

static void withdraw_from_libgcc(struct function *function)
{
    __deregister_frame(&function->frames);
}

/* Functions of 32 bytes to 4 KB, most of them small, lie end to end. */
static struct function *lay_out_functions(size_t count, bool is_shuffled)
{
    uint64_t seed = 1;
    struct function *functions = calloc(count, sizeof *functions);
    char *code = map_code(count * 4096);
    for (size_t i = 0; i < count; i++) {
        size_t size = 32 + 16 * (size_t)random_below(&seed, 2U << random_below(&seed, 8));
        functions[i] = (struct function){memcpy(code, machine_code, sizeof machine_code),
                                         unwind_data_for(code), 0};
        functions[i].frames.fde.size_bytes = size;
        __builtin___clear_cache(code, code + sizeof machine_code);
        code += size;
    }
    for (size_t i = count; is_shuffled && i > 1; i--) {
        struct function *other = &functions[random_below(&seed, (uint32_t)i)], kept = *other;
        *other = functions[i - 1];
        functions[i - 1] = kept;
    }
    return functions;
}

static void time_steps(struct contender contender, struct function *functions, size_t count,
                       double ns[STEP_COUNT])
{
    uint64_t seed = 2;
    contender.unwind();
    double start = now_ns();
    for (size_t i = 0; i < count; i++)
        contender.announce(&functions[i]);
    double announced = now_ns();
    for (size_t i = 0; i < SAMPLES; i++)
        CALL_THROUGH(functions[random_below(&seed, (uint32_t)count)].code, contender.unwind);
    double unwound = now_ns();
    for (size_t i = 0; i < SAMPLES; i++)
        CALL_THROUGH(functions[i % HOT_FUNCTIONS].code, contender.unwind);
    double repeated = now_ns();
    for (size_t i = 0; i < count; i++)
        contender.withdraw(&functions[i]);
    ns[WITHDRAW] = (now_ns() - repeated) / (double)count;
    ns[ANNOUNCE] = (announced - start) / (double)count;
    ns[UNWIND_ANY] = (unwound - announced) / SAMPLES;
    ns[UNWIND_HOT] = (repeated - unwound) / SAMPLES;
}

/* Each run has a process of its own, so that both contenders pay for fresh memory. */
static void measure(struct contender contender, size_t count, bool is_shuffled, size_t run,
                    double samples[STEP_COUNT][RUNS])
{
    size_t size = STEP_COUNT * sizeof(double);
    double *ns = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int status = 0;
    fflush(stdout);
    if (fork() == 0) {
        time_steps(contender, lay_out_functions(count, is_shuffled), count, ns);
        _exit(0);
    }
    if (wait(&status) < 0 || status != 0)
        errx(1, "a run failed");
    for (size_t step = 0; step < STEP_COUNT; step++)
        samples[step][run] = ns[step];
    munmap(ns, size);
}

static void compare(size_t count, bool is_shuffled)
{
    static const char *const names[] = {"announce", "unwind through any",
                                        "unwind through a hot one", "withdraw"};
    static const double targets[] = {2, 1.5, 1.5, 2};
    /* This version came with gcc 14. */
    bool has_tree = dlvsym(RTLD_DEFAULT, "__gcc_nested_func_ptr_created", "GCC_14.0.0") != NULL;
    struct contender us = {announce_to_us, unwind_with_us, withdraw_from_us};
    struct contender libgcc = {announce_to_libgcc, unwind_with_libgcc, withdraw_from_libgcc};
    double ours[STEP_COUNT][RUNS], theirs[STEP_COUNT][RUNS];
    for (size_t run = 0; run < RUNS; run++) {
        measure(us, count, is_shuffled, run, ours);
        if (has_tree)
            measure(libgcc, count, is_shuffled, run, theirs);
    }
    for (size_t step = 0; step < STEP_COUNT; step++) {
        char what[96];
        snprintf(what, sizeof what, "JIT, %zu functions %s, %s", count,
                 is_shuffled ? "shuffled" : "in order", names[step]);
        if (has_tree)
            print_cost(what, median(ours[step], RUNS), "libgcc", median(theirs[step], RUNS), "ns",
                       targets[step]);
        else
            printf("%s: %.0f ns (set LIBGCC_DIR to compare with libgcc 14 or later)\n", what,
                   median(ours[step], RUNS));
    }
}

static sc_depot depot;
static sc_stack_id captured;

static void capture(void)
{
    captured = sc_depot_capture(&depot, 1);
}

/* Returns the time to print stacks from all through the life of one address. */
static double time_printing_after(size_t reuses)
{
    enum { STACKS = 100, ROUNDS = 20 };
    static char text[4096];
    struct function *function = lay_out_functions(1, false);
    sc_stack_id stacks[STACKS];
    for (size_t i = 0; i < reuses; i++) {
        announce_to_us(function);
        CALL_THROUGH(function->code, capture);
        stacks[i * STACKS / reuses] = captured;
        withdraw_from_us(function);
    }
    double rounds[ROUNDS];
    for (size_t round = 0; round < ROUNDS; round++) {
        double start = now_ns();
        for (size_t i = 0; i < STACKS; i++) {
            sc_writer out = sc_writer_to_buffer(text, sizeof text);
            sc_print_stack(&out, &depot, stacks[i]);
            if (!strstr(text, " in function"))
                errx(1, "the function lost its name: %s", text);
        }
        rounds[round] = (now_ns() - start) / STACKS;
    }
    return median(rounds, ROUNDS);
}

int main(int count, char **arguments)
{
    if (count > 1) {
        compare(strtoul(arguments[1], NULL, 10), true);
        return 0;
    }
    compare(1000, true);
    compare(100000, false);
    compare(100000, true);
    double few_ns = time_printing_after(100), many_ns = time_printing_after(200000);
    printf("print a stack: %.0f ns after 100 reuses of its address, %.0f after 200,000\n", few_ns,
           many_ns);
    print_at_most("the second, over the first", many_ns / few_ns, 2);
    return 0;
}
