/* Ends threads, and drops the oldest ended ones to stay within the retention limit. */
#include "thread_registry/change.h"
#include "thread_registry/commit.h"

SCI_NOINLINE void sci_change_release(struct sci_thread_change *change,
                                     struct sci_thread_record **link)
{
    struct sci_thread_record *record = *link;
    sci_change_note(change, record, SC_ON_RELEASE);
    sci_commit_step(change->state, record, record->entry.info.state, SCI_THREAD_VACANT, 0);
    SCI_KEEP_ORDER_FOR_FORK();
    *link = record->next;
    if (change->state->settings.on_event)
        return;
    SCI_KEEP_ORDER_FOR_FORK();
    record->next = change->state->spare;
    SCI_KEEP_ORDER_FOR_FORK();
    change->state->spare = record;
}

/* The record that goes next was last used long ago. */
static void prefetch_thread_record(const struct sci_thread_record *record)
{
    for (size_t offset = 0; offset < sizeof *record; offset += SCI_CACHE_LINE_BYTES)
        __builtin_prefetch((const char *)record + offset, 1);
}

/* A record whose owner still runs destructors stays past the limit, until a later thread ends. */
static void drop_oldest_records(struct sci_thread_change *change)
{
    struct sci_registry *state = change->state;
    struct sci_thread_record **link = &state->oldest_ended;
    size_t event_limit = change->event_count + SCI_MAX_DROPS_PER_FINISH;
    for (uint64_t newer = state->tallies[SCI_ENDED_TALLY];
         newer > state->settings.max_ended && change->event_count < event_limit; newer--) {
        struct sci_thread_record *record = *link;
        if (record->entry.owner && !sci_record_owner_is_gone(record))
            link = &record->next;
        else
            sci_change_release(change, link); /* Never the tail: at least one is kept. */
        prefetch_thread_record(*link);
    }
}

void sci_change_finish(struct sci_thread_change *change, struct sci_thread_record *record)
{
    sci_change_note(change, record, SC_ON_FINISH);
    sci_registry_commit_finish(change->state, record);
    drop_oldest_records(change);
}
