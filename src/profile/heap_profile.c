/* A heap profile's accounts.
 *
 * Copying every site at each new peak would take quadratic time. So a site remembers the peak that
 * stood when it last changed. If there has been a higher one since, the site held at that peak just
 * what it holds now, and it notes that before it changes again.
 *
 * One lock gives all changes one order, which is what defines the peak. Counters are atomic only
 * for readers that take no lock, so every access is relaxed. A fork may cut short the counting of
 * one block, which no thread of the child will free, so the child needs no repair. */
#include <sancommon/heap_profile.h>

#include "output/out.h"
#include "process/lock.h"

#include <sancommon/process.h>

struct heap_site {
    _Atomic uint64_t counters[SC_HEAP_COUNTER_COUNT];
    uint64_t known_peak; /* The total that its SC_HEAP_PEAK_BYTES is a part of. */
};

enum heap_event { BLOCK_ALLOCATED, BLOCK_FREED, BLOCK_RESTORED };

/* All heap profiles share these. */
static struct sci_lock heap_accounts_lock;
uint8_t sc_internal_heap_filter[SC_INTERNAL_HEAP_SLOTS];

static uint64_t heap_count(_Atomic uint64_t *counters, size_t counter)
{
    return atomic_load_explicit(&counters[counter], memory_order_relaxed);
}

static void set_heap_count(_Atomic uint64_t *counters, size_t counter, uint64_t count)
{
    atomic_store_explicit(&counters[counter], count, memory_order_relaxed);
}

static _Atomic uint64_t *heap_totals(sc_heap_profile *heap)
{
    return SCI_ATOMIC(heap->totals[0]);
}

static void catch_up_with_peak(struct heap_site *site, uint64_t peak)
{
    if (site->known_peak != peak) {
        site->known_peak = peak;
        set_heap_count(site->counters, SC_HEAP_PEAK_BYTES,
                       heap_count(site->counters, SC_HEAP_LIVE_BYTES));
    }
}

SCI_INLINE void apply_heap_event(_Atomic uint64_t *counters, enum heap_event event,
                                 const sc_heap_block *block)
{
    uint64_t blocks = event == BLOCK_FREED ? -(uint64_t)block->weight : block->weight;
    uint64_t bytes = blocks * block->size;
    set_heap_count(counters, SC_HEAP_LIVE_BLOCKS,
                   heap_count(counters, SC_HEAP_LIVE_BLOCKS) + blocks);
    set_heap_count(counters, SC_HEAP_LIVE_BYTES, heap_count(counters, SC_HEAP_LIVE_BYTES) + bytes);
    if (event != BLOCK_ALLOCATED)
        return;
    set_heap_count(counters, SC_HEAP_ALLOCATIONS,
                   heap_count(counters, SC_HEAP_ALLOCATIONS) + blocks);
    set_heap_count(counters, SC_HEAP_ALLOCATED_BYTES,
                   heap_count(counters, SC_HEAP_ALLOCATED_BYTES) + bytes);
}

/* A slot counts its live blocks. One that has overflowed stays set for good. */
static void update_heap_filter(const void *address, int change)
{
    _Atomic uint8_t *slot = SCI_ATOMIC(*sc_internal_heap_slot(address));
    uint8_t count = atomic_load_explicit(slot, memory_order_relaxed);
    if (count != UINT8_MAX)
        atomic_store_explicit(slot, (uint8_t)(count + change), memory_order_relaxed);
}

/* A block with no site is in the totals alone. */
SCI_INLINE bool count_heap_event(sc_heap_profile *heap, enum heap_event event, const void *address,
                                 const sc_heap_block *block)
{
    struct heap_site *site = sc_depot_payload(&heap->sites, block->site);
    enum sci_lock_result lock = sci_lock_acquire(&heap_accounts_lock, SCI_RANK_RECORDS);
    if (!sci_lock_was_acquired(lock))
        return false;
    _Atomic uint64_t *totals = heap_totals(heap);
    uint64_t peak = heap_count(totals, SC_HEAP_PEAK_BYTES);
    if (SCI_LIKELY(site)) {
        catch_up_with_peak(site, peak);
        apply_heap_event(site->counters, event, block);
    }
    apply_heap_event(totals, event, block);
    if (event != BLOCK_FREED)
        set_heap_count(totals, SC_HEAP_PEAK_BYTES,
                       SCI_MAX(peak, heap_count(totals, SC_HEAP_LIVE_BYTES)));
    update_heap_filter(address, event == BLOCK_FREED ? -1 : 1);
    sci_lock_release(&heap_accounts_lock, lock);
    return true;
}

bool sc_heap_remove(sc_heap_profile *heap, void *address, sc_heap_block *block)
{
    sc_heap_block own;
    block = block ? block : &own;
    sc_status status = sc_address_map_remove(&heap->blocks, (uintptr_t)address, block);
    if (status == SC_OK ? !count_heap_event(heap, BLOCK_FREED, address, block)
                        : status != SC_NOT_FOUND)
        ++*SCI_ATOMIC(heap->unseen_free_count);
    return status == SC_OK;
}

