/* Each thread's own cursors, which serve its puts and its reads of whole stacks. */
#ifndef SCI_STACKDEPOT_THREAD_CURSORS_H
#define SCI_STACKDEPOT_THREAD_CURSORS_H

#include "process/thread.h"
#include "stackdepot/store.h"

/* Two, so that a runtime can put to two depots in turn. */
struct sci_thread_cursors {
    struct sci_depot_cursor cursors[2];
    sci_thread_serial user; /* See sci_try_mark_in_use. */
    unsigned turn;          /* Picks the one that a third depot takes over. */
};

/* Returns NULL in a handler that interrupted their use, or if memory runs out. */
SCI_INLINE struct sci_thread_cursors *sci_take_thread_cursors(void)
{
    struct sci_thread *self = sci_thread_self();
    struct sci_thread_cursors *own =
        self ? sci_thread_map(self, SCI_MAPPING_DEPOT, sizeof *own) : NULL;
    return SCI_LIKELY(own) && sci_try_mark_in_use(&own->user, self) ? own : NULL;
}

SCI_INLINE void sci_return_thread_cursors(struct sci_thread_cursors *own)
{
    sci_unmark_in_use(&own->user);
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
