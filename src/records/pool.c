/* Gives out records to any thread, and takes them back one by one, with no lock. The arena in
 * base/memory.h does neither.
 *
 * The pool carves records in order, in units of 16 bytes, from chunks that double in size up to a
 * limit. A record's name is its chunk's number above its first unit, so that a free list's head and
 * a count of its changes fit one atomic word. Headers lie outside the user's bytes and stay mapped,
 * so a thread that loses a race reads nothing that it must not.
 *
 * Those lists cost an atomic exchange each way. So in a pool that can spare the room, a thread also
 * keeps a few small free records in a cache of its own. */
#include "records/pool.h"

#include "base/bytes.h"
#include "base/memory.h"
#include "process/thread.h"

enum {
    POOL_UNIT_BYTES = 16,
    POOL_DEFAULT_MAX_BYTES = 1 << 30,
    POOL_MAX_UNITS = 1 << 30,
    /* A chunk has from 2^12 to 2^23 units. */
    POOL_FIRST_CHUNK_BITS = 12,
    POOL_OFFSET_BITS = 23,
    POOL_OFFSET_MASK = (1 << POOL_OFFSET_BITS) - 1,
    POOL_DOUBLINGS = POOL_OFFSET_BITS - POOL_FIRST_CHUNK_BITS,
    POOL_CHUNK_COUNT = POOL_DOUBLINGS + (POOL_MAX_UNITS >> POOL_OFFSET_BITS),
    /* Sizes of up to this many units have a class each. Larger ones round up to a power of two. */
    POOL_EXACT_CLASSES = 16,
    POOL_CLASS_COUNT = 32,
    /* Threads free to different lists, so that they seldom share a cache line. */
    POOL_LANE_COUNT = 8,
    /* No other thread can have a cached record. All the caches hold at most 2.2 MB. */
    POOL_CACHE_BITS = 6,
    POOL_CACHE_DEPTH = 16,
    POOL_LEAST_BYTES_FOR_CACHES = 256 << 20
};

/* In a header's link, with the class: the record is not free. */
#define POOL_IN_USE (UINT32_C(1) << 31)

/* Takes the last bytes of the unit before the record. No record is named 0. */
struct pool_header {
    _Atomic uint32_t link;
    uint32_t name;
};

/* Only its owner, and the owner's signal handlers, touch it. It passes on with the thread's state.
 */
struct pool_cache {
    const struct sci_thread *owner;
    bool is_busy; /* A handler that finds it so uses the shared lists. */
    uint8_t counts[POOL_EXACT_CLASSES];
    struct pool_header *records[POOL_EXACT_CLASSES][POOL_CACHE_DEPTH];
};

struct pool_state {
    /* The first free record in the low half. The count in the high half defeats ABA. */
    _Atomic uint64_t free_lists[POOL_LANE_COUNT][POOL_CLASS_COUNT];
    /* By a hash of the owner. A thread whose place is taken goes without. */
    _Atomic(struct pool_cache *) caches[1 << POOL_CACHE_BITS];
    void *_Atomic chunks[POOL_CHUNK_COUNT];
    /* The name of the first unit that is not carved. It shares a cache line only with late chunks.
     */
    _Atomic uint32_t uncarved;
};

_Static_assert(sizeof(struct pool_state) <= SCI_PAGE_BYTES, "pool_limit_units allows one page");

static unsigned pool_log2(uint32_t value)
{
    return 31 - (unsigned)__builtin_clz(value);
}

static unsigned pool_class_for(size_t size_bytes)
{
    uint32_t more_units = (uint32_t)(size_bytes + sizeof(struct pool_header) - 1) / POOL_UNIT_BYTES;
    if (more_units < POOL_EXACT_CLASSES)
        return more_units;
    return POOL_EXACT_CLASSES + pool_log2(more_units / POOL_EXACT_CLASSES);
}

static uint32_t pool_class_units(unsigned size_class)
{
    if (size_class < POOL_EXACT_CLASSES)
        return size_class + 1;
    return 2U * POOL_EXACT_CLASSES << (size_class - POOL_EXACT_CLASSES);
}

