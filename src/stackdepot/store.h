/* How a depot lies in memory: the tree of all its stacks.
 *
 * Real stacks share their outer frames, so a new one adds only a few nodes to the tree: its tail.
 * Tails repeat too, since a function does the same things whoever calls it. So a stack is one word,
 * its record, which names the deepest node that was there already and the tail that hangs from it.
 * A record's number is its stack's id, and a node is a record and a depth.
 *
 *     stack                          record   hangs from          tail
 *     main > parse > grow > malloc   1        the root            main > parse > grow > malloc
 *     main > parse > copy > malloc   2        record 1, depth 2   copy > malloc
 *     main > print > grow > malloc   3        record 1, depth 1   print > grow > malloc
 *     main > print > copy > malloc   4        record 3, depth 2   the same as record 2's
 *     main > parse                   5        record 1, depth 2   no frames
 *
 * So a node's first child is the next frame of its record's tail. Its other children each begin a
 * record, and an index finds those: see index.h.
 *
 * Records lie in segments, with their payloads and the index for their nodes. Tails, and what the
 * index grows by, are carved from chunks. A record or a tail never changes once another thread can
 * find it. Nothing moves or is unmapped until the depot is destroyed. */
#ifndef SCI_STACKDEPOT_STORE_H
#define SCI_STACKDEPOT_STORE_H

#include "base/bytes.h"
#include "stackdepot/tail.h"

/* A record's number above a depth. The root is depth 0 of record 0, which is never an id. */
typedef uint64_t sci_depot_node;
/* A node above a tail's position, less the low bits that the store's tail_shift keeps 0. */
typedef uint64_t sci_depot_record;
enum { SCI_RECORD_NUMBER_BITS = 27, SCI_NODE_DEPTH_BITS = 11, SCI_RECORD_TAIL_BITS = 26 };
enum { SCI_DEPOT_ROOT = 0 };

/* A chunk's number above an offset in units. No piece of a chunk has position 0. */
typedef uint32_t sci_chunk_position;
enum { SCI_CHUNK_UNIT_BYTES = 16, SCI_CHUNK_OFFSET_BITS = 14 };

/* The header of a mapping. Its pieces follow in the order of their making. */
struct sci_depot_chunk {
    uint32_t size_units;
    _Atomic uint32_t used_units;
};

/* The edges from the nodes of so many neighbouring records start in one group of buckets. */
enum { SCI_GROUP_RECORDS = 48, SCI_GROUP_BUCKET_BITS = 2, SCI_BUCKET_SLOTS = 12 };

/* One cache line of the index. Each tag, each slot and the overflow changes once, from 0. */
struct sci_depot_bucket {
    /* A byte for each slot, from the lowest on. The last four hold the position of more
     * buckets, which take the overflow. */
    _Alignas(SCI_CACHE_LINE_BYTES) _Atomic uint64_t tags[2];
    _Atomic sc_stack_id slots[SCI_BUCKET_SLOTS];
};

struct sci_bucket_group {
    struct sci_depot_bucket buckets[1 << SCI_GROUP_BUCKET_BITS];
};

/* A record's number is its segment's number above its index there. */
enum { SCI_SEGMENT_INDEX_BITS = 13, SCI_MOST_SEGMENT_RECORDS = 1 << SCI_SEGMENT_INDEX_BITS };

/* A segment has records, groups, a bit for each record that says whether it is an id, and payloads.
 * The payloads run backwards, so that the first segment can go without the root's. */
struct sci_segment_layout {
    uint32_t record_count;
    uint32_t groups_at, issued_bits_at, first_payload_at, payload_bytes;
};

struct sci_depot_store {
    uint64_t serial; /* Tells it from all other stores, earlier ones at its address included. */
    uint64_t secret; /* Odd. It keys the hashes. */
    struct sci_segment_layout layout;
    uint32_t tail_shift; /* Tails are aligned more widely if max_bytes is over 1 GiB. */
    void *_Atomic *chunks;
    _Atomic sci_chunk_position (*known_tails)[2]; /* By hash: see tail.c. */
    uint32_t known_tail_bits;
    uint32_t segment_limit, chunk_limit;
    size_t max_bytes, own_bytes, usual_chunk_bytes;

    /* Each new stack writes here, so this is kept from the lines that every put reads. */
    _Alignas(SCI_CACHE_LINE_BYTES) _Atomic uint32_t stack_count;
    _Atomic sc_stack_id next_number;
    _Atomic uint32_t newest_chunk; /* It may lag one behind `chunks`. */

    _Alignas(SCI_CACHE_LINE_BYTES) void *_Atomic segments[];
};

/* Returns the depot's store, making it if there is none, or NULL. */
struct sci_depot_store *sci_depot_open(sc_depot *depot);

/* These return 0 if there is no room. The first gives the number of a new record, and the second
 * the position of zeroed memory, at a multiple of `alignment_units`. The third gives that of a tail
 * with the rest of a stack, which is often one that was there already. */
sc_stack_id sci_depot_take_record(sc_depot *depot);
sci_chunk_position sci_depot_take_bytes(sc_depot *depot, size_t size_bytes,
                                        uint32_t alignment_units);
sci_chunk_position sci_depot_store_tail(sc_depot *depot, const struct sci_stack_rest *rest);

/* Returns the depot's store, or NULL before the first put. */
static inline struct sci_depot_store *sci_depot_store_of(sc_depot *depot)
{
    /* Acquire: pairs with the exchange in sci_depot_open. */
    return atomic_load_explicit(SCI_ATOMIC(depot->store), memory_order_acquire);
}

/* ---- Where things are ----
 * These take a number or a position that the depot made. So their loads are relaxed: the mapping
 * was installed before that was made, and it was acquired. */

