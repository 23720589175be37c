/* Reads a lock table, and closes its order into one mask for each type. */
#ifndef SCI_MUTEX_TABLE_H
#define SCI_MUTEX_TABLE_H

#include "output/out.h"

#include <sancommon/lock_table.h>

/* Returns the types that may not be locked under `type`, or 0 if the table is not closed or lacks
 * the type. A type always forbids itself here; the full check allows for MULTI.
 * Relaxed: the mask is all that is published, and every thread computes the same one. */
static inline uint64_t sci_forbidden_under(const sc_lock_table *table, unsigned type)
{
    return atomic_load_explicit((const _Atomic uint64_t *)&table->forbidden_under[type],
                                memory_order_relaxed);
}

static inline bool sci_may_lock_under(const sc_lock_table *table, unsigned outer, unsigned inner)
{
    return !(sci_forbidden_under(table, outer) >> inner & 1);
}

static inline unsigned sci_lock_flags(const sc_lock_table *table, unsigned type)
{
    return table->types[type].flags;
}

/* Returns NULL if there is no such type. */
const char *sci_lock_type_name(const sc_lock_table *table, unsigned type);

/* Returns true if the table is bad, and prints why unless `out` is NULL. */
bool sci_find_table_fault(const sc_lock_table *table, struct sci_out *out);

/* Fills the masks, unless the table is bad. Lock-free, and may be repeated. */
bool sci_close_table(sc_lock_table *table);

#endif
