/* The library's hash table for one thread at a time: from 64-bit keys to 64-bit values.
 * To find by a longer key, store the head of a list under that key's hash. It works zeroed. */
#ifndef SCI_BASE_HASH_TABLE_H
#define SCI_BASE_HASH_TABLE_H

#include "base/base.h"

struct sci_hash_table {
    struct sci_hash_slot *slots; /* 2^bits of them, or NULL. */
    size_t count;
    unsigned bits;
};

/* These return the key's value, which may be changed in place until the next add or remove. */

/* Returns NULL if the key is absent. */
uint64_t *sci_hash_table_find(const struct sci_hash_table *table, uint64_t key);
/* Adds the key with the value 0 if it is absent. Returns NULL if memory runs out. */
uint64_t *sci_hash_table_add(struct sci_hash_table *table, uint64_t key);

void sci_hash_table_remove(struct sci_hash_table *table, uint64_t key);
size_t sci_hash_table_mapped_bytes(const struct sci_hash_table *table);
void sci_hash_table_release(struct sci_hash_table *table);

/* Not for keys that an adversary may choose, unless collisions cost only time. */
uint64_t sci_hash_bytes(const void *bytes, size_t size);

#endif