SCI_INLINE void *sci_depot_bytes_at(struct sci_depot_store *store, sci_chunk_position position)
{
    char *chunk = atomic_load_explicit(&store->chunks[position >> SCI_CHUNK_OFFSET_BITS],
                                       memory_order_relaxed);
    return chunk + (size_t)(position % (1U << SCI_CHUNK_OFFSET_BITS)) * SCI_CHUNK_UNIT_BYTES;
}

SCI_INLINE size_t sci_index_in_segment(sc_stack_id number)
{
    return number % SCI_MOST_SEGMENT_RECORDS;
}

SCI_INLINE sc_stack_id sci_depot_number_after(const struct sci_depot_store *store,
                                              sc_stack_id number)
{
    bool is_last = sci_index_in_segment(number) + 1 == store->layout.record_count;
    return (is_last ? number | (SCI_MOST_SEGMENT_RECORDS - 1) : number) + 1;
}

SCI_INLINE char *sci_depot_segment_of(struct sci_depot_store *store, sc_stack_id number)
{
    return atomic_load_explicit(&store->segments[number >> SCI_SEGMENT_INDEX_BITS],
                                memory_order_relaxed);
}

SCI_INLINE sci_depot_record *sci_depot_record_at(struct sci_depot_store *store, sc_stack_id number)
{
    return (sci_depot_record *)sci_depot_segment_of(store, number) + sci_index_in_segment(number);
}

SCI_INLINE void *sci_depot_payload_at(struct sci_depot_store *store, sc_stack_id number)
{
    return sci_depot_segment_of(store, number) + store->layout.first_payload_at -
           sci_index_in_segment(number) * store->layout.payload_bytes;
}

/* Bit `number % 32` of this is set once the number has been issued as an id. */
SCI_INLINE _Atomic uint32_t *sci_depot_issued_bits(struct sci_depot_store *store,
                                                   sc_stack_id number)
{
    char *bits = sci_depot_segment_of(store, number) + store->layout.issued_bits_at;
    return (_Atomic uint32_t *)bits + sci_index_in_segment(number) / 32;
}

/* These take any number, and a store that may be NULL. */

SCI_INLINE bool sci_depot_has_record(struct sci_depot_store *store, sc_stack_id number)
{
    /* Acquire: pairs with sci_depot_take_record, so the segment is there. */
    return store && number != SCI_DEPOT_ROOT &&
           number < atomic_load_explicit(&store->next_number, memory_order_acquire) &&
           sci_index_in_segment(number) < store->layout.record_count;
}

/* It avoids reading next_number, whose cache line each new stack writes to. */
SCI_INLINE bool sci_depot_has_issued(struct sci_depot_store *store, sc_stack_id id)
{
    uint32_t segment = id >> SCI_SEGMENT_INDEX_BITS;
    /* Acquire: the first pairs with install_depot_mapping. The second pairs with
     * issue_stack_id, so the stack's whole path is visible. */
    if (!store || segment >= store->segment_limit ||
        sci_index_in_segment(id) >= store->layout.record_count ||
        !atomic_load_explicit(&store->segments[segment], memory_order_acquire))
        return false;
    uint32_t bits = atomic_load_explicit(sci_depot_issued_bits(store, id), memory_order_acquire);
    return bits >> id % 32 & 1;
}

/* ---- Records and nodes ---- */

SCI_INLINE sci_depot_node sci_node_at(sc_stack_id number, size_t depth)
{
    return (sci_depot_node)number << SCI_NODE_DEPTH_BITS | depth;
}

SCI_INLINE sc_stack_id sci_node_number(sci_depot_node node)
{
    return (sc_stack_id)(node >> SCI_NODE_DEPTH_BITS);
}

SCI_INLINE size_t sci_node_depth(sci_depot_node node)
{
    return node % (1U << SCI_NODE_DEPTH_BITS);
}

SCI_INLINE sci_depot_node sci_record_parent(sci_depot_record record)
{
    return record >> SCI_RECORD_TAIL_BITS;
}

SCI_INLINE const struct sci_depot_tail *sci_record_tail(struct sci_depot_store *store,
                                                        sci_depot_record record)
{
    sci_chunk_position position = record % (1U << SCI_RECORD_TAIL_BITS);
    return sci_depot_bytes_at(store, position << store->tail_shift);
}

/* A record, taken apart. */
struct sci_depot_branch {
    sci_depot_node parent;
    const struct sci_depot_tail *tail;
    size_t depth; /* Of the record's stack. */
};

SCI_INLINE struct sci_depot_branch sci_depot_branch(struct sci_depot_store *store,
                                                    sc_stack_id number)
{
    sci_depot_record record = *sci_depot_record_at(store, number);
    const struct sci_depot_tail *tail = sci_record_tail(store, record);
    sci_depot_node parent = sci_record_parent(record);
    return (struct sci_depot_branch){parent, tail, sci_node_depth(parent) + tail->count};
}

/* Returns a hash with `word` added, under the store's secret. */
SCI_INLINE uint64_t sci_depot_mix(const struct sci_depot_store *store, uint64_t hash, uint64_t word)
{
    hash *= store->secret;
    return (hash ^ hash >> 32) + word;
}

SCI_INLINE uint64_t sci_hash_marks(const struct sci_depot_store *store, struct sci_stack_rest rest)
{
    uint64_t hash = rest.ending;
    for (size_t i = 0; SCI_UNLIKELY(rest.exact) && i < sci_ending_exact_words(rest.ending); i++)
        hash = sci_depot_mix(store, hash, sci_exact_set_word(rest.exact, i, rest.depth));
    return hash;
}

#endif
