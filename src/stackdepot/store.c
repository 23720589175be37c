/* A depot's memory: its store and its chunks, all within max_bytes.
 * Any thread that needs one maps it, and tries to install it. The losers unmap theirs. */
#include "stackdepot/store.h"

#include "base/assert.h"
#include "base/memory.h"
#include "platform/os.h"

enum {
    DEPOT_DEFAULT_MAX_BYTES = 1 << 30,
    DEPOT_LARGEST_CHUNK_BYTES = sizeof(sci_depot_word) << SCI_CHUNK_OFFSET_BITS,
    DEPOT_MAX_CHUNKS = SCI_WORD_LINK >> SCI_CHUNK_OFFSET_BITS,
    /* A chunk usually takes no more than one part in this many of max_bytes. */
    DEPOT_CHUNK_SHARE = 16,
    /* More than the chunks below the usual size, which come near the bound. */
    DEPOT_SMALL_CHUNKS = 16,
    /* A chunk is made larger, if it can be, until this many of the record that needs it would fit.
     */
    DEPOT_RECORDS_PER_CHUNK = 8,
    DEPOT_BYTES_PER_REGION = 128
};

/* Maps `wanted_bytes`, or as few as `least_bytes` near the bound: there it leaves half of the room
 * to others, in case this thread stops. It counts the bytes first, so that racing threads never
 * pass the bound. The count is always relaxed: it orders nothing. */
static void *map_for_depot(sc_depot *depot, size_t max_bytes, size_t least_bytes,
                           size_t wanted_bytes, size_t *size_bytes)
{
    _Atomic size_t *count = SCI_ATOMIC(depot->mapped_bytes);
    size_t mapped = atomic_load_explicit(count, memory_order_relaxed);
    do {
        size_t share = SCI_MIN(wanted_bytes, (max_bytes - mapped) / 2);
        *size_bytes = sci_align_up(SCI_MAX(least_bytes, share), SCI_PAGE_BYTES);
        if (*size_bytes > max_bytes - mapped)
            return NULL;
    } while (!atomic_compare_exchange_weak_explicit(count, &mapped, mapped + *size_bytes,
                                                    memory_order_relaxed, memory_order_relaxed));
    void *memory = sci_map(*size_bytes);
    if (!memory)
        atomic_fetch_sub_explicit(count, *size_bytes, memory_order_relaxed);
    return memory;
}

static void unmap_from_depot(sc_depot *depot, void *memory, size_t size_bytes)
{
    sci_unmap(memory, size_bytes);
    atomic_fetch_sub_explicit(SCI_ATOMIC(depot->mapped_bytes), size_bytes, memory_order_relaxed);
}

static size_t chunk_header_bytes(const struct sci_depot_store *store, size_t chunk_bytes)
{
    return offsetof(struct sci_depot_chunk, buckets) +
           store->bucket_count * sizeof(struct sci_depot_bucket) + chunk_bytes / 32;
}

static void set_up_chunk(const struct sci_depot_store *store, struct sci_depot_chunk *chunk,
                         size_t size_bytes)
{
    SCI_ASSERT(size_bytes <= DEPOT_LARGEST_CHUNK_BYTES);
    chunk->size_words = (uint32_t)(size_bytes / sizeof(sci_depot_word));
    atomic_init(&chunk->used_words,
                (uint32_t)(chunk_header_bytes(store, size_bytes) / sizeof(sci_depot_word)));
}

/* Returns a number that the program's input cannot predict. It stays the same, so that equal puts
 * fill equal depots alike, but each copy of the library in a process has its own. */
static uint64_t depot_secret(void)
{
    static _Atomic uint64_t secret;
    /* Relaxed throughout: it publishes nothing else. */
    if (!atomic_load_explicit(&secret, memory_order_relaxed)) {
        uint64_t fresh = (uintptr_t)&secret * SCI_GOLDEN_RATIO ^ sci_os_monotonic_ns();
        fresh = (fresh ^ fresh >> 32) * SCI_GOLDEN_RATIO | 1;
        atomic_compare_exchange_strong_explicit(&secret, &(uint64_t){0}, fresh,
                                                memory_order_relaxed, memory_order_relaxed);
    }
    return atomic_load_explicit(&secret, memory_order_relaxed);
}

/* One mapping holds the store, its tables of chunks and of regions, and its first chunk. */
static struct sci_depot_store *map_depot_store(sc_depot *depot)
{
    static _Atomic uint64_t store_count;
    if (depot->payload_bytes > SC_DEPOT_MAX_PAYLOAD_BYTES)
        return NULL;
    size_t max_bytes = depot->max_bytes ? depot->max_bytes : DEPOT_DEFAULT_MAX_BYTES;
    size_t chunk_bytes = DEPOT_LARGEST_CHUNK_BYTES;
    while (chunk_bytes > SCI_PAGE_BYTES && chunk_bytes > max_bytes / DEPOT_CHUNK_SHARE)
        chunk_bytes /= 2;
    size_t chunk_limit = SCI_MIN(max_bytes / chunk_bytes + DEPOT_SMALL_CHUNKS, DEPOT_MAX_CHUNKS);
    size_t region_limit = SCI_MIN(max_bytes / DEPOT_BYTES_PER_REGION, SCI_WORD_KIND_COUNT);

