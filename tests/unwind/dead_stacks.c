/* What earlier walks have read may be unreadable by now. No later one may be sent there. */
#include "stacks.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

TestSuite(dead_stacks, .timeout = 120);

enum { ROOM_BYTES = 128 << 10 };

static sc_depot depot;
static struct stack taken;

static NOINLINE void take_in_each_way(void)
{
    cr_assert(sc_depot_capture(&depot, 0) && sc_depot_capture_frame_pointers(&depot, 0));
    take_stack(&taken);
}

/* This file is built with frame pointers, so both kinds of walk read all through these frames. */
static NOINLINE void fill_stack(size_t depth)
{
    volatile char frame[1000];
    frame[0] = 0;
    depth > 0 ? fill_stack(depth - 1) : take_in_each_way();
    frame[1] = frame[0];
}

static char *page_above(uintptr_t address)
{
    return (char *)((address | ((uintptr_t)getpagesize() - 1)) + 1);
}

/* Walks while this frame's record says that the caller's is at `link`. */
static NOINLINE void take_with_link(const char *link)
{
    volatile uintptr_t *record = __builtin_frame_address(0);
    uintptr_t saved = *record, pcs[8];
    *record = (uintptr_t)link;
    size_t count = sc_unwind_frame_pointers(pcs, 8);
    *record = saved;
    cr_assert_eq(count, 2);
}

/* ASan's fake stack would move an array, but leaves alloca where it is. */
static NOINLINE void take_under_guard_page(void)
{
    char *guard = page_above((uintptr_t)__builtin_alloca(ROOM_BYTES));
    cr_assert_eq(mprotect(guard, (size_t)getpagesize(), PROT_NONE), 0);
    take_in_each_way();
    take_with_link(guard);
    mprotect(guard, (size_t)getpagesize(), PROT_READ | PROT_WRITE);
}

Test(dead_stacks, may_hold_a_guard_page_in_a_local_array)
{
    for (volatile unsigned round = 0; round < 6; round++)
        round % 3 < 2 ? fill_stack(200) : take_under_guard_page();
    cr_assert_eq(taken.pcs[3], RETURN_ADDRESS());
}

#ifdef __GLIBC__
static char *unmapped;

static void fill_fiber(void)
{
    fill_stack(200);
}

static void take_with_link_past_top(void)
{
    take_in_each_way();
    take_with_link(unmapped);
    take_with_link(unmapped + 512);
    KEEP_FRAME();
}

Test(dead_stacks, may_be_unmapped_above_a_smaller_fiber)
{
    char *stack =
        mmap(NULL, 4 * ROOM_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    run_on_fiber(fill_fiber, stack, 4 * ROOM_BYTES);
    unmapped = stack + 3 * ROOM_BYTES;
    cr_assert_eq(mprotect(unmapped, ROOM_BYTES, PROT_NONE), 0);
    run_on_fiber(take_with_link_past_top, stack, 3 * ROOM_BYTES);
}

static char *old_link;

/* Walks with *link in place of its own record's. If that is NULL, it gets the true one. */
static NOINLINE size_t count_frames_with_link(char **link)
{
    char *volatile *record = __builtin_frame_address(0), *saved = *record;
    uintptr_t pcs[8];
    *record = *link = *link ? *link : saved;
    size_t count = sc_unwind_frame_pointers(pcs, 8);
    *record = saved;
    return count;
}

static size_t room_bytes;

static NOINLINE void count_under_room(void)
{
    __asm__ volatile("" : : "r"(__builtin_alloca(room_bytes)));
    taken.count = count_frames_with_link(&old_link);
    KEEP_FRAME();
}

static void count_on_fiber(void)
{
    count_under_room();
    KEEP_FRAME();
}

/* Walks on a fiber, then on a lower one whose link leads to the first. That is what happens when a
 * function with no frame pointer leaves the register as the fiber's creator had it. */
static void link_to_other_fiber(size_t unreadable_bytes)
{
    char *stack =
        mmap(NULL, 2 * ROOM_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    room_bytes = 5000;
    run_on_fiber(count_on_fiber, stack, 2 * ROOM_BYTES);
    cr_assert_gt(taken.count, 2);
    cr_assert_eq(mprotect(stack + ROOM_BYTES, unreadable_bytes, PROT_NONE), 0);
    room_bytes = 16;
    run_on_fiber(count_on_fiber, stack, ROOM_BYTES);
    cr_assert_eq(taken.count, 2);
}

Test(dead_stacks, may_be_where_the_same_call_once_had_its_frame)
{
    link_to_other_fiber(ROOM_BYTES);
}

Test(dead_stacks, may_be_readable_beyond_a_fibers_guard_page)
{
    link_to_other_fiber((size_t)getpagesize());
}

static uintptr_t interrupted_sp;
static volatile bool is_cut;

/* The first signal notes where the fiber was. Later ones pretend to have interrupted it there. */
static void take_as_if_interrupted(int signal, siginfo_t *info, void *ucontext)
{
    (void)signal, (void)info;
    uintptr_t sp = (uintptr_t)CONTEXT_SP((ucontext_t *)ucontext);
    interrupted_sp = interrupted_sp ? interrupted_sp : sp;
    CONTEXT_SP((ucontext_t *)ucontext) = interrupted_sp;
    is_cut = sc_depot_is_cut(&depot, sc_depot_capture(&depot, 0));
    CONTEXT_SP((ucontext_t *)ucontext) = sp;
}

static void raise_on_fiber(void)
{
    raise(SIGUSR1);
    KEEP_FRAME();
}

/* As when a fiber overflows into a guard page that was part of an earlier fiber's stack. */
Test(dead_stacks, may_be_where_an_earlier_signal_found_a_fiber)
{
    static _Alignas(16) char signal_stack[ROOM_BYTES];
    for (size_t offset = 0; offset < 4096; offset += 512) {
        char *stack =
            mmap(NULL, ROOM_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        interrupted_sp = 0;
        handle_signal(SIGUSR1, take_as_if_interrupted, 0);
        run_on_fiber(raise_on_fiber, stack, ROOM_BYTES - offset);
        cr_assert_not(is_cut);

        cr_assert_eq(mprotect(stack, ROOM_BYTES, PROT_NONE), 0);
        sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, NULL);
        handle_signal(SIGUSR1, take_as_if_interrupted, SA_ONSTACK);
        raise(SIGUSR1);
        cr_assert(is_cut);
    }
}

static ucontext_t suspended, home;

static NOINLINE void suspend_deep_down(size_t depth)
{
    volatile char frame[1000];
    frame[0] = 0;
    depth > 0 ? suspend_deep_down(depth - 1) : (void)(take_in_each_way(), getcontext(&suspended));
    frame[1] = frame[0];
    if (depth == 0)
        setcontext(&home);
}

static void suspend_fiber(void)
{
    suspend_deep_down(200);
}

Test(dead_stacks, may_be_what_a_context_points_to)
{
    static char *stack;
    stack = mmap(NULL, 4 * ROOM_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    getcontext(&home);
    if (CONTEXT_PC(&suspended) == 0)
        run_on_fiber(suspend_fiber, stack, 4 * ROOM_BYTES);
    cr_assert_gt(sc_unwind_context(&suspended, taken.pcs, STACK_CAPACITY), 200);
    cr_assert_eq(mprotect(stack + 3 * ROOM_BYTES, ROOM_BYTES, PROT_NONE), 0);
    cr_assert_lt(sc_unwind_context(&suspended, taken.pcs, STACK_CAPACITY), 100);
    cr_assert(sc_depot_is_cut(&depot, sc_depot_capture_context(&depot, &suspended)));
}
#endif
