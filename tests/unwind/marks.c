/* Which stacks are whole and which are cut, and what the marks of a shadow stack are. */
#include "stacks.h"
#include "support/child.h"
#include "unwind/programs/unwind_plugin.h"
#include "unwind/unwind.h"

#include <sancommon/symbolize.h>

#include <pthread.h>
#include <string.h>

TestSuite(marks, .timeout = 120);

static sc_depot depot;
static sc_stack_id captured;
static struct stack taken;

/* The second capture joins the first's walk, and must give the same marks. */
static NOINLINE void capture_twice(void)
{
    sc_stack_id ids[2];
    for (volatile size_t i = 0; i < 2; i++)
        ids[i] = sc_depot_capture(&depot, 0);
    captured = ids[0] == ids[1] ? ids[0] : SC_STACK_NONE;
    read_stack(&taken, &depot, captured);
}

static bool is_whole(void)
{
    return captured && !sc_depot_is_cut(&depot, captured);
}

static void *capture_in_thread(void *unused)
{
    capture_twice();
    KEEP_FRAME();
    return unused;
}

Test(marks, call_a_stack_whole_that_reaches_the_start_of_its_thread)
{
    capture_twice();
    cr_assert(is_whole());
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, capture_in_thread, NULL), 0);
    pthread_join(thread, NULL);
    cr_assert(is_whole());
}

static uintptr_t false_return_address;

static NOINLINE void capture_under_false_return(void)
{
    volatile uintptr_t *return_slot = (uintptr_t *)__builtin_frame_address(0) + 1;
    uintptr_t saved = *return_slot;
    *return_slot = false_return_address;
    capture_twice();
    *return_slot = saved;
}

Test(marks, call_a_stack_cut_that_ends_at_a_bad_return_address)
{
    const uintptr_t words[] = {0, 0x1234, (uintptr_t)&depot, UINTPTR_MAX};
    for (size_t i = 0; i < SCI_COUNT(words); i++) {
        false_return_address = words[i];
        capture_under_false_return();
        cr_assert(captured && !is_whole() && taken.count == 2, "word %zu", i);
    }
}

#ifdef __GLIBC__
static _Alignas(16) char fiber_stack[256 << 10];

Test(marks, call_a_fiber_whole_at_a_planted_or_null_return_address_only)
{
    run_on_fiber(capture_twice, fiber_stack, sizeof fiber_stack);
    cr_assert(is_whole() && taken.count == 2);
    cr_assert(sc_depot_is_exact(&depot, captured, 1));
    run_on_fiber(capture_under_false_return, fiber_stack, sizeof fiber_stack);
    cr_assert(is_whole() && taken.count == 2);
    false_return_address = (uintptr_t)&depot;
    run_on_fiber(capture_under_false_return, fiber_stack, sizeof fiber_stack);
    cr_assert(captured && !is_whole() && taken.count == 2);
}
#endif

static uintptr_t callback_return;

static uintptr_t capture_in_callback(uintptr_t return_address)
{
    callback_return = return_address;
    capture_twice();
    KEEP_FRAME();
    return 0;
}

Test(marks, pass_through_code_that_has_only_debug_frame)
{
    load_plugin(PLUGIN_PATH("debug_frame")).call(capture_in_callback);
    cr_assert(is_whole());
    cr_assert_eq(taken.pcs[3], callback_return);
}

static bool count_frame(uintptr_t pc, bool is_exact, sci_generation generation, void *context)
{
    (void)pc, (void)is_exact, (void)generation;
    return ++*(size_t *)context != 0;
}

static void visit_each_frame(struct chain *unused)
{
    (void)unused;
    size_t count = 0, stopping = SIZE_MAX;
    take_stack(&taken);
    cr_assert(sci_unwind_each(NULL, count_frame, &count));
    cr_assert_eq(count, taken.count);
    cr_assert_not(sci_unwind_each(NULL, count_frame, &stopping));
}

Test(marks, say_whether_a_visit_of_any_depth_reached_the_root)
{
    static struct chain chain = {.length = MAX_CHAIN_LENGTH, .at_end = visit_each_frame};
    run_chain(&chain);
}

static sc_stack_id put_id, pushed_id;

static uintptr_t store_shadow_stack(uintptr_t return_address)
{
    captured = sc_depot_capture(&depot, 1);
    read_stack(&taken, &depot, captured);
    put_id = sc_depot_put_code(&depot, taken.pcs, taken.count);
    pushed_id = SC_STACK_NONE;
    for (size_t i = taken.count; i-- > 0;)
        pushed_id = sc_depot_push(&depot, pushed_id, taken.pcs[i]);
    return return_address;
}

Test(marks, give_a_shadow_stack_the_id_of_a_capture)
{
    store_shadow_stack(0);
    cr_assert(put_id == captured && pushed_id == captured);
    cr_assert_eq(sc_depot_put(&depot, taken.pcs, taken.count), captured);
    cr_assert_eq(sc_depot_put_code(&depot, taken.pcs, 0), SC_STACK_NONE);
    cr_assert_eq(sc_depot_push(&depot, UINT32_MAX, taken.pcs[0]), SC_STACK_NONE);
}

Test(marks, let_a_shadow_stack_name_its_plugin_after_another_is_loaded)
{
    const char *const paths[] = {PLUGIN_PATH("small"), PLUGIN_PATH("large")};
    sc_stack_id ids[2];
    for (size_t i = 0; i < 2; i++) {
        struct plugin plugin = load_plugin(paths[i]);
        plugin.call(store_shadow_stack);
        cr_assert(put_id == captured && pushed_id == captured);
        ids[i] = put_id;
        dlclose(plugin.handle);
    }
    for (size_t i = 0; i < 2; i++) {
        sc_place place = {0};
        read_stack(&taken, &depot, ids[i]);
        sc_symbolize(&place, taken.pcs[0], SC_MODULE_ONLY, sc_depot_generation(&depot, ids[i]));
        cr_assert_str_eq(place.module, paths[i]);
    }
}
