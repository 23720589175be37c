/* The order of an address map's buckets, which its hash tables do not know: a set of bucket numbers
 * that finds the greatest one at or below a number. It may also list buckets that are gone.
 *
 * It lives in a shard of its own. Each call takes that shard's lock, and so may fail with
 * SC_REENTERED. The caller of a change holds the lock of the bucket's shard. */
#ifndef SCI_RECORDS_ADDRESS_ORDER_H
#define SCI_RECORDS_ADDRESS_ORDER_H

#include "records/address_shard.h"

sc_status sci_order_add(struct sci_address_shard *order, sc_pool *pool, uintptr_t number);
void sci_order_remove(struct sci_address_shard *order, sc_pool *pool, uintptr_t number);
/* Lowers `*number` to one that is in the set, or returns SC_NOT_FOUND. */
sc_status sci_order_find_at_or_below(struct sci_address_shard *order, uintptr_t *number);

#endif
