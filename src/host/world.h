/* What a stopped thread tells of itself. Define _GNU_SOURCE first. */
#ifndef SCI_HOST_WORLD_H
#define SCI_HOST_WORLD_H

#include "host/signals.h"

#include <sancommon/world.h>

/* It lies on that thread's stack for as long as the thread is stopped. */
struct sci_parked_thread {
    sc_stopped_thread shown;
    bool was_interrupted;               /* By a signal, and so may be using its red zone. */
    const struct sci_host_thread *host; /* NULL if it has no state of its own. */
    struct sci_thread_storage storage;
    struct sci_span key_values;

    struct sci_parked_thread *next;
    _Atomic bool is_released;
};

/* Visits the written pages of what the mapping hooks have seen. Returns false if it missed some. */
bool sci_visit_program_mappings(sci_span_visitor *visit, void *context);

/* sc_visit_roots, which may leave out SC_ROOT_MAPPING, and what it costs to find those. */
sc_status sci_visit_roots(const sc_world *world, bool wants_mappings, sc_root_visitor *visit,
                          void *context);

static inline sc_range sci_range_of(struct sci_span span)
{
    return (sc_range){span.start, span.end};
}

#endif
