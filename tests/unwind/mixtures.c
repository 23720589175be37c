/* Whatever a thread did before, a capture gives what a plain walk and a put would, and the frames
 * that libgcc finds. A random program changes its stacks a little at a time. */
#include "stacks.h"
#include "support/child.h"
#include "support/raise.h"
#include "support/random.h"
#include "unwind/memo.h"
#include "unwind/programs/unwind_plugin.h"

#include <string.h>
#include <unwind.h>

TestSuite(mixtures, .timeout = 120);

enum { SCRIPT_LENGTH = 6, DEPOT_COUNT = 4, OTHER_STACK_BYTES = 4 << 20 };

/* What lies between a scene's two chains. */
enum joint {
    JOINT_CALL,
    JOINT_PLUGIN,
    JOINT_HANDLER,
    JOINT_SIGNAL_STACK,
    JOINT_FIBER,
    JOINT_COUNT
};

struct scene {
    struct chain outer, inner;
    size_t skip, depot;
    size_t capacity; /* Not 0 in a scene that calls sc_unwind, and captures nothing. */
    enum joint joint;
    bool uses_context;
};

/* The third is soon full, and the fourth refuses everything. */
static sc_depot depots[DEPOT_COUNT] = {
    {0}, {.payload_bytes = 4000}, {.max_bytes = 32 << 10}, {.max_bytes = 1}};
static struct scene script[SCRIPT_LENGTH], *scene;
static struct plugin plugin;
static _Alignas(16) char other_stack[OTHER_STACK_BYTES];
static const void *context;
static uint64_t seed;
static size_t step, libgcc_count;
static bool asks_libgcc;

static struct sci_walk walk;
static struct sci_stack_marks marks;
static struct stack walked, listed, from_libgcc;

SCI_INLINE void walk_plainly(const void *start, struct sci_frame caller, size_t skip,
                             size_t capacity)
{
    sci_generation kept_generation = SCI_GENERATION_NOW;
    sci_walk_start(&walk, start, caller);
    sci_walk_skip(&walk, skip);
    /* By general steps only, so that the quick ones are checked too. */
    struct sci_step passed;
    for (walked.count = 0; walked.count < capacity && walk.state == SCI_WALK_GOES_ON;) {
        if (walked.count == SC_CAPTURE_MAX_FRAMES)
            kept_generation = walk.generation;
        if (sci_walk_step(&walk, walked.count, &passed))
            walked.pcs[walked.count++] = passed.frame.pc;
    }
    marks = (struct sci_stack_marks){sci_exact_bits(&walk.exact), walk.generation,
                                     walk.state != SCI_WALK_REACHED_ROOT};
    if (walked.count > SC_CAPTURE_MAX_FRAMES)
        marks = (struct sci_stack_marks){marks.exact, kept_generation, true};
}

static NOINLINE sc_stack_id walk_as_capture(sc_depot *unused, size_t skip)
{
    (void)unused;
    struct sci_frame caller = sci_caller_frame();
    walk_plainly(NULL, caller, skip, SC_CAPTURE_MAX_FRAMES + 1);
    return SC_STACK_NONE;
}

static NOINLINE size_t walk_as_unwind(uintptr_t *unused, size_t capacity)
{
    (void)unused;
    struct sci_frame caller = sci_caller_frame();
    walk_plainly(NULL, caller, 0, capacity);
    return 0;
}

static bool is_walked_stack(sc_depot *depot, sc_stack_id id, size_t depth)
{
    read_stack(&listed, depot, id);
    for (size_t i = 0; i < depth; i++)
        if (sc_depot_is_exact(depot, id, i) != (marks.exact && marks.exact[i / 32] >> i % 32 & 1))
            return false;
    return listed.count == depth &&
           memcmp(listed.pcs, walked.pcs, depth * sizeof(uintptr_t)) == 0 &&
           sc_depot_is_cut(depot, id) == marks.is_cut &&
           sc_depot_generation(depot, id) == marks.generation;
}

static void check_capture(sc_depot *depot, sc_stack_id id)
{
    size_t depth = SCI_MIN(walked.count, SC_CAPTURE_MAX_FRAMES);
    if (id ? !is_walked_stack(depot, id, depth) : depth > 0 && !depot->max_bytes)
        cr_assert(false, "step %zu stored another stack", step);
    size_t stack_count = sc_depot_get_stats(depot).stack_count;
    sc_stack_id put = sci_depot_put_marked(depot, walked.pcs, depth, marks);
    /* The two need different room for a new stack, so a full depot may refuse just one. */
    if (put != id && (id || sc_depot_get_stats(depot).stack_count == stack_count))
        cr_assert(false, "step %zu captured %u, but put %u", step, id, put);
}

#ifndef __GLIBC__
#define _Unwind_Backtrace(visit, context) \
    (void)(visit) /* Debian's libgcc does not link with musl. */
#define _Unwind_GetIP(frame) ((uintptr_t)(frame))
#endif

