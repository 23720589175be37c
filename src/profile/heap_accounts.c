/* Keeps a heap profile's counters, with an exact peak, and without a shared lock for each block.
 *
 * The order of changes matters only at a new peak. Below it, each thread notes them in the log of
 * its lane, and applies a full log under the shared lock, where the sites' cache misses overlap.
 * An open lane is granted some of the room below the peak, and logs only what fits. So:
 *
 *     live bytes applied + the open lanes' grants <= peak
 *
 * A block that fits nowhere closes every lane. That brings the counters up to date, and only then
 * can the peak rise. While it keeps rising, the lanes stay closed and changes apply one by one. */
#include "profile/heap_accounts.h"

#include "base/bytes.h"
#include "process/lock.h"
#include "stackdepot/store.h"

enum {
    CHANGES_BEFORE_LANES_OPEN = 64,
    /* A thread that only frees must not hoard the room that others need. */
    MOST_ROOM_KEPT_BYTES = 64 << 10
};

/* What a change to a site overwrites. */
struct saved_site {
    sci_heap_site *site;
    sci_site_word word;
    struct sci_tally tally; /* If it was wide. */
};

/* What a log overwrites, for the child of a fork that cuts its application short. */
struct heap_undo {
    struct sci_heap_lane *lane; /* Or NULL. If its state is 0, there is nothing to undo. */
    struct sci_tally totals[SCI_HEAP_SIDES];
    struct saved_site *end;
    struct saved_site saved[SCI_HEAP_LOG_LENGTH];
};

struct sci_heap_accounts {
    struct sci_lock lock; /* The shared lock. It guards the sites too. */
    struct sci_heap_counters totals;
    sci_heap_site no_site; /* Takes the changes of blocks that have none. */
    struct sci_arena wide_sites;
    uint64_t granted_bytes;
    struct sci_heap_lane *lanes; /* All that are open, and some that were. */
    unsigned changes_until_lanes_open;
    struct heap_undo undo;
};

static struct sci_heap_accounts *accounts_of(sc_heap_profile *heap)
{
    return sci_map_once(SCI_ATOMIC(heap->accounts), sizeof(struct sci_heap_accounts));
}

/* ---- Sites ---- */

/* Relaxed: the shared lock orders it. A reader of a packed site takes no lock. */
static uint64_t peak_number_of(struct sci_heap_accounts *accounts)
{
    return atomic_load_explicit(SCI_ATOMIC(accounts->totals.peak_number), memory_order_relaxed);
}

/* Sets the number of the latest peak. Once the numbers are used up, they start over. */
SCI_INLINE void number_heap_peak(sc_heap_profile *heap, struct sci_heap_accounts *accounts,
                                 uint64_t number)
{
    _Atomic uint64_t *peak_number = SCI_ATOMIC(accounts->totals.peak_number);
    atomic_store_explicit(peak_number, number, memory_order_relaxed);
    if (SCI_LIKELY(number < SCI_LAST_PEAK_NUMBER))
        return;
    SCI_KEEP_ORDER_FOR_FORK();
    sci_forget_peak_numbers(&heap->sites);
    SCI_KEEP_ORDER_FOR_FORK();
    atomic_store_explicit(peak_number, 1, memory_order_relaxed);
}

SCI_INLINE sci_heap_site *heap_site_of(struct sci_heap_accounts *accounts,
                                       struct sci_depot_store *store, sc_stack_id id)
{
    return SCI_LIKELY(sci_depot_has_record(store, id)) ? sci_depot_payload_at(store, id)
                                                       : &accounts->no_site;
}

SCI_INLINE void mark_site_saved(struct saved_site *saved, struct saved_site **end)
{
    SCI_KEEP_ORDER_FOR_FORK();
    *end = saved + 1;
    SCI_KEEP_ORDER_FOR_FORK();
}

