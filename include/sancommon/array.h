/* An array of any size, in memory of its own, apart from the program's heap. */
#ifndef SANCOMMON_ARRAY_H
#define SANCOMMON_ARRAY_H

#include "decls.h"

SC_BEGIN_DECLS

/* Works zeroed. Its user may lower `count`, to drop items from the end. */
typedef struct sc_array {
    void *items;
    size_t count;

    size_t mapped_bytes; /* Private. */
} sc_array;

/* Adds `count` items at the end, and returns the first. All the items may move. An item is zero
 * unless it had been dropped, and costs no memory until it is touched.
 *
 * Threads: One at a time for each array. Each call on it gives the same `item_bytes`.
 * Signals: Safe if it interrupts no call on this array.
 * Failure: Returns NULL, with nothing changed, if memory runs out or `item_bytes` is 0. */
void *sc_array_add(sc_array *array, size_t item_bytes, size_t count);

/* Unmaps the items, and leaves the array empty and usable.
 *
 * Threads: No other thread may be using the array.
 * Signals: Safe if it interrupts no call on this array.
 * Failure: None. */
void sc_array_destroy(sc_array *array);

SC_END_DECLS

#endif
