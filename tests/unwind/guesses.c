/* A capture that repeats an earlier run of stacks needs no walk, and a wrong guess never shows. */
#include "stacks.h"
#include "support/random.h"
#include "unwind/memo.h"
#include "unwind/programs/unwind_plugin.h"

#include <pthread.h>
#include <string.h>

TestSuite(guesses, .timeout = 120);

static sc_depot depots[2];
static _Thread_local sc_depot *depot = depots;
static _Thread_local size_t skip, guessed_count;
static _Thread_local sc_stack_id captured;
static _Atomic size_t wrong_count;

__typeof__(sci_trail_put) __real_sci_trail_put, __wrap_sci_trail_put;

/* Each capture that walks ends here. */
sc_stack_id __wrap_sci_trail_put(struct sci_depot_trail *trail, struct sci_trail_place *place,
                                 sc_depot *into, const struct sci_trail_step *step)
{
    guessed_count--;
    return __real_sci_trail_put(trail, place, into, step);
}

/* Captures, and checks the frames from its caller on against those of a walk. */
static NOINLINE void capture_and_check(void)
{
    guessed_count++;
    captured = sc_depot_capture(depot, skip);

    static _Thread_local struct stack stored, walked;
    read_stack(&stored, depot, captured);
    take_stack(&walked);
    size_t first = skip ? 0 : 1;
    wrong_count += stored.count + skip != walked.count ||
                   memcmp(stored.pcs + first, walked.pcs + first + skip,
                          (stored.count - first) * sizeof *stored.pcs) != 0;
}

static void capture_under_chain(struct chain *unused)
{
    (void)unused;
    capture_and_check();
    KEEP_FRAME();
}

static NOINLINE void capture_under(size_t length, enum shape shape)
{
    static _Thread_local struct chain chain = {.at_end = capture_under_chain};
    chain.length = length;
    memset(chain.shapes, shape, length);
    run_chain(&chain);
    KEEP_FRAME();
}

Test(guesses, follow_a_loop_through_each_shape_with_a_quick_rule)
{
    enum { ROUNDS = 10, SHAPES = SHAPE_REALIGNED_VARIABLE, LENGTHS = 9, PERIOD = SHAPES * LENGTHS };
    for (skip = 0; skip < 3; skip++) {
        guessed_count = 0;
        for (volatile size_t i = 0; i < (size_t)ROUNDS * PERIOD; i++)
            capture_under(1 + i % LENGTHS, (enum shape)(i / LENGTHS % SHAPES));
        cr_assert_geq(guessed_count, (ROUNDS - 3) * PERIOD, "skipping %zu", skip);
    }
    cr_assert_eq(wrong_count, 0);
}

Test(guesses, take_the_turn_that_the_stack_pointer_shows)
{
    enum { ROUNDS = 1000 };
    uint64_t seed = 1;
    for (volatile size_t i = 0; i < ROUNDS; i++)
        capture_under(1 + random_below(&seed, 4), SHAPE_PLAIN);
    cr_assert_gt(guessed_count, ROUNDS * 3 / 4);
    cr_assert_eq(wrong_count, 0);
}

Test(guesses, try_the_link_too_where_two_stacks_have_one_stack_pointer)
{
    enum { ROUNDS = 1000 };
    uint64_t seed = 1;
    for (volatile size_t i = 0; i < ROUNDS; i++)
        capture_under(2, random_below(&seed, 2) ? SHAPE_PLAIN : SHAPE_PLAIN_TWIN);
    cr_assert_gt(guessed_count, ROUNDS * 9 / 10);
    cr_assert_eq(wrong_count, 0);
}

Test(guesses, reach_records_that_lie_far_apart)
{
    enum { ROUNDS = 10, PERIOD = 40 };
    depot->payload_bytes = SC_DEPOT_MAX_PAYLOAD_BYTES;
    for (volatile size_t i = 0; i < (size_t)ROUNDS * PERIOD; i++)
        capture_under(1 + i % PERIOD, SHAPE_PLAIN);
    cr_assert_geq(guessed_count, (ROUNDS - 3) * PERIOD);
    cr_assert_eq(wrong_count, 0);
}

Test(guesses, need_no_rule_to_be_still_in_the_cache)
{
    enum { ROUNDS = 20 };
    for (volatile size_t i = 0; i < ROUNDS; i++) {
        capture_under(3, SHAPE_PLAIN);
        memset(sci_rule_caches, 0, sizeof(struct sci_rule_caches));
    }
    cr_assert_geq(guessed_count, ROUNDS - 3);
    cr_assert_eq(wrong_count, 0);
}

