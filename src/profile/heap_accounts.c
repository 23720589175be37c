/* Keeps a heap profile's counters, with an exact peak, and without a shared lock for each block.
 *
 * Copying every site at each new peak would take quadratic time. So a site remembers the peak that
 * stood when it last changed. If there has been a higher one since, the site held at that peak just
 * what it holds now, and it notes that before it changes again.
 *
 * The order of changes matters only at a new peak. Below it, each thread adds them up by site in
 * the log of a lane, and applies a full log under the shared lock, where the sites' cache misses
 * overlap. An open lane is granted some of the room below the peak, and logs only what fits. So:
 *
 *     live bytes applied + the open lanes' grants <= peak
 *
 * A block that fits nowhere closes every lane. That brings the counters up to date, and only then
 * can the peak rise. While it keeps rising, the lanes stay closed and changes apply one by one. */
#include "profile/heap_accounts.h"

#include "base/bytes.h"
#include "base/hash_table.h"
#include "base/memory.h"
#include "process/lock.h"

/* ---- Sites ---- */

struct heap_site {
    uint64_t counters[SC_HEAP_COUNTER_COUNT];
    uint64_t known_peak; /* The total that its SC_HEAP_PEAK_BYTES is a part of. */
};

/* A site's payload. An interpreter has a million sites, and nearly all allocate less than 4 KB. So
 * the counters share one word until they outgrow it, and then the site moves to the pool. */
struct packed_site {
    uint64_t counters; /* Or SITE_IS_WIDE. */
    union {
        uint64_t known_peak;
        struct heap_site *wide;
    };
};

#define SITE_IS_WIDE UINT64_MAX
enum { PACKED_COUNTER_BITS = 12, LARGEST_PACKED_COUNT = (1 << PACKED_COUNTER_BITS) - 1 };

SCI_INLINE uint64_t packed_counter(const struct packed_site *packed, unsigned counter)
{
    return packed->counters >> counter * PACKED_COUNTER_BITS & LARGEST_PACKED_COUNT;
}

/* Returns a site as it stands while the heap's peak is `peak`. */
SCI_INLINE struct heap_site read_site(const struct packed_site *packed, uint64_t peak)
{
    struct heap_site site =
        packed->counters == SITE_IS_WIDE
            ? *packed->wide
            : (struct heap_site){{packed_counter(packed, 0), packed_counter(packed, 1),
                                  packed_counter(packed, 2), packed_counter(packed, 3),
                                  packed_counter(packed, 4)},
                                 packed->known_peak};
    if (site.known_peak != peak)
        site.counters[SC_HEAP_PEAK_BYTES] = site.counters[SC_HEAP_LIVE_BYTES];
    site.known_peak = peak;
    return site;
}

/* Returns false, with nothing changed, if there is no room. */
SCI_INLINE bool write_site(struct packed_site *packed, sc_pool *pool, struct heap_site site)
{
    const uint64_t *counts = site.counters;
    if (packed->counters == SITE_IS_WIDE) {
        *packed->wide = site;
    } else if ((counts[0] | counts[1] | counts[2] | counts[3] | counts[4]) <=
               LARGEST_PACKED_COUNT) {
        enum { BITS = PACKED_COUNTER_BITS };
        packed->counters = counts[0] | counts[1] << BITS | counts[2] << 2 * BITS |
                           counts[3] << 3 * BITS | counts[4] << 4 * BITS;
        packed->known_peak = site.known_peak;
    } else {
        struct heap_site *wide = sc_pool_allocate(pool, sizeof *wide);
        if (!wide)
            return false;
        *wide = site;
        packed->wide = wide;
        SCI_KEEP_ORDER_FOR_FORK();
        packed->counters = SITE_IS_WIDE;
    }
    return true;
}

/* ---- Accounts ---- */

enum {
    HEAP_LANE_COUNT = 64,
    HEAP_LOG_LENGTH = 64,
    HEAP_LOG_HINT_BITS = 8,
    CHANGES_BEFORE_LANES_OPEN = 64,
    /* A thread that only frees must not hoard the room that others need. */
    MOST_ROOM_KEPT_BYTES = 64 << 10
};

enum heap_event { HEAP_BLOCK_ALLOCATED, HEAP_BLOCK_FREED, HEAP_BLOCK_RESTORED };

