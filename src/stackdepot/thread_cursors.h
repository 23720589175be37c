/* Each thread's own cursors, which serve its puts and its reads of whole stacks. */
#ifndef SCI_STACKDEPOT_THREAD_CURSORS_H
#define SCI_STACKDEPOT_THREAD_CURSORS_H

#include "process/thread.h"
#include "stackdepot/store.h"

/* Two, so that a runtime can put to two depots in turn. */
struct sci_thread_cursors {
    struct sci_depot_cursor cursors[2];
    /* The serial of the thread while it is using them, which keeps its handlers out. An earlier
     * thread may have left its own here. */
    sci_thread_serial user;
    unsigned turn; /* Picks the one that a third depot takes over. */
};

/* Returns NULL in a handler that interrupted their use, or if memory runs out. */
SCI_INLINE struct sci_thread_cursors *sci_take_thread_cursors(void)
{
    struct sci_thread *self = sci_thread_self();
    struct sci_thread_cursors *own =
        self ? sci_thread_map(self, SCI_MAPPING_DEPOT, sizeof *own) : NULL;
    if (SCI_UNLIKELY(!own))
        return NULL;
    /* Relaxed: only this thread has changed its serial. */
    sci_thread_serial serial = atomic_load_explicit(&self->serial, memory_order_relaxed);
    if (SCI_UNLIKELY(own->user == serial))
        return NULL;
    own->user = serial;
    atomic_signal_fence(memory_order_seq_cst);
    return own;
}

SCI_INLINE void sci_return_thread_cursors(struct sci_thread_cursors *own)
{
    atomic_signal_fence(memory_order_seq_cst);
    own->user = 0;
}

SCI_INLINE struct sci_depot_cursor *sci_cursor_for_store(struct sci_thread_cursors *own,
                                                         const struct sci_depot_store *store)
{
    if (SCI_LIKELY(own->cursors[0].store_serial == store->serial))
        return &own->cursors[0];
    if (own->cursors[1].store_serial == store->serial)
        return &own->cursors[1];
    return &own->cursors[own->turn++ % 2];
}

#endif
