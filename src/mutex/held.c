/* Searches and edits a thread's lock records. */
#include "mutex/held.h"

uint32_t sci_held_count(struct sci_thread *self)
{
    if (!self)
        return 0;
    struct sci_holds *holds = sci_holds_of(self);
    struct sci_held_lock *start = sci_held_start(holds, holds->extent);
    struct sci_held_lock *end = sci_held_end(holds, holds->extent);
    while (start < end && !start->mutex)
        start++;
    return (uint32_t)(end - start);
}

bool sci_has_room_for_held(struct sci_thread *self)
{
    struct sci_holds *holds = sci_holds_of(self);
    return sci_held_count(self) < SC_MAX_HELD_LOCKS &&
           sci_held_end(holds, holds->extent) < holds->slots + SCI_COUNT(holds->slots);
}

struct sci_held_lock *sci_next_held(struct sci_thread *self, const struct sci_held_lock *record)
{
    if (!self)
        return NULL;
    struct sci_holds *holds = sci_holds_of(self);
    struct sci_held_lock *next =
        record ? (struct sci_held_lock *)record + 1 : sci_held_start(holds, holds->extent);
    for (; next < sci_held_end(holds, holds->extent); next++)
        if (next->mutex)
            return next;
    return NULL;
}

struct sci_held_lock *sci_find_held(struct sci_thread *self, const sc_mutex *mutex)
{
    if (!self)
        return NULL;
    struct sci_holds *holds = sci_holds_of(self);
    struct sci_held_lock *start = sci_held_start(holds, holds->extent);
    for (struct sci_held_lock *end = sci_held_end(holds, holds->extent); end > start; end--)
        if (end[-1].mutex == mutex)
            return end - 1;
    return NULL;
}

/* Only newer records move, since older ones may belong to code that a handler has interrupted. Each
 * is copied before it is cleared, so a handler never misses one. */
void sci_remove_held(struct sci_holds *holds, struct sci_held_lock *record)
{
    sci_held_extent extent = holds->extent;
    struct sci_held_lock *end = sci_held_end(holds, extent), *to = record;
    if (record == sci_held_start(holds, extent)) {
        /* This closes the gap too. Meanwhile a handler looks at the whole of it. */
        to = holds->slots;
        extent &= 0xffff;
    }
    sci_clear_held(holds, record, extent);
    for (struct sci_held_lock *from = record + 1; from < end; from++, to++) {
        sci_fill_held(to, *from);
        from->mutex = NULL;
    }
    atomic_signal_fence(memory_order_seq_cst);
    holds->extent = extent - (uint32_t)(end - to) * SCI_EXTENT_END_STEP;
}