/* What to add to a site's counters. Frees make the first two wrap below zero. */
struct heap_change {
    uint64_t live_blocks, live_bytes, allocations, allocated_bytes;
};

struct heap_lane {
    _Alignas(SCI_CACHE_LINE_BYTES) struct sci_lock lock;
    uint64_t room_bytes;    /* The grant, less what the log adds to the heap. */
    uint64_t granted_bytes; /* Under the shared lock. */
    _Atomic bool is_open;   /* Set under the shared lock, and cleared under both. */
    /* The log is a ring. The first count rises under the lane's lock, and the second under the
     * shared one. So a reader in a signal handler can apply the log of the code that it
     * interrupted. */
    _Atomic uint32_t logged, applied;
    uint8_t hints[1 << HEAP_LOG_HINT_BITS]; /* By a site's hash: where it was last logged. */
    sc_stack_id sites[HEAP_LOG_LENGTH];
    struct heap_change log[HEAP_LOG_LENGTH];
};

/* What a log overwrites, for the child of a fork that cuts its application short. */
struct heap_undo {
    struct heap_lane *lane; /* Or NULL. */
    uint32_t applied;       /* Once the lane's own count has left this, the log is all in. */
    uint32_t site_count;
    uint64_t totals[SC_HEAP_COUNTER_COUNT];
    struct packed_site *sites[HEAP_LOG_LENGTH];
    struct heap_site old_sites[HEAP_LOG_LENGTH];
};

struct heap_accounts {
    struct sci_lock lock; /* The shared lock. It guards the sites too. */
    uint64_t totals[SC_HEAP_COUNTER_COUNT];
    uint64_t granted_bytes;
    uint64_t open_lanes; /* A bit for each. */
    unsigned changes_until_lanes_open;
    struct heap_undo undo;
    struct heap_lane lanes[HEAP_LANE_COUNT];
};

static struct heap_accounts *accounts_of(sc_heap_profile *heap)
{
    return sci_map_once(SCI_ATOMIC(heap->accounts), sizeof(struct heap_accounts));
}

/* A free may be applied before its allocation, which is still in another lane. The live counts then
 * wrap below zero for a while. */
SCI_INLINE void add_heap_change(uint64_t *counters, struct heap_change change)
{
    counters[SC_HEAP_LIVE_BLOCKS] += change.live_blocks;
    counters[SC_HEAP_LIVE_BYTES] += change.live_bytes;
    counters[SC_HEAP_ALLOCATIONS] += change.allocations;
    counters[SC_HEAP_ALLOCATED_BYTES] += change.allocated_bytes;
}

/* `site` is what read_site gave. A block that its site has no room for is in the totals alone. */
SCI_INLINE void change_site(sc_heap_profile *heap, struct packed_site *packed,
                            struct heap_site site, struct heap_change change)
{
    add_heap_change(site.counters, change);
    if (SCI_UNLIKELY(!write_site(packed, &heap->wide_sites, site)))
        *SCI_ATOMIC(heap->lost_count) += (size_t)change.allocations;
}

/* ---- Lanes ---- */

static void apply_heap_log(sc_heap_profile *heap, struct heap_accounts *accounts,
                           struct heap_lane *lane)
{
    /* Acquire: pairs with heap_log_entry. Relaxed: the shared lock orders `applied`. */
    uint32_t first = atomic_load_explicit(&lane->applied, memory_order_relaxed);
    uint32_t count = atomic_load_explicit(&lane->logged, memory_order_acquire) - first;
    struct heap_undo *undo = &accounts->undo;
    for (uint32_t i = 0; i < count; i++) {
        undo->sites[i] = sc_depot_payload(&heap->sites, lane->sites[(first + i) % HEAP_LOG_LENGTH]);
        __builtin_prefetch(undo->sites[i]);
    }
    uint64_t totals[SC_HEAP_COUNTER_COUNT];
    sci_copy(totals, accounts->totals, sizeof totals);
    sci_copy(undo->totals, accounts->totals, sizeof totals);
    undo->applied = first;
    undo->site_count = 0;
    SCI_KEEP_ORDER_FOR_FORK();
    undo->lane = lane;
    for (uint32_t i = 0; i < count; i++) {
        struct heap_change change = lane->log[(first + i) % HEAP_LOG_LENGTH];
        add_heap_change(totals, change);
        if (SCI_UNLIKELY(!undo->sites[i]))
            continue;
        struct heap_site site = undo->old_sites[i] =
            read_site(undo->sites[i], totals[SC_HEAP_PEAK_BYTES]);
        SCI_KEEP_ORDER_FOR_FORK();
        undo->site_count = i + 1;
        SCI_KEEP_ORDER_FOR_FORK();
        change_site(heap, undo->sites[i], site, change);
    }
    SCI_KEEP_ORDER_FOR_FORK();
    sci_copy(accounts->totals, totals, sizeof totals);
    /* Release: pairs with heap_log_entry, which may then reuse the entries. */
    atomic_store_explicit(&lane->applied, first + count, memory_order_release);
    SCI_KEEP_ORDER_FOR_FORK();
    undo->lane = NULL;
}