/* A block that its site has no room for is in the totals alone. */
static SCI_COLD void outgrow_heap_site(sc_heap_profile *heap, sci_heap_site *site,
                                       uint64_t peak_number, enum sci_heap_side side,
                                       struct sci_tally more)
{
    struct sci_heap_counters *wide = sci_widen_site(site, &accounts_of(heap)->wide_sites);
    if (wide)
        sci_add_to_wide_site(wide, peak_number, side, more);
    else if (side == SCI_ALLOCATED)
        *SCI_ATOMIC(heap->lost_count) += (size_t)more.blocks;
}

/* Adds to the site that `saved` names, once it has filled in the rest and moved `end` past it. */
SCI_INLINE void change_heap_site(sc_heap_profile *heap, struct saved_site *saved,
                                 struct saved_site **end, uint64_t peak_number,
                                 enum sci_heap_side side, struct sci_tally more)
{
    sci_heap_site *site = saved->site;
    sci_site_word word = saved->word = sci_word_of_site(site);
    if (sci_site_is_wide(word)) {
        saved->tally = sci_wide_site_in(word)->tallies[side];
        mark_site_saved(saved, end);
        sci_add_to_wide_site(sci_wide_site_in(word), peak_number, side, more);
    } else {
        mark_site_saved(saved, end);
        if (SCI_UNLIKELY(!sci_add_to_packed_site(site, word, peak_number, side, more)))
            outgrow_heap_site(heap, site, peak_number, side, more);
    }
}

/* ---- Lanes ---- */

static enum sci_heap_side side_of_change(const struct sci_heap_change *change)
{
    return change->bytes_and_side % SCI_HEAP_SIDES;
}

static void apply_heap_log(sc_heap_profile *heap, struct sci_heap_accounts *accounts,
                           struct sci_heap_lane *lane, size_t count)
{
    struct heap_undo *undo = &accounts->undo;
    struct sci_depot_store *store = sci_depot_store_of(&heap->sites);
    for (size_t i = 0; i < count; i++)
        __builtin_prefetch(undo->saved[i].site = heap_site_of(accounts, store, lane->log[i].site));
    sci_copy(undo->totals, accounts->totals.tallies, sizeof undo->totals);
    undo->end = undo->saved;
    SCI_KEEP_ORDER_FOR_FORK();
    undo->lane = lane;
    SCI_KEEP_ORDER_FOR_FORK();
    uint64_t peak_number = peak_number_of(accounts);
    for (size_t i = 0; i < count; i++) {
        const struct sci_heap_change *change = &lane->log[i];
        enum sci_heap_side side = side_of_change(change);
        struct sci_tally more = {change->blocks, change->bytes_and_side / SCI_HEAP_SIDES};
        sci_add_tally(&accounts->totals.tallies[side], more);
        change_heap_site(heap, &undo->saved[i], &undo->end, peak_number, side, more);
    }
    SCI_KEEP_ORDER_FOR_FORK();
    /* Relaxed: its thread takes the shared lock before it opens the lane again. */
    atomic_store_explicit(&lane->state, 0, memory_order_relaxed);
    SCI_KEEP_ORDER_FOR_FORK();
    undo->lane = NULL;
}

static void undo_heap_log(struct sci_heap_accounts *accounts)
{
    struct heap_undo *undo = &accounts->undo;
    if (undo->lane && undo->lane->state != 0) {
        for (size_t i = (size_t)(undo->end - undo->saved); i-- > 0;) {
            struct saved_site saved = undo->saved[i];
            sci_set_site_word(saved.site, saved.word);
            if (sci_site_is_wide(saved.word))
                sci_wide_site_in(saved.word)->tallies[side_of_change(&undo->lane->log[i])] =
                    saved.tally;
        }
        sci_copy(accounts->totals.tallies, undo->totals, sizeof undo->totals);
    }
    undo->lane = NULL;
}

/* Returns the room below the peak that no lane has been granted. */
static uint64_t spare_heap_room(const struct sci_heap_accounts *accounts)
{
    uint64_t spare =
        accounts->totals.peak_bytes - sci_live_bytes(&accounts->totals) - accounts->granted_bytes;
    return (int64_t)spare > 0 ? spare : 0;
}