    struct sci_depot_store *store;
    size_t table_bytes = sci_align_up(sizeof *store + chunk_limit * sizeof *store->chunks +
                                          region_limit * sizeof *store->regions,
                                      SCI_PAGE_BYTES);
    size_t own_bytes = table_bytes + chunk_bytes;
    store = map_for_depot(depot, max_bytes, own_bytes, own_bytes, &own_bytes);
    if (!store)
        return NULL;
    store->secret = depot_secret();
    /* Relaxed: it orders nothing. */
    store->serial =
        store->secret + atomic_fetch_add_explicit(&store_count, 1, memory_order_relaxed);
    store->bucket_count = (uint32_t)(chunk_bytes / sizeof(sci_depot_word) / SCI_WORDS_PER_BUCKET);
    store->payload_words =
        (uint32_t)(sci_align_up(depot->payload_bytes, sizeof(uint64_t)) / sizeof(sci_depot_word));
    store->region_limit = (uint32_t)region_limit;
    store->chunk_limit = (uint32_t)chunk_limit;
    store->max_bytes = max_bytes;
    store->own_bytes = own_bytes;
    store->usual_chunk_bytes = chunk_bytes;
    store->regions = (_Atomic uintptr_t *)&store->chunks[chunk_limit];

    struct sci_depot_chunk *first = (struct sci_depot_chunk *)((char *)store + table_bytes);
    set_up_chunk(store, first, chunk_bytes);
    atomic_init(&store->chunks[0], first);
    return store;
}

struct sci_depot_store *sci_depot_open(sc_depot *depot)
{
    struct sci_depot_store *fresh = sci_depot_store_of(depot) ? NULL : map_depot_store(depot);
    struct sci_depot_store *none = NULL;
    /* Release: pairs with sci_depot_store_of, which also serves a loser. */
    if (fresh &&
        !atomic_compare_exchange_strong_explicit(SCI_ATOMIC(depot->store), &none, fresh,
                                                 memory_order_release, memory_order_relaxed))
        unmap_from_depot(depot, fresh, fresh->own_bytes);
    return sci_depot_store_of(depot);
}

static struct sci_depot_chunk *map_depot_chunk(sc_depot *depot, struct sci_depot_store *store,
                                               size_t record_bytes)
{
    size_t wanted = SCI_MAX(store->usual_chunk_bytes, DEPOT_RECORDS_PER_CHUNK * record_bytes);
    wanted = SCI_MIN(wanted, DEPOT_LARGEST_CHUNK_BYTES);
    size_t least = chunk_header_bytes(store, wanted) + record_bytes, size;
    struct sci_depot_chunk *chunk = map_for_depot(depot, store->max_bytes, least, wanted, &size);
    if (chunk)
        set_up_chunk(store, chunk, size);
    return chunk;
}

/* Makes the chunk `number` exist. If this thread's is the one, it has room for `record_bytes`. */
static bool add_depot_chunk(sc_depot *depot, struct sci_depot_store *store, uint32_t number,
                            size_t record_bytes)
{
    if (number == store->chunk_limit)
        return false;
    _Atomic(struct sci_depot_chunk *) *slot = &store->chunks[number];
    /* The first load is relaxed: it only spares a mapping. The exchange releases the chunk's
     * header, and pairs with the second load and with the readers of ids. */
    if (!atomic_load_explicit(slot, memory_order_relaxed)) {
        struct sci_depot_chunk *fresh = map_depot_chunk(depot, store, record_bytes), *none = NULL;
        if (fresh && !atomic_compare_exchange_strong_explicit(
                         slot, &none, fresh, memory_order_release, memory_order_relaxed))
            unmap_from_depot(depot, fresh, fresh->size_words * sizeof(sci_depot_word));
    }
    if (!atomic_load_explicit(slot, memory_order_acquire))
        return false;
    /* Release: pairs with sci_depot_take_words. It fails if another thread has done this. */
    atomic_compare_exchange_strong_explicit(&store->newest_chunk, &(uint32_t){number - 1}, number,
                                            memory_order_release, memory_order_relaxed);
    return true;
}

sci_depot_position sci_depot_take_words(sc_depot *depot, uint32_t count, uint32_t end_alignment)
{
    struct sci_depot_store *store = sci_depot_store_of(depot);
    uint32_t number;
    do {
        /* Acquire: pairs with the last exchange in add_depot_chunk. */
        number = atomic_load_explicit(&store->newest_chunk, memory_order_acquire);
        sci_depot_position start = number << SCI_CHUNK_OFFSET_BITS;
        struct sci_depot_chunk *chunk = sci_depot_chunk_of(store, start);
        /* Relaxed, here and below: the count hands out fresh memory, and publishes nothing. */
        uint32_t used = atomic_load_explicit(&chunk->used_words, memory_order_relaxed), end;
        while ((end = (uint32_t)sci_align_up(used + count, end_alignment)) <= chunk->size_words) {
            if (atomic_compare_exchange_weak_explicit(&chunk->used_words, &used, end,
                                                      memory_order_relaxed, memory_order_relaxed))
                return start + end - count;
        }
    } while (add_depot_chunk(depot, store, number + 1, count * sizeof(sci_depot_word)));
    return 0;
}

sc_depot_stats sc_depot_get_stats(sc_depot *depot)
{
    struct sci_depot_store *store = sci_depot_store_of(depot);
    /* Relaxed: counts that order nothing. */
    return (sc_depot_stats){
        store ? atomic_load_explicit(&store->stack_count, memory_order_relaxed) : 0,
        atomic_load_explicit(SCI_ATOMIC(depot->refused_count), memory_order_relaxed),
        atomic_load_explicit(SCI_ATOMIC(depot->mapped_bytes), memory_order_relaxed),
    };
}

void sc_depot_destroy(sc_depot *depot)
{
    struct sci_depot_store *store = depot->store;
    if (store) {
        for (uint32_t i = 1; i < store->chunk_limit && store->chunks[i]; i++)
            sci_unmap(store->chunks[i], store->chunks[i]->size_words * sizeof(sci_depot_word));
        sci_unmap(store, store->own_bytes);
    }
    *depot = (sc_depot)SC_DEPOT(depot->max_bytes, depot->payload_bytes);
}
