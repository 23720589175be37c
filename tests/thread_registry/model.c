/* Random calls, wrong ones included, against a plain model that searches an array. */
#include "fixtures.h"

#include "support/random.h"

#include <limits.h>

TestSuite(model, .timeout = 120);

enum { STEPS = 3000 };
#define GONE ((sc_thread_state)0)

static struct {
    sc_thread_info threads[STEPS]; /* By number. The state is GONE once dropped or withdrawn. */
    size_t count;
    size_t ended_count, dropped_count, peak_live;
    unsigned clock, reached_at[STEPS]; /* When each ended thread came to its present state. */
} model;

static sc_thread_info *model_with_user_id(uint64_t user_id)
{
    for (sc_thread_info *it = model.threads; user_id && it < model.threads + model.count; it++)
        if (it->user_id == user_id && it->state != GONE && it->state <= SC_THREAD_FINISHED)
            return it;
    return NULL;
}

static sc_thread_info *model_with_os_id(uint64_t os_id)
{
    for (sc_thread_info *it = model.threads; os_id && it < model.threads + model.count; it++)
        if (it->os_id == os_id && it->state == SC_THREAD_RUNNING && it->kind != SC_THREAD_FIBER)
            return it;
    return NULL;
}

static sc_status model_set_user_id(sc_thread_info *thread, uint64_t user_id)
{
    sc_thread_info *holder = model_with_user_id(user_id);
    if (holder && holder != thread && thread->state <= SC_THREAD_FINISHED) {
        if (holder->state != SC_THREAD_FINISHED)
            return SC_USER_ID_IN_USE;
        holder->user_id = 0;
    }
    thread->user_id = user_id;
    return SC_OK;
}

static sc_status model_start(sc_thread_info *thread, uint64_t os_id)
{
    if (thread->state != SC_THREAD_CREATED)
        return SC_ALREADY_STARTED;
    if (thread->kind != SC_THREAD_FIBER && model_with_os_id(os_id))
        return SC_OS_ID_IN_USE;
    thread->state = SC_THREAD_RUNNING;
    thread->os_id = os_id;
    return SC_OK;
}

static void model_drop_one(void)
{
    size_t first = 0;
    unsigned first_rank = UINT_MAX;
    for (size_t i = 0; i < model.count; i++) {
        sc_thread_state state = model.threads[i].state;
        unsigned rank = model.reached_at[i] + (state == SC_THREAD_FINISHED ? STEPS : 0);
        if (state >= SC_THREAD_FINISHED && rank < first_rank)
            first = i, first_rank = rank;
    }
    model.threads[first].state = GONE;
    model.dropped_count++;
}

static void model_reach(sc_thread_info *thread, sc_thread_state state)
{
    thread->state = state;
    model.reached_at[thread - model.threads] = model.clock++;
}

static sc_status model_finish(sc_thread_info *thread)
{
    if (thread->state != SC_THREAD_RUNNING)
        return thread->state == SC_THREAD_CREATED ? SC_NOT_STARTED : SC_ALREADY_FINISHED;
    model_reach(thread, thread->detached ? SC_THREAD_DETACHED : SC_THREAD_FINISHED);
    if (++model.ended_count - model.dropped_count > threads.max_ended)
        model_drop_one();
    return SC_OK;
}

static sc_status model_join_or_detach(sc_thread_info *thread, bool detach)
{
    if (thread->detached)
        return SC_ALREADY_DETACHED;
    if (thread->state == SC_THREAD_JOINED)
        return SC_ALREADY_JOINED;
    if (thread->state == SC_THREAD_FINISHED)
        model_reach(thread, detach ? SC_THREAD_DETACHED : SC_THREAD_JOINED);
    else if (!detach)
        return SC_NOT_FINISHED;
    thread->detached = detach;
    return SC_OK;
}

static sc_status model_withdraw(sc_thread_info *thread)
{
    if (thread->state != SC_THREAD_CREATED)
        return SC_ALREADY_STARTED;
    thread->state = GONE;
    return SC_OK;
}

