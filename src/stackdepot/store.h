/* How a depot lies in memory.
 *
 * A stack is a record of its 8 innermost frames, linked to a chain of 8-frame blocks. Blocks are
 * counted from the root, so stacks with the same outer frames share them, and a record may overlap
 * its first block. Each frame is the 16-bit index of a word in the same chunk.
 *
 * Following a chain is slower than comparing an array, so the few stacks that are put most often
 * also get a plain copy. Copies take a fixed share of each chunk.
 *
 * A capture does not start from an array of frames. It has shortcuts of its own: see trail.h.
 *
 * Only records must be unique. A stack exists from the moment that one compare-exchange puts its
 * record in the index. Everything else is a shortcut whose answers are checked: copies, tags, and
 * caches of blocks and words. A thread that stops half way therefore wastes a little space, and
 * leaves nothing for others to wait for.
 *
 * Nothing moves or is unmapped until the depot is destroyed. */
#ifndef SCI_STACKDEPOT_STORE_H
#define SCI_STACKDEPOT_STORE_H

#include "platform/lanes.h"
#include "platform/os.h"
#include "stackdepot/depot.h"

/* The place of a node: its chunk's number, then its offset in units. 0 is no node.
 * A stack's id is the ref of its record. */
typedef uint32_t sci_depot_ref;
typedef _Atomic sci_depot_ref sci_depot_link;
typedef uint16_t sci_word_index;

enum {
    SCI_NODE_FRAMES = SCI_LANE_COUNT,
    SCI_REF_UNIT_BYTES = 4,
    SCI_REF_OFFSET_BITS = 17,
    SCI_REF_OFFSET_MASK = (1 << SCI_REF_OFFSET_BITS) - 1,
    SCI_LEAST_LEVEL_BITS = 5,
    SCI_COPY_WAYS = 4
};

/* The unwinder may keep here what it knows of a frame's address. The depot never reads it. */
typedef uintptr_t sci_word_note;
#define SCI_NO_NOTE ((sci_word_note)1 << 31)

struct sci_depot_word {
    uintptr_t pc;
    _Atomic sci_word_note note;
};

/* A block, or the start of a record. It never changes once another thread can reach it. */
struct sci_depot_node {
    sci_word_index frames[SCI_NODE_FRAMES];
    sci_depot_ref outer;
};

/* The parts of a record's shape. */
enum {
    SCI_SHAPE_DEPTH = (1 << 11) - 1,
    SCI_SHAPE_CUT = 1 << 11,
    SCI_SHAPE_FIRST_EXACT = 1 << 12, /* Frame 0 is the only exact frame. */
    SCI_SHAPE_EXACT_SET = 1 << 13,   /* Its marks have a set of exact frames. */
    SCI_SHAPE_HAS_MARKS = 1 << 14,   /* Its `outer` is a struct sci_depot_marks. */
    SCI_SHAPE_IDENTITY = (1 << 15) - 1,
    /* Set once it is in the index, by each put that returns the id. A record that lost a race never
     * has it.
     */
    SCI_SHAPE_ISSUED = 1 << 15
};

/* An even hint counts puts towards a hot copy. An odd one links to the stack that was captured
 * next: see trail.h. The rest of it is then the difference of their ids, which are even. */
enum { SCI_HINT_IS_LINK = 1, SCI_HINT_ONE_HIT = 2 };

/* What a put knows of a stack besides its frames, in one register: the generation in the upper
 * half, and the identity bits of the shape in the lower. */
typedef uint64_t sci_depot_label;

/* Stands between a record and its chain, for the few stacks with a generation or a set. */
struct sci_depot_marks {
    sci_depot_ref outer;
    uint32_t generation;
    uint32_t exact[];
};

/* A hot stack, laid out to be compared quickly. It never changes once it is in its slot. */
struct sci_depot_copy {
    sci_depot_label label;
    sc_stack_id id;
    uintptr_t pcs[];
};

/* A copy's address, above a tag: the upper half of its hash. So a put reads no copy but its
 * own, which spares most cache misses. 0 in an empty slot. */
typedef uint64_t sci_tagged_copy;
typedef _Atomic sci_tagged_copy sci_depot_copy_link;
enum { SCI_COPY_TAG_BITS = 16 };

static inline uint16_t sci_depot_copy_tag(uint32_t hash)
{
    return (uint16_t)(hash >> SCI_COPY_TAG_BITS | 1);
}

/* The stack's payload follows it. */
struct sci_depot_record {
    struct sci_depot_node inner;
    _Atomic uint16_t shape, hint;
};

/* Slots of the index, each with 10 bits of its stack's hash. A tag is 0 until its slot is filled,
 * and stays so if that thread stops. */
struct sci_depot_slot_row {
    _Alignas(sizeof(uint64_t)) _Atomic uint64_t tags;
    sci_depot_link slots[6];
};

/* One cache line. */
struct sci_depot_bucket {
    struct sci_depot_slot_row rows[2];
};

/* One mapping. Records fill it from the back, and all else from the front. */
struct sci_depot_chunk {
    struct sci_depot_word zero; /* Word 0, which an empty cache entry names. Its pc is 0. */
    uint32_t size_bytes;
    uint32_t word_cache_bits;
    /* Laid out like a ref: the count of records, then the units used at the front. */
    _Atomic uint32_t used;
    /* Each entry holds the indexes of the two latest words with that hash. */
    _Atomic uint32_t word_cache[];
};

