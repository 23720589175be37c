/* The records of 2 KB of addresses: an array of 16-bit keys, and then the records in that order.
 *
 * A program that allocates or frees neighbouring blocks stays in one bucket, and a search reads
 * only keys, so the map misses the cache far less often than a table of whole addresses would.
 * Records never move within a bucket, and one store of a key adds or removes one. */
#ifndef SCI_RECORDS_ADDRESS_BUCKET_H
#define SCI_RECORDS_ADDRESS_BUCKET_H

#include "base/bytes.h"

enum { SCI_BUCKET_ADDRESS_BITS = 11, SCI_KEYS_PER_WORD = 4, SCI_NO_KEY = 0 };

struct sci_address_bucket {
    uint16_t capacity, count;
    uint16_t key_words, record_bytes;
    uint64_t keys[]; /* Those past the capacity stay SCI_NO_KEY. */
};

static inline uint32_t sci_bucket_key_for(uintptr_t address)
{
    return (uint32_t)(address % (1U << SCI_BUCKET_ADDRESS_BITS)) + 1;
}

static inline uint32_t sci_bucket_key_at(const struct sci_address_bucket *bucket, size_t index)
{
    return (uint16_t)(bucket->keys[index / SCI_KEYS_PER_WORD] >> index % SCI_KEYS_PER_WORD * 16);
}

/* Sets an empty key, or clears that same key. */
static inline void sci_bucket_toggle_key(struct sci_address_bucket *bucket, size_t index,
                                         uint64_t key)
{
    bucket->keys[index / SCI_KEYS_PER_WORD] ^= key << index % SCI_KEYS_PER_WORD * 16;
}

static inline char *sci_bucket_record(struct sci_address_bucket *bucket, size_t index)
{
    return (char *)(bucket->keys + bucket->key_words) + index * bucket->record_bytes;
}

/* Returns the first index that holds `key`. If there is none, it is not below the capacity. */
SCI_INLINE size_t sci_bucket_find(const struct sci_address_bucket *bucket, uint64_t key)
{
    const uint64_t ones = UINT64_C(0x0001000100010001);
    for (size_t word = 0; word < bucket->key_words; word++) {
        /* No key has its top bit set, so the first that borrows is the first that was equal. */
        uint64_t borrows = ((bucket->keys[word] ^ key * ones) - ones) & ones << 15;
        if (borrows)
            return word * SCI_KEYS_PER_WORD + (size_t)__builtin_ctzll(borrows) / 16;
    }
    return bucket->capacity;
}

#endif