/* Applies a lane's log and takes back its grant. Returns the room that it had left. */
static uint64_t close_heap_lane(sc_heap_profile *heap, struct sci_heap_accounts *accounts,
                                struct sci_heap_lane *lane)
{
    SCI_ASSERT(sci_lock_is_held(&accounts->lock));
    /* Acquire: pairs with sci_append_to_lane. */
    uint64_t state =
        atomic_fetch_and_explicit(&lane->state, ~(uint64_t)SCI_LANE_IS_OPEN, memory_order_acquire);
    accounts->granted_bytes -= lane->granted_bytes;
    lane->granted_bytes = 0;
    apply_heap_log(heap, accounts, lane, state % SCI_LANE_IS_OPEN);
    return state >> SCI_LANE_ROOM_SHIFT;
}

static void close_heap_lanes(sc_heap_profile *heap, struct sci_heap_accounts *accounts)
{
    for (struct sci_heap_lane *lane; (lane = accounts->lanes); accounts->lanes = lane->next) {
        close_heap_lane(heap, accounts, lane);
        lane->is_listed = false;
        SCI_KEEP_ORDER_FOR_FORK();
    }
}

/* A thread tends to allocate again what it has freed, so a lane first gets back `own_bytes`. */
static void open_heap_lane(struct sci_heap_accounts *accounts, struct sci_heap_lane *lane,
                           uint64_t own_bytes)
{
    if (!lane->is_listed) {
        lane->next = accounts->lanes;
        SCI_KEEP_ORDER_FOR_FORK();
        accounts->lanes = lane;
        SCI_KEEP_ORDER_FOR_FORK();
        lane->is_listed = true;
    }
    uint64_t spare = spare_heap_room(accounts);
    uint64_t kept = SCI_MIN(SCI_MIN(own_bytes, MOST_ROOM_KEPT_BYTES), spare);
    lane->granted_bytes = kept + (spare - kept) / 4;
    accounts->granted_bytes += lane->granted_bytes;
    SCI_KEEP_ORDER_FOR_FORK();
    /* Relaxed: this is the lane's own thread. */
    atomic_store_explicit(&lane->state,
                          lane->granted_bytes << SCI_LANE_ROOM_SHIFT | SCI_LANE_IS_OPEN,
                          memory_order_relaxed);
}

/* Returns NULL if memory runs out, or in a handler that has interrupted the lane's use. */
static struct sci_heap_lane *own_heap_lane(struct sci_heap_accounts *accounts)
{
    struct sci_thread *self = sci_thread_self();
    struct sci_heap_lane *lane = self ? sci_map_once(&self->heap_lanes, sizeof *lane) : NULL;
    for (; lane; lane = sci_map_once(&lane->sibling, sizeof *lane)) {
        /* A handler may claim a fresh lane first. */
        if (!lane->accounts)
            atomic_compare_exchange_strong(&lane->accounts, &(void *){NULL}, accounts);
        if (lane->accounts == accounts)
            return lane->user == self->serial ? NULL : lane;
    }
    return NULL;
}

/* ---- Changes ---- */

static SCI_COLD void repair_heap_accounts(sc_heap_profile *heap, struct sci_heap_accounts *accounts)
{
    accounts->wide_sites = (struct sci_arena){0}; /* It may be half grown. Its pieces stay. */
    undo_heap_log(accounts);
    number_heap_peak(heap, accounts,
                     peak_number_of(accounts)); /* It may have been starting over. */
    close_heap_lanes(heap, accounts);
    accounts->granted_bytes = 0;
}

SCI_INLINE enum sci_lock_result lock_heap_accounts(sc_heap_profile *heap,
                                                   struct sci_heap_accounts *accounts)
{
    enum sci_lock_result lock = sci_lock_acquire(&accounts->lock, SCI_RANK_RECORDS);
    if (SCI_UNLIKELY(lock == SCI_LOCK_ORPHANED))
        repair_heap_accounts(heap, accounts);
    return lock;
}

