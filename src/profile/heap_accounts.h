/* The counters of a heap profile, for each site and in total. */
#ifndef SCI_PROFILE_HEAP_ACCOUNTS_H
#define SCI_PROFILE_HEAP_ACCOUNTS_H

#include <sancommon/heap_profile.h>

/* These return false, with nothing counted, if memory has run out or a signal handler cannot have
 * the lock. A block with no site is in the totals alone. */
bool sci_heap_count_allocation(sc_heap_profile *heap, const sc_heap_block *block);
bool sci_heap_count_free(sc_heap_profile *heap, const sc_heap_block *block);
bool sci_heap_undo_free(sc_heap_profile *heap, const sc_heap_block *block);

/* Reads a counter as of the last call of sc_heap_totals, or later. */
uint64_t sci_heap_settled_count(sc_heap_profile *heap, sc_stack_id site, size_t counter);

#endif
