/* The pool as the address map sees it. */
#ifndef SCI_RECORDS_POOL_H
#define SCI_RECORDS_POOL_H

#include <sancommon/pool.h>

/* sc_pool_allocate that says why it failed: SC_LIMIT_REACHED or SC_NO_MEMORY. */
void *sci_pool_allocate(sc_pool *pool, size_t size_bytes, sc_status *failure);

/* Returns the least size, from `size_bytes` up, that with its header is a power of two. */
size_t sci_pool_round_up(size_t size_bytes);

#endif
