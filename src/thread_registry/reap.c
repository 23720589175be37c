/* Finishes threads that died without reaching their last round of destructors. */
#include "thread_registry/change.h"

/* How far the running threads may grow past twice their number before the next search. */
enum { THREADS_BETWEEN_REAPS = 32 };

SCI_COLD sc_status sci_registry_reap(struct sci_registry *state)
{
    struct sci_thread_change change;
    struct sci_thread_record *record;
    sc_status status = sci_change_begin(&change, state);
    for (size_t slot = 0; status == SC_OK && (record = sci_registry_record(state, slot)); slot++) {
        if (record->entry.info.state != SC_THREAD_RUNNING || !sci_record_owner_is_gone(record))
            continue;
        sci_change_finish(&change, record);
        sci_change_end(&change, SC_OK);
        status = sci_change_begin(&change, state);
    }
    if (status != SC_OK)
        return status;
    state->running_after_reap = state->tallies[SCI_RUNNING_TALLY];
    return sci_change_end(&change, SC_OK);
}

void sci_change_end_and_reap(struct sci_thread_change *change)
{
    struct sci_registry *state = change->state;
    uint64_t running = state->tallies[SCI_RUNNING_TALLY];
    bool is_due = running > 2 * state->running_after_reap + THREADS_BETWEEN_REAPS;
    if (is_due || running < state->running_after_reap)
        state->running_after_reap = running;
    sci_change_end(change, SC_OK);
    if (is_due)
        sci_registry_reap(state);
}

sc_status sc_registry_reap(sc_registry *registry)
{
    struct sci_registry *state = sci_registry_view(registry);
    return state ? sci_registry_reap(state) : SC_OK;
}
