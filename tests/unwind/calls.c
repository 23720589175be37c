/* Ordinary stacks: their frames, depth and limits, and that the memo never changes a result. */
#include "stacks.h"
#include "support/random.h"

#include <sancommon/process.h>

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

TestSuite(calls, .timeout = 120);

static _Thread_local struct stack taken;
static _Thread_local struct chain chain;
static sc_depot depot;

static void take_whole_stack(struct chain *unused)
{
    (void)unused;
    take_stack(&taken);
}

Test(calls, finds_the_true_callers_without_frame_pointers)
{
    struct stack outer;
    take_stack(&outer);
    cr_assert_eq(outer.pcs[1], RETURN_ADDRESS());
    run_each_shape(&chain, take_whole_stack);
    cr_assert_gt(taken.count, SHAPE_COUNT + outer.count);
    cr_assert(has_chain_at(&taken, 2, &chain));
    cr_assert_arr_eq(taken.pcs + taken.count - outer.count + 1, outer.pcs + 1,
                     (outer.count - 1) * sizeof *outer.pcs);
}

Test(calls, writes_nothing_past_the_capacity)
{
    for (size_t capacity = 0; capacity < 3; capacity++) {
        uintptr_t pcs[4] = {0};
        cr_assert_eq(sc_unwind(pcs, capacity), capacity);
        cr_assert_eq(pcs[capacity], 0);
    }
    cr_assert_eq(sc_unwind(NULL, 0), 0);
}

Test(calls, refuses_null_pointers)
{
    cr_assert_eq(sc_unwind(NULL, 1), 0);
    cr_assert_eq(sc_unwind_frame_pointers(NULL, 1), 0);
    cr_assert_eq(sc_unwind_context(NULL, taken.pcs, 1), 0);
    cr_assert_eq(sc_depot_capture_context(&depot, NULL), SC_STACK_NONE);
}

static _Thread_local size_t skip, capacity;
static _Thread_local sc_stack_id captured;

static void capture_and_take(struct chain *unused)
{
    (void)unused;
    captured = sc_depot_capture(&depot, skip);
    take_stack(&taken);
}

Test(calls, captures_256_frames_whole_and_marks_a_deeper_stack)
{
    struct stack stored;
    chain.at_end = capture_and_take;
    for (chain.length = 230; chain.length < 270; chain.length++) {
        run_chain(&chain);
        read_stack(&stored, &depot, captured);
        cr_assert_eq(stored.count, taken.count < 256 ? taken.count : 256);
        cr_assert_eq(sc_depot_is_cut(&depot, captured), taken.count > 256);
        cr_assert(has_chain_at(&stored, 2, &chain));
        cr_assert_not(sc_depot_is_exact(&depot, captured, 0));
    }
}

Test(calls, gives_the_id_that_a_put_of_the_same_frames_gives)
{
    skip = 2;
    run_each_shape(&chain, capture_and_take);
    cr_assert_eq(sc_depot_put(&depot, taken.pcs + skip, taken.count - skip), captured);
}

Test(calls, lists_a_thousand_frames)
{
    chain = (struct chain){.length = MAX_CHAIN_LENGTH, .at_end = take_whole_stack};
    run_chain(&chain);
    cr_assert(has_whole_chain(&taken, &chain));
}

Test(calls, skips_the_innermost_frames)
{
    struct stack stored;
    for (skip = 2; skip < 5; skip++) {
        run_each_shape(&chain, capture_and_take);
        read_stack(&stored, &depot, captured);
        cr_assert_eq(stored.count, taken.count - skip);
        cr_assert_arr_eq(stored.pcs, taken.pcs + skip, stored.count * sizeof *stored.pcs);
    }
    cr_assert_eq(sc_depot_capture(&depot, SIZE_MAX), SC_STACK_NONE);
}

static uintptr_t hook_return;

static NOINLINE sc_stack_id end_in_capture(void)
{
    hook_return = RETURN_ADDRESS();
    return sc_depot_capture(&depot, 1);
}

static NOINLINE size_t end_in_unwind(void)
{
    hook_return = RETURN_ADDRESS();
    return sc_unwind(taken.pcs, STACK_CAPACITY);
}

Test(calls, counts_the_frame_of_a_function_that_ends_in_the_call)
{
    read_stack(&taken, &depot, end_in_capture());
    cr_assert_eq(taken.pcs[0], hook_return);
    cr_assert(end_in_unwind() > 1 && taken.pcs[1] == hook_return);
}

static _Thread_local uint64_t seed;
static _Thread_local size_t outer_count;
static _Atomic size_t wrong_count;