Test(guesses, serve_two_depots_in_turn_and_none_that_was_destroyed)
{
    enum { ROUNDS = 400, LIFE = 40 };
    for (volatile size_t i = 0; i < ROUNDS; i++) {
        depot = &depots[i % 2];
        if (i % LIFE < 2) {
            /* The next store has the same address, and other records in the same places. */
            sc_depot_destroy(depot);
            depot->payload_bytes = i / LIFE * 8;
        }
        capture_under(1 + i % 4, SHAPE_PLAIN);
    }
    cr_assert_gt(guessed_count, ROUNDS * 3 / 4);
    cr_assert_eq(wrong_count, 0);
}

/* Captures as if the stack ended here, or as it is. */
static NOINLINE void capture_with_end(bool is_ended)
{
    volatile uintptr_t *return_slot = (uintptr_t *)__builtin_frame_address(0) + 1;
    uintptr_t saved = *return_slot;
    *return_slot = is_ended ? 0 : saved;
    capture_under(2, SHAPE_PLAIN);
    *return_slot = saved;
}

Test(guesses, are_not_the_inner_part_of_the_stack_or_more_than_it)
{
    for (volatile size_t i = 0; i < 40; i++)
        capture_with_end(i / 5 % 2);
    cr_assert_gt(guessed_count, 0);
    cr_assert_eq(sc_depot_get_stats(depot).stack_count, 2);
    cr_assert_eq(wrong_count, 0);
}

static uintptr_t capture_in_plugin(uintptr_t return_address)
{
    for (volatile size_t i = 0; i < 4; i++)
        capture_and_check();
    return return_address;
}

Test(guesses, pass_through_only_the_plugin_that_is_loaded_now)
{
    enum { ROUNDS = 40 };
    sc_stack_id ids[ROUNDS];
    for (volatile size_t i = 0; i < ROUNDS; i++) {
        struct plugin plugin = load_plugin(i % 2 ? PLUGIN_PATH("large") : PLUGIN_PATH("small"));
        plugin.call(capture_in_plugin);
        ids[i] = captured;
        dlclose(plugin.handle);
    }
    for (size_t i = 1; i < ROUNDS; i++)
        cr_assert_neq(sc_depot_generation(depot, ids[i]), sc_depot_generation(depot, ids[i - 1]));
    cr_assert_geq(guessed_count, 2 * ROUNDS - 1);
    cr_assert_eq(wrong_count, 0);
}

/* Plays a short script of similar stacks over and over, and changes it now and then. Earlier stacks
 * leave their return addresses where a wrong guess would look for them. */
static void *play_changing_script(void *first_seed)
{
    enum { SCRIPT_LENGTH = 5, MAX_LENGTH = 30, STEPS = 40000 };
    static _Thread_local struct chain script[SCRIPT_LENGTH];
    uint64_t seed = (uintptr_t)first_seed;
    for (size_t i = 0; i < SCRIPT_LENGTH; i++)
        script[i] = (struct chain){.length = 1 + i, .at_end = capture_under_chain};
    for (size_t step = 0; step < STEPS; step++) {
        struct chain *chain = &script[step % SCRIPT_LENGTH];
        uint32_t change = random_below(&seed, 60);
        if (change == 0)
            *chain = script[random_below(&seed, SCRIPT_LENGTH)];
        else if (change == 1)
            chain->length = 1 + random_below(&seed, MAX_LENGTH);
        else if (change == 2)
            chain->shapes[random_below(&seed, MAX_LENGTH)] =
                (uint8_t)random_below(&seed, step < STEPS * 3 / 4 ? SHAPE_COUNT - 1 : SHAPE_COUNT);
        else if (change < 12)
            chain->variable_bytes = 16 * random_below(&seed, 4);
        skip = step / 500 % 3;
        run_chain(chain);
    }
    cr_assert_gt(guessed_count, STEPS / 2);
    return NULL;
}

Test(guesses, give_each_of_many_similar_stacks_its_own_frames_in_threads_that_share_a_depot)
{
    pthread_t threads[3];
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 4 << 20);
    for (uintptr_t i = 0; i < SCI_COUNT(threads); i++)
        cr_assert_eq(
            pthread_create(&threads[i], &attributes, play_changing_script, (void *)(i / 2)), 0);
    for (size_t i = 0; i < SCI_COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    cr_assert_eq(wrong_count, 0);
}