static void add_to_both(uint64_t *seed, uint64_t key)
{
    sc_thread_spec spec = {.parent = model.threads[random_below(seed, STEPS)].id,
                           .stack = random_below(seed, 9),
                           .user_id = key,
                           .detached = random_below(seed, 4) == 0,
                           .kind = random_below(seed, 3)};
    sc_thread_info thread = {.state = SC_THREAD_CREATED,
                             .kind = spec.kind,
                             .parent = spec.parent,
                             .stack = spec.stack,
                             .detached = spec.detached};
    sc_status status = sc_registry_add(&threads, &spec, &thread.id);
    require(status == model_set_user_id(&thread, key));
    if (status == SC_OK) {
        require(sc_thread_number(thread.id) == (int64_t)model.count);
        model.threads[model.count++] = thread;
    }
}

static void change_both(uint64_t *seed, sc_thread_info *thread, uint64_t key)
{
#define REQUIRE_SAME(real, modelled) \
    require((real) == (thread->state == GONE ? SC_STALE_THREAD : (modelled)))
    uint32_t choice = random_below(seed, 16);
    if (choice < 5)
        REQUIRE_SAME(sc_registry_start(&threads, thread->id, key), model_start(thread, key));
    else if (choice < 10)
        REQUIRE_SAME(sc_registry_finish(&threads, thread->id), model_finish(thread));
    else if (choice < 12)
        REQUIRE_SAME(sc_registry_join(&threads, thread->id), model_join_or_detach(thread, false));
    else if (choice < 13)
        REQUIRE_SAME(sc_registry_detach(&threads, thread->id), model_join_or_detach(thread, true));
    else if (choice < 14)
        REQUIRE_SAME(sc_registry_withdraw(&threads, thread->id), model_withdraw(thread));
    else
        REQUIRE_SAME(sc_registry_set_user_id(&threads, thread->id, key),
                     model_set_user_id(thread, key));
}

static void require_same_record(const sc_thread_info *expected)
{
    sc_thread_info info;
    sc_status status = sc_registry_get(&threads, expected->id, &info);
    require(status == (expected->state == GONE ? SC_STALE_THREAD : SC_OK));
    require(status != SC_OK ||
            (info.state == expected->state && info.kind == expected->kind &&
             info.os_id == expected->os_id && info.stack == expected->stack &&
             info.user_id == expected->user_id && info.parent == expected->parent &&
             info.detached == expected->detached));
}

static void require_same_lookups(uint64_t key)
{
    const sc_thread_info *by_os = model_with_os_id(key), *by_user = model_with_user_id(key);
    require(sc_registry_find_os_id(&threads, key) == (by_os ? by_os->id : SC_THREAD_NONE));
    require(sc_registry_find_user_id(&threads, key) == (by_user ? by_user->id : SC_THREAD_NONE));
}

/* No thread here is real, so an index is free as soon as its thread is no longer live. */
static void require_small_distinct_indexes(void)
{
    bool is_taken[STEPS] = {0};
    for (size_t i = 0; i < model.count; i++) {
        if (model.threads[i].state == GONE || model.threads[i].state >= SC_THREAD_FINISHED)
            continue;
        uint64_t index = info_of(model.threads[i].id).index;
        require(index < model.peak_live && !is_taken[index]);
        is_taken[index] = true;
    }
}

static void run_model(uint64_t seed)
{
    /* Few keys make them clash, and scattered ones make their cells collide. */
    uint64_t keys[400] = {0};
    uint32_t key_count = 4 + random_below(&seed, 396), window = 4 + random_below(&seed, 100);
    for (uint32_t i = 1; i < key_count; i++)
        keys[i] = random_next(&seed) | FAKE_OS_ID;
    memset(&model, 0, sizeof model);
    threads.max_ended = 1 + random_below(&seed, 80);

    for (unsigned step = 0; step < STEPS; step++) {
        uint64_t key = keys[random_below(&seed, key_count)];
        uint32_t age = random_below(&seed, window);
        if (age >= model.count || random_below(&seed, 7) == 0)
            add_to_both(&seed, key);
        else
            change_both(&seed, &model.threads[model.count - 1 - age], key);
        require_same_lookups(key);
        sc_thread_counts counts = sc_registry_counts(&threads);
        if (counts.created + counts.running > model.peak_live)
            model.peak_live = counts.created + counts.running;
        if (step % 50 != 49)
            continue;
        for (size_t i = 0; i < model.count; i++)
            require_same_record(&model.threads[i]);
        require_small_distinct_indexes();
        require_consistent();
    }
    cr_assert_eq(sc_registry_counts(&threads).dropped, model.dropped_count);
    sc_registry_destroy(&threads);
}

Test(model, agrees_on_random_calls)
{
    for (uint64_t seed = 1; seed <= 60; seed++)
        run_model(seed);
}
