/* What walks have found out about addresses, shared by all threads.
 *
 * It is a two-way set-associative cache. An entry is one word:
 *
 *   | value, 27 bits | the key without its set number, 34 bits | topic, 3 bits |
 *
 * So each entry is a whole fact in itself, and every access can be relaxed. A race can only lose a
 * fact, which is then worked out again. */
#ifndef SCI_UNWIND_CACHE_H
#define SCI_UNWIND_CACHE_H

#include "base/base.h"

enum sci_cache_topic {
    /* A sci_rule. Code that stays is known by its address, and other code by its alias. */
    SCI_TOPIC_RULE,
    SCI_TOPIC_RULE_BY_ALIAS,
    SCI_TOPIC_EXACT_RULE,
    SCI_TOPIC_EXACT_RULE_BY_ALIAS,

    SCI_TOPIC_CALL_SITE, /* By address: see call_sites.h. */
    /* These are keyed by sci_pair_key. */
    SCI_TOPIC_CROSSING, /* By pc, frame size and page: see stack_reader.h. */
    SCI_TOPIC_DEAD_END, /* By word and frame record: see frame_pointers.c. */
    SCI_TOPIC_CHAIN_END /* By pc and frame record: see capture.c. */
};

enum {
    SCI_CACHE_KEY_BITS = 48,
    SCI_CACHE_SET_BITS = 14, /* More would cost each step a wait for the TLB. */
    SCI_CACHE_TOPIC_BITS = 3,
    SCI_CACHE_TAG_BITS = SCI_CACHE_KEY_BITS - SCI_CACHE_SET_BITS + SCI_CACHE_TOPIC_BITS,
    SCI_CACHE_VALUE_BITS = 64 - SCI_CACHE_TAG_BITS
};

struct sci_unwind_cache {
    /* Some addresses that follow a call. A walk by frame pointers has no time to take an entry
     * apart, so it looks here first. */
    _Atomic uintptr_t call_sites[1 << 13];
    _Atomic uint64_t sets[1 << SCI_CACHE_SET_BITS][2];
};

extern SCI_HIDDEN void *_Atomic sci_mapped_unwind_cache;
struct sci_unwind_cache *sci_map_unwind_cache(void);

/* Returns NULL if memory runs out. */
SCI_INLINE struct sci_unwind_cache *sci_unwind_cache(void)
{
    /* Acquire: pairs with the exchange in sci_map_and_publish. */
    struct sci_unwind_cache *cache =
        atomic_load_explicit(&sci_mapped_unwind_cache, memory_order_acquire);
    return SCI_LIKELY(cache) ? cache : sci_map_unwind_cache();
}

/* Calls are seldom under four bytes apart, so the set number starts above a key's two low bits.
 * Neighbouring calls then share a line of the CPU's cache. Each step waits for this address, so the
 * bits are masked where they lie, which compilers do not think of. */
SCI_INLINE _Atomic uint64_t *sci_cache_set(struct sci_unwind_cache *cache, uint64_t key)
{
    size_t four_times_number = key & 4 * (SCI_COUNT(cache->sets) - 1);
    return (void *)((char *)cache->sets + four_times_number * (sizeof *cache->sets / 4));
}

SCI_INLINE uint64_t sci_cache_entry(enum sci_cache_topic topic, uint64_t key, uint32_t value)
{
    uint64_t rest_of_key = key / 4 / (1 << SCI_CACHE_SET_BITS) * 4 + key % 4;
    return ((uint64_t)value << SCI_CACHE_TAG_BITS) + (rest_of_key << SCI_CACHE_TOPIC_BITS) + topic;
}

/* Returns 0 if nothing is known. */
SCI_INLINE uint32_t sci_cache_get(struct sci_unwind_cache *cache, enum sci_cache_topic topic,
                                  uint64_t key)
{
    const uint64_t tag_mask = (UINT64_C(1) << SCI_CACHE_TAG_BITS) - 1;
    _Atomic uint64_t *set = sci_cache_set(cache, key);
    uint64_t tag = sci_cache_entry(topic, key, 0);
    uint64_t entry = atomic_load_explicit(&set[0], memory_order_relaxed);
    if (SCI_UNLIKELY((entry & tag_mask) != tag)) {
        entry = atomic_load_explicit(&set[1], memory_order_relaxed);
        if ((entry & tag_mask) != tag)
            return 0;
    }
    return (uint32_t)(entry >> SCI_CACHE_TAG_BITS);
}

/* sci_cache_get, for a caller that does not have the cache at hand. */
static inline uint32_t sci_recall(enum sci_cache_topic topic, uint64_t key)
{
    struct sci_unwind_cache *cache = sci_unwind_cache();
    return cache ? sci_cache_get(cache, topic, key) : 0;
}

/* Adds a fact, unless its key is too wide or memory has run out. */
void sci_learn(enum sci_cache_topic topic, uint64_t key, uint32_t value);

/* A hash of two words. Two pairs share one too seldom to matter. */
static inline uint64_t sci_pair_key(uint64_t first, uint64_t second)
{
    return (first * SCI_GOLDEN_RATIO + second) * SCI_GOLDEN_RATIO >> (64 - SCI_CACHE_KEY_BITS);
}

#endif
