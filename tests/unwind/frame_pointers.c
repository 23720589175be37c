/* The plain frame-pointer walk. This file is built with frame pointers. */
#include "platform/os.h"
#include "stacks.h"

#include <pthread.h>
#include <setjmp.h>

TestSuite(frame_pointers, .timeout = 120);

static struct stack taken;
static sc_depot depot;
static sc_stack_id captured;
static uintptr_t returns[300];

static NOINLINE void nest(size_t depth)
{
    returns[depth] = RETURN_ADDRESS();
    if (depth > 0) {
        nest(depth - 1);
    } else {
        taken.count = sc_unwind_frame_pointers(taken.pcs, STACK_CAPACITY);
        captured = sc_depot_capture_frame_pointers(&depot, 1);
    }
    KEEP_FRAME();
}

Test(frame_pointers, lists_and_stores_the_callers)
{
    nest(9);
    cr_assert_geq(taken.count, 12);
    cr_assert_arr_eq(taken.pcs + 1, returns, 10 * sizeof *returns);
    read_stack(&taken, &depot, captured);
    cr_assert_arr_eq(taken.pcs, returns, 10 * sizeof *returns);
    cr_assert_eq(sc_unwind_frame_pointers(taken.pcs, 1), 1);
}

static void *nest_in_thread(void *unused)
{
    nest(3);
    KEEP_FRAME();
    return unused;
}

Test(frame_pointers, calls_a_stack_whole_that_lacks_only_start_up_code)
{
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, nest_in_thread, NULL), 0);
    pthread_join(thread, NULL);
    cr_assert(captured && !sc_depot_is_cut(&depot, captured));
}

static NOINLINE sc_stack_id capture_with_link(uintptr_t link)
{
    volatile uintptr_t *record = __builtin_frame_address(0);
    uintptr_t saved = *record;
    *record = link;
    sc_stack_id id = sc_depot_capture_frame_pointers(&depot, 0);
    *record = saved;
    return id;
}

Test(frame_pointers, marks_a_chain_that_breaks_off)
{
    cr_assert(sc_depot_is_cut(&depot, capture_with_link(1)));
}

Test(frame_pointers, marks_a_cut)
{
    nest(299);
    read_stack(&taken, &depot, captured);
    cr_assert_eq(taken.count, SC_CAPTURE_MAX_FRAMES);
    cr_assert(sc_depot_is_cut(&depot, captured));
}

static void nest_once(struct chain *unused)
{
    (void)unused;
    nest(0);
    KEEP_FRAME();
}

Test(frame_pointers, gives_only_real_frames_under_code_without_them)
{
    static struct chain chain;
    run_each_shape(&chain, nest_once);
    cr_assert_eq(taken.pcs[1], returns[0]);
    cr_assert_lt(taken.count, 30);
}

/* Returns the depth of a walk while this frame's record links to `link`, or to itself. */
static NOINLINE size_t walk_with_link(uintptr_t link)
{
    volatile uintptr_t *record = __builtin_frame_address(0);
    uintptr_t saved = *record;
    *record = link ? link : (uintptr_t)record;
    size_t count = sc_unwind_frame_pointers(taken.pcs, STACK_CAPACITY);
    *record = saved;
    return count;
}

Test(frame_pointers, ends_at_a_loop_or_a_bad_link)
{
    volatile uintptr_t pair[4] = {(uintptr_t)&pair[2], RETURN_ADDRESS(), (uintptr_t)pair,
                                  RETURN_ADDRESS()};
    volatile uintptr_t junk[2] = {0, UINTPTR_MAX};
    cr_assert_eq(walk_with_link((uintptr_t)junk), 2);
    cr_assert_eq(walk_with_link(0), 2);
    cr_assert_leq(walk_with_link((uintptr_t)pair), 4);
    cr_assert_eq(walk_with_link((uintptr_t)pair + 1), 2);
    cr_assert_eq(walk_with_link(0x10000), 2);
    cr_assert_eq(walk_with_link(UINTPTR_MAX - 7), 2);
}

static sigjmp_buf escape;

static void nest_in_handler(int signal, siginfo_t *info, void *ucontext)
{
    (void)signal, (void)info, (void)ucontext;
    nest(0);
    siglongjmp(escape, 1);
}

enum { SIGNAL_STACK_BYTES = 256 << 10 };

static NOINLINE void assert_comes_home_from(void *signal_stack)
{
    sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = SIGNAL_STACK_BYTES}, NULL);
    handle_signal(SIGILL, nest_in_handler, SA_ONSTACK);
    handle_signal(SIGTRAP, nest_in_handler, SA_ONSTACK);
    if (!sigsetjmp(escape, 1))
        __builtin_trap();
    sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
    read_stack(&taken, &depot, captured);
    cr_assert_eq(taken.pcs[0], returns[0]);
    if (sci_race_detector_is_present())
        return; /* Its own handler, which calls ours, keeps no frame pointer. */
    size_t caller = index_of(&taken, RETURN_ADDRESS());
    cr_assert_lt(caller, taken.count);
    cr_assert(sc_depot_is_exact(&depot, captured, caller - 1));
}

Test(frame_pointers, comes_home_from_a_signal_stack)
{
    static char elsewhere[SIGNAL_STACK_BYTES];
    char within_own_stack[SIGNAL_STACK_BYTES];
    assert_comes_home_from(elsewhere);
    assert_comes_home_from(within_own_stack);
}