/* Returns the number of units in the chunks before this one. */
static uint32_t pool_chunk_start(unsigned chunk)
{
    unsigned doublings = SCI_MIN(chunk, POOL_DOUBLINGS);
    return (((UINT32_C(1) << doublings) - 1) << POOL_FIRST_CHUNK_BITS) +
           ((chunk - doublings) << POOL_OFFSET_BITS);
}

/* The units that fit in max_bytes, in whole pages, beside the page of state. */
static uint32_t pool_limit_units(const sc_pool *pool)
{
    enum { UNITS_PER_PAGE = SCI_PAGE_BYTES / POOL_UNIT_BYTES };
    size_t pages = (pool->max_bytes ? pool->max_bytes : POOL_DEFAULT_MAX_BYTES) / SCI_PAGE_BYTES;
    return pages ? (uint32_t)SCI_MIN(pages - 1, POOL_MAX_UNITS / UNITS_PER_PAGE) * UNITS_PER_PAGE
                 : 0;
}

static size_t pool_chunk_bytes(const sc_pool *pool, unsigned chunk)
{
    uint32_t end = SCI_MIN(pool_chunk_start(chunk + 1), pool_limit_units(pool));
    return (size_t)(end - pool_chunk_start(chunk)) * POOL_UNIT_BYTES;
}

/* The result is no valid address if the pool never carved that record. */
static struct pool_header *pool_header_at(struct pool_state *state, uint32_t name)
{
    /* Relaxed: whoever passed on the name had seen its chunk. */
    uintptr_t memory = (uintptr_t)atomic_load_explicit(&state->chunks[name >> POOL_OFFSET_BITS],
                                                       memory_order_relaxed);
    uintptr_t record = memory + (size_t)(name & POOL_OFFSET_MASK) * POOL_UNIT_BYTES;
    return (struct pool_header *)(record - sizeof(struct pool_header));
}

static unsigned pool_own_lane(void)
{
    struct sci_thread *self = sci_thread_self();
    /* Relaxed: only this thread changes its serial. */
    return self ? (unsigned)atomic_load_explicit(&self->serial, memory_order_relaxed) %
                      POOL_LANE_COUNT
                : 0;
}

static uint64_t pool_next_head(uint64_t head, uint32_t first)
{
    return ((head >> 32) + 1) << 32 | first;
}

static struct pool_header *pool_pop(struct pool_state *state, _Atomic uint64_t *list)
{
    /* Acquire, here and below: pairs with the release in pool_put_shared. */
    uint64_t head = atomic_load_explicit(list, memory_order_acquire);
    while ((uint32_t)head) {
        struct pool_header *header = pool_header_at(state, (uint32_t)head);
        /* Relaxed: if the link is stale, the exchange fails. */
        uint32_t next = atomic_load_explicit(&header->link, memory_order_relaxed);
        if (atomic_compare_exchange_weak_explicit(list, &head, pool_next_head(head, next),
                                                  memory_order_acquire, memory_order_acquire))
            return header;
    }
    return NULL;
}

static struct pool_header *pool_carve(sc_pool *pool, struct pool_state *state, uint32_t units,
                                      sc_status *failure)
{
    /* Relaxed, here and below: it hands out fresh memory, and publishes nothing. */
    uint32_t uncarved = atomic_load_explicit(&state->uncarved, memory_order_relaxed), name;
    do {
        /* A record lies in one chunk, whose first unit only holds a header. */
        unsigned chunk = uncarved >> POOL_OFFSET_BITS;
        uint32_t offset = SCI_MAX(uncarved & POOL_OFFSET_MASK, 1);
        for (; pool_chunk_start(chunk) + offset + units > pool_chunk_start(chunk + 1); offset = 1)
            chunk++;
        *failure = SC_LIMIT_REACHED;
        if (pool_chunk_start(chunk) + offset + units > pool_limit_units(pool))
            return NULL;
        *failure = SC_NO_MEMORY;
        if (!sci_map_once(&state->chunks[chunk], pool_chunk_bytes(pool, chunk)))
            return NULL;
        name = chunk << POOL_OFFSET_BITS | offset;
    } while (!atomic_compare_exchange_weak_explicit(&state->uncarved, &uncarved, name + units,
                                                    memory_order_relaxed, memory_order_relaxed));
    struct pool_header *header = pool_header_at(state, name);
    header->name = name;
    return header;
}