SCI_INLINE void follow_heap_block(sc_heap_profile *heap, enum heap_event event, void *address,
                                  const sc_heap_block *block)
{
    sc_status status = sc_address_map_add(&heap->blocks, (uintptr_t)address, block);
    if (SCI_UNLIKELY(status == SC_ALREADY_EXISTS)) {
        ++*SCI_ATOMIC(heap->unseen_free_count);
        sc_heap_remove(heap, address, NULL);
        status = sc_address_map_add(&heap->blocks, (uintptr_t)address, block);
    }
    bool is_counted = count_heap_event(heap, event, address, block);
    if (SCI_LIKELY(is_counted && status == SC_OK && block->site))
        return;
    ++*SCI_ATOMIC(heap->lost_count);
    /* Only what is both counted and in the map may stay live, or its free would unbalance them. */
    if (is_counted && status != SC_OK)
        count_heap_event(heap, BLOCK_FREED, address, block);
    if (!is_counted && status == SC_OK)
        sc_address_map_remove(&heap->blocks, (uintptr_t)address, NULL);
}

void sc_heap_add(sc_heap_profile *heap, void *address, const sc_heap_block *block)
{
    follow_heap_block(heap, BLOCK_ALLOCATED, address, block);
}

void sc_heap_restore(sc_heap_profile *heap, void *address, const sc_heap_block *block)
{
    follow_heap_block(heap, BLOCK_RESTORED, address, block);
}

/* Without the lock, this is in a handler that has interrupted its owner, and no one else writes. */
void sc_heap_settle(sc_heap_profile *heap, uint64_t totals[SC_HEAP_COUNTER_COUNT])
{
    enum sci_lock_result lock = sci_lock_acquire(&heap_accounts_lock, SCI_RANK_RECORDS);
    for (size_t counter = 0; counter < SC_HEAP_COUNTER_COUNT; counter++)
        totals[counter] = heap_count(heap_totals(heap), counter);
    for (sc_stack_id site = SC_STACK_NONE; (site = sc_depot_next(&heap->sites, site));)
        catch_up_with_peak(sc_depot_payload(&heap->sites, site), totals[SC_HEAP_PEAK_BYTES]);
    sci_lock_release(&heap_accounts_lock, lock);
}

/* Returns the resident memory that no file backs, or 0 if the OS does not say. */
static uint64_t resident_anonymous_bytes(void)
{
    static const char label[] = "\nRssAnon:";
    char text[2048];
    size_t size = 0;
    sci_fd fd;
    if (sci_os_open("/proc/self/status", &fd) != SC_OK)
        return 0;
    sci_os_read(fd, 0, text, sizeof text - 1, &size);
    sci_os_close(fd);
    text[size] = '\0';
    const char *at = text;
    while (*at && !sci_string_starts_with(at, label))
        at++;
    uint64_t kilobytes = 0;
    for (at += *at ? 1 : 0; *at && *at != '\n'; at++)
        if (*at >= '0' && *at <= '9')
            kilobytes = kilobytes * 10 + (uint64_t)(*at - '0');
    return kilobytes << 10;
}

/* Returns the memory that the blocks cannot explain, if there is too much of it to be stacks, data
 * and an allocator's waste. */
static uint64_t unexplained_bytes(sc_heap_profile *heap)
{
    enum { USUAL_BYTES = 64 << 20, WASTE_FACTOR = 4, BLOCK_OVERHEAD_BYTES = 32 };
    uint64_t peak = heap_count(heap_totals(heap), SC_HEAP_PEAK_BYTES);
    uint64_t most_blocks = SCI_MIN(peak, heap_count(heap_totals(heap), SC_HEAP_ALLOCATIONS));
    uint64_t known = peak + sc_mapped_bytes(), resident = resident_anonymous_bytes();
    uint64_t usual = USUAL_BYTES + WASTE_FACTOR * peak + BLOCK_OVERHEAD_BYTES * most_blocks;
    return resident > known + usual ? resident - known : 0;
}

sc_status sc_print_heap_gaps(sc_writer *writer, sc_heap_profile *heap)
{
    size_t lost = *SCI_ATOMIC(heap->lost_count), unseen = *SCI_ATOMIC(heap->unseen_free_count);
    unsigned long long unexplained_megabytes = unexplained_bytes(heap) >> 20;
    struct sci_out out;
    sci_out_begin(&out, writer);
    if (lost > 0)
        sci_out_format(&out, "incomplete: there was no room to follow %zu blocks\n", lost);
    if (unseen > 0)
        sci_out_format(&out, "incomplete: %zu blocks were freed by calls that went unseen\n",
                       unseen);
    if (unexplained_megabytes > 0)
        sci_out_format(&out,
                       "incomplete: at least %llu MB of the program's memory is not from malloc; "
                       "it may have an allocator of its own\n",
                       unexplained_megabytes);
    return sci_out_end(&out);
}

sc_status sc_heap_save(const sc_profile_file *file, sc_heap_profile *heap, sc_writer *messages)
{
    static const sc_counter_type types[] = {
        [SC_HEAP_LIVE_BLOCKS] = {"inuse_objects", "count"},
        [SC_HEAP_LIVE_BYTES] = {"inuse_space", "bytes"},
        [SC_HEAP_PEAK_BYTES] = {"peak_space", "bytes"},
        [SC_HEAP_ALLOCATIONS] = {"alloc_objects", "count"},
        [SC_HEAP_ALLOCATED_BYTES] = {"alloc_space", "bytes"},
    };
    return sc_profile_save(file, &heap->sites, types, SC_HEAP_COUNTER_COUNT, messages);
}
