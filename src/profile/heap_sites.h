/* The counters of one site of a heap profile. The caller holds the accounts' shared lock.
 *
 * Copying every site at each new peak would take quadratic time. So peaks are numbered, and a site
 * remembers the one that stood when it last changed. If there has been another since, the site held
 * at that peak just what it holds now, and it notes that before it changes again.
 *
 * An interpreter has a million sites, and nearly all allocate a few small blocks. So a site's
 * payload is one word, which holds the counters until they outgrow it. Then they move to an arena.
 *
 *     packed   | peak number, 18 | peak bytes, 12 | freed, 17 | allocated, 17 |
 *     wide     | all ones,    18 | the address of its counters, over 16       |
 *
 * Each of those two tallies has 5 bits of blocks above 12 of bytes. */
#ifndef SCI_PROFILE_HEAP_SITES_H
#define SCI_PROFILE_HEAP_SITES_H

#include "base/memory.h"

#include <sancommon/heap_profile.h>

/* What is live is the difference. It may be below zero for a while, if an allocation is still in
 * another thread's log. */
enum sci_heap_side { SCI_ALLOCATED, SCI_FREED, SCI_HEAP_SIDES };

struct sci_tally {
    uint64_t blocks, bytes;
};

/* Those of a wide site, or of the whole heap. */
struct sci_heap_counters {
    struct sci_tally tallies[SCI_HEAP_SIDES];
    uint64_t peak_bytes;
    uint64_t peak_number;
};

typedef uint64_t sci_site_word;
/* A site's payload. Relaxed: the lock orders its changes, and a packed word is whole in itself. */
typedef _Atomic sci_site_word sci_heap_site;

enum {
    SCI_PACKED_BYTE_BITS = 12,
    SCI_PACKED_TALLY_BITS = 17,
    SCI_PACKED_BYTE_LIMIT = 1 << SCI_PACKED_BYTE_BITS,
    SCI_PACKED_BLOCK_LIMIT = 1 << (SCI_PACKED_TALLY_BITS - SCI_PACKED_BYTE_BITS),
    SCI_PEAK_BYTES_SHIFT = SCI_HEAP_SIDES * SCI_PACKED_TALLY_BITS,
    SCI_PEAK_NUMBER_SHIFT = SCI_PEAK_BYTES_SHIFT + SCI_PACKED_BYTE_BITS,
    SCI_SITE_IS_WIDE = (1 << (64 - SCI_PEAK_NUMBER_SHIFT)) - 1,
    SCI_LAST_PEAK_NUMBER = SCI_SITE_IS_WIDE - 1,
    SCI_WIDE_SITE_ALIGNMENT = 16
};

/* Moves a site's counters to the arena. Returns NULL if there is no room. */
struct sci_heap_counters *sci_widen_site(sci_heap_site *site, struct sci_arena *arena);

/* Gives every site the peak number 0, which is older than any peak. */
void sci_forget_peak_numbers(sc_depot *sites);

SCI_INLINE sci_site_word sci_word_of_site(const sci_heap_site *site)
{
    return atomic_load_explicit(site, memory_order_relaxed);
}

SCI_INLINE void sci_set_site_word(sci_heap_site *site, sci_site_word word)
{
    atomic_store_explicit(site, word, memory_order_relaxed);
}

SCI_INLINE void sci_add_tally(struct sci_tally *sum, struct sci_tally more)
{
    *sum = (struct sci_tally){sum->blocks + more.blocks, sum->bytes + more.bytes};
}

SCI_INLINE uint64_t sci_live_bytes(const struct sci_heap_counters *counters)
{
    return counters->tallies[SCI_ALLOCATED].bytes - counters->tallies[SCI_FREED].bytes;
}

