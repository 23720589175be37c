/* Queries see each change whole or not at all, and changes keep out of each other's way. */
#include "base/base.h"
#include "models/model.h"

#include <sancommon/thread_registry.h>

#include <string.h>

static sc_registry registry = {.max_ended = 1};

static const char old_name[] = "the name before, over several words";
static const char new_name[] = "THE NAME AFTER, WHICH DIFFERS IN EACH";

/* Two fibers whose user ids share a place in the index, so that removing one moves the other. */
enum { CHANGING_USER_ID = 1 };
static uint64_t steady_user_id = CHANGING_USER_ID + 1;
static sc_thread_id changing, steady;

static sc_thread_id start_fiber(uint64_t user_id)
{
    sc_thread_spec spec = {.user_id = user_id, .kind = SC_THREAD_FIBER, .name = old_name};
    sc_thread_id id = SC_THREAD_NONE;
    EXPECT(sc_registry_add(&registry, &spec, &id) == SC_OK);
    EXPECT(sc_registry_start(&registry, id, 0) == SC_OK);
    return id;
}

static void start_two_fibers(void)
{
    while (sci_hash_index(steady_user_id, 16) != sci_hash_index(CHANGING_USER_ID, 16))
        steady_user_id++;
    changing = start_fiber(CHANGING_USER_ID);
    steady = start_fiber(steady_user_id);
}

static void rename_and_end(void)
{
    EXPECT(sc_registry_set_name(&registry, changing, new_name) == SC_OK);
    EXPECT(sc_registry_finish(&registry, changing) == SC_OK);
    /* Another thread's end may have dropped it. */
    sc_status joined = sc_registry_join(&registry, changing);
    EXPECT(joined == SC_OK || joined == SC_STALE_THREAD);
}

static void query(void)
{
    sc_thread_info info;
    sc_thread_counts before = sc_registry_counts(&registry);
    EXPECT(sc_registry_get(&registry, changing, &info) == SC_OK);
    EXPECT(!strcmp(info.name, new_name) ||
           (!strcmp(info.name, old_name) && info.state == SC_THREAD_RUNNING));
    sc_thread_counts after = sc_registry_counts(&registry);
    EXPECT(before.total == 2 && after.total == 2);
    EXPECT(info.state == SC_THREAD_RUNNING ? before.ended == 0 : after.ended == 1);
    EXPECT(sc_registry_find_user_id(&registry, steady_user_id) == steady);
}

static void query_and_change(void)
{
    query();
    sc_status status = sc_registry_set_name(&registry, steady, new_name);
    EXPECT(status == SC_OK || status == SC_REENTERED);
}

MODEL_CASE(registry_queried, .prepare = start_two_fibers, .threads = {rename_and_end, query},
           .preemptions = 2);
MODEL_CASE(registry_in_handler, .prepare = start_two_fibers, .threads = {rename_and_end, query},
           .signal_handler = query_and_change, .preemptions = 0);
MODEL_CASE(registry_writer_stopped, .prepare = start_two_fibers, .threads = {rename_and_end, query},
           .may_stop_for_ever = true, .preemptions = 1);

static void end_first_fiber(void)
{
    start_two_fibers();
    rename_and_end();
}

static void reuse_record(void)
{
    EXPECT(sc_registry_finish(&registry, steady) == SC_OK);
    start_fiber(CHANGING_USER_ID);
}

static void query_dropped(void)
{
    sc_thread_info info;
    sc_status status = sc_registry_get(&registry, changing, &info);
    EXPECT(status == SC_STALE_THREAD ||
           (status == SC_OK && info.id == changing && info.state == SC_THREAD_JOINED &&
            !strcmp(info.name, new_name)));
}

MODEL_CASE(registry_record_reused, .prepare = end_first_fiber,
           .threads = {reuse_record, query_dropped}, .preemptions = 2);

static sc_thread_id own_ids[MODEL_MAX_THREADS], id_in_handler;

static void adopt_self(void)
{
    sc_thread_id id = own_ids[model_thread_index()] = sc_registry_self(&registry);
    EXPECT(id != SC_THREAD_NONE && sc_registry_self(&registry) == id);
}

static void adopt_in_handler(void)
{
    id_in_handler = sc_registry_self(&registry);
}

static void expect_two_ended(void)
{
    EXPECT(own_ids[0] != own_ids[1] && (!id_in_handler || id_in_handler == own_ids[0]));
    sc_thread_counts counts = sc_registry_counts(&registry);
    EXPECT(counts.total == 2 && counts.running == 0);
}

MODEL_CASE(registry_adoption, .threads = {adopt_self, adopt_self}, .conclude = expect_two_ended,
           .preemptions = 2);
MODEL_CASE(registry_adoption_in_handler, .threads = {adopt_self, adopt_self},
           .signal_handler = adopt_in_handler, .conclude = expect_two_ended, .preemptions = 0);

static void look_while_frozen(void)
{
    EXPECT(sc_registry_freeze(&registry) == SC_OK);
    uint64_t running_count = sc_registry_counts(&registry).running;
    EXPECT(sc_registry_counts(&registry).running == running_count);
    EXPECT(sc_registry_thaw(&registry) == SC_OK);
}

MODEL_CASE(registry_frozen, .prepare = start_two_fibers,
           .threads = {look_while_frozen, rename_and_end}, .preemptions = 2);

/* The counts must be those of the records, and the indexes must find them. */
static void expect_whole_in_child(sc_thread_id self)
{
    uint64_t running_count = 0, ended_count = 0;
    sc_thread_info info;
    for (size_t cursor = 0; sc_registry_next(&registry, &cursor, &info);) {
        bool is_running = info.state == SC_THREAD_RUNNING;
        running_count += is_running;
        ended_count += info.state >= SC_THREAD_FINISHED;
        EXPECT(!is_running || info.kind == SC_THREAD_FIBER || info.id == self);
        if (is_running && info.user_id)
            EXPECT(sc_registry_find_user_id(&registry, info.user_id) == info.id);
    }
    sc_thread_counts counts = sc_registry_counts(&registry);
    EXPECT(counts.running == running_count && counts.ended == ended_count);
}

static void add_in_child(sc_thread_id self)
{
    expect_whole_in_child(self);
    sc_thread_id added = start_fiber(0);
    EXPECT(sc_registry_get(&registry, added, NULL) == SC_OK);
    EXPECT(sc_registry_finish(&registry, added) == SC_OK);
    expect_whole_in_child(self);
}

static void fork_and_check(void)
{
    sc_thread_id self = sc_registry_self(&registry);
    if (!model_fork())
        return;
    EXPECT(sc_registry_self(&registry) == self);
    add_in_child(self);
}

static void fork_as_unknown_thread(void)
{
    if (model_fork())
        add_in_child(SC_THREAD_NONE);
}

static void adopt_and_end_fiber(void)
{
    adopt_self();
    rename_and_end();
}

MODEL_CASE(registry_across_fork, .prepare = start_two_fibers,
           .threads = {adopt_and_end_fiber, fork_and_check}, .splits_plain_stores = true,
           .naps_end = true, .preemptions = 1);
MODEL_CASE(registry_forked_by_unknown, .prepare = start_two_fibers,
           .threads = {adopt_and_end_fiber, fork_as_unknown_thread}, .splits_plain_stores = true,
           .naps_end = true, .preemptions = 1);
