/* Times stacks that share nothing with the one before, in each setting, beside libunwind and LLVM's
 * sanitizer_common. Each call is timed alone, and the time of an empty one is taken off.
 * Usage: unwind_rows [WORD], for the rows whose names have that word. */
#define UNW_LOCAL_ONLY
#include "measure.h"
#include "support/random.h"
#include "unwind_chain.h"
#include "unwind_ticks.h"

#include <sancommon/unwind.h>

#include <dlfcn.h>
#include <libunwind.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <ucontext.h>

#ifndef SETTING
#define SETTING ""
#endif

enum { CHAIN_COUNT = 64, MAX_DEPTH = 200, PASSES = 8, ROUNDS = 21, OTHER_STACK_BYTES = 1 << 18 };

struct llvm_stack {
    const uintptr_t *pcs;
    uint32_t size, tag;
};

struct llvm_buffered_stack {
    struct llvm_stack stack;
    uintptr_t pcs[255], top_frame;
};

uint32_t llvm_put(struct llvm_stack) __asm__("_ZN11__sanitizer13StackDepotPutENS_10StackTraceE");
void llvm_unwind_fast(struct llvm_buffered_stack *, uintptr_t pc, uintptr_t fp, uintptr_t top,
                      uintptr_t bottom, uint32_t max_depth) //
    __asm__("_ZN11__sanitizer18BufferedStackTrace10UnwindFastEmmmmj");

chain_runner run_plain_chain, run_chain_with_frame_pointers;

/* ---- The ways to take a stack ---- */

static sc_depot depot;
static uintptr_t pcs[SC_CAPTURE_MAX_FRAMES], stack_bottom, stack_top;
static struct llvm_buffered_stack buffered = {.stack.pcs = buffered.pcs};
static size_t depth; /* As the last call that lists frames found it. */
static volatile uint32_t last_id;

static void do_nothing(void)
{
}

static void our_unwind(void)
{
    depth = sc_unwind(pcs, SC_CAPTURE_MAX_FRAMES);
}

static void our_capture(void)
{
    last_id = sc_depot_capture(&depot, 0);
}

static void our_pointer_unwind(void)
{
    depth = sc_unwind_frame_pointers(pcs, SC_CAPTURE_MAX_FRAMES);
}

static void our_pointer_capture(void)
{
    last_id = sc_depot_capture_frame_pointers(&depot, 0);
}

static void their_unwind(void)
{
    depth = (size_t)unw_backtrace((void **)pcs, SC_CAPTURE_MAX_FRAMES);
}

static void their_capture(void)
{
    their_unwind();
    last_id = llvm_put((struct llvm_stack){pcs, (uint32_t)depth, 0});
}

/* It is given the stack's bounds, which a sanitizer keeps for each thread and fiber. */
static void their_pointer_unwind(void)
{
    llvm_unwind_fast(&buffered, (uintptr_t)their_pointer_unwind,
                     (uintptr_t)__builtin_frame_address(0), stack_top, stack_bottom, 255);
    depth = buffered.stack.size;
}

static void their_pointer_capture(void)
{
    their_pointer_unwind();
    last_id = llvm_put(buffered.stack);
}

enum { NOTHING, OUR_UNWIND, THEIR_UNWIND, OUR_CAPTURE, THEIR_CAPTURE, METHOD_COUNT };
typedef void method(void);
static method *const by_tables[] = {do_nothing, our_unwind, their_unwind, our_capture,
                                    their_capture};
static method *const by_pointers[] = {do_nothing, our_pointer_unwind, their_pointer_unwind,
                                      our_pointer_capture, their_pointer_capture};

/* ---- The settings ---- */

enum setting { ON_OWN_STACK, ON_FIBER, IN_HANDLER, ON_SIGNAL_STACK, IN_HANDLER_ON_FIBER };

