/* Writes into chunks, reusing the blocks and words that the caches know.
 * A cache that forgets, or loses a race, costs a duplicate and nothing else. */
#include "stackdepot/match.h"

/* Something that is about to be written in a chunk. */
struct chunk_item {
    /* A node has frames, for which it may need new words. */
    const uintptr_t *pcs;
    size_t frame_count;
    uint32_t front_bytes; /* 0 for a record, which goes at the back. */
    bool is_word_aligned;
};

struct word_cache {
    _Atomic uint32_t *entries;
    unsigned bits;
};

static _Atomic uint32_t *word_cache_entry(struct word_cache cache, uintptr_t value)
{
    return &cache.entries[sci_hash_index(value, cache.bits)];
}

/* Returns the index of a word that holds `value`, or else of one that does not. */
static sci_word_index look_up_word(struct word_cache cache, const uintptr_t *words, uintptr_t value)
{
    /* Acquire: pairs with the store in add_word. */
    uint32_t pair = atomic_load_explicit(word_cache_entry(cache, value), memory_order_acquire);
    return (sci_word_index)(words[pair & UINT16_MAX] == value ? pair : pair >> 16);
}

static void add_word(struct word_cache cache, uintptr_t *words, sci_word_index index,
                     uintptr_t value)
{
    struct sci_depot_word *word = sci_depot_word_at(words, index);
    word->pc = value;
    /* Relaxed: nobody can reach the word yet. */
    atomic_store_explicit(&word->note, SCI_NO_NOTE, memory_order_relaxed);
    /* The load acquires the older word, which the store releases again with the new one. */
    _Atomic uint32_t *entry = word_cache_entry(cache, value);
    uint32_t older = atomic_load_explicit(entry, memory_order_acquire);
    atomic_store_explicit(entry, older << 16 | index, memory_order_release);
}

/* Offsets in a chunk, in bytes. `item` is 0 if there was no room. */
struct chunk_room {
    uint32_t words, item;
};

static struct chunk_room claim_room(struct sci_depot_store *store, struct sci_depot_chunk *chunk,
                                    const struct chunk_item *item, uint32_t word_count)
{
    /* Relaxed: this only divides the chunk. What is written there is published by other means. */
    uint32_t used = atomic_load_explicit(&chunk->used, memory_order_relaxed);
    for (;;) {
        uint32_t words = (used & SCI_REF_OFFSET_MASK) * SCI_REF_UNIT_BYTES;
        if (word_count > 0 || item->is_word_aligned)
            words = (uint32_t)sci_align_up(words, sizeof(uintptr_t));
        uint32_t words_end = words + word_count * (uint32_t)sizeof(struct sci_depot_word);
        uint32_t front = words_end + item->front_bytes;
        uint32_t record_count = (used >> SCI_REF_OFFSET_BITS) + (item->front_bytes == 0);
        uint32_t back = record_count * store->record_bytes;
        if (front + back >= chunk->size_bytes)
            return (struct chunk_room){0};
        uint32_t claimed = record_count << SCI_REF_OFFSET_BITS | front / SCI_REF_UNIT_BYTES;
        if (atomic_compare_exchange_weak_explicit(&chunk->used, &used, claimed,
                                                  memory_order_relaxed, memory_order_relaxed))
            return (struct chunk_room){words,
                                       item->front_bytes ? words_end : chunk->size_bytes - back};
    }
}

/* Takes room in the chunk numbered `number`, and writes the item's frames. Returns 0 if it is full.
 */
