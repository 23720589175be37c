/* Takes a registry apart. Threads that it knows may be starting or exiting meanwhile: they count
 * as visitors, and find it through the list, so it is private once it is off the list with none. */
#include "thread_registry/change.h"

enum { VISITOR_POLL_US = 200 };

static bool try_to_unlist_registry(struct sci_registry *state)
{
    enum sci_lock_result lock = sci_registries_lock(SCI_FOREVER);
    sci_registry_lift_freeze(state);
    bool is_unvisited = state->visitors == 0;
    if (is_unvisited) {
        struct sci_registry **link = &sci_registries.first;
        while (*link != state)
            link = &(*link)->next;
        *link = state->next;
    }
    sci_registries_unlock(lock);
    return is_unvisited;
}

static void release_every_payload(struct sci_registry *state)
{
    /* A callback may still add threads. They must land ahead of this walk, and drop nothing. */
    state->settings.max_ended = SIZE_MAX;
    state->spare = NULL;
    atomic_store(&state->released, NULL);
    struct sci_thread_record *record;
    for (size_t slot = 0; (record = sci_registry_record(state, slot)); slot++)
        if (record->entry.info.state != SCI_THREAD_VACANT)
            state->settings.on_event(state->settings.context, SC_ON_RELEASE, record->entry.info.id,
                                     sci_registry_payload(state, record));
}

void sc_registry_destroy(sc_registry *registry)
{
    struct sci_registry *state = sci_registry_view(registry);
    if (!state)
        return;
    while (!try_to_unlist_registry(state))
        sci_os_wait(&state->thaws, state->thaws, VISITOR_POLL_US);
    if (state->settings.on_event)
        release_every_payload(state);
    atomic_store(SCI_ATOMIC(registry->state), NULL);
    sci_registry_unmap(state);
}
