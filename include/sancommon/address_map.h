/* A bounded map from an address to a record, for many threads at once.
 *
 * Records are copied in and out whole, so no caller sees one half written or after its removal.
 * Only sc_address_map_find_or_add gives one in place. None of your code runs under the map's locks.
 * Fork takes none of the map's locks. In the child, a change that another thread was making has
 * either happened or not. */
#ifndef SANCOMMON_ADDRESS_MAP_H
#define SANCOMMON_ADDRESS_MAP_H

#include "status.h"

SC_BEGIN_DECLS

enum { SC_ADDRESS_MAP_MAX_RECORD_BYTES = 256 };

/* Works zeroed, as a set of addresses. Set the public fields before first use. */
typedef struct sc_address_map {
    size_t record_bytes;
    /* The most that it maps. 0 means 1 GiB. */
    size_t max_bytes;

    void *state; /* Private. */
} sc_address_map;

/* Stores a copy of `record` for `address`.
 *
 * Threads: Any. May wait briefly for another thread's call.
 * Signals: Safe. A handler that interrupts a call on a map may get SC_REENTERED.
 * Failure: SC_ALREADY_EXISTS, SC_LIMIT_REACHED or SC_NO_MEMORY. SC_INVALID_ARGUMENT for address 0
 *          or a record_bytes above the maximum. */
sc_status sc_address_map_add(sc_address_map *map, uintptr_t address, const void *record);

/* Copy the record for `address` to `record`, which may be NULL. The second also removes it.
 *
 * Threads: Any. May wait briefly for another thread's call.
 * Signals: Safe. A handler that interrupts a call on a map may get SC_REENTERED.
 * Failure: SC_NOT_FOUND. */
sc_status sc_address_map_get(sc_address_map *map, uintptr_t address, void *record);
sc_status sc_address_map_remove(sc_address_map *map, uintptr_t address, void *record);

/* Points `*record` at the record for `address`, adding a zeroed one if there is none. It does not
 * move until the address is removed, and is aligned for any type of its size, up to 16 bytes.
 *
 * Threads: Any. May wait briefly for another thread's call. Threads order their own accesses to the
 *          record, also against calls that copy it: a walk, a get or a removal.
 * Signals: Safe. A handler that interrupts a call on a map may get SC_REENTERED.
 * Failure: As for sc_address_map_add, with `*record` set to NULL. Never SC_ALREADY_EXISTS. */
sc_status sc_address_map_find_or_add(sc_address_map *map, uintptr_t address, void **record);

/* Finds the greatest address in the map that is not above `address`, and copies it to `found` and
 * its record to `record`. Either may be NULL. With each block's size in its record, this tells
 * which block holds an address. The first search orders the map, and later ones take logarithmic
 * time.
 *
 * Threads: Any. May wait briefly for another thread's call. It passes over no address that is in
 *          the map throughout the call.
 * Signals: Safe. A handler that interrupts a call on a map may get SC_REENTERED.
 * Failure: SC_NOT_FOUND. A map that has no room for its order is searched in linear time. */
sc_status sc_address_map_find_at_or_below(sc_address_map *map, uintptr_t address, uintptr_t *found,
                                          void *record);

/* Gets a copy of a record, aligned to 8 bytes, and returns whether to go on. It holds no lock, so
 * it may change the map. */
typedef bool sc_address_visitor(void *context, uintptr_t address, const void *record);

/* Visits, in no set order, each address that is in the map throughout the call, exactly once.
 *
 * Threads: Any. May wait briefly for another thread's call.
 * Signals: Safe. A handler that interrupts a call on a map may get SC_REENTERED.
 * Failure: SC_NO_MEMORY. After a failure, some records were not visited. */
sc_status sc_address_map_for_each(sc_address_map *map, sc_address_visitor *visit, void *context);

/* Returns the number of addresses, which is exact while no thread changes the map.
 *
 * Threads: Any. Takes no lock.
 * Signals: Safe.
 * Failure: None. */
size_t sc_address_map_count(sc_address_map *map);

/* Unmaps the map's memory, and leaves it empty and usable.
 *
 * Threads: No other thread may be using the map.
 * Signals: Safe if it interrupts no call on this map.
 * Failure: None. */
void sc_address_map_destroy(sc_address_map *map);

SC_END_DECLS

#endif
