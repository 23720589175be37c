/* Maps and unmaps a depot's store, chunks and index levels, all within max_bytes.
 * Any thread that needs one maps it, and tries to install it. The losers unmap theirs. */
#include "stackdepot/store.h"
#include "base/memory.h"
#include "platform/cpu.h"

enum {
    DEPOT_DEFAULT_MAX_BYTES = 1 << 30,
    /* A frame's index must reach every word of its chunk. */
    DEPOT_LARGEST_CHUNK_BYTES = (UINT16_MAX + 1) * sizeof(uintptr_t),
    DEPOT_FIRST_CHUNK_BYTES = 64 << 10,
    DEPOT_MAX_CHUNKS = 1 << (32 - SCI_REF_OFFSET_BITS),
    /* More than the chunks below the largest size, which come at the start and near the bound. */
    DEPOT_SMALL_CHUNKS = 32,
    DEPOT_MAX_CACHE_BITS = 14, /* For the block cache and for the slots of hot copies. */
    DEPOT_ROOT_SHIFT = 5, /* The index starts with this many bits fewer than the caches have. */
    DEPOT_COPY_SHARE = 8, /* Hot copies may take one part in this many of the chunks. */
    /* More than a record's words and a chunk's header take, apart from the word cache. */
    DEPOT_FRONT_RESERVE_BYTES = 512,
    /* Levels grow fourfold, so that they are few, until one has this many bits or takes about one
     * part in DEPOT_LEVEL_SHARE of max_bytes. */
    DEPOT_DOUBLING_LEVEL_BITS = 13,
    DEPOT_LEVEL_SHARE = 64,
    DEPOT_MAX_LEVEL_BITS = 25 /* 2 GiB. All the levels then hold more records than the chunks. */
};

_Atomic uint64_t sci_depot_store_count;

static unsigned log2_of_size(size_t size)
{
    unsigned bits = 0;
    while (size >>= 1)
        bits++;
    return bits;
}

/* The count of mapped bytes is always relaxed: it orders nothing. */
static size_t depot_mapped_bytes(sc_depot *depot)
{
    return atomic_load_explicit(SCI_ATOMIC(depot->mapped_bytes), memory_order_relaxed);
}

static void unmap_from_depot(sc_depot *depot, void *memory, size_t size_bytes)
{
    sci_unmap(memory, size_bytes);
    atomic_fetch_sub_explicit(SCI_ATOMIC(depot->mapped_bytes), size_bytes, memory_order_relaxed);
}

/* Counts whole pages before it maps them, so that racing threads never pass the bound. */
static void *map_for_depot(sc_depot *depot, size_t max_bytes, size_t size_bytes)
{
    size_t mapped = depot_mapped_bytes(depot);
    do {
        if (size_bytes > max_bytes - mapped)
            return NULL;
    } while (!atomic_compare_exchange_weak_explicit(SCI_ATOMIC(depot->mapped_bytes), &mapped,
                                                    mapped + size_bytes, memory_order_relaxed,
                                                    memory_order_relaxed));
    void *memory = sci_map(size_bytes);
    if (!memory)
        unmap_from_depot(depot, NULL, size_bytes);
    return memory;
}

static struct sci_depot_store *map_store(sc_depot *depot)
{
    size_t max_bytes = depot->max_bytes ? depot->max_bytes : DEPOT_DEFAULT_MAX_BYTES;
    if (depot->payload_bytes > SC_DEPOT_MAX_PAYLOAD_BYTES || max_bytes < SCI_PAGE_BYTES)
        return NULL;
    size_t chunk_limit =
        SCI_MIN(max_bytes / DEPOT_LARGEST_CHUNK_BYTES + DEPOT_SMALL_CHUNKS, DEPOT_MAX_CHUNKS);
    unsigned cache_bits = SCI_MIN(log2_of_size(max_bytes / 1024), DEPOT_MAX_CACHE_BITS);
    size_t copy_slot_count = (size_t)1 << cache_bits;
    struct sci_depot_store *store;
    unsigned root_bits =
        SCI_MAX(cache_bits, DEPOT_ROOT_SHIFT + SCI_LEAST_LEVEL_BITS) - DEPOT_ROOT_SHIFT;
    size_t root_offset =
        sci_align_up(sizeof *store + chunk_limit * sizeof store->chunks[0], SCI_CACHE_LINE_BYTES);
    size_t slots_offset = root_offset + (sizeof(struct sci_depot_bucket) << root_bits);
    size_t cache_offset = slots_offset + copy_slot_count * sizeof *store->copy_slots;
    size_t own_bytes =
        sci_align_up(cache_offset + (sizeof *store->block_cache << cache_bits), SCI_PAGE_BYTES);
    store = map_for_depot(depot, max_bytes, own_bytes);
    if (!store)
        return NULL;

    store->has_vectors = sci_cpu_has_vectors();
    store->record_bytes =
        (uint32_t)(sizeof(struct sci_depot_record) + sci_align_up(depot->payload_bytes, 8));
    store->record_inverse = UINT32_MAX / (store->record_bytes / SCI_REF_UNIT_BYTES) + 1;
    /* Relaxed: it orders nothing. */
    store->serial = atomic_fetch_add_explicit(&sci_depot_store_count, 1, memory_order_relaxed) + 1;
    store->maker = &sci_depot_store_count;
    store->chunk_limit = (uint32_t)chunk_limit;
    store->block_cache_bits = cache_bits;
    store->max_bytes = max_bytes;
    store->own_bytes = own_bytes;
    store->copy_slot_mask = (uint32_t)copy_slot_count - 1;
    store->copy_slots = (sci_depot_copy_link *)((char *)store + slots_offset);
    store->block_cache = (sci_depot_link(*)[2])((char *)store + cache_offset);
    store->doubling_level_bits =
        SCI_MIN(log2_of_size(max_bytes / DEPOT_LEVEL_SHARE / sizeof(struct sci_depot_bucket)),
                DEPOT_DOUBLING_LEVEL_BITS);
    store->root_level_bits = root_bits;
    atomic_init(&store->levels[root_bits],
                (struct sci_depot_bucket *)((char *)store + root_offset));
    return store;
}