static sci_depot_ref place_in_chunk(struct sci_depot_store *store, uint32_t number,
                                    const struct chunk_item *item)
{
    sci_depot_ref ref = number << SCI_REF_OFFSET_BITS;
    uintptr_t *words = sci_depot_words(store, ref);
    struct sci_depot_chunk *chunk = (struct sci_depot_chunk *)words;
    const uintptr_t *pcs = item->pcs;
    struct word_cache word_cache = {chunk->word_cache, chunk->word_cache_bits};
    sci_word_index indexes[SCI_NODE_FRAMES] = {0};
    uint32_t missing_count = 0;
    for (size_t i = 0, count = item->frame_count; i < count; i++) {
        sci_word_index index = look_up_word(word_cache, words, pcs[i]);
        indexes[i] = index;
        missing_count += words[index] != pcs[i];
    }
    struct chunk_room room = claim_room(store, chunk, item, missing_count);
    if (!room.item)
        return 0;
    ref |= room.item / SCI_REF_UNIT_BYTES;
    sci_word_index fresh = (sci_word_index)(room.words / sizeof(uintptr_t));
    for (size_t i = 0; SCI_UNLIKELY(missing_count > 0); i++) {
        if (words[indexes[i]] != pcs[i]) {
            add_word(word_cache, words, indexes[i] = fresh, pcs[i]);
            fresh += sizeof(struct sci_depot_word) / sizeof *words;
            missing_count--;
        }
    }
    if (pcs)
        for (size_t i = 0; i < SCI_NODE_FRAMES; i++)
            sci_depot_node_in(words, ref)->frames[i] = indexes[i];
    return ref;
}

static uint32_t count_chunks(struct sci_depot_store *store)
{
    /* Acquire: pairs with the exchange in sci_depot_add_chunk. */
    return atomic_load_explicit(&store->chunk_count, memory_order_acquire);
}

/* Places an item in the newest chunk, adding chunks as needed. Returns 0 if it cannot. */
static sci_depot_ref place_item(sc_depot *depot, const struct chunk_item *item)
{
    struct sci_depot_store *store = sci_depot_store_of(depot);
    for (;;) {
        uint32_t chunk_count = count_chunks(store);
        sci_depot_ref ref = chunk_count ? place_in_chunk(store, chunk_count - 1, item) : 0;
        if (ref || !sci_depot_add_chunk(depot, chunk_count))
            return ref;
    }
}

/* Returns the two cache entries for the chain of the key's frames from `pcs` on, latest first.
 *
 * A block just inside a chain that the thread has used last is new, or else seldom old. So only
 * a corner of the cache serves those, which stays in the processor's. */