/* Takes one of the public SC_HEAP_ counters. */
SCI_INLINE uint64_t sci_heap_counter(const struct sci_heap_counters *counters, size_t counter)
{
    const struct sci_tally *tallies = counters->tallies;
    switch (counter) {
    case SC_HEAP_LIVE_BLOCKS:
        return tallies[SCI_ALLOCATED].blocks - tallies[SCI_FREED].blocks;
    case SC_HEAP_LIVE_BYTES:
        return sci_live_bytes(counters);
    case SC_HEAP_PEAK_BYTES:
        return counters->peak_bytes;
    case SC_HEAP_ALLOCATIONS:
        return tallies[SCI_ALLOCATED].blocks;
    case SC_HEAP_ALLOCATED_BYTES:
        return tallies[SCI_ALLOCATED].bytes;
    default:
        return 0;
    }
}

/* Brings a site up to date with the heap's latest peak. A fork may cut it short at no harm. */
SCI_INLINE void sci_settle_site(struct sci_heap_counters *site, uint64_t peak_number)
{
    if (site->peak_number == peak_number)
        return;
    site->peak_bytes = sci_live_bytes(site);
    SCI_KEEP_ORDER_FOR_FORK();
    site->peak_number = peak_number;
}

SCI_INLINE void sci_add_to_wide_site(struct sci_heap_counters *site, uint64_t peak_number,
                                     enum sci_heap_side side, struct sci_tally more)
{
    sci_settle_site(site, peak_number);
    SCI_KEEP_ORDER_FOR_FORK();
    sci_add_tally(&site->tallies[side], more);
}

SCI_INLINE bool sci_site_is_wide(sci_site_word word)
{
    return word >> SCI_PEAK_NUMBER_SHIFT == SCI_SITE_IS_WIDE;
}

SCI_INLINE struct sci_heap_counters *sci_wide_site_in(sci_site_word word)
{
    uintptr_t scaled = word % (UINT64_C(1) << SCI_PEAK_NUMBER_SHIFT);
    return (struct sci_heap_counters *)(scaled * SCI_WIDE_SITE_ALIGNMENT);
}

SCI_INLINE struct sci_tally sci_packed_tally(sci_site_word word, enum sci_heap_side side)
{
    word >>= side * SCI_PACKED_TALLY_BITS;
    return (struct sci_tally){word / SCI_PACKED_BYTE_LIMIT % SCI_PACKED_BLOCK_LIMIT,
                              word % SCI_PACKED_BYTE_LIMIT};
}

SCI_INLINE struct sci_heap_counters sci_unpack_site(sci_site_word word)
{
    return (struct sci_heap_counters){
        {sci_packed_tally(word, SCI_ALLOCATED), sci_packed_tally(word, SCI_FREED)},
        (word >> SCI_PEAK_BYTES_SHIFT) % SCI_PACKED_BYTE_LIMIT,
        word >> SCI_PEAK_NUMBER_SHIFT};
}

/* Settles a packed site, and adds to one tally. Returns false, with nothing changed, if the sum
 * does not fit. Nothing is in a log at a peak, so what was live then is not below zero. */
SCI_INLINE bool sci_add_to_packed_site(sci_heap_site *site, sci_site_word word,
                                       uint64_t peak_number, enum sci_heap_side side,
                                       struct sci_tally more)
{
    struct sci_tally sum = sci_packed_tally(word, side);
    sci_add_tally(&sum, more);
    if (SCI_UNLIKELY(sum.blocks / SCI_PACKED_BLOCK_LIMIT | sum.bytes / SCI_PACKED_BYTE_LIMIT))
        return false;
    uint64_t live_bytes = (word - (word >> SCI_PACKED_TALLY_BITS)) % SCI_PACKED_BYTE_LIMIT;
    sci_site_word settled = peak_number << SCI_PEAK_NUMBER_SHIFT |
                            live_bytes << SCI_PEAK_BYTES_SHIFT |
                            word % (UINT64_C(1) << SCI_PEAK_BYTES_SHIFT);
    SCI_COMPUTE_HERE(settled); /* Whether it is needed is hard to predict. */
    word = word >> SCI_PEAK_NUMBER_SHIFT == peak_number ? word : settled;
    uint64_t addend = more.blocks * SCI_PACKED_BYTE_LIMIT + more.bytes;
    sci_set_site_word(site, word + (addend << side * SCI_PACKED_TALLY_BITS));
    return true;
}

#endif