struct sci_depot_store *sci_depot_open(sc_depot *depot)
{
    struct sci_depot_store *fresh = map_store(depot), *none = NULL;
    /* Release: pairs with sci_depot_store_of, which also serves a loser. */
    if (fresh &&
        !atomic_compare_exchange_strong_explicit(SCI_ATOMIC(depot->store), &none, fresh,
                                                 memory_order_release, memory_order_relaxed))
        unmap_from_depot(depot, fresh, fresh->own_bytes);
    return sci_depot_store_of(depot);
}

static size_t next_chunk_bytes(sc_depot *depot, struct sci_depot_store *store, uint32_t number)
{
    size_t size = (size_t)DEPOT_FIRST_CHUNK_BYTES << SCI_MIN(number, 3);
    /* Half of what is left stays for the index, and for others if this thread stops. */
    size = SCI_MIN(size, (store->max_bytes - depot_mapped_bytes(depot)) / 2);
    size = SCI_MIN(size, DEPOT_LARGEST_CHUNK_BYTES);
    size_t least = store->record_bytes + store->record_bytes / 8 + DEPOT_FRONT_RESERVE_BYTES;
    return sci_align_up(SCI_MAX(size, least), SCI_PAGE_BYTES);
}

static struct sci_depot_chunk *map_chunk(sc_depot *depot, struct sci_depot_store *store,
                                         uint32_t number)
{
    struct sci_depot_chunk *chunk = NULL;
    size_t size = SIZE_MAX;
    /* Another thread may take its own share after the size is chosen. A smaller one may fit. */
    while (!chunk) {
        size_t failed_size = size;
        size = next_chunk_bytes(depot, store, number);
        if (size >= failed_size)
            return NULL;
        chunk = map_for_depot(depot, store->max_bytes, size);
    }
    atomic_init(&chunk->zero.note, SCI_NO_NOTE);
    chunk->size_bytes = (uint32_t)size;
    chunk->word_cache_bits = log2_of_size(size / 128);
    size_t front = offsetof(struct sci_depot_chunk, word_cache) +
                   (sizeof chunk->word_cache[0] << chunk->word_cache_bits);
    atomic_init(&chunk->used, (uint32_t)front / SCI_REF_UNIT_BYTES);
    return chunk;
}

bool sci_depot_add_chunk(sc_depot *depot, uint32_t number)
{
    struct sci_depot_store *store = sci_depot_store_of(depot);
    if (number == store->chunk_limit)
        return false;
    _Atomic(struct sci_depot_chunk *) *slot = &store->chunks[number];
    /* The first load is relaxed: it only spares a mapping. The exchange releases the chunk's
     * header, and pairs with the second load and with read.c. */
    if (!atomic_load_explicit(slot, memory_order_relaxed)) {
        struct sci_depot_chunk *fresh = map_chunk(depot, store, number), *none = NULL;
        if (fresh && !atomic_compare_exchange_strong_explicit(
                         slot, &none, fresh, memory_order_release, memory_order_relaxed))
            unmap_from_depot(depot, fresh, fresh->size_bytes);
    }
    struct sci_depot_chunk *chunk = atomic_load_explicit(slot, memory_order_acquire);
    if (!chunk)
        return false;
    /* Release: pairs with the load in count_chunks. It fails if another thread has done this.
     * The budget is relaxed: it orders nothing. */
    if (atomic_compare_exchange_strong_explicit(&store->chunk_count, &number, number + 1,
                                                memory_order_release, memory_order_relaxed))
        atomic_fetch_add_explicit(&store->copy_budget_bytes,
                                  (int32_t)chunk->size_bytes / DEPOT_COPY_SHARE,
                                  memory_order_relaxed);
    return true;
}

static size_t level_bytes(unsigned bits)
{
    return sci_align_up(sizeof(struct sci_depot_bucket) << bits, SCI_PAGE_BYTES);
}

struct sci_depot_bucket *sci_depot_add_level(sc_depot *depot, unsigned bits)
{
    if (bits > DEPOT_MAX_LEVEL_BITS)
        return NULL;
    struct sci_depot_store *store = sci_depot_store_of(depot);
    struct sci_depot_bucket *fresh = map_for_depot(depot, store->max_bytes, level_bytes(bits));
    struct sci_depot_bucket *none = NULL;
    /* Release: pairs with the load below, and with that in sci_depot_find_or_add. */
    if (fresh &&
        !atomic_compare_exchange_strong_explicit(&store->levels[bits], &none, fresh,
                                                 memory_order_release, memory_order_relaxed))
        unmap_from_depot(depot, fresh, level_bytes(bits));
    return atomic_load_explicit(&store->levels[bits], memory_order_acquire);
}

void sc_depot_destroy(sc_depot *depot)
{
    struct sci_depot_store *store = depot->store;
    if (store) {
        for (uint32_t i = 0; i < store->chunk_limit && store->chunks[i]; i++)
            sci_unmap(store->chunks[i], store->chunks[i]->size_bytes);
        for (unsigned bits = store->root_level_bits + 1; bits <= DEPOT_MAX_LEVEL_BITS; bits++)
            if (store->levels[bits])
                sci_unmap(store->levels[bits], level_bytes(bits));
        sci_unmap(store, store->own_bytes);
    }
    *depot = (sc_depot)SC_DEPOT(depot->max_bytes, depot->payload_bytes);
}
