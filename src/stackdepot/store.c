/* A depot's memory: its store, segments and chunks, all within max_bytes.
 * Any thread that needs one maps it, and tries to install it. The losers unmap theirs. */
#include "stackdepot/store.h"

#include "base/assert.h"
#include "base/memory.h"
#include "platform/os.h"

enum {
    DEPOT_DEFAULT_MAX_BYTES = 1 << 30,
    DEPOT_LARGEST_CHUNK_BYTES = SCI_CHUNK_UNIT_BYTES << SCI_CHUNK_OFFSET_BITS,
    /* As many as a record can name, and how often wider alignment may double that. */
    DEPOT_UNSHIFTED_CHUNKS = 1 << (SCI_RECORD_TAIL_BITS - SCI_CHUNK_OFFSET_BITS),
    DEPOT_LARGEST_TAIL_SHIFT = 2,
    DEPOT_MAX_SEGMENTS = 1 << (SCI_RECORD_NUMBER_BITS - SCI_SEGMENT_INDEX_BITS),
    /* A chunk or a segment usually takes no more than one part in this many of max_bytes. */
    DEPOT_CHUNK_SHARE = 16,
    /* More than the chunks below the usual size, which come near the bound. */
    DEPOT_SMALL_CHUNKS = 16,
    /* A chunk is made larger, if it can be, until this many of the piece that needs it would fit.
     */
    DEPOT_PIECES_PER_CHUNK = 8,
    /* The first chunk, and the table of known tails, are one part in this many of a usual chunk. */
    DEPOT_FIRST_SHARE = 4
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

static void set_up_chunk(struct sci_depot_chunk *chunk, size_t size_bytes)
{
    SCI_ASSERT(size_bytes <= DEPOT_LARGEST_CHUNK_BYTES);
    chunk->size_units = (uint32_t)(size_bytes / SCI_CHUNK_UNIT_BYTES);
    atomic_init(&chunk->used_units, 1);
}

static size_t depot_chunk_bytes(const struct sci_depot_chunk *chunk)
{
    return (size_t)chunk->size_units * SCI_CHUNK_UNIT_BYTES;
}

static size_t depot_segment_bytes(const struct sci_segment_layout *layout)
{
    return layout->first_payload_at + layout->payload_bytes;
}

static struct sci_segment_layout lay_out_segment(size_t record_count, size_t payload_bytes)
{
    size_t group_count = (record_count - 1) / SCI_GROUP_RECORDS + 1;
    size_t groups_at = sci_align_up(record_count * sizeof(sci_depot_record), SCI_CACHE_LINE_BYTES);
    size_t bits_at = groups_at + group_count * sizeof(struct sci_bucket_group);
    size_t payloads_at = bits_at + sci_align_up(record_count, 64) / 8;
    return (struct sci_segment_layout){
        (uint32_t)record_count, (uint32_t)groups_at, (uint32_t)bits_at,
        (uint32_t)(payloads_at + (record_count - 1) * payload_bytes), (uint32_t)payload_bytes};
}

/* Gives a segment as many records as fit in `room_bytes`, but at least one. */
static struct sci_segment_layout fit_segment(size_t payload_bytes, size_t room_bytes)
{
    size_t each_bytes = sizeof(sci_depot_record) + payload_bytes +
                        sizeof(struct sci_bucket_group) / SCI_GROUP_RECORDS;
    /* `each_bytes` is a little low, so this also keeps the records within the index's bits. */
    room_bytes = SCI_MIN(room_bytes, each_bytes * SCI_MOST_SEGMENT_RECORDS);
    size_t count = room_bytes / each_bytes + 1;
    struct sci_segment_layout layout;
    do
        layout = lay_out_segment(count, payload_bytes);
    while (--count > 0 && depot_segment_bytes(&layout) > room_bytes);
    SCI_ASSERT(layout.record_count <= SCI_MOST_SEGMENT_RECORDS);
    return layout;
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

/* Works out the sizes that follow from the settings. */
static struct sci_depot_store plan_depot_store(const sc_depot *depot)
{
    size_t max_bytes = depot->max_bytes ? depot->max_bytes : DEPOT_DEFAULT_MAX_BYTES;
    size_t chunk_bytes = DEPOT_LARGEST_CHUNK_BYTES;
    while (chunk_bytes > SCI_PAGE_BYTES && chunk_bytes > max_bytes / DEPOT_CHUNK_SHARE)
        chunk_bytes /= 2;
    size_t payload_bytes = sci_align_up(depot->payload_bytes, sizeof(uint64_t));
    struct sci_depot_store plan = {.layout = fit_segment(payload_bytes, chunk_bytes),
                                   .max_bytes = max_bytes,
                                   .usual_chunk_bytes = chunk_bytes};
    while (plan.tail_shift < DEPOT_LARGEST_TAIL_SHIFT &&
           max_bytes / chunk_bytes > (size_t)DEPOT_UNSHIFTED_CHUNKS << plan.tail_shift)
        plan.tail_shift++;
    plan.chunk_limit = (uint32_t)SCI_MIN(max_bytes / chunk_bytes + DEPOT_SMALL_CHUNKS,
                                         (size_t)DEPOT_UNSHIFTED_CHUNKS << plan.tail_shift);
    plan.segment_limit =
        (uint32_t)SCI_MIN(max_bytes / depot_segment_bytes(&plan.layout) + 1, DEPOT_MAX_SEGMENTS);
    size_t known_tail_count = chunk_bytes / DEPOT_FIRST_SHARE / sizeof *plan.known_tails;
    plan.known_tail_bits = (uint32_t)__builtin_ctz((unsigned)known_tail_count);
    return plan;
}

/* One mapping holds the store, its tables, its first segment and its first chunk. */
static struct sci_depot_store *map_depot_store(sc_depot *depot)
{
    static _Atomic uint64_t store_count;
    if (depot->payload_bytes > SC_DEPOT_MAX_PAYLOAD_BYTES)
        return NULL;
    struct sci_depot_store plan = plan_depot_store(depot);
    size_t chunks_at = sizeof plan + plan.segment_limit * sizeof *plan.segments;
    size_t known_tails_at = chunks_at + plan.chunk_limit * sizeof *plan.chunks;
    size_t segment_at = sci_align_up(
        known_tails_at + (sizeof *plan.known_tails << plan.known_tail_bits), SCI_CACHE_LINE_BYTES);
    size_t chunk_at = sci_align_up(segment_at + plan.layout.first_payload_at, SCI_CACHE_LINE_BYTES);
    size_t own_bytes = chunk_at + plan.usual_chunk_bytes / DEPOT_FIRST_SHARE;
    char *memory = map_for_depot(depot, plan.max_bytes, own_bytes, own_bytes, &plan.own_bytes);
    if (!memory)
        return NULL;