static _Unwind_Reason_Code add_libgcc_frame(struct _Unwind_Context *frame, void *unused)
{
    (void)unused;
    from_libgcc.pcs[from_libgcc.count++] = sci_cpu_strip_signature(_Unwind_GetIP(frame));
    return from_libgcc.count < STACK_CAPACITY ? _URC_NO_REASON : _URC_END_OF_STACK;
}

/* For a capture by this function's caller, which has just been read into `listed`. */
static NOINLINE void compare_with_libgcc(size_t skip)
{
    from_libgcc.count = 0;
    _Unwind_Backtrace(add_libgcc_frame, NULL);
    size_t first = index_of(&from_libgcc, RETURN_ADDRESS()) + skip;
    /* The caller made the two calls from different places. */
    for (size_t i = skip == 0; i < listed.count; i++)
        if (first + i >= from_libgcc.count || listed.pcs[i] != from_libgcc.pcs[first + i])
            cr_assert(false, "step %zu differs from libgcc in frame %zu", step, i);
    /* libgcc ends with a null frame. */
    size_t end = first + listed.count;
    if (marks.is_cut
            ? listed.count < SC_CAPTURE_MAX_FRAMES
            : end < from_libgcc.count && from_libgcc.pcs[end] && scene->joint != JOINT_FIBER)
        cr_assert(false, "step %zu is short", step);
    libgcc_count++;
}

/* Each pair of calls is made from one place, so that both see the same stack. */
static void act(struct chain *unused)
{
    static sc_stack_id (*volatile captures[])(sc_depot *, size_t) = {walk_as_capture,
                                                                     sc_depot_capture};
    static size_t (*volatile unwinds[])(uintptr_t *, size_t) = {walk_as_unwind, sc_unwind};
    (void)unused;
    sc_depot *depot = &depots[scene->depot];
    sc_stack_id id = SC_STACK_NONE;
    /* Read once, or clang peels the first call off each loop. */
    size_t capacity = scene->capacity, skip = scene->skip;
    if (capacity) {
        for (volatile size_t i = 0; i < 2; i++)
            listed.count = unwinds[i](listed.pcs, capacity);
        if (listed.count != walked.count ||
            memcmp(listed.pcs, walked.pcs, listed.count * sizeof(uintptr_t)) != 0)
            cr_assert(false, "step %zu listed another stack", step);
        return;
    }
    bool uses_context = scene->uses_context &&
                        (scene->joint == JOINT_HANDLER || scene->joint == JOINT_SIGNAL_STACK);
    if (uses_context) {
        walk_plainly(context, (struct sci_frame){0}, 0, SC_CAPTURE_MAX_FRAMES + 1);
        id = sc_depot_capture_context(depot, context);
    } else {
        for (volatile size_t i = 0; i < 2; i++)
            id = captures[i](depot, skip);
    }
    check_capture(depot, id);
    if (asks_libgcc && id && !uses_context)
        compare_with_libgcc(skip);
    KEEP_FRAME();
}

static void run_inner_chain(void)
{
    run_chain(&scene->inner);
    KEEP_FRAME();
}

static uintptr_t run_in_plugin(uintptr_t return_address)
{
    run_inner_chain();
    return return_address;
}

static void run_in_handler(int signal, siginfo_t *info, void *ucontext)
{
    (void)signal, (void)info;
    context = ucontext;
    run_inner_chain();
}

static NOINLINE void run_in_fiber(void)
{
#ifdef __GLIBC__
    run_on_fiber(run_inner_chain, other_stack, sizeof other_stack);
#else
    run_inner_chain(); /* musl has no makecontext. */
#endif
}

static void cross_joint(struct chain *unused)
{
    (void)unused;
    if (scene->joint == JOINT_PLUGIN)
        plugin.call(run_in_plugin);
    else if (scene->joint == JOINT_HANDLER || scene->joint == JOINT_SIGNAL_STACK)
        raise_under_tables(scene->joint == JOINT_HANDLER ? SIGUSR1 : SIGUSR2);
    else if (scene->joint == JOINT_FIBER)
        run_in_fiber();
    else
        run_inner_chain();
    KEEP_FRAME();
}

/* Mostly short, or else such that the whole stack is near the limit of captures or memos. */
static size_t random_length(void)
{
    static const size_t limits[] = {SC_CAPTURE_MAX_FRAMES, SCI_MEMO_FRAMES};
    uint32_t kind = random_below(&seed, 16);
    return (kind < SCI_COUNT(limits) ? limits[kind] - 35 : 1) + random_below(&seed, 24);
}

static void change_chain(struct chain *chain)
{
    uint32_t change = random_below(&seed, 8);
    if (change < 2)
        chain->length = random_length();
    else if (change == 2)
        memset(chain->shapes, SHAPE_PLAIN, sizeof chain->shapes);
    else if (change < 5)
        chain->variable_bytes = 16 * random_below(&seed, 4);
    else
        chain->shapes[random_below(&seed, (uint32_t)chain->length)] =
            (uint8_t)random_below(&seed, SHAPE_COUNT);
}

