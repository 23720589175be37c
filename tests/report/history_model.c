/* Random registry calls, wrong ones included, against a model that prints by searching an array. */
#include "printed.h"
#include "support/random.h"

#include <stdio.h>
#include <string.h>

TestSuite(history_model, .timeout = 120);

enum { STEPS = 400, FIRST_OS_ID = 5000000 };
#define GONE ((sc_thread_state)0)

static sc_depot depot;
static sc_registry threads;

static struct thread {
    sc_thread_id id;
    const struct thread *parent;
    const char *name;
    sc_thread_state state;
    unsigned call; /* The only frame of its stack, or 0 for none. */
    bool detached;
    unsigned reached_at; /* When it came to its present state, once it has ended. */
} all[STEPS];
static size_t count, ended_count, dropped_count;
static char expected[STEPS * 200], *end;

static void expect_label(const struct thread *thread)
{
    end += sprintf(end, "T%td", thread ? thread - all : -1);
    if (thread && thread->state == GONE)
        end = stpcpy(end, " [dropped]");
    if (!thread || thread->state == GONE)
        return;
    bool has_started = thread->state != SC_THREAD_CREATED;
    end += sprintf(end, "/%td", has_started ? FIRST_OS_ID + (thread - all) : 0);
    if (thread->name)
        end += sprintf(end, " (%s)", thread->name);
}

static void expect_thread(const struct thread *thread)
{
    static const char *const states[] = {"",          " [not started]", "", " [finished]",
                                         " [joined]", " [detached]"};
    end = stpcpy(end, "Thread ");
    expect_label(thread);
    end = stpcpy(end, " was created by ");
    expect_label(thread->parent);
    end += sprintf(end, "%s\n", states[thread->state]);
}

static void expect_stack(unsigned call)
{
    end += call ? sprintf(end, "    #0 0x%x  (<unknown module>)\n\n", call)
                : sprintf(end, "    <empty stack>\n\n");
}

static void assert_printed_as_expected(size_t dropped)
{
    if (dropped)
        sprintf(end, "<%zu ended thread%s dropped>\n", dropped, dropped == 1 ? "" : "s");
    else
        end[end == expected ? 0 : -1] = '\0';
    cr_assert_str_eq(printed, expected);
}

static void compare_history(void)
{
    bool is_listed[STEPS] = {false};
    end = expected;
    for (size_t first = 0; first < count; first++) {
        if (all[first].state == GONE || is_listed[first])
            continue;
        for (size_t i = first; i < count; i++) {
            if (all[i].state != GONE && all[i].call == all[first].call) {
                expect_thread(&all[i]);
                is_listed[i] = true;
            }
        }
        expect_stack(all[first].call);
    }
    cr_assert_eq(sc_print_thread_history(fresh_writer(NULL), &threads, &depot), SC_OK);
    assert_printed_as_expected(dropped_count);
}

static void compare_ancestry(const struct thread *thread)
{
    cr_assert_eq(sc_print_thread_ancestry(fresh_writer(NULL), &threads, &depot, thread->id),
                 thread->state == GONE ? SC_STALE_THREAD : SC_OK);
    bool is_gone = thread->state == GONE;
    for (end = expected; thread && thread->state != GONE; thread = thread->parent) {
        expect_thread(thread);
        expect_stack(thread->call);
    }
    assert_printed_as_expected(is_gone);
}

static void add(uint64_t *seed, unsigned call_count)
{
    uint32_t parent = random_below(seed, (uint32_t)count + 1);
    struct thread *thread = &all[count];
    *thread = (struct thread){.state = SC_THREAD_CREATED,
                              .parent = parent < count ? &all[parent] : NULL,
                              .call = random_below(seed, call_count)};
    sc_thread_spec spec = {.parent = all[parent].id};
    spec.stack = sc_depot_put(&depot, &(uintptr_t){thread->call + 1}, thread->call != 0);
    cr_assert_eq(sc_registry_add(&threads, &spec, &thread->id), SC_OK);
    count++;
}