static void undo_heap_log(sc_heap_profile *heap, struct heap_accounts *accounts)
{
    struct heap_undo *undo = &accounts->undo;
    if (undo->lane && undo->lane->applied == undo->applied) {
        for (uint32_t i = undo->site_count; i-- > 0;)
            if (undo->sites[i])
                write_site(undo->sites[i], &heap->wide_sites, undo->old_sites[i]);
        sci_copy(accounts->totals, undo->totals, sizeof undo->totals);
    }
    undo->lane = NULL;
}

/* Returns the room below the peak that no lane has been granted. */
static uint64_t spare_heap_room(const struct heap_accounts *accounts)
{
    uint64_t spare = accounts->totals[SC_HEAP_PEAK_BYTES] - accounts->totals[SC_HEAP_LIVE_BYTES] -
                     accounts->granted_bytes;
    return (int64_t)spare > 0 ? spare : 0;
}

/* Applies a lane's log and takes back its grant. Returns the room that it had left. The lane stays
 * open if a signal handler cannot have its lock. */
static uint64_t close_heap_lane(sc_heap_profile *heap, struct heap_accounts *accounts,
                                unsigned number)
{
    SCI_ASSERT(sci_lock_is_held(&accounts->lock));
    struct heap_lane *lane = &accounts->lanes[number];
    enum sci_lock_result lock = sci_lock_acquire(&lane->lock, SCI_RANK_INNER_RECORDS);
    if (!sci_lock_was_acquired(lock))
        return 0;
    /* Relaxed: the lane's lock orders it. */
    atomic_store_explicit(&lane->is_open, false, memory_order_relaxed);
    sci_lock_release(&lane->lock, lock);
    accounts->open_lanes &= ~(UINT64_C(1) << number);
    accounts->granted_bytes -= lane->granted_bytes;
    lane->granted_bytes = 0;
    apply_heap_log(heap, accounts, lane);
    return lane->room_bytes;
}

/* A thread tends to allocate again what it has freed, so a lane first gets back `own_bytes`. */
static void open_heap_lane(struct heap_accounts *accounts, unsigned number, uint64_t own_bytes)
{
    struct heap_lane *lane = &accounts->lanes[number];
    uint64_t spare = spare_heap_room(accounts);
    uint64_t kept = SCI_MIN(SCI_MIN(own_bytes, MOST_ROOM_KEPT_BYTES), spare);
    lane->room_bytes = lane->granted_bytes = kept + (spare - kept) / 4;
    accounts->granted_bytes += lane->granted_bytes;
    accounts->open_lanes |= UINT64_C(1) << number;
    /* Release: pairs with log_heap_change, which leaves the room of a closed lane alone. */
    atomic_store_explicit(&lane->is_open, true, memory_order_release);
}

static bool heap_lane_is_open(const struct heap_accounts *accounts, unsigned number)
{
    return accounts->open_lanes >> number & 1;
}

static void close_heap_lanes(sc_heap_profile *heap, struct heap_accounts *accounts)
{
    for (uint64_t open = accounts->open_lanes; open; open &= open - 1)
        close_heap_lane(heap, accounts, (unsigned)__builtin_ctzll(open));
}

