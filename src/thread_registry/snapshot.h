/* A private copy of a registry's records, in order of creation, for reports.
 * Taking one takes linear time, ignores a freeze and outwaits no stopped thread, so it suits a
 * signal handler. */
#ifndef SCI_THREAD_REGISTRY_SNAPSHOT_H
#define SCI_THREAD_REGISTRY_SNAPSHOT_H

#include "base/base.h"

#include <sancommon/thread_registry.h>

/* What a report prints of a thread. It is small because touching fresh pages is most of the cost of
 * a snapshot. */
struct sci_thread_summary {
    sc_thread_id id, parent;
    uint64_t os_id;
    const char *name; /* NULL if it has none. */
    sc_stack_id stack;
    uint8_t state, kind;
};

/* The result borrows the name in `info`. */
static inline struct sci_thread_summary sci_thread_summarize(const sc_thread_info *info)
{
    return (struct sci_thread_summary){.id = info->id,
                                       .parent = info->parent,
                                       .os_id = info->os_id,
                                       .name = info->name[0] ? info->name : NULL,
                                       .stack = info->stack,
                                       .state = (uint8_t)info->state,
                                       .kind = (uint8_t)info->kind};
}

struct sci_thread_snapshot {
    const struct sci_thread_summary **threads; /* Oldest first. */
    size_t count;
    uint64_t dropped; /* Threads that were created before it was taken and are not in it. */

    struct sci_thread_summary *by_slot;
    size_t slot_count;
};

/* Returns SC_NO_MEMORY, and leaves an empty snapshot, if it cannot map the copy. */
sc_status sci_thread_snapshot_take(struct sci_thread_snapshot *snapshot, sc_registry *registry);
void sci_thread_snapshot_release(struct sci_thread_snapshot *snapshot);

/* Returns NULL if the thread is not in the snapshot. Takes constant time. */
const struct sci_thread_summary *
sci_thread_snapshot_find(const struct sci_thread_snapshot *snapshot, sc_thread_id id);

#endif