/* Asserts that a call succeeded just when the model allows it, and returns whether it did. */
static bool is_accepted(sc_status status, bool is_allowed)
{
    cr_assert_eq(status == SC_OK, is_allowed, "%s", sc_status_text(status));
    return is_allowed;
}

static void reach(struct thread *thread, sc_thread_state state)
{
    static unsigned clock;
    thread->state = state;
    thread->reached_at = clock++;
}

static uint64_t drop_order(const struct thread *thread)
{
    if (thread->state < SC_THREAD_FINISHED)
        return UINT64_MAX;
    return (uint64_t)(thread->state == SC_THREAD_FINISHED) << 32 | thread->reached_at;
}

static void drop_one(void)
{
    struct thread *first = all;
    for (struct thread *thread = all; thread < all + count; thread++)
        if (drop_order(thread) < drop_order(first))
            first = thread;
    first->state = GONE;
    dropped_count++;
}

static void finish(struct thread *thread)
{
    if (!is_accepted(sc_registry_finish(&threads, thread->id), thread->state == SC_THREAD_RUNNING))
        return;
    reach(thread, thread->detached ? SC_THREAD_DETACHED : SC_THREAD_FINISHED);
    if (++ended_count - dropped_count > threads.max_ended)
        drop_one();
}

static void detach(struct thread *thread)
{
    bool is_allowed = thread->state != GONE && thread->state != SC_THREAD_JOINED;
    if (!is_accepted(sc_registry_detach(&threads, thread->id), is_allowed && !thread->detached))
        return;
    thread->detached = true;
    if (thread->state == SC_THREAD_FINISHED)
        reach(thread, SC_THREAD_DETACHED);
}

static void change(uint64_t *seed, struct thread *thread)
{
    static const char *const names[] = {NULL, "reader", "writer"};
    const char *name = names[random_below(seed, 3)];
    uint64_t os_id = FIRST_OS_ID + (uint64_t)(thread - all);
    sc_thread_state state = thread->state;
    uint32_t choice = random_below(seed, 16);
    if (choice < 5) {
        if (is_accepted(sc_registry_start(&threads, thread->id, os_id), state == SC_THREAD_CREATED))
            thread->state = SC_THREAD_RUNNING;
    } else if (choice < 10) {
        finish(thread);
    } else if (choice < 12) {
        if (is_accepted(sc_registry_join(&threads, thread->id), state == SC_THREAD_FINISHED))
            reach(thread, SC_THREAD_JOINED);
    } else if (choice < 13) {
        detach(thread);
    } else if (choice < 14) {
        if (is_accepted(sc_registry_withdraw(&threads, thread->id), state == SC_THREAD_CREATED))
            thread->state = GONE;
    } else if (is_accepted(sc_registry_set_name(&threads, thread->id, name), state != GONE)) {
        thread->name = name;
    }
}

Test(history_model, agrees_on_histories_and_ancestries_after_random_calls)
{
    size_t total_dropped = 0;
    for (uint64_t world = 1; world <= 20; world++) {
        uint64_t seed = world;
        unsigned call_count = 1 + random_below(&seed, 30);
        threads.max_ended = 1 + random_below(&seed, 20);
        count = ended_count = dropped_count = 0;
        for (unsigned step = 0; step < STEPS; step++) {
            uint32_t age = random_below(&seed, 12);
            if (age >= count || random_below(&seed, 6) == 0)
                add(&seed, call_count);
            else
                change(&seed, &all[count - 1 - age]);
            if (step % 8 == 0) {
                compare_history();
                compare_ancestry(&all[random_below(&seed, (uint32_t)count)]);
            }
        }
        total_dropped += dropped_count;
        sc_registry_destroy(&threads);
    }
    cr_assert_gt(total_dropped, 100);
}
