/* Writes records and blocks into chunks, reusing the blocks and words that the caches know.
 * A cache that forgets, or loses a race, costs a duplicate and nothing else. */
#include "stackdepot/match.h"

/* A node's frames, then a record's generation. */
enum { NODE_VALUES = SCI_NODE_FRAMES + 1 };

/* A node on its way into a chunk. */
struct node_draft {
    uintptr_t values[NODE_VALUES];
    sci_word_index indexes[NODE_VALUES];
    uint32_t missing;     /* One bit for each value that needs a new word. */
    uint32_t set_bytes;   /* Room after the generation's word, which is then never shared. */
    bool is_record;
};

static _Atomic uint32_t *word_cache_entry(struct sci_depot_chunk *chunk, uintptr_t value)
{
    return &chunk->word_cache[sci_hash_index(value, chunk->word_cache_bits)];
}

/* Fills in the indexes of the values that `chunk` has, and returns how many it lacks. */
static uint32_t look_up_words(struct sci_depot_chunk *chunk, struct node_draft *draft)
{
    const uintptr_t *words = (const uintptr_t *)chunk;
    uint32_t missing_count = 0;
    draft->missing = 0;
    for (unsigned i = 0; i < NODE_VALUES; i++) {
        uintptr_t value = draft->values[i];
        /* Acquire: pairs with the store in add_words. */
        uint32_t pair =
            value ? atomic_load_explicit(word_cache_entry(chunk, value), memory_order_acquire) : 0;
        sci_word_index index = (sci_word_index)(words[pair & 0xffff] == value ? pair : pair >> 16);
        draft->indexes[i] = index;
        if (words[index] != value || (i == SCI_NODE_FRAMES && draft->set_bytes)) {
            draft->missing |= 1u << i;
            missing_count++;
        }
    }
    return missing_count;
}

static void add_words(struct sci_depot_chunk *chunk, struct node_draft *draft, uint32_t index)
{
    for (uint32_t left = draft->missing; left; left &= left - 1, index++) {
        unsigned i = (unsigned)__builtin_ctz(left);
        ((uintptr_t *)chunk)[index] = draft->values[i];
        draft->indexes[i] = (sci_word_index)index;
        /* The load acquires the older word, which the store releases again with the new one. */
        _Atomic uint32_t *entry = word_cache_entry(chunk, draft->values[i]);
        uint32_t older = atomic_load_explicit(entry, memory_order_acquire);
        atomic_store_explicit(entry, older << 16 | index, memory_order_release);
    }
}

/* Takes room in `chunk` for a node and its words. Returns the node's offset in bytes, or 0. */
static uint32_t place_in_chunk(struct sci_depot_store *store, struct sci_depot_chunk *chunk,
                               struct node_draft *draft)
{
    uint32_t word_bytes = look_up_words(chunk, draft) * (uint32_t)sizeof(uintptr_t);
    uint32_t words_start, words_end, back, claimed;
    /* Relaxed: this only divides the chunk. What is written there is published by other means. */
    uint32_t used = atomic_load_explicit(&chunk->used, memory_order_relaxed);
    do {
        words_start = (used & SCI_REF_OFFSET_MASK) * SCI_REF_UNIT_BYTES;
        if (word_bytes)
            words_start = (uint32_t)sci_align_up(words_start, sizeof(uintptr_t));
        words_end = words_start + word_bytes + draft->set_bytes;
        uint32_t front = words_end + (draft->is_record ? 0 : sizeof(struct sci_depot_node));
        uint32_t record_count = (used >> SCI_REF_OFFSET_BITS) + draft->is_record;
        back = record_count * store->record_bytes;
        if (front + back >= chunk->size_bytes)
            return 0;
        claimed = record_count << SCI_REF_OFFSET_BITS | front / SCI_REF_UNIT_BYTES;
    } while (!atomic_compare_exchange_weak_explicit(&chunk->used, &used, claimed,
                                                    memory_order_relaxed, memory_order_relaxed));
    add_words(chunk, draft, words_start / sizeof(uintptr_t));
    return draft->is_record ? chunk->size_bytes - back : words_end;
}

/* Writes a node of `count` frames into the newest chunk, adding chunks as needed. */
static sci_depot_ref write_node(sc_depot *depot, struct node_draft *draft, const uintptr_t *pcs,
                                size_t count, sci_depot_ref outer)
{
    struct sci_depot_store *store = sci_depot_store_of(depot);
    for (size_t i = 0; i < SCI_NODE_FRAMES; i++)
        draft->values[i] = i < count ? pcs[i] : 0;
    for (;;) {
        /* Acquire: pairs with the exchange in sci_depot_add_chunk. */
        uint32_t chunk_count = atomic_load_explicit(&store->chunk_count, memory_order_acquire);
        sci_depot_ref ref = (chunk_count - 1) << SCI_REF_OFFSET_BITS;
        uintptr_t *words = chunk_count ? sci_depot_words(store, ref) : NULL;
        uint32_t offset = words ? place_in_chunk(store, (struct sci_depot_chunk *)words, draft) : 0;
        if (offset) {
            ref |= offset / SCI_REF_UNIT_BYTES;
            struct sci_depot_node *node = sci_depot_node_in(words, ref);
            for (size_t i = 0; i < SCI_NODE_FRAMES; i++)
                node->frames[i] = draft->indexes[i];
            node->outer = outer;
            return ref;
        }
        if (!sci_depot_add_chunk(depot, chunk_count))
            return 0;
    }
}