size_t sci_pool_round_up(size_t size_bytes)
{
    uint32_t last_byte = (uint32_t)(size_bytes + sizeof(struct pool_header) - 1);
    return ((size_t)2 << pool_log2(last_byte)) - sizeof(struct pool_header);
}

static struct pool_state *open_pool(sc_pool *pool, sc_status *failure)
{
    /* Acquire: pairs with the exchange in sci_map_once. */
    struct pool_state *state = atomic_load_explicit(SCI_ATOMIC(pool->state), memory_order_acquire);
    if (SCI_LIKELY(state))
        return state;
    *failure = pool_limit_units(pool) ? SC_NO_MEMORY : SC_LIMIT_REACHED;
    return pool_limit_units(pool) ? sci_map_once(SCI_ATOMIC(pool->state), sizeof *state) : NULL;
}

/* Returns a zeroed record from the shared lists or else from fresh memory. */
static SCI_NOINLINE struct pool_header *pool_take_shared(sc_pool *pool, size_t size_bytes,
                                                         sc_status *failure)
{
    *failure = SC_LIMIT_REACHED;
    struct pool_state *state =
        size_bytes <= SC_POOL_MAX_RECORD_BYTES ? open_pool(pool, failure) : NULL;
    if (!state)
        return NULL;
    unsigned size_class = pool_class_for(size_bytes), lane = pool_own_lane();
    struct pool_header *header = NULL;
    for (unsigned i = 0; i < POOL_LANE_COUNT && !header; i++)
        header = pool_pop(state, &state->free_lists[(lane + i) % POOL_LANE_COUNT][size_class]);
    if (!header)
        return pool_carve(pool, state, pool_class_units(size_class), failure);
    sci_race_acquire(header);
    sci_fill(header + 1, 0, size_bytes);
    return header;
}

static void pool_put_shared(struct pool_state *state, struct pool_header *header,
                            unsigned size_class)
{
    sci_race_release(header);
    _Atomic uint64_t *list = &state->free_lists[pool_own_lane()][size_class];
    uint64_t head = atomic_load_explicit(list, memory_order_relaxed);
    /* Release: pairs with pool_pop, which reads the link and reuses the bytes. */
    do
        atomic_store_explicit(&header->link, (uint32_t)head, memory_order_relaxed);
    while (!atomic_compare_exchange_weak_explicit(list, &head, pool_next_head(head, header->name),
                                                  memory_order_release, memory_order_relaxed));
}

/* ---- The threads' caches ---- */

static _Atomic(struct pool_cache *) *pool_cache_place(struct pool_state *state,
                                                      const struct sci_thread *self)
{
    return &state->caches[sci_hash_index((uintptr_t)self / SCI_PAGE_BYTES, POOL_CACHE_BITS)];
}

/* Returns the calling thread's cache, marked as busy, or NULL. */
SCI_INLINE struct pool_cache *enter_pool_cache(struct pool_state *state)
{
    const struct sci_thread *self = sci_thread_self();
    /* Acquire: pairs with the exchange in offer_pool_cache. */
    struct pool_cache *cache =
        atomic_load_explicit(pool_cache_place(state, self), memory_order_acquire);
    if (SCI_UNLIKELY(!cache || cache->owner != self))
        return NULL;
    return sci_try_mark_busy(&cache->is_busy) ? cache : NULL;
}

/* Gives the calling thread a cache if it may have one. A race detector could not follow a cache to
 * its next owner. The loser of a race wastes one cache, once. */
static SCI_NOINLINE void offer_pool_cache(sc_pool *pool, struct pool_state *state)
{
    const struct sci_thread *self = sci_thread_self();
    _Atomic(struct pool_cache *) *place = pool_cache_place(state, self);
    /* Relaxed: only a hint that the exchange may succeed. */
    if (atomic_load_explicit(place, memory_order_relaxed) || !self ||
        sci_race_detector_is_present() ||
        pool_limit_units(pool) < POOL_LEAST_BYTES_FOR_CACHES / POOL_UNIT_BYTES)
        return;
    struct pool_header *header = pool_carve(
        pool, state, pool_class_units(pool_class_for(sizeof(struct pool_cache))), &(sc_status){0});
    if (!header)
        return;
    struct pool_cache *cache = (struct pool_cache *)(header + 1);
    cache->owner = self;
    /* Release: pairs with the load in enter_pool_cache. */
    atomic_compare_exchange_strong_explicit(place, &(struct pool_cache *){NULL}, cache,
                                            memory_order_release, memory_order_relaxed);
}