struct sci_depot_store {
    bool has_vectors;
    uint32_t copy_slot_mask;
    sci_depot_copy_link *copy_slots; /* Each is filled once. */
    _Atomic int32_t copy_budget_bytes;
    uint32_t record_bytes;   /* With the payload. */
    uint32_t record_inverse; /* 2^32 over the units in a record, rounded up. */
    uint32_t chunk_limit;
    uint32_t block_cache_bits;
    /* `serial` is never 0, and no other store with that maker has had it. */
    uint64_t serial;
    const _Atomic uint64_t *maker;
    size_t max_bytes, own_bytes;
    sci_depot_link (*block_cache)[2];
    /* The levels of the index, by the bits of a hash that name their buckets. Each has four times
     * the buckets of the last until `doubling_level_bits`, and then twice. */
    uint32_t root_level_bits, doubling_level_bits;
    _Atomic(struct sci_depot_bucket *) levels[32];

    /* Each new stack writes here, so this is kept from the lines that every put reads. */
    _Alignas(SCI_CACHE_LINE_BYTES) _Atomic uint32_t stack_count;
    _Atomic uint32_t chunk_count; /* It may lag one behind `chunks`. */

    _Alignas(SCI_CACHE_LINE_BYTES) _Atomic(struct sci_depot_chunk *) chunks[];
};

/* A stack that is being put. */
struct sci_depot_key {
    const uintptr_t *pcs;
    const uint32_t *exact; /* Read only if the shape has SCI_SHAPE_EXACT_SET. */
    sci_depot_label label;
    uint32_t hash;
    /* A chain that is known to hold the frames from `known_pcs` on. 0 holds none. */
    sci_depot_ref known_chain;
    const uintptr_t *known_pcs;
};

/* Returns the depot's store, or NULL before the first put. */
static inline struct sci_depot_store *sci_depot_store_of(sc_depot *depot)
{
    /* Acquire: pairs with the exchange in sci_depot_open. */
    return atomic_load_explicit(SCI_ATOMIC(depot->store), memory_order_acquire);
}

/* Each copy of the library in a process has its own, whose address is the maker of its stores. */
extern SCI_HIDDEN _Atomic uint64_t sci_depot_store_count;

/* False if another copy of the library made the store. Its serial and notes mean nothing here. */
static inline bool sci_depot_is_native(const struct sci_depot_store *store)
{
    return store->maker == &sci_depot_store_count;
}

/* Returns the chunk of a ref that came from the index, a node or a cache, as an array of words. */
static inline uintptr_t *sci_depot_words(struct sci_depot_store *store, sci_depot_ref ref)
{
    /* Relaxed: the chunk was installed before the ref was made, and the ref was acquired. */
    return (uintptr_t *)atomic_load_explicit(&store->chunks[(size_t)ref >> SCI_REF_OFFSET_BITS],
                                             memory_order_relaxed);
}

static inline struct sci_depot_word *sci_depot_word_at(uintptr_t *words, sci_word_index index)
{
    return (struct sci_depot_word *)&words[index];
}

static inline struct sci_depot_node *sci_depot_node_in(uintptr_t *words, sci_depot_ref ref)
{
    return (struct sci_depot_node *)((uint32_t *)words + (ref & SCI_REF_OFFSET_MASK));
}

/* Returns the node, marks or copy at `ref`. */
static inline void *sci_depot_item_at(struct sci_depot_store *store, sci_depot_ref ref)
{
    return sci_depot_node_in(sci_depot_words(store, ref), ref);
}

static inline struct sci_depot_node *sci_depot_node_at(struct sci_depot_store *store,
                                                       sci_depot_ref ref)
{
    return sci_depot_item_at(store, ref);
}

static inline struct sci_depot_record *sci_depot_record_at(struct sci_depot_store *store,
                                                           sci_depot_ref ref)
{
    return sci_depot_item_at(store, ref);
}

static inline struct sci_depot_marks *sci_depot_marks_at(struct sci_depot_store *store,
                                                         sci_depot_ref ref)
{
    return sci_depot_item_at(store, ref);
}

static inline sci_depot_copy_link *sci_depot_copy_slot(struct sci_depot_store *store, uint32_t hash,
                                                       uint32_t way)
{
    return &store->copy_slots[(hash & store->copy_slot_mask) ^ way];
}

/* Returns the word of a set that starts at `frame`, without the bits past `depth`. */
static inline uint32_t sci_depot_exact_bits(const uint32_t *exact, size_t frame, size_t depth)
{
    return exact[frame / 32] & (UINT32_MAX >> (32 - SCI_MIN(depth - frame, 32)));
}

/* store.c */

/* Returns the depot's store, making it if there is none, or NULL. */
struct sci_depot_store *sci_depot_open(sc_depot *depot);
/* Makes the chunk numbered `number` exist, with room for any node. Returns false if it cannot. */
bool sci_depot_add_chunk(sc_depot *depot, uint32_t number);
/* Returns the level with 2^`bits` buckets, making it if there is none, or NULL. */
struct sci_depot_bucket *sci_depot_add_level(sc_depot *depot, unsigned bits);

/* nodes.c */

/* Writes a record that is not in the index yet, and any blocks that it needs. Returns 0 if it
 * cannot. */
sci_depot_ref sci_depot_write_record(sc_depot *depot, const struct sci_depot_key *key);
/* Gives an issued stack a hot copy, if the newest chunk has room. */
void sci_depot_write_copy(struct sci_depot_store *store, sc_stack_id id,
                          const struct sci_depot_key *key);

/* index.c */

/* Finds a stack in the index, or adds it. Returns SC_STACK_NONE if it is refused. */
sc_stack_id sci_depot_find_or_add(sc_depot *depot, const struct sci_depot_key *key);
/* Counts a refusal, and returns SC_STACK_NONE. */
sc_stack_id sci_depot_refuse(sc_depot *depot);

#endif
