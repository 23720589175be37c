/* Searches and edits a thread's lock records. */
#include "mutex/held.h"

#include "mutex/table.h"

struct sci_held_lock *sci_find_held(struct sci_thread *self, const sc_mutex *mutex)
{
    for (uint32_t index = self ? self->locals.held_count : 0; index-- > 0;)
        if (self->held[index].mutex == mutex)
            return &self->held[index];
    return NULL;
}

const struct sci_held_lock *sci_oldest_held(const struct sci_thread *self)
{
    for (uint32_t index = 0; self && index < self->locals.held_count; index++)
        if (self->held[index].mutex)
            return &self->held[index];
    return NULL;
}

uint64_t sci_forbidden_on_top(const struct sci_thread *self, uint32_t count,
                              const sc_lock_table *table, unsigned type)
{
    uint64_t forbidden = sci_forbidden_under(table, type);
    for (const struct sci_held_lock *below = self->held; below < self->held + count; below++) {
        if (below->mutex && below->table == table)
            forbidden |= sci_forbidden_under(table, below->type);
        else if (below->mutex && sci_lock_flags(below->table, below->type) & SC_LOCK_LEAF)
            return UINT64_MAX;
    }
    return forbidden;
}

/* Each record is copied down before it is cleared, so a handler never misses one. The masks still
 * cover the removed lock. That is safe, and the next full check starts a fresh one. */
void sci_remove_held(struct sci_thread *self, struct sci_held_lock *record)
{
    uint32_t count = self->locals.held_count;
    for (; record < &self->held[count - 1]; record++) {
        atomic_signal_fence(memory_order_seq_cst);
        record->mutex = NULL;
        sci_fill_held(record, record[1]);
    }
    sci_pop_held(self, count);
}
