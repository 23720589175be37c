/* Searches and edits a thread's ring of lock records. */
#include "mutex/held.h"

/* Returns the record after `record` in the ring, or NULL if that is the newest. */
static struct sci_held_lock *newer_slot(struct sci_holds *holds, const struct sci_held_lock *record)
{
    size_t slot = (size_t)(record - holds->slots);
    if (slot == sci_extent_slot(holds->extent, 0))
        return NULL;
    return &holds->slots[slot == SC_MAX_HELD_LOCKS - 1 ? 0 : slot + 1];
}

uint32_t sci_held_count(struct sci_thread *self)
{
    return self ? sci_extent_count(sci_holds_of(self)->extent) : 0;
}

struct sci_held_lock *sci_next_held(struct sci_thread *self, const struct sci_held_lock *record)
{
    uint32_t count = sci_held_count(self);
    if (count == 0)
        return NULL;
    struct sci_holds *holds = sci_holds_of(self);
    struct sci_held_lock *next = record ? newer_slot(holds, record)
                                        : &holds->slots[sci_extent_slot(holds->extent, count - 1)];
    while (next && !next->mutex)
        next = newer_slot(holds, next);
    return next;
}

struct sci_held_lock *sci_find_held(struct sci_thread *self, const sc_mutex *mutex)
{
    for (uint32_t depth = 0, count = sci_held_count(self); depth < count; depth++) {
        struct sci_holds *holds = sci_holds_of(self);
        struct sci_held_lock *record = &holds->slots[sci_extent_slot(holds->extent, depth)];
        if (record->mutex == mutex)
            return record;
    }
    return NULL;
}

/* The newer records move, since the older ones may belong to code that a handler has interrupted.
 * Each is copied before it is cleared, so a handler never misses one. */
void sci_remove_held(struct sci_holds *holds, struct sci_held_lock *record)
{
    for (struct sci_held_lock *newer; (newer = newer_slot(holds, record)); record = newer) {
        atomic_signal_fence(memory_order_seq_cst);
        record->mutex = NULL;
        sci_fill_held(record, *newer);
    }
    sci_pop_held(holds, holds->extent);
}
