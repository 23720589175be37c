/* Sorts in place, in O(n log n) time and constant space. Not stable. */
#ifndef SCI_BASE_SORT_H
#define SCI_BASE_SORT_H

#include "base/base.h"

/* True if `a` must come before `b`. */
typedef bool sci_precedes(const void *a, const void *b);

void sci_sort(void *items, size_t count, size_t item_bytes, sci_precedes *precedes);

#endif
