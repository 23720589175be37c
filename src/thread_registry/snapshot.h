/* A private copy of a registry's records, in order of creation, for reports.
 * Taking one takes linear time, ignores a freeze and outwaits no stopped thread, so it suits a
 * signal handler. */
#ifndef SCI_THREAD_REGISTRY_SNAPSHOT_H
#define SCI_THREAD_REGISTRY_SNAPSHOT_H

#include "base/base.h"

#include <sancommon/thread_registry.h>

struct sci_thread_snapshot {
    const sc_thread_info **threads; /* Oldest first. */
    size_t count;
    uint64_t dropped; /* Threads that were created before it was taken and are not in it. */

    sc_thread_info *by_slot;
    size_t slot_count;
};

/* Returns SC_NO_MEMORY, and leaves an empty snapshot, if it cannot map the copy. */
sc_status sci_thread_snapshot_take(struct sci_thread_snapshot *snapshot, sc_registry *registry);
void sci_thread_snapshot_release(struct sci_thread_snapshot *snapshot);

/* Returns NULL if the thread is not in the snapshot. Takes constant time. */
const sc_thread_info *sci_thread_snapshot_find(const struct sci_thread_snapshot *snapshot,
                                               sc_thread_id id);

#endif
