/* Whatever a thread did before, a capture gives what a plain walk and a put would. */
#include "stackdepot/depot.h"
#include "stacks.h"
#include "support/random.h"
#include "unwind/memo.h"
#include "unwind/programs/unwind_plugin.h"

#include <string.h>

TestSuite(mixtures, .timeout = 120);

enum { SCRIPT_LENGTH = 6, DEPOT_COUNT = 4, FIBER_BYTES = 4 << 20 };

/* What lies between a scene's two chains. */
enum joint { JOINT_CALL, JOINT_PLUGIN, JOINT_HANDLER, JOINT_FIBER, JOINT_COUNT };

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
static const void *context;
static uint64_t seed;
static size_t step;

static struct sci_walk walk;
static struct stack walked, listed;

SCI_INLINE void walk_plainly(const void *start, const struct sci_frame *caller, size_t skip,
                             size_t capacity)
{
    sci_walk_start(&walk, start, caller);
    sci_walk_skip(&walk, skip);
    walked.count = sci_walk_plainly(&walk, walked.pcs, 0, capacity);
}

static NOINLINE sc_stack_id walk_as_capture(sc_depot *unused, size_t skip)
{
    (void)unused;
    struct sci_frame caller = sci_caller_frame();
    walk_plainly(NULL, &caller, skip, SC_CAPTURE_MAX_FRAMES + 1);
    return SC_STACK_NONE;
}

static NOINLINE size_t walk_as_unwind(uintptr_t *unused, size_t capacity)
{
    (void)unused;
    struct sci_frame caller = sci_caller_frame();
    walk_plainly(NULL, &caller, 0, capacity);
    return 0;
}

static bool is_walked_stack(sc_depot *depot, sc_stack_id id, size_t depth)
{
    read_stack(&listed, depot, id);
    for (size_t i = 0; i < depth; i++)
        if (sc_depot_is_exact(depot, id, i) != (walk.has_exact && walk.exact[i / 32] >> i % 32 & 1))
            return false;
    return listed.count == depth &&
           memcmp(listed.pcs, walked.pcs, depth * sizeof(uintptr_t)) == 0 &&
           sc_depot_is_cut(depot, id) == (walked.count > depth) &&
           sc_depot_generation(depot, id) == walk.generation;
}

static void check_capture(sc_depot *depot, sc_stack_id id)
{
    size_t depth = SCI_MIN(walked.count, SC_CAPTURE_MAX_FRAMES);
    if (id ? !is_walked_stack(depot, id, depth) : depth > 0 && !depot->max_bytes)
        cr_assert(false, "step %zu stored another stack", step);
    struct sci_stack_marks marks = {walk.has_exact ? walk.exact : NULL, walk.generation,
                                    walked.count > depth};
    size_t stack_count = sc_depot_get_stats(depot).stack_count;
    sc_stack_id put = sci_depot_put_marked(depot, walked.pcs, depth, marks);
    /* The two need different room for a new stack, so a full depot may refuse just one. */
    if (put != id && (id || sc_depot_get_stats(depot).stack_count == stack_count))
        cr_assert(false, "step %zu captured %u, but put %u", step, id, put);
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
    if (scene->capacity) {
        for (volatile size_t i = 0; i < 2; i++)
            listed.count = unwinds[i](listed.pcs, scene->capacity);
        if (listed.count != walked.count ||
            memcmp(listed.pcs, walked.pcs, listed.count * sizeof(uintptr_t)) != 0)
            cr_assert(false, "step %zu listed another stack", step);
        return;
    }
    if (scene->uses_context && scene->joint == JOINT_HANDLER) {
        walk_plainly(context, NULL, 0, SC_CAPTURE_MAX_FRAMES + 1);
        id = sc_depot_capture_context(depot, context);
    } else {
        for (volatile size_t i = 0; i < 2; i++)
            id = captures[i](depot, scene->skip);
    }
    check_capture(depot, id);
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
    static char stack[FIBER_BYTES];
    static ucontext_t home, fiber;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    fiber.uc_link = &home;
    makecontext(&fiber, run_inner_chain, 0);
    swapcontext(&home, &fiber);
#else
    run_inner_chain(); /* musl has no makecontext. */
#endif
}

static void cross_joint(struct chain *unused)
{
    (void)unused;
    if (scene->joint == JOINT_PLUGIN)
        plugin.call(run_in_plugin);
    else if (scene->joint == JOINT_HANDLER)
        raise(SIGUSR1);
    else if (scene->joint == JOINT_FIBER)
        run_in_fiber();
    else
        run_inner_chain();
    KEEP_FRAME();
}

/* Mostly short, or else such that the whole stack is near a limit of replays, captures or memos. */
static size_t random_length(void)
{
    static const size_t limits[] = {96, SC_CAPTURE_MAX_FRAMES, SCI_MEMO_FRAMES};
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
    else if (change == 28 && sci_rule_caches && random_below(&seed, 10) == 0)
        memset(sci_rule_caches, 0, sizeof(struct sci_rule_caches));
}

Test(mixtures, of_walks_depots_and_plugins_give_the_stacks_of_a_plain_walk)
{
    const char *steps = getenv("MIXTURE_STEPS"); /* For a longer run, with another seed. */
    size_t step_count = steps ? strtoul(steps, NULL, 10) : 200000;
    seed = step_count;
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