static void swap_plugin(void)
{
    static const char *const paths[] = {PLUGIN_PATH("small"), PLUGIN_PATH("large"),
                                        PLUGIN_PATH("small_no_id"), PLUGIN_PATH("large_no_id")};
    if (plugin.handle)
        dlclose(plugin.handle);
    plugin = load_plugin(paths[random_below(&seed, SCI_COUNT(paths))]);
}

static void change_something(void)
{
    uint32_t change = random_below(&seed, 200);
    if (change < 4)
        *scene = script[random_below(&seed, SCRIPT_LENGTH)];
    else if (change < 20)
        change_chain(change % 2 ? &scene->outer : &scene->inner);
    else if (change < 22)
        scene->joint = (enum joint)random_below(&seed, change % 2 ? JOINT_COUNT : JOINT_HANDLER);
    else if (change == 22)
        scene->skip = random_below(&seed, random_below(&seed, 4) ? 3 : 40);
    else if (change == 23)
        scene->depot = random_below(&seed, DEPOT_COUNT);
    else if (change == 24)
        scene->capacity = random_below(&seed, 3) ? 0 : 1 + random_length();
    else if (change == 25)
        scene->uses_context = !scene->uses_context;
    else if (change == 26)
        swap_plugin();
    else if (change == 27 && random_below(&seed, 40) == 0)
        sc_depot_destroy(&depots[random_below(&seed, DEPOT_COUNT)]);
    else if (change == 28 && random_below(&seed, 10) == 0)
        memset(sci_unwind_cache(), 0, sizeof(struct sci_unwind_cache));
}

static void run_random_program(size_t usual_step_count)
{
    const char *steps = getenv("MIXTURE_STEPS"); /* For a longer run, with another seed. */
    size_t step_count = steps ? strtoul(steps, NULL, 10) : usual_step_count;
    seed = step_count;
    sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack}, NULL);
    handle_signal(SIGUSR2, run_in_handler, SA_ONSTACK);
    handle_signal(SIGUSR1, run_in_handler, 0);
    swap_plugin();
    for (size_t i = 0; i < SCRIPT_LENGTH; i++)
        script[i] = (struct scene){.outer = {.length = 1 + i, .at_end = cross_joint},
                                   .inner = {.length = 1 + i, .at_end = act}};
    for (step = 0; step < step_count; step++) {
        scene = &script[step % SCRIPT_LENGTH];
        change_something();
        run_chain(&scene->outer);
    }
}

Test(mixtures, of_walks_depots_and_plugins_give_the_stacks_of_a_plain_walk)
{
    run_random_program(repeats(200000));
}

Test(mixtures, of_alloca_fibers_signals_and_plugins_give_the_frames_that_libgcc_finds)
{
    asks_libgcc = true;
    run_random_program(repeats(40000));
    cr_assert_gt(libgcc_count, repeats(40000) / 8);
}

Test(mixtures, store_each_outer_part_of_the_last_stack)
{
    scene = script;
    scene->inner = (struct chain){.length = 40, .at_end = act};
    for (step = 0; step < 80; step++) {
        /* The first round only fills the memo. */
        scene->depot = step / 40;
        scene->skip = step % 40;
        run_inner_chain();
    }
}

static uintptr_t fp_change;
static bool ends_stack;

/* Its caller has a frame of variable size, whose frame pointer is saved here. */
static NOINLINE void act_under_damage(struct chain *chain)
{
    volatile uintptr_t *record = __builtin_frame_address(0);
    uintptr_t fp = record[0];
    volatile uintptr_t *return_slot = (uintptr_t *)fp + 1;
    uintptr_t return_address = *return_slot;
    /* In a realigned frame gcc puts a copy there, and the slot itself is a little higher. */
    for (volatile uintptr_t *word = return_slot + 1; word < (uintptr_t *)fp + 12; word++)
        return_slot = *word == return_address ? word : return_slot;
    record[0] = fp + fp_change;
    *return_slot = ends_stack ? 0 : return_address;
    act(chain);
    *return_slot = return_address;
    record[0] = fp;
}

Test(mixtures, follow_no_frame_pointer_that_a_walk_would_not)
{
    static const uintptr_t changes[] = {(uintptr_t)1 << 32, (uintptr_t)1 << 48, 1 << 29, 1, -4096};
    scene = script;
    scene->inner =
        (struct chain){.length = 1, .shapes = {SHAPE_VARIABLE}, .at_end = act_under_damage};
    for (step = 0; step < 100 * SCI_COUNT(changes); step++) {
        fp_change = step % 10 == 9 ? changes[step / 100] : 0;
        run_inner_chain();
    }
}

Test(mixtures, go_on_past_a_frame_with_no_quick_rule_where_the_last_stack_ended)
{
    scene = script;
    scene->inner = (struct chain){
        .length = 1, .shapes = {SHAPE_REALIGNED_VARIABLE}, .at_end = act_under_damage};
    for (step = 0; step < 100; step++) {
        ends_stack = step % 10 != 9;
        run_inner_chain();
    }
}
