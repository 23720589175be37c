/* How a depot lies in memory: the tree of all its stacks, in 32-bit words.
 *
 * Real stacks share their outer frames, so a new one adds only a few nodes to the tree. It appends
 * them as one record: a link to the deepest node that was there already, the remaining frames from
 * the outside in, and an end word. The position of the end word is the stack's id. Here are the
 * stacks main > parse > malloc, main > print > malloc, and main > parse:
 *
 *     | link to root | main | parse | malloc | end |
 *     | link to main | print | malloc | end |
 *     | link to parse | end |
 *
 * So a node's first child is the next word. Its other children each begin a record, and an index
 * finds those: see put.c. In full, a record is:
 *
 *     | wide values | link | frames | end | generation | exact set | padding | payload |
 *
 * Only the link and the end word are always there. Except for its payload, a record never changes
 * once it is in the index. Nothing moves or is unmapped until the depot is destroyed. */
#ifndef SCI_STACKDEPOT_STORE_H
#define SCI_STACKDEPOT_STORE_H

#include "base/bytes.h"
#include "stackdepot/depot.h"

/* A word with its top bit set is a link, and the rest of it is a position. Any other has a kind
 * above a 21-bit value:
 *
 *     kind               value
 *     SCI_WORD_END       the stack's depth, and SCI_END_ flags
 *     SCI_WORD_WIDE      a frame with no region: how many words back its whole value lies
 *     a region's number  a frame: its offset in those 2 MiB of addresses */
typedef uint32_t sci_depot_word;
#define SCI_WORD_LINK ((sci_depot_word)1 << 31)

enum { SCI_WORD_VALUE_BITS = 21, SCI_WORD_VALUE_MASK = (1 << SCI_WORD_VALUE_BITS) - 1 };
enum { SCI_WORD_END, SCI_WORD_WIDE, SCI_FIRST_REGION, SCI_WORD_KIND_COUNT = 1 << 10 };
enum { SCI_FIRST_REGION_WORD = SCI_FIRST_REGION << SCI_WORD_VALUE_BITS };
enum {
    SCI_END_DEPTH_MASK = 2 * SC_STACK_MAX_DEPTH - 1,
    SCI_END_IS_CUT = 1 << 11,
    SCI_END_HAS_GENERATION = 1 << 12, /* It is not 0. */
    SCI_END_HAS_EXACT_SET = 1 << 13   /* It is not empty. */
};

/* A position is a chunk's number above an offset in words. The root's is that of the first chunk's
 * header, so it names no word of the tree and is never an id. */
enum { SCI_CHUNK_OFFSET_BITS = 16, SCI_CHUNK_OFFSET_MASK = (1 << SCI_CHUNK_OFFSET_BITS) - 1 };
enum { SCI_DEPOT_ROOT = 0 };

/* A chunk's header has a bucket for each so many words. Real programs leave them about half full.
 */
enum { SCI_BUCKET_SLOTS = 12, SCI_WORDS_PER_BUCKET = 64 };

/* One cache line of the index. Each tag, each slot and the overflow changes once, from 0. */
struct sci_depot_bucket {
    /* A byte for each slot, from the lowest on. The last four hold the position of more
     * buckets, which take the overflow. */
    _Alignas(SCI_CACHE_LINE_BYTES) _Atomic uint64_t tags[2];
    _Atomic sci_depot_position slots[SCI_BUCKET_SLOTS]; /* Of the word after a record's link. */
};

/* One mapping: this header, a bit for each word that says whether it is an id, and then records and
 * overflow buckets in the order of their making. */
struct sci_depot_chunk {
    uint32_t size_words;
    sci_depot_word after_root; /* 0, which is no edge: the root has no first child. */
    _Atomic uint32_t used_words;
    /* The index for the nodes of this chunk starts here. */
    struct sci_depot_bucket buckets[];
};

struct sci_depot_store {
    uint64_t serial; /* Tells it from all other stores, earlier ones at its address included. */
    uint64_t secret; /* Odd. It keys the index's hash. */
    uint32_t bucket_count; /* In a chunk's header. A power of two. */
    uint32_t payload_words;
    uint32_t region_limit, chunk_limit;
    size_t max_bytes, own_bytes, usual_chunk_bytes;
    /* By a word's kind: what to add to the word to get its frame. Each changes once, from 0. */
    _Atomic uintptr_t *regions;

    /* Each new stack writes here, so this is kept from the lines that every put reads. */
    _Alignas(SCI_CACHE_LINE_BYTES) _Atomic uint32_t stack_count;
    _Atomic uint32_t newest_chunk; /* It may lag one behind `chunks`. */