static void repair_heap_accounts(sc_heap_profile *heap, struct heap_accounts *accounts)
{
    undo_heap_log(heap, accounts);
    accounts->granted_bytes = 0;
    for (unsigned number = 0; number < HEAP_LANE_COUNT; number++)
        accounts->granted_bytes += accounts->lanes[number].granted_bytes;
    accounts->open_lanes = UINT64_MAX >> (64 - HEAP_LANE_COUNT);
    close_heap_lanes(heap, accounts);
}

SCI_INLINE enum sci_lock_result lock_heap_accounts(sc_heap_profile *heap,
                                                   struct heap_accounts *accounts)
{
    enum sci_lock_result lock = sci_lock_acquire(&accounts->lock, SCI_RANK_RECORDS);
    if (SCI_UNLIKELY(lock == SCI_LOCK_ORPHANED))
        repair_heap_accounts(heap, accounts);
    return lock;
}

/* ---- Changes ---- */

SCI_INLINE struct heap_change heap_change_for(enum heap_event event, const sc_heap_block *block)
{
    uint64_t blocks = event == HEAP_BLOCK_FREED ? -(uint64_t)block->weight : block->weight;
    uint64_t new_blocks = event == HEAP_BLOCK_ALLOCATED ? blocks : 0;
    return (struct heap_change){blocks, blocks * block->size, new_blocks, new_blocks * block->size};
}

/* Returns a site's entry in the log, adding one if need be, or NULL if the log is full. */
SCI_INLINE struct heap_change *heap_log_entry(struct heap_lane *lane, sc_stack_id site)
{
    /* Relaxed: the lane's lock orders `logged`. Acquire and release: pair with apply_heap_log. */
    uint32_t logged = atomic_load_explicit(&lane->logged, memory_order_relaxed);
    uint32_t applied = atomic_load_explicit(&lane->applied, memory_order_acquire);
    uint8_t *hint = &lane->hints[sci_hash_index(site, HEAP_LOG_HINT_BITS)];
    if (lane->sites[*hint] == site && (*hint - applied) % HEAP_LOG_LENGTH < logged - applied)
        return &lane->log[*hint];
    if (logged - applied == HEAP_LOG_LENGTH)
        return NULL;
    uint8_t index = *hint = logged % HEAP_LOG_LENGTH;
    lane->sites[index] = site;
    lane->log[index] = (struct heap_change){0};
    atomic_store_explicit(&lane->logged, logged + 1, memory_order_release);
    return &lane->log[index];
}

/* Returns false if the lane is closed, full, or short of room. */
SCI_INLINE bool log_heap_change(struct heap_lane *lane, enum heap_event event,
                                const sc_heap_block *block)
{
    /* Relaxed: only a hint. */
    if (!atomic_load_explicit(&lane->is_open, memory_order_relaxed))
        return false;
    enum sci_lock_result lock = sci_lock_acquire(&lane->lock, SCI_RANK_INNER_RECORDS);
    if (SCI_UNLIKELY(!sci_lock_was_acquired(lock)))
        return false;
    struct heap_change change = heap_change_for(event, block);
    /* Acquire: pairs with open_heap_lane. */
    bool fits = atomic_load_explicit(&lane->is_open, memory_order_acquire) &&
                (event == HEAP_BLOCK_FREED || change.live_bytes <= lane->room_bytes);
    struct heap_change *entry = SCI_LIKELY(fits) ? heap_log_entry(lane, block->site) : NULL;
    if (SCI_LIKELY(entry)) {
        lane->room_bytes -= change.live_bytes;
        entry->live_blocks += change.live_blocks;
        entry->live_bytes += change.live_bytes;
        entry->allocations += change.allocations;
        entry->allocated_bytes += change.allocated_bytes;
    }
    sci_lock_release(&lane->lock, lock);
    return entry;
}