/* A fork may cut this short, but no thread of the child will free that block. */
bool sci_heap_apply_change(sc_heap_profile *heap, enum sci_heap_side side, int64_t blocks,
                           const sc_heap_block *block)
{
    struct sci_heap_accounts *accounts = accounts_of(heap);
    if (!accounts)
        return false;
    struct sci_heap_lane *lane = own_heap_lane(accounts);
    struct sci_tally more = {(uint64_t)blocks, (uint64_t)blocks * block->size};
    struct saved_site *unused, saved;
    saved.site = heap_site_of(accounts, sci_depot_store_of(&heap->sites), block->site);
    enum sci_lock_result lock = lock_heap_accounts(heap, accounts);
    if (!sci_lock_was_acquired(lock))
        return false;

    uint64_t own_bytes = lane && lane->is_listed ? close_heap_lane(heap, accounts, lane) : 0;
    int64_t growth_bytes = (int64_t)(side == SCI_FREED ? -more.bytes : more.bytes);
    if (growth_bytes < 0) {
        own_bytes -= (uint64_t)growth_bytes;
    } else if ((uint64_t)growth_bytes > spare_heap_room(accounts)) {
        close_heap_lanes(heap, accounts);
        accounts->changes_until_lanes_open = CHANGES_BEFORE_LANES_OPEN;
    }
    struct sci_heap_counters *totals = &accounts->totals;
    change_heap_site(heap, &saved, &unused, peak_number_of(accounts), side, more);
    sci_add_tally(&totals->tallies[side], more);
    if ((int64_t)sci_live_bytes(totals) > (int64_t)totals->peak_bytes) {
        totals->peak_bytes = sci_live_bytes(totals);
        number_heap_peak(heap, accounts, peak_number_of(accounts) + 1);
    }
    if (accounts->changes_until_lanes_open > 0)
        accounts->changes_until_lanes_open--;
    else if (lane)
        open_heap_lane(accounts, lane, own_bytes);
    sci_lock_release(&accounts->lock, lock);
    return true;
}

/* ---- Readers ----
 * One that cannot have the lock is in a handler that interrupted its owner, and reads without. */

void sc_heap_totals(sc_heap_profile *heap, uint64_t totals[SC_HEAP_COUNTER_COUNT])
{
    struct sci_heap_accounts *accounts = accounts_of(heap);
    if (!accounts) {
        sci_fill(totals, 0, SC_HEAP_COUNTER_COUNT * sizeof *totals);
        return;
    }
    enum sci_lock_result lock = lock_heap_accounts(heap, accounts);
    if (sci_lock_was_acquired(lock))
        close_heap_lanes(heap, accounts);
    else
        *SCI_ATOMIC(heap->was_read_in_a_change) = true;
    for (size_t counter = 0; counter < SC_HEAP_COUNTER_COUNT; counter++)
        totals[counter] = sci_heap_counter(&accounts->totals, counter);
    sci_lock_release(&accounts->lock, lock);
}

static uint64_t settled_site_count(struct sci_heap_counters site,
                                   struct sci_heap_accounts *accounts, size_t counter)
{
    sci_settle_site(&site, peak_number_of(accounts));
    int64_t count = (int64_t)sci_heap_counter(&site, counter);
    return count > 0 ? (uint64_t)count : 0;
}

uint64_t sci_heap_settled_count(sc_heap_profile *heap, sc_stack_id id, size_t counter)
{
    struct sci_depot_store *store = sci_depot_store_of(&heap->sites);
    struct sci_heap_accounts *accounts = accounts_of(heap);
    if (!accounts || !sci_depot_has_record(store, id))
        return 0;
    /* A word is whole by itself, so a ranking of all sites takes few locks. */
    sci_site_word word = sci_word_of_site(sci_depot_payload_at(store, id));
    if (SCI_LIKELY(!sci_site_is_wide(word)))
        return settled_site_count(sci_unpack_site(word), accounts, counter);
    enum sci_lock_result lock = lock_heap_accounts(heap, accounts);
    uint64_t count = settled_site_count(*sci_wide_site_in(word), accounts, counter);
    sci_lock_release(&accounts->lock, lock);
    return count;
}