static const struct row {
    const char *name;
    size_t depth;
    const char *plugin;
    enum setting setting;
    bool has_frame_pointers;
} rows[] = {{"own stack", 30, NULL, ON_OWN_STACK, false},
            {"fiber", 30, NULL, ON_FIBER, false},
            {"handler", 30, NULL, IN_HANDLER, false},
            {"signal stack", 30, NULL, ON_SIGNAL_STACK, false},
            {"handler on a fiber", 30, NULL, IN_HANDLER_ON_FIBER, false},
            {"plugin", 30, "with_id", ON_OWN_STACK, false},
            {"plugin, no build id", 30, "no_id", ON_OWN_STACK, false},
            {"6 frames", 6, NULL, ON_OWN_STACK, false},
            {"200 frames", 200, NULL, ON_OWN_STACK, false},
            {"frame pointers", 30, NULL, ON_OWN_STACK, true},
            {"frame pointers, 200 frames", 200, NULL, ON_OWN_STACK, true},
            {"frame pointers, fiber", 30, NULL, ON_FIBER, true}},
  *row;

static _Alignas(16) char other_stack[OTHER_STACK_BYTES];
static uint8_t chains[CHAIN_COUNT][MAX_DEPTH];
static chain_runner *run_chain;
static method *volatile take_stack;
static uint64_t ticks;
static double ns_per_tick;

static void time_one_call(void)
{
    uint64_t start = read_ticks();
    take_stack();
    ticks += read_ticks() - start;
}

static void on_signal(int signal)
{
    (void)signal;
    time_one_call();
}

static void raise_signal(void)
{
    raise(SIGUSR1);
}

static void run_chains(void)
{
    bool is_in_handler = row->setting != ON_OWN_STACK && row->setting != ON_FIBER;
    for (size_t i = 0; i < (size_t)PASSES * CHAIN_COUNT; i++) {
        const uint8_t *links = chains[i % CHAIN_COUNT];
        run_chain(links, links + row->depth, is_in_handler ? raise_signal : time_one_call);
    }
}

static void run_on_fiber(void)
{
    static ucontext_t home, fiber;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack};
    fiber.uc_link = &home;
    makecontext(&fiber, run_chains, 0);
    swapcontext(&home, &fiber);
}

static void prepare_row(void)
{
    char path[4096];
    run_chain = row->has_frame_pointers ? run_chain_with_frame_pointers : run_plain_chain;
    if (row->plugin) {
        snprintf(path, sizeof path, BUILD_DIR "/tests/programs/unwind_chain-%s.so", row->plugin);
        run_chain = (chain_runner *)dlsym(dlopen(path, RTLD_NOW), "run_plain_chain");
    }
    sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack}, NULL);
    struct sigaction action = {.sa_handler = on_signal,
                               .sa_flags = row->setting == ON_SIGNAL_STACK ? SA_ONSTACK : 0};
    sigaction(SIGUSR1, &action, NULL);

    void *bottom = other_stack;
    size_t size_bytes = sizeof other_stack;
    pthread_attr_t attributes;
    if (row->setting != ON_FIBER && pthread_getattr_np(pthread_self(), &attributes) == 0)
        pthread_attr_getstack(&attributes, &bottom, &size_bytes);
    stack_bottom = (uintptr_t)bottom;
    stack_top = stack_bottom + size_bytes;
}

/* Returns false if a stack was short. */
static bool measure_row(void)
{
    double samples[METHOD_COUNT][ROUNDS], ns[METHOD_COUNT];
    prepare_row();
    for (size_t round = 0; round < ROUNDS; round++) {
        for (size_t i = 0; i < METHOD_COUNT; i++) {
            take_stack = row->has_frame_pointers ? by_pointers[i] : by_tables[i];
            ticks = depth = 0;
            if (row->setting == ON_FIBER || row->setting == IN_HANDLER_ON_FIBER)
                run_on_fiber();
            else
                run_chains();
            samples[i][round] = (double)ticks * ns_per_tick / (PASSES * CHAIN_COUNT);
            if (i == OUR_CAPTURE)
                depth = sc_depot_get(&depot, last_id, pcs, 0);
            if (i != NOTHING && depth <= row->depth)
                return false;
        }
    }
    for (size_t i = 0; i < METHOD_COUNT; i++)
        ns[i] = median(samples[i], ROUNDS) - median(samples[NOTHING], ROUNDS);
    for (size_t i = OUR_UNWIND; i < METHOD_COUNT; i += 2) {
        char what[100], peer[100];
        snprintf(what, sizeof what, "%s a stack unlike the last, %s" SETTING,
                 i == OUR_UNWIND ? "unwind" : "capture", row->name);
        snprintf(peer, sizeof peer, "%s%s",
                 row->has_frame_pointers ? "UnwindFast" : "unw_backtrace",
                 i == OUR_UNWIND ? "" : " and LLVM's put");
        print_cost(what, ns[i], peer, ns[i + 1], "ns", row->has_frame_pointers ? 1.5 : 1.25);
    }
    return true;
}