/* Returns a zeroed record, or NULL. */
SCI_INLINE struct pool_header *pool_take_cached(sc_pool *pool, size_t size_bytes)
{
    /* Acquire: pairs with the exchange in sci_map_once. */
    struct pool_state *state = atomic_load_explicit(SCI_ATOMIC(pool->state), memory_order_acquire);
    bool is_small = size_bytes <= POOL_EXACT_CLASSES * POOL_UNIT_BYTES - sizeof(struct pool_header);
    struct pool_cache *cache = state && is_small ? enter_pool_cache(state) : NULL;
    if (!cache)
        return NULL;
    unsigned size_class = pool_class_for(size_bytes);
    struct pool_header *header =
        cache->counts[size_class] ? cache->records[size_class][--cache->counts[size_class]] : NULL;
    sci_unmark_busy(&cache->is_busy);
    if (header)
        sci_fill(header + 1, 0, size_bytes);
    return header;
}

SCI_INLINE bool pool_put_cached(struct pool_state *state, struct pool_header *header,
                                unsigned size_class)
{
    struct pool_cache *cache = size_class < POOL_EXACT_CLASSES ? enter_pool_cache(state) : NULL;
    if (!cache)
        return false;
    bool has_room = cache->counts[size_class] < POOL_CACHE_DEPTH;
    if (has_room)
        cache->records[size_class][cache->counts[size_class]++] = header;
    sci_unmark_busy(&cache->is_busy);
    return has_room;
}

/* ---- The calls ---- */

SCI_INLINE void *allocate_from_pool(sc_pool *pool, size_t size_bytes, sc_status *failure)
{
    struct pool_header *header = pool_take_cached(pool, size_bytes);
    if (!header && !(header = pool_take_shared(pool, size_bytes, failure)))
        return NULL;
    /* Relaxed: the caller passes the record on, with its own ordering. */
    atomic_store_explicit(&header->link, POOL_IN_USE | pool_class_for(size_bytes),
                          memory_order_relaxed);
    return header + 1;
}

void *sci_pool_allocate(sc_pool *pool, size_t size_bytes, sc_status *failure)
{
    return allocate_from_pool(pool, size_bytes, failure);
}

void *sc_pool_allocate(sc_pool *pool, size_t size_bytes)
{
    sc_status failure;
    return allocate_from_pool(pool, size_bytes, &failure);
}

sc_status sc_pool_free(sc_pool *pool, void *record)
{
    if (!record)
        return SC_OK;
    struct pool_header *header = (struct pool_header *)record - 1;
    /* Relaxed, for all three loads: the record's owner has seen its allocation. */
    struct pool_state *state = atomic_load_explicit(SCI_ATOMIC(pool->state), memory_order_relaxed);
    uint32_t size_class = atomic_load_explicit(&header->link, memory_order_relaxed) ^ POOL_IN_USE;
    if (!state || size_class >= POOL_CLASS_COUNT ||
        header->name >> POOL_OFFSET_BITS >= POOL_CHUNK_COUNT ||
        pool_header_at(state, header->name) != header)
        return SC_INVALID_ARGUMENT;

    /* Relaxed: it only marks the record as free. */
    atomic_store_explicit(&header->link, 0, memory_order_relaxed);
    if (!pool_put_cached(state, header, size_class)) {
        pool_put_shared(state, header, size_class);
        offer_pool_cache(pool, state);
    }
    return SC_OK;
}

void sc_pool_destroy(sc_pool *pool)
{
    struct pool_state *state = pool->state;
    for (unsigned chunk = 0; state && chunk < POOL_CHUNK_COUNT; chunk++)
        if (state->chunks[chunk])
            sci_unmap(state->chunks[chunk], pool_chunk_bytes(pool, chunk));
    sci_unmap(state, sizeof *state);
    pool->state = NULL;
}