    _Alignas(SCI_CACHE_LINE_BYTES) _Atomic(struct sci_depot_chunk *) chunks[];
};

/* Returns the depot's store, making it if there is none, or NULL. */
struct sci_depot_store *sci_depot_open(sc_depot *depot);

/* Returns the position of `count` zeroed words that end at a multiple of `end_alignment` words, or
 * 0 if there is no room. */
sci_depot_position sci_depot_take_words(sc_depot *depot, uint32_t count, uint32_t end_alignment);

/* Returns the depot's store, or NULL before the first put. */
static inline struct sci_depot_store *sci_depot_store_of(sc_depot *depot)
{
    /* Acquire: pairs with the exchange in sci_depot_open. */
    return atomic_load_explicit(SCI_ATOMIC(depot->store), memory_order_acquire);
}

/* Takes a position that the depot made. */
static inline struct sci_depot_chunk *sci_depot_chunk_of(struct sci_depot_store *store,
                                                         sci_depot_position position)
{
    /* Relaxed: the chunk was installed before the position was made, and that was acquired. */
    return atomic_load_explicit(&store->chunks[position >> SCI_CHUNK_OFFSET_BITS],
                                memory_order_relaxed);
}

static inline sci_depot_word *sci_depot_word_at(struct sci_depot_store *store,
                                                sci_depot_position position)
{
    return (sci_depot_word *)sci_depot_chunk_of(store, position) +
           (position & SCI_CHUNK_OFFSET_MASK);
}

/* Bit i % 32 of word i / 32 is set once the chunk's word i has been issued as an id. */
static inline _Atomic uint32_t *sci_depot_issued_bits(const struct sci_depot_store *store,
                                                      struct sci_depot_chunk *chunk)
{
    return (_Atomic uint32_t *)&chunk->buckets[store->bucket_count];
}

/* Takes any number, and a store that may be NULL. Returns NULL unless the number is an id. */
static inline sci_depot_word *sci_depot_find_end(struct sci_depot_store *store, sc_stack_id id)
{
    uint32_t number = id >> SCI_CHUNK_OFFSET_BITS, offset = id & SCI_CHUNK_OFFSET_MASK;
    if (!store || number >= store->chunk_limit)
        return NULL;
    /* Acquire: pairs with the exchange in add_depot_chunk. */
    struct sci_depot_chunk *chunk =
        atomic_load_explicit(&store->chunks[number], memory_order_acquire);
    if (!chunk || offset >= chunk->size_words)
        return NULL;
    /* Acquire: pairs with issue_stack_id, so the stack's whole path is visible. */
    uint32_t bits = atomic_load_explicit(&sci_depot_issued_bits(store, chunk)[offset / 32],
                                         memory_order_acquire);
    return bits >> offset % 32 & 1 ? (sci_depot_word *)chunk + offset : NULL;
}

static inline uintptr_t sci_depot_frame_in_region(const struct sci_depot_store *store,
                                                  sci_depot_word word)
{
    /* Relaxed: the record's writer had seen the region, and the record was acquired. */
    return word +
           atomic_load_explicit(&store->regions[word >> SCI_WORD_VALUE_BITS], memory_order_relaxed);
}

/* Takes a word that is neither a link nor an end word. */
static inline uintptr_t sci_depot_frame_in(const struct sci_depot_store *store,
                                           const sci_depot_word *word)
{
    if (SCI_LIKELY(*word >= SCI_FIRST_REGION_WORD))
        return sci_depot_frame_in_region(store, *word);
    uintptr_t pc;
    sci_copy(&pc, word - (*word & SCI_WORD_VALUE_MASK), sizeof pc);
    return pc;
}

static inline uint32_t sci_exact_set_words(size_t depth)
{
    return (uint32_t)(depth + 31) / 32;
}

/* Returns the number of words that an end word and its marks take. */
static inline uint32_t sci_depot_ending_words(sci_depot_word end)
{
    return (end & SCI_END_HAS_GENERATION ? 2U : 1U) +
           (end & SCI_END_HAS_EXACT_SET ? sci_exact_set_words(end & SCI_END_DEPTH_MASK) : 0);
}

static inline struct sci_stack_marks sci_depot_marks_at(const sci_depot_word *end)
{
    bool has_generation = *end & SCI_END_HAS_GENERATION;
    return (struct sci_stack_marks){
        .exact = *end & SCI_END_HAS_EXACT_SET ? end + 1 + has_generation : NULL,
        .generation = has_generation ? end[1] : 0,
        .is_cut = *end & SCI_END_IS_CUT,
    };
}

#endif