/* ---- Shadow stacks ---- */

enum { SHADOW_DEPTH = 30, SHADOW_COUNT = 1024, CHANGED_FRAMES = 4 };

/* As in real programs, each stack differs from the last in a few inner frames. */
static void make_shadow_stacks(uintptr_t stacks[SHADOW_COUNT][SHADOW_DEPTH])
{
    uint64_t seed = 1;
    for (size_t i = 0; i < SHADOW_COUNT; i++) {
        size_t changed = i == 0 ? SHADOW_DEPTH : 1 + random_below(&seed, 2 * CHANGED_FRAMES - 1);
        for (size_t frame = 0; frame < SHADOW_DEPTH; frame++)
            stacks[i][frame] = frame < changed ? (uintptr_t)measure_row + random_below(&seed, 16)
                                               : stacks[i - 1][frame];
    }
}

static uintptr_t shadow_stacks[SHADOW_COUNT][SHADOW_DEPTH];
static sc_stack_id shadow_callers[SHADOW_COUNT];

enum shadow_method { BY_PUT_CODE, BY_PUSH, BY_LLVM };

static inline double time_shadow_stacks(enum shadow_method method)
{
    double samples[ROUNDS];
    for (size_t round = 0; round < ROUNDS; round++) {
        double start = now_ns();
        for (size_t i = 0; i < SHADOW_COUNT; i++) {
            const uintptr_t *stack = shadow_stacks[i];
            if (method == BY_PUT_CODE)
                last_id = sc_depot_put_code(&depot, stack, SHADOW_DEPTH);
            else if (method == BY_PUSH)
                last_id = sc_depot_push(&depot, shadow_callers[i], stack[0]);
            else
                last_id = llvm_put((struct llvm_stack){stack, SHADOW_DEPTH, 0});
        }
        samples[round] = (now_ns() - start) / SHADOW_COUNT;
    }
    return median(samples, ROUNDS);
}

static void measure_shadow_stacks(void)
{
    make_shadow_stacks(shadow_stacks);
    for (size_t i = 0; i < SHADOW_COUNT; i++)
        shadow_callers[i] = sc_depot_put_code(&depot, shadow_stacks[i] + 1, SHADOW_DEPTH - 1);
    double llvm_ns = time_shadow_stacks(BY_LLVM);
    print_cost("sc_depot_put_code of a known shadow stack" SETTING, time_shadow_stacks(BY_PUT_CODE),
               "LLVM's put", llvm_ns, "ns", 0);
    print_cost("sc_depot_push onto a known shadow stack" SETTING, time_shadow_stacks(BY_PUSH),
               "LLVM's put", llvm_ns, "ns", 0);
}

int main(int argument_count, char **arguments)
{
    const char *word = argument_count > 1 ? arguments[1] : "";
    uint64_t seed = 1;
    for (size_t i = 0; i < CHAIN_COUNT; i++)
        for (size_t link = 0; link < MAX_DEPTH; link++)
            chains[i][link] = (uint8_t)(link == 0 ? i : random_below(&seed, LINK_KINDS));
    uint64_t start_ticks = read_ticks();
    double start_ns = now_ns();
    while (now_ns() - start_ns < 1e7)
        continue;
    ns_per_tick = (now_ns() - start_ns) / (double)(read_ticks() - start_ticks);

    for (row = rows; row < rows + sizeof rows / sizeof *rows; row++)
        if (strstr(row->name, word) && !measure_row())
            return printf("%s: a stack is short\n", row->name), 1;
    if (strstr("shadow", word))
        measure_shadow_stacks();
}