/* Returns the two cache entries for the chain of the frames from `pcs` to `end`, latest first. */
static sci_depot_link *block_cache_pair(struct sci_depot_store *store, const uintptr_t *pcs,
                                        const uintptr_t *end)
{
    uint64_t hash = sci_depot_mix(store->hash_lanes(pcs, (size_t)(end - pcs)));
    return store->block_cache[hash >> (64 - store->block_cache_bits)];
}

static void remember_block(sci_depot_link *pair, sci_depot_ref block)
{
    /* Each store releases a block that was acquired or written here, and pairs with each load. */
    sci_depot_ref older = atomic_load_explicit(&pair[0], memory_order_acquire);
    if (older == block)
        return;
    atomic_store_explicit(&pair[1], older, memory_order_release);
    atomic_store_explicit(&pair[0], block, memory_order_release);
}

static bool chain_is_for(struct sci_depot_store *store, sci_depot_ref block, const uintptr_t *pcs,
                         const uintptr_t *end)
{
    while (block && pcs != end) {
        uintptr_t *words = sci_depot_words(store, block);
        const struct sci_depot_node *node = sci_depot_node_in(words, block);
        if (!sci_depot_node_holds(words, node, pcs))
            return false;
        block = node->outer;
        pcs += SCI_NODE_FRAMES;
    }
    return !block && pcs == end;
}

static sci_depot_ref find_chain(struct sci_depot_store *store, const uintptr_t *pcs,
                                const uintptr_t *end)
{
    sci_depot_link *pair = block_cache_pair(store, pcs, end);
    for (size_t way = 0; way < 2; way++) {
        /* Acquire: pairs with the stores in remember_block. */
        sci_depot_ref block = atomic_load_explicit(&pair[way], memory_order_acquire);
        if (chain_is_for(store, block, pcs, end)) {
            remember_block(pair, block);
            return block;
        }
    }
    return 0;
}

/* Finds the longest stored outer part of the frames from `pcs` to `end`, and adds the rest. */
static sci_depot_ref write_chain(sc_depot *depot, const uintptr_t *pcs, const uintptr_t *end)
{
    struct sci_depot_store *store = sci_depot_store_of(depot);
    sci_depot_ref chain = 0;
    const uintptr_t *stored = pcs;
    while (stored != end && !(chain = find_chain(store, stored, end)))
        stored += SCI_NODE_FRAMES;
    struct node_draft draft = {.is_record = false};
    while (stored != pcs) {
        stored -= SCI_NODE_FRAMES;
        chain = write_node(depot, &draft, stored, SCI_NODE_FRAMES, chain);
        if (!chain)
            return 0;
        remember_block(block_cache_pair(store, stored, end), chain);
    }
    return chain;
}

sci_depot_ref sci_depot_write_record(sc_depot *depot, const struct sci_depot_key *key)
{
    size_t depth = key->shape & SCI_SHAPE_DEPTH;
    sci_depot_ref chain = 0;
    if (depth > SCI_NODE_FRAMES &&
        !(chain = write_chain(depot, key->pcs + sci_depot_unshared_frames(depth), key->pcs + depth)))
        return 0;

    uint32_t set_words = key->shape & SCI_SHAPE_EXACT_SET ? (uint32_t)(depth + 31) / 32 : 0;
    struct node_draft draft = {.values[SCI_NODE_FRAMES] = key->generation,
                               .set_bytes = set_words * (uint32_t)sizeof(uint32_t),
                               .is_record = true};
    sci_depot_ref ref = write_node(depot, &draft, key->pcs, depth, chain);
    if (!ref)
        return 0;

    struct sci_depot_store *store = sci_depot_store_of(depot);
    uint32_t shape = (key->shape & ~(uint32_t)SCI_SHAPE_ISSUED) |
                     (uint32_t)draft.indexes[SCI_NODE_FRAMES] << SCI_SHAPE_WORD_SHIFT;
    for (size_t i = 0; i < set_words; i++)
        sci_depot_exact_set(sci_depot_words(store, ref), shape)[i] =
            sci_depot_exact_bits(key->exact, i * 32, depth);
    struct sci_depot_record *record = sci_depot_record_at(store, ref);
    record->hash = key->hash;
    /* Relaxed: readers ignore a record until it is linked or issued. */
    atomic_store_explicit(&record->shape, shape, memory_order_relaxed);
    return ref;
}