    struct sci_depot_store *store = sci_copy(memory, &plan, sizeof plan);
    store->secret = depot_secret();
    /* Relaxed: it orders nothing. */
    store->serial =
        store->secret + atomic_fetch_add_explicit(&store_count, 1, memory_order_relaxed);
    store->chunks = (void *)(memory + chunks_at);
    store->known_tails = (void *)(memory + known_tails_at);
    atomic_init(&store->segments[0], memory + segment_at);
    struct sci_depot_chunk *first = (void *)(memory + chunk_at);
    set_up_chunk(first, plan.own_bytes - chunk_at);
    atomic_init(&store->chunks[0], first);
    atomic_init(&store->next_number, sci_depot_number_after(store, SCI_DEPOT_ROOT));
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

/* Relaxed: it only spares making a mapping. */
static bool slot_seems_empty(void *_Atomic *slot)
{
    return !atomic_load_explicit(slot, memory_order_relaxed);
}

/* Puts `fresh`, which may be NULL, in an empty slot. Returns whether anyone has filled that. */
static bool install_depot_mapping(sc_depot *depot, void *_Atomic *slot, void *fresh,
                                  size_t size_bytes)
{
    /* The exchange releases the mapping, and pairs with the load and with the readers of ids. */
    if (fresh && !atomic_compare_exchange_strong_explicit(
                     slot, &(void *){NULL}, fresh, memory_order_release, memory_order_relaxed))
        unmap_from_depot(depot, fresh, size_bytes);
    return atomic_load_explicit(slot, memory_order_acquire);
}

/* ---- Segments ---- */

static bool add_depot_segment(sc_depot *depot, struct sci_depot_store *store, uint32_t number)
{
    if (number == store->segment_limit)
        return false;
    size_t size = depot_segment_bytes(&store->layout);
    void *fresh = slot_seems_empty(&store->segments[number])
                      ? map_for_depot(depot, store->max_bytes, size, size, &size)
                      : NULL;
    return install_depot_mapping(depot, &store->segments[number], fresh, size);
}

sc_stack_id sci_depot_take_record(sc_depot *depot)
{
    struct sci_depot_store *store = sci_depot_store_of(depot);
    /* Each change of the number releases, and each reading of it acquires. So whoever has a lower
     * one has seen its segment. */
    uint32_t number = atomic_load_explicit(&store->next_number, memory_order_acquire);
    do {
        bool is_first_of_segment = sci_index_in_segment(number) == 0;
        if (SCI_UNLIKELY(is_first_of_segment) &&
            !add_depot_segment(depot, store, number >> SCI_SEGMENT_INDEX_BITS))
            return 0;
    } while (!atomic_compare_exchange_weak_explicit(&store->next_number, &number,
                                                    sci_depot_number_after(store, number),
                                                    memory_order_acq_rel, memory_order_acquire));
    return number;
}

/* ---- Chunks ---- */

static struct sci_depot_chunk *map_depot_chunk(sc_depot *depot, struct sci_depot_store *store,
                                               size_t piece_bytes)
{
    size_t wanted = SCI_MAX(store->usual_chunk_bytes, DEPOT_PIECES_PER_CHUNK * piece_bytes);
    wanted = SCI_MIN(wanted, DEPOT_LARGEST_CHUNK_BYTES);
    /* No piece is aligned more widely than a cache line. */
    size_t least = SCI_CACHE_LINE_BYTES + piece_bytes, size;
    struct sci_depot_chunk *chunk = map_for_depot(depot, store->max_bytes, least, wanted, &size);
    if (chunk)
        set_up_chunk(chunk, size);
    return chunk;
}

/* Makes the chunk `number` exist. If this thread's is the one, it has room for `piece_bytes`. */
static bool add_depot_chunk(sc_depot *depot, struct sci_depot_store *store, uint32_t number,
                            size_t piece_bytes)
{
    if (number == store->chunk_limit)
        return false;
    struct sci_depot_chunk *fresh = slot_seems_empty(&store->chunks[number])
                                        ? map_depot_chunk(depot, store, piece_bytes)
                                        : NULL;
    if (!install_depot_mapping(depot, &store->chunks[number], fresh,
                               fresh ? depot_chunk_bytes(fresh) : 0))
        return false;
    /* Release: pairs with sci_depot_take_bytes. It fails if another thread has done this. */
    atomic_compare_exchange_strong_explicit(&store->newest_chunk, &(uint32_t){number - 1}, number,
                                            memory_order_release, memory_order_relaxed);
    return true;
}

sci_chunk_position sci_depot_take_bytes(sc_depot *depot, size_t size_bytes,
                                        uint32_t alignment_units)
{
    struct sci_depot_store *store = sci_depot_store_of(depot);
    uint32_t units = (uint32_t)((size_bytes - 1) / SCI_CHUNK_UNIT_BYTES + 1), number;
    do {
        /* Acquire: pairs with the last exchange in add_depot_chunk. */
        number = atomic_load_explicit(&store->newest_chunk, memory_order_acquire);
        struct sci_depot_chunk *chunk = sci_depot_bytes_at(store, number << SCI_CHUNK_OFFSET_BITS);
        /* Relaxed, here and below: the count hands out fresh memory, and publishes nothing. */
        uint32_t used = atomic_load_explicit(&chunk->used_units, memory_order_relaxed), start;
        while ((start = (uint32_t)sci_align_up(used, alignment_units)) + units <=
               chunk->size_units) {
            if (atomic_compare_exchange_weak_explicit(&chunk->used_units, &used, start + units,
                                                      memory_order_relaxed, memory_order_relaxed))
                return number << SCI_CHUNK_OFFSET_BITS | start;
        }
    } while (add_depot_chunk(depot, store, number + 1, size_bytes));
    return 0;
}

/* ---- The whole depot ---- */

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
            sci_unmap(store->chunks[i], depot_chunk_bytes(store->chunks[i]));
        for (uint32_t i = 1; i < store->segment_limit && store->segments[i]; i++)
            sci_unmap(store->segments[i], depot_segment_bytes(&store->layout));
        sci_unmap(store, store->own_bytes);
    }
    *depot = (sc_depot)SC_DEPOT(depot->max_bytes, depot->payload_bytes);
}