static void check_random_call(struct chain *unused)
{
    (void)unused;
    size_t first = 2, depth = outer_count + chain.length;
    if (capacity > 0) {
        taken.count = sc_unwind(taken.pcs, capacity);
    } else {
        read_stack(&taken, &depot, sc_depot_capture(&depot, skip));
        first -= skip;
        depth -= skip;
    }
    size_t limit = capacity > 0 ? capacity : SC_CAPTURE_MAX_FRAMES;
    wrong_count +=
        taken.count != (depth < limit ? depth : limit) || !has_chain_at(&taken, first, &chain);
}

/* Each stack is like the last, which leaves its return addresses all over the unused stack. */
static void *run_similar_chains(void *first_seed)
{
    seed = (uintptr_t)first_seed;
    chain = (struct chain){.length = 1, .at_end = take_whole_stack};
    run_chain(&chain);
    outer_count = taken.count - 1;
    chain.at_end = check_random_call;
    for (unsigned round = 0; round < 30000; round++) {
        if (random_below(&seed, 4) == 0)
            chain.length = 1 + random_below(&seed, round % 8 ? 24 : 300);
        /* In most rounds, only the shapes whose rules are quick. */
        uint32_t shape_count = round / 1000 % 3 ? SHAPE_REALIGNED_VARIABLE : SHAPE_COUNT;
        chain.shapes[random_below(&seed, (uint32_t)chain.length)] =
            (uint8_t)random_below(&seed, shape_count);
        if (random_below(&seed, 4) == 0)
            chain.variable_bytes = 16 * random_below(&seed, 4);
        capacity = random_below(&seed, 2) ? 0 : 1 + random_below(&seed, round % 2 ? 20 : 400);
        skip = random_below(&seed, 3);
        run_chain(&chain);
    }
    return NULL;
}

Test(calls, gives_each_of_many_similar_stacks_its_own_frames)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 4 << 20);
    cr_assert_eq(pthread_create(&thread, &attributes, run_similar_chains, (void *)1), 0);
    run_similar_chains((void *)2);
    pthread_join(thread, NULL);
    cr_assert_eq(wrong_count, 0);
}

Test(calls, captures_into_a_depot_that_was_destroyed_or_is_another)
{
    static sc_depot depots[2];
    for (volatile unsigned round = 0; round < 12; round++) {
        sc_depot *target = &depots[round / 2 % 2];
        if (round % 3 == 0)
            sc_depot_destroy(target);
        sc_depot_put(target, &(uintptr_t){round}, 1);
        read_stack(&taken, target, sc_depot_capture(target, 0));
        cr_assert_gt(taken.count, 1);
        cr_assert_eq(taken.pcs[1], RETURN_ADDRESS());
    }
}

static void *take_on_new_thread(void *os_id)
{
    *(unsigned *)os_id = (unsigned)syscall(SYS_gettid);
    run_each_shape(&chain, take_whole_stack);
    wrong_count += !has_whole_chain(&taken, &chain);
    return NULL;
}

/* A thread takes over the state of one whose id leaves the same remainder. So the first with each
 * remainder maps memory, and other processes decide when that comes. */
Test(calls, keeps_memory_level_as_threads_come_and_go)
{
    enum { REMAINDERS = 64 };
    bool was_met[REMAINDERS] = {0};
    size_t grown_bytes = 0;
    for (unsigned i = 0; i < 300; i++) {
        size_t before = sc_mapped_bytes();
        unsigned os_id = 0;
        pthread_t thread;
        cr_assert_eq(pthread_create(&thread, NULL, take_on_new_thread, &os_id), 0);
        pthread_join(thread, NULL);
        grown_bytes += was_met[os_id % REMAINDERS] ? sc_mapped_bytes() - before : 0;
        was_met[os_id % REMAINDERS] = true;
    }
    cr_assert_eq(wrong_count, 0);
    cr_assert_leq(grown_bytes, 1 << 20);
}

/* Some runtimes end a stack with a return address of 0. The last walk has room to go past it. */
static NOINLINE size_t count_under_null_return(void)
{
    volatile uintptr_t *return_slot = (uintptr_t *)__builtin_frame_address(0) + 1;
    uintptr_t saved = *return_slot, pcs[4];
    size_t count = 0;
    *return_slot = 0;
    for (volatile size_t round = 0; round < 3; round++)
        count = sc_unwind(pcs, round < 2 ? 1 : 4);
    *return_slot = saved;
    return count;
}

static void *end_at_null_then_take(void *unused)
{
    wrong_count += count_under_null_return() != 1;
    take_whole_stack(NULL);
    KEEP_FRAME();
    return unused;
}

Test(calls, ends_at_a_null_return_address_in_a_memo_that_another_thread_left)
{
    for (unsigned i = 0; i < 300; i++) {
        pthread_t thread;
        cr_assert_eq(pthread_create(&thread, NULL, end_at_null_then_take, NULL), 0);
        pthread_join(thread, NULL);
    }
    cr_assert_eq(wrong_count, 0);
}
