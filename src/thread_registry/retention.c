/* Ends threads, and drops the oldest ended ones to stay within the retention limit. */
#include "thread_registry/change.h"
#include "thread_registry/commit.h"

SCI_INLINE void vacate_record(struct sci_thread_change *change, struct sci_thread_record *record,
                              sc_thread_state from)
{
    sci_change_note(change, record, SC_ON_RELEASE);
    sci_commit_step(change->state, record, from, SCI_THREAD_VACANT, 0);
    SCI_KEEP_ORDER_FOR_FORK();
}

/* With callbacks, the last of them gives the record back instead. */
static void spare_vacant_record(struct sci_registry *state, struct sci_thread_record *record)
{
    if (state->settings.on_event)
        return;
    SCI_KEEP_ORDER_FOR_FORK();
    record->next = state->spare;
    SCI_KEEP_ORDER_FOR_FORK();
    state->spare = record;
}

SCI_COLD void sci_change_withdraw(struct sci_thread_change *change)
{
    sci_change_edit(change)->state = SCI_THREAD_VACANT;
    sci_change_commit(change, SC_ON_RELEASE);
    spare_vacant_record(change->state, change->record);
}

/* The record that goes next was last used long ago. */
SCI_INLINE void prefetch_thread_record(const struct sci_thread_record *record)
{
#pragma GCC unroll 4
    for (size_t offset = 0; offset < sizeof *record; offset += SCI_CACHE_LINE_BYTES)
        __builtin_prefetch((const char *)record + offset, 1);
}

/* A record whose owner still runs destructors stays past the limit, until a later thread ends. */
SCI_INLINE void drop_oldest_records(struct sci_thread_change *change)
{
    struct sci_registry *state = change->state;
    struct sci_thread_record **link = &state->oldest_ended;
    size_t event_limit = change->event_count + SCI_MAX_DROPS_PER_FINISH;
    for (uint64_t newer = state->tallies[SCI_ENDED_TALLY];
         newer > state->settings.max_ended && change->event_count < event_limit; newer--) {
        struct sci_thread_record *record = *link;
        if (record->entry.owner && !sci_record_owner_is_gone(record)) {
            link = &record->next;
            continue;
        }
        /* To the counts and the indexes, detached is the same as joined. */
        bool is_joinable = record->entry.info.state == SC_THREAD_FINISHED;
        vacate_record(change, record, is_joinable ? SC_THREAD_FINISHED : SC_THREAD_JOINED);
        *link = record->next; /* Never the tail, since at least one is kept. */
        prefetch_thread_record(*link);
        spare_vacant_record(state, record);
    }
}

void sci_registry_commit_finish(struct sci_registry *state, struct sci_thread_record *record)
{
    const sc_thread_info *info = &record->entry.info;
    record->next = NULL;
    SCI_KEEP_ORDER_FOR_FORK();
    *state->ended_tail = record;
    state->ended_tail = &record->next;
    /* Spelled out, so that the compiler knows which states are possible. */
    sc_thread_state from = info->state == SC_THREAD_RUNNING ? SC_THREAD_RUNNING : SC_THREAD_CREATED;
    sci_commit_step(state, record, from, info->detached ? SC_THREAD_DETACHED : SC_THREAD_FINISHED,
                    info->os_id);
}

void sci_change_finish(struct sci_thread_change *change, struct sci_thread_record *record)
{
    sci_change_note(change, record, SC_ON_FINISH);
    sci_registry_commit_finish(change->state, record);
    drop_oldest_records(change);
}