static sci_depot_link *block_cache_pair(struct sci_depot_store *store, const uintptr_t *pcs,
                                        const struct sci_depot_key *key)
{
    enum { CORNER_BITS = 8 };
    size_t count = (key->label & SCI_SHAPE_DEPTH) - (size_t)(pcs - key->pcs);
    unsigned bits = store->block_cache_bits;
    uint64_t hash = 0;
    if (key->known_chain && pcs + SCI_NODE_FRAMES == key->known_pcs) {
        count = SCI_NODE_FRAMES;
        bits = SCI_MIN(bits, CORNER_BITS);
        hash = key->known_chain;
    }
    hash = sci_depot_mix(hash + sci_depot_hash_frames(store, pcs, count));
    return store->block_cache[hash >> (64 - bits)];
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

static sci_depot_ref find_chain(struct sci_depot_store *store, const uintptr_t *pcs,
                                const struct sci_depot_key *key)
{
    sci_depot_link *pair = block_cache_pair(store, pcs, key);
    for (size_t way = 0; way < 2; way++) {
        /* Acquire: pairs with the stores in remember_block. */
        sci_depot_ref block = atomic_load_explicit(&pair[way], memory_order_acquire);
        if (sci_depot_chain_holds(store, block, pcs, key)) {
            remember_block(pair, block);
            return block;
        }
    }
    return 0;
}

static sci_depot_ref write_block(sc_depot *depot, const uintptr_t *pcs, sci_depot_ref outer)
{
    struct chunk_item item = {
        .pcs = pcs, .frame_count = SCI_NODE_FRAMES, .front_bytes = sizeof(struct sci_depot_node)};
    sci_depot_ref block = place_item(depot, &item);
    if (block)
        sci_depot_node_at(sci_depot_store_of(depot), block)->outer = outer;
    return block;
}

/* Finds the longest stored outer part of the key's frames from `pcs` on, and adds the rest. */
static sci_depot_ref write_chain(sc_depot *depot, const uintptr_t *pcs,
                                 const struct sci_depot_key *key)
{
    struct sci_depot_store *store = sci_depot_store_of(depot);
    sci_depot_ref chain = 0;
    const uintptr_t *stored = pcs;
    while (stored != key->known_pcs && !(chain = find_chain(store, stored, key)))
        stored += SCI_NODE_FRAMES;
    if (!chain)
        chain = key->known_chain;
    while (stored != pcs) {
        stored -= SCI_NODE_FRAMES;
        if (!(chain = write_block(depot, stored, chain)))
            return 0;
        remember_block(block_cache_pair(store, stored, key), chain);
    }
    return chain;
}

static sci_depot_ref write_marks(sc_depot *depot, const struct sci_depot_key *key,
                                 sci_depot_ref chain)
{
    uint32_t depth = key->label & SCI_SHAPE_DEPTH;
    uint32_t set_words = key->label & SCI_SHAPE_EXACT_SET ? (depth + 31) / 32 : 0;
    size_t size = sizeof(struct sci_depot_marks) + set_words * sizeof(uint32_t);
    sci_depot_ref ref = place_item(depot, &(struct chunk_item){.front_bytes = (uint32_t)size});
    if (!ref)
        return 0;
    struct sci_depot_marks *marks = sci_depot_marks_at(sci_depot_store_of(depot), ref);
    marks->outer = chain;
    marks->generation = (uint32_t)(key->label >> 32);
    for (size_t i = 0; i < set_words; i++)
        marks->exact[i] = sci_depot_exact_bits(key->exact, i * 32, depth);
    return ref;
}

sci_depot_ref sci_depot_write_record(sc_depot *depot, const struct sci_depot_key *key)
{
    size_t depth = key->label & SCI_SHAPE_DEPTH;
    sci_depot_ref outer = 0;
    if (depth > SCI_NODE_FRAMES &&
        !(outer = write_chain(depot, key->pcs + sci_second_row(depth), key)))
        return 0;
    if ((key->label & SCI_SHAPE_HAS_MARKS) && !(outer = write_marks(depot, key, outer)))
        return 0;
    sci_depot_ref ref =
        place_item(depot, &(struct chunk_item){.pcs = key->pcs,
                                               .frame_count = SCI_MIN(depth, SCI_NODE_FRAMES)});
    if (!ref)
        return 0;
    struct sci_depot_record *record = sci_depot_record_at(sci_depot_store_of(depot), ref);
    record->inner.outer = outer;
    /* Relaxed: readers ignore a record until it is in the index. */
    atomic_store_explicit(&record->shape, (uint16_t)key->label, memory_order_relaxed);
    return ref;
}

void sci_depot_write_copy(struct sci_depot_store *store, sc_stack_id id,
                          const struct sci_depot_key *key)
{
    size_t depth = key->label & SCI_SHAPE_DEPTH;
    size_t size = sizeof(struct sci_depot_copy) + depth * sizeof(uintptr_t);
    struct chunk_item item = {.front_bytes = (uint32_t)size, .is_word_aligned = true};
    sci_depot_ref ref = place_in_chunk(store, count_chunks(store) - 1, &item);
    if (!ref)
        return;
    /* Relaxed: it orders nothing. */
    atomic_fetch_sub_explicit(&store->copy_budget_bytes, (int32_t)size, memory_order_relaxed);
    struct sci_depot_copy *copy = sci_depot_item_at(store, ref);
    sci_tagged_copy tagged =
        (sci_tagged_copy)(uintptr_t)copy << SCI_COPY_TAG_BITS | sci_depot_copy_tag(key->hash);
    if (tagged >> SCI_COPY_TAG_BITS != (uintptr_t)copy)
        return;
    *copy = (struct sci_depot_copy){key->label, id};
    for (size_t i = 0; i < depth; i++)
        copy->pcs[i] = key->pcs[i];
    for (uint32_t way = 0; way < SCI_COPY_WAYS; way++) {
        /* Release: pairs with the load in copy_in_way. A failure reads nothing through the slot. */
        sci_tagged_copy none = 0;
        if (atomic_compare_exchange_strong_explicit(sci_depot_copy_slot(store, key->hash, way),
                                                    &none, tagged, memory_order_release,
                                                    memory_order_relaxed))
            return;
    }
}
