/* The pool is one range of 16-byte units, carved in order and mapped in chunks that double in size.
 * A record is named by its first unit, so that a free list's head and a count of its changes fit
 * one atomic word. Headers lie outside the user's bytes and stay mapped, so a thread that loses a
 * race reads nothing that it must not. */
#include "records/pool.h"

#include "base/bytes.h"
#include "base/memory.h"
#include "process/thread.h"

enum {
    POOL_UNIT_BYTES = 16,
    POOL_FIRST_CHUNK_UNITS = 4096,
    POOL_MAX_UNITS = 1 << 30,
    POOL_CHUNK_COUNT = 19,
    /* Sizes of up to this many units have a class each. Larger ones round up to a power of two. */
    POOL_EXACT_CLASSES = 16,
    POOL_CLASS_COUNT = 32,
    /* Threads free to different lists, so that they seldom share a cache line. */
    POOL_LANE_COUNT = 8,
    /* In a header's link, with the class: the record is not free. */
    POOL_IN_USE = POOL_MAX_UNITS
};

/* Takes the last bytes of the unit before the record. No record is named 0. */
struct pool_header {
    _Atomic uint32_t link;
    uint32_t unit;
};

struct pool_state {
    /* The first free record in the low half. The count in the high half defeats ABA. */
    _Atomic uint64_t free_lists[POOL_LANE_COUNT][POOL_CLASS_COUNT];
    void *_Atomic chunks[POOL_CHUNK_COUNT];
    _Atomic uint32_t carved_units; /* Shares a cache line only with the chunks past 4 GiB. */
};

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

static unsigned pool_chunk_of(uint32_t unit)
{
    return pool_log2(unit / POOL_FIRST_CHUNK_UNITS + 1);
}

static uint32_t pool_chunk_start(unsigned chunk)
{
    return ((UINT32_C(1) << chunk) - 1) * POOL_FIRST_CHUNK_UNITS;
}

/* The units that fit in max_bytes, in whole pages, beside the page of state. */
static uint32_t pool_limit_units(const sc_pool *pool)
{
    enum { UNITS_PER_PAGE = SCI_PAGE_BYTES / POOL_UNIT_BYTES };
    size_t pages = (pool->max_bytes ? pool->max_bytes : (size_t)1 << 30) / SCI_PAGE_BYTES;
    return pages ? (uint32_t)SCI_MIN(pages - 1, POOL_MAX_UNITS / UNITS_PER_PAGE) * UNITS_PER_PAGE
                 : 0;
}

static size_t pool_chunk_bytes(const sc_pool *pool, unsigned chunk)
{
    uint32_t end = SCI_MIN(pool_chunk_start(chunk + 1), pool_limit_units(pool));
    return (size_t)(end - pool_chunk_start(chunk)) * POOL_UNIT_BYTES;
}

/* The result is no valid address if the pool never carved `unit`. */
static struct pool_header *pool_header_at(struct pool_state *state, uint32_t unit)
{
    unsigned chunk = pool_chunk_of(unit);
    /* Relaxed: whoever passed on `unit` had seen its chunk. */
    uintptr_t memory = (uintptr_t)atomic_load_explicit(&state->chunks[chunk], memory_order_relaxed);
    uintptr_t record = memory + (size_t)(unit - pool_chunk_start(chunk)) * POOL_UNIT_BYTES;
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

static uint64_t pool_next_head(uint64_t head, uint32_t first_unit)
{
    return ((head >> 32) + 1) << 32 | first_unit;
}

static struct pool_header *pool_pop(struct pool_state *state, _Atomic uint64_t *list)
{
    /* Acquire, here and below: pairs with the release in sc_pool_free. */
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

static SCI_NOINLINE struct pool_header *pool_carve(sc_pool *pool, struct pool_state *state,
                                                   uint32_t units, sc_status *failure)
{
    /* Relaxed, here and below: the count hands out fresh memory, and publishes nothing. */
    uint32_t carved = atomic_load_explicit(&state->carved_units, memory_order_relaxed);
    uint32_t first;
    do {
        /* A record lies in one chunk, whose first unit only holds a header. */
        unsigned chunk = pool_chunk_of(carved);
        while ((first = SCI_MAX(carved, pool_chunk_start(chunk) + 1)) + units >
               pool_chunk_start(chunk + 1))
            chunk++;
        if (first + units > pool_limit_units(pool)) {
            *failure = SC_LIMIT_REACHED;
            return NULL;
        }
        if (!sci_map_once(&state->chunks[chunk], pool_chunk_bytes(pool, chunk)))
            return NULL;
    } while (!atomic_compare_exchange_weak_explicit(&state->carved_units, &carved, first + units,
                                                    memory_order_relaxed, memory_order_relaxed));
    struct pool_header *header = pool_header_at(state, first);
    header->unit = first;
    return header;
}

size_t sci_pool_round_up(size_t size_bytes)
{
    uint32_t last_byte = (uint32_t)(size_bytes + sizeof(struct pool_header) - 1);
    return ((size_t)2 << pool_log2(last_byte)) - sizeof(struct pool_header);
}

void *sci_pool_allocate(sc_pool *pool, size_t size_bytes, sc_status *failure)
{
    *failure = SC_LIMIT_REACHED;
    if (size_bytes > SC_POOL_MAX_RECORD_BYTES || !pool_limit_units(pool))
        return NULL;
    *failure = SC_NO_MEMORY;
    struct pool_state *state = sci_map_once(SCI_ATOMIC(pool->state), sizeof *state);
    if (!state)
        return NULL;
    unsigned size_class = pool_class_for(size_bytes), lane = pool_own_lane();
    struct pool_header *header = NULL;
    for (unsigned i = 0; i < POOL_LANE_COUNT && !header; i++)
        header = pool_pop(state, &state->free_lists[(lane + i) % POOL_LANE_COUNT][size_class]);
    if (header) {
        sci_race_acquire(header);
        sci_fill(header + 1, 0, size_bytes);
    } else if (!(header = pool_carve(pool, state, pool_class_units(size_class), failure))) {
        return NULL;
    }
    /* Relaxed: the caller passes the record on, with its own ordering. */
    atomic_store_explicit(&header->link, POOL_IN_USE | size_class, memory_order_relaxed);
    return header + 1;
}

void *sc_pool_allocate(sc_pool *pool, size_t size_bytes)
{
    sc_status failure;
    return sci_pool_allocate(pool, size_bytes, &failure);
}

sc_status sc_pool_free(sc_pool *pool, void *record)
{
    if (!record)
        return SC_OK;
    struct pool_header *header = (struct pool_header *)record - 1;
    /* Relaxed, for all three loads: the record's owner has seen its allocation. */
    struct pool_state *state = atomic_load_explicit(SCI_ATOMIC(pool->state), memory_order_relaxed);
    uint32_t size_class = atomic_load_explicit(&header->link, memory_order_relaxed) ^ POOL_IN_USE;
    if (!state || size_class >= POOL_CLASS_COUNT || header->unit >= POOL_MAX_UNITS ||
        pool_header_at(state, header->unit) != header)
        return SC_INVALID_ARGUMENT;

    sci_race_release(header);
    _Atomic uint64_t *list = &state->free_lists[pool_own_lane()][size_class];
    uint64_t head = atomic_load_explicit(list, memory_order_relaxed);
    /* Release: pairs with pool_pop, which reads the link and reuses the bytes. */
    do
        atomic_store_explicit(&header->link, (uint32_t)head, memory_order_relaxed);
    while (!atomic_compare_exchange_weak_explicit(list, &head, pool_next_head(head, header->unit),
                                                  memory_order_release, memory_order_relaxed));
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