/* A fork may cut this short, but no thread of the child will free that block. */
static SCI_NOINLINE bool apply_heap_change(sc_heap_profile *heap, struct heap_accounts *accounts,
                                           unsigned lane_number, enum heap_event event,
                                           const sc_heap_block *block)
{
    struct heap_change change = heap_change_for(event, block);
    struct packed_site *packed = sc_depot_payload(&heap->sites, block->site);
    enum sci_lock_result lock = lock_heap_accounts(heap, accounts);
    if (!sci_lock_was_acquired(lock))
        return false;
    uint64_t own_bytes =
        heap_lane_is_open(accounts, lane_number) ? close_heap_lane(heap, accounts, lane_number) : 0;
    if (event == HEAP_BLOCK_FREED) {
        own_bytes -= change.live_bytes;
    } else if (change.live_bytes > spare_heap_room(accounts)) {
        close_heap_lanes(heap, accounts);
        accounts->changes_until_lanes_open = CHANGES_BEFORE_LANES_OPEN;
    }
    uint64_t *totals = accounts->totals;
    if (SCI_LIKELY(packed))
        change_site(heap, packed, read_site(packed, totals[SC_HEAP_PEAK_BYTES]), change);
    add_heap_change(totals, change);
    if ((int64_t)totals[SC_HEAP_LIVE_BYTES] > (int64_t)totals[SC_HEAP_PEAK_BYTES])
        totals[SC_HEAP_PEAK_BYTES] = totals[SC_HEAP_LIVE_BYTES];
    if (accounts->changes_until_lanes_open > 0)
        accounts->changes_until_lanes_open--;
    else if (!heap_lane_is_open(accounts, lane_number))
        open_heap_lane(accounts, lane_number, own_bytes);
    sci_lock_release(&accounts->lock, lock);
    return true;
}

SCI_INLINE bool count_heap_event(sc_heap_profile *heap, enum heap_event event,
                                 const sc_heap_block *block)
{
    struct heap_accounts *accounts = accounts_of(heap);
    if (SCI_UNLIKELY(!accounts))
        return false;
    struct sci_thread *self = sci_thread_self();
    /* Relaxed: only this thread changes its serial. */
    unsigned lane_number =
        self ? (unsigned)atomic_load_explicit(&self->serial, memory_order_relaxed) % HEAP_LANE_COUNT
             : 0;
    if (SCI_LIKELY(log_heap_change(&accounts->lanes[lane_number], event, block)))
        return true;
    return apply_heap_change(heap, accounts, lane_number, event, block);
}

bool sci_heap_count_allocation(sc_heap_profile *heap, const sc_heap_block *block)
{
    return count_heap_event(heap, HEAP_BLOCK_ALLOCATED, block);
}

bool sci_heap_count_free(sc_heap_profile *heap, const sc_heap_block *block)
{
    return count_heap_event(heap, HEAP_BLOCK_FREED, block);
}

bool sci_heap_undo_free(sc_heap_profile *heap, const sc_heap_block *block)
{
    return count_heap_event(heap, HEAP_BLOCK_RESTORED, block);
}

/* ---- Readers ----
 * One that cannot have a lock is in a handler that interrupted its owner, and reads without. */

void sc_heap_totals(sc_heap_profile *heap, uint64_t totals[SC_HEAP_COUNTER_COUNT])
{
    struct heap_accounts *accounts = accounts_of(heap);
    if (!accounts) {
        sci_fill(totals, 0, sizeof accounts->totals);
        return;
    }
    enum sci_lock_result lock = lock_heap_accounts(heap, accounts);
    if (sci_lock_was_acquired(lock))
        close_heap_lanes(heap, accounts);
    if (!sci_lock_was_acquired(lock) || accounts->open_lanes)
        *SCI_ATOMIC(heap->was_read_in_a_change) = true;
    for (unsigned number = 0; accounts->open_lanes && number < HEAP_LANE_COUNT; number++)
        if (sci_lock_was_acquired(lock) && sci_lock_is_held(&accounts->lanes[number].lock))
            apply_heap_log(heap, accounts, &accounts->lanes[number]);
    sci_copy(totals, accounts->totals, sizeof accounts->totals);
    sci_lock_release(&accounts->lock, lock);
}

uint64_t sci_heap_settled_count(sc_heap_profile *heap, sc_stack_id site, size_t counter)
{
    const struct packed_site *packed = sc_depot_payload(&heap->sites, site);
    struct heap_accounts *accounts = accounts_of(heap);
    if (!packed || !accounts || counter >= SC_HEAP_COUNTER_COUNT)
        return 0;
    enum sci_lock_result lock = lock_heap_accounts(heap, accounts);
    struct heap_site present = read_site(packed, accounts->totals[SC_HEAP_PEAK_BYTES]);
    sci_lock_release(&accounts->lock, lock);
    return (int64_t)present.counters[counter] > 0 ? present.counters[counter] : 0;
}
