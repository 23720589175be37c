/* Blocks between inaccessible pages.
 *
 * The heap takes a window of addresses that the kernel is very unlikely to hand out, and maps only
 * the pages that hold blocks. The holes between them are the guards, and cost neither a mapping nor
 * address space. Each size class has an equal part of the window, cut into equal slots, so
 * arithmetic leads from an address to its record. A slot of class N is for up to 2^N pages, and is
 * four times as long:
 *
 *     | hole | padding ... block, padding up to the alignment | hole | hole |
 *
 * A freed block's slot waits in a queue before it is used again. Most are *unmapped* meanwhile,
 * which also undoes whatever the program did to the pages. A block of class 0 owns no whole page,
 * so its slot is only *closed*: it keeps its page and its padding, and loses its access. That is a
 * third of the cost, since the kernel neither makes a mapping nor clears a page.
 *
 * One lock covers the records and the queues. Pages are mapped and protected outside it, while
 * their slot is not live and is in no queue. */
#include "base/assert.h"
#include "base/bytes.h"
#include "base/memory.h"
#include "platform/linux/libc/pages.h"
#include "process/hooks.h"
#include "process/lock.h"

#include <sancommon/guarded_heap.h>

enum {
    GUARDED_CLASSES = 32,
    GUARDED_ALIGNMENT = 16,
    GUARDED_PADDING = 0xab,
    DEFAULT_MAX_LIVE = 20000,
    /* A program may lower its limits at any time. */
    MAPPINGS_BETWEEN_LIMIT_CHECKS = 1024
};

struct guarded_slot {
    sc_guarded_block block; /* Its start is NULL until the slot is first used. */
    struct sci_span pages;
    struct guarded_slot *next;
};

struct slot_queue {
    struct guarded_slot *oldest, *newest;
    size_t count;
};

struct guarded_class {
    struct guarded_slot *slots;
    size_t used_count;
    struct slot_queue unmapped;
};

struct guarded_state {
    struct sci_lock lock;
    struct guarded_state *older; /* Of another heap. */
    size_t page_bytes;           /* 0 until the rest is set up. */
    unsigned class_shift;        /* A class has 2^class_shift bytes of the window. */
    size_t most_slots;           /* In each class. */
    size_t most_mappings, most_live, next_limit_check;
    size_t live_count;
    struct slot_queue closed;
    struct guarded_class classes[GUARDED_CLASSES];
};

/* ---- Queues ---- */

static void push_slot(struct slot_queue *queue, struct guarded_slot *slot)
{
    slot->next = NULL;
    SCI_KEEP_ORDER_FOR_FORK();
    *(queue->oldest ? &queue->newest->next : &queue->oldest) = slot;
    queue->newest = slot;
    queue->count++;
}

static struct guarded_slot *pop_slot(struct slot_queue *queue)
{
    struct guarded_slot *slot = queue->oldest;
    if (slot) {
        queue->oldest = slot->next;
        __builtin_prefetch(slot->next); /* It has waited long enough to leave the cache. */
        queue->count--;
    }
    SCI_KEEP_ORDER_FOR_FORK();
    return slot;
}

static void repair_slot_queue(struct slot_queue *queue)
{
    queue->count = 0;
    for (struct guarded_slot *slot = queue->oldest; slot; slot = slot->next, queue->count++)
        queue->newest = slot;
}

static enum sci_lock_result lock_guarded_state(struct guarded_state *state)
{
    enum sci_lock_result lock = sci_lock_acquire(&state->lock, SCI_RANK_RECORDS);
    if (lock == SCI_LOCK_ORPHANED) {
        repair_slot_queue(&state->closed);
        for (size_t size_class = 0; size_class < GUARDED_CLASSES; size_class++)
            repair_slot_queue(&state->classes[size_class].unmapped);
    }
    return lock;
}

/* Returns false if there is none. */
static bool unmap_oldest_closed_slot(struct guarded_state *state)
{
    SCI_ASSERT(sci_lock_is_held(&state->lock));
    struct guarded_slot *slot = pop_slot(&state->closed);
    if (slot) {
        sci_os_unmap((void *)slot->pages.start, state->page_bytes);
        push_slot(&state->classes[0].unmapped, slot);
    }
    return slot;
}

/* ---- Fork ---- */

static _Atomic(struct guarded_state *) newest_guarded_state;

/* Every fork would copy the mapping of each closed slot, which costs as much as to unmap it once.
 */
static void unmap_closed_slots(void)
{
    for (struct guarded_state *state = newest_guarded_state; state; state = state->older) {
        enum sci_lock_result lock = lock_guarded_state(state);
        while (sci_lock_was_acquired(lock) && unmap_oldest_closed_slot(state))
            continue;
        sci_lock_release(&state->lock, lock);
    }
}

static void watch_forks_of(struct guarded_state *state)
{
    static const struct sci_process_hooks hooks = {.before_fork = unmap_closed_slots};
    while (!atomic_compare_exchange_weak(&newest_guarded_state, &state->older, state))
        continue;
    sci_set_hooks(SCI_HOOKS_GUARDED_HEAPS, &hooks);
}

/* ---- The window, and the heap's share of the process ---- */

static size_t mapping_count(const struct guarded_state *state)
{
    return state->live_count + state->closed.count;
}

/* A sixteenth of the mappings is kept for freed blocks, however many are live. */
static void heed_memory_limit(struct guarded_state *state, size_t page_bytes)
{
    state->most_mappings = SCI_MIN(state->most_mappings, sci_os_memory_limit() / 8 / page_bytes);
    state->most_live = SCI_MIN(state->most_live, state->most_mappings - state->most_mappings / 16);
    state->next_limit_check = mapping_count(state) + MAPPINGS_BETWEEN_LIMIT_CHECKS;
}

static void set_up_guarded_state(sc_guarded_heap *heap, struct guarded_state *state)
{
    size_t page_bytes = sci_os_page_bytes();
    struct sci_span quiet = sci_os_quiet_addresses();
    size_t window_bytes = (quiet.end - quiet.start) / 4;
    /* The window is as hard to guess as the place of any mapping. */
    size_t offset = sci_hash_index((uintptr_t)state, 32) * page_bytes % (2 * window_bytes);
    state->class_shift = (unsigned)__builtin_ctzll(window_bytes / GUARDED_CLASSES);
    state->most_mappings = sci_os_mapping_limit() / 3;
    state->most_live = heap->max_live ? heap->max_live : DEFAULT_MAX_LIVE;
    heed_memory_limit(state, page_bytes);
    state->most_slots = state->most_live + SCI_MIN(heap->max_freed, state->most_mappings) + 1;
    *SCI_ATOMIC(heap->window_start) = quiet.start + offset;
    *SCI_ATOMIC(heap->window_bytes) = window_bytes;
    state->page_bytes = page_bytes;
    watch_forks_of(state);
}

/* Returns the heap's state, set up and locked, or NULL. */
static struct guarded_state *enter_guarded_heap(sc_guarded_heap *heap, enum sci_lock_result *lock)
{
    struct guarded_state *state = sci_map_once(SCI_ATOMIC(heap->state), sizeof *state);
    if (!state || !sci_lock_was_acquired(*lock = lock_guarded_state(state)))
        return NULL;
    if (!state->page_bytes)
        set_up_guarded_state(heap, state);
    return state;
}

static unsigned slot_shift(const struct guarded_state *state, size_t size_class)
{
    return (unsigned)__builtin_ctzll(state->page_bytes) + (unsigned)size_class + 2;
}

static size_t class_at(const sc_guarded_heap *heap, const struct guarded_state *state,
                       const void *address)
{
    return ((uintptr_t)address - heap->window_start) >> state->class_shift;
}

/* Returns NULL for a slot that never had a block. */
static struct guarded_slot *slot_at(const sc_guarded_heap *heap, const struct guarded_state *state,
                                    const void *address)
{
    size_t size_class = class_at(heap, state, address);
    if (size_class >= GUARDED_CLASSES)
        return NULL;
    size_t offset = (uintptr_t)address - heap->window_start - (size_class << state->class_shift);
    size_t index = offset >> slot_shift(state, size_class);
    const struct guarded_class *group = &state->classes[size_class];
    return index < group->used_count && group->slots[index].block.start ? &group->slots[index]
                                                                        : NULL;
}

/* Copies the slot that `address` is in. */
static bool copy_slot_at(sc_guarded_heap *heap, const void *address, struct guarded_slot *copy)
{
    if (!sc_guarded_may_hold(heap, address))
        return false;
    struct guarded_state *state = *SCI_ATOMIC(heap->state);
    /* A handler that cannot have the lock must still tell our blocks from the real allocator's. */
    enum sci_lock_result lock = lock_guarded_state(state);
    const struct guarded_slot *slot = state->page_bytes ? slot_at(heap, state, address) : NULL;
    if (slot)
        *copy = *slot;
    sci_lock_release(&state->lock, lock);
    return slot;
}

/* ---- Allocation ---- */

static size_t room_in(const struct guarded_state *state)
{
    return state->most_live - SCI_MIN(state->live_count, state->most_live);
}

size_t sc_guarded_room(sc_guarded_heap *heap)
{
    enum sci_lock_result lock;
    struct guarded_state *state = enter_guarded_heap(heap, &lock);
    if (!state)
        return 0;
    size_t room = room_in(state);
    sci_lock_release(&state->lock, lock);
    return room;
}

/* A page-aligned block is never of class 0, since the program may protect its page. */
static size_t class_for(const struct guarded_state *state, size_t size, size_t alignment)
{
    size_t last_page = (SCI_MAX(size, alignment) - 1) / state->page_bytes;
    if (last_page == 0)
        return alignment == state->page_bytes;
    return SCI_MIN(64 - (size_t)__builtin_clzll(last_page), GUARDED_CLASSES - 1);
}

static struct guarded_slot *take_unmapped_slot(const sc_guarded_heap *heap,
                                               struct guarded_state *state, size_t size_class)
{
    struct guarded_class *group = &state->classes[size_class];
    size_t capacity = (size_t)1 << state->class_shift >> slot_shift(state, size_class);
    capacity = SCI_MIN(capacity, state->most_slots);
    if (group->unmapped.count > heap->max_freed || group->used_count == capacity)
        return pop_slot(&group->unmapped);
    if (!group->slots)
        group->slots = sci_map(capacity * sizeof *group->slots);
    SCI_KEEP_ORDER_FOR_FORK();
    return group->slots ? &group->slots[group->used_count++] : NULL;
}

/* Returns a slot that is in no queue, or NULL. */
static struct guarded_slot *take_slot(const sc_guarded_heap *heap, struct guarded_state *state,
                                      size_t size_class, bool *is_closed)
{
    SCI_ASSERT(sci_lock_is_held(&state->lock));
    if (mapping_count(state) >= state->next_limit_check)
        heed_memory_limit(state, state->page_bytes);
    if (room_in(state) == 0)
        return NULL;
    bool is_full = mapping_count(state) >= state->most_mappings;
    *is_closed = size_class == 0 && (is_full || state->closed.count > heap->max_freed);
    if (*is_closed)
        return pop_slot(&state->closed);
    if (is_full)
        unmap_oldest_closed_slot(state);
    return take_unmapped_slot(heap, state, size_class);
}

static struct guarded_slot place_block(const sc_guarded_heap *heap,
                                       const struct guarded_state *state, size_t size_class,
                                       size_t index, size_t size, size_t alignment)
{
    size_t slot_bytes = (size_t)1 << slot_shift(state, size_class);
    uintptr_t slot = heap->window_start + (size_class << state->class_shift) + index * slot_bytes;
    uintptr_t first = sci_align_up(slot + slot_bytes / 4, alignment);
    uintptr_t end = first + sci_align_up(SCI_MAX(size, 1), state->page_bytes);
    uintptr_t start = heap->underflow ? first : (end - size) & ~(alignment - 1);
    return (struct guarded_slot){{.start = (char *)start, .size = size}, {first, end}, NULL};
}

/* A closed slot's padding was whole when its last block was freed. */
static bool reopen_slot(const struct guarded_slot *last, const sc_guarded_block *block)
{
    if (!sci_os_set_accessible(last->pages, true))
        return false;
    /* The free will read the whole page, which has left the cache. */
    for (uintptr_t line = last->pages.start; line < last->pages.end; line += SCI_CACHE_LINE_BYTES)
        __builtin_prefetch((const void *)line, 0, 2);
    sci_fill(last->block.start, GUARDED_PADDING, last->block.size);
    sci_fill(block->start, 0, block->size);
    return true;
}

static bool map_slot(const struct guarded_slot *slot)
{
    if (!sci_os_map_at(slot->pages))
        return false;
    char *first = (char *)slot->pages.start, *after = slot->block.start + slot->block.size;
    sci_fill(first, GUARDED_PADDING, (size_t)(slot->block.start - first));
    sci_fill(after, GUARDED_PADDING, slot->pages.end - (uintptr_t)after);
    return true;
}

void *sc_guarded_allocate(sc_guarded_heap *heap, size_t size, size_t alignment, sc_heap_event event)
{
    enum sci_lock_result lock;
    struct guarded_state *state = enter_guarded_heap(heap, &lock);
    if (!state)
        return NULL;
    alignment = SCI_MAX(alignment, GUARDED_ALIGNMENT);
    size_t size_class = class_for(state, size, alignment);
    bool is_closed = false;
    struct guarded_slot *slot = take_slot(heap, state, size_class, &is_closed);
    state->live_count += slot != NULL;
    sci_lock_release(&state->lock, lock);
    if (!slot)
        return NULL;

    struct guarded_class *group = &state->classes[size_class];
    struct guarded_slot placed =
        place_block(heap, state, size_class, (size_t)(slot - group->slots), size, alignment);
    placed.block.allocated = event;
    bool is_open = is_closed ? reopen_slot(slot, &placed.block) : map_slot(&placed);

    lock = lock_guarded_state(state);
    if (is_open) {
        /* Until the last store, a child of a fork takes the slot for a freed one. */
        slot->block.is_freed = placed.block.is_freed = true;
        SCI_KEEP_ORDER_FOR_FORK();
        *slot = placed;
        SCI_KEEP_ORDER_FOR_FORK();
        slot->block.is_freed = false;
    } else if (sci_lock_was_acquired(lock)) {
        push_slot(is_closed ? &state->closed : &group->unmapped, slot);
        state->live_count--;
    }
    sci_lock_release(&state->lock, lock);
    return is_open ? placed.block.start : NULL;
}

/* ---- Errors ---- */

/* Returns the first byte that is not padding, or NULL. The bytes are in one page. */
static const char *find_stray_write(const char *first, size_t size, bool may_be_protected)
{
    uintptr_t page = (uintptr_t)first / SCI_PAGE_BYTES * SCI_PAGE_BYTES;
    if (size == 0 || (may_be_protected && !sci_os_page_is_readable(page)))
        return NULL;
    /* Comparing it with itself, one byte on, lets libc do so with its widest words. */
    if (*first == (char)GUARDED_PADDING && sci_compare(first, first + 1, size - 1) == 0)
        return NULL;
    for (const char *at = first; at < first + size; at++)
        if (*at != (char)GUARDED_PADDING)
            return at;
    return NULL;
}

static sc_heap_error check_slot_padding(const struct guarded_slot *slot, size_t size_class)
{
    const char *first = (const char *)slot->pages.start;
    const char *after = slot->block.start + slot->block.size;
    const char *stray = find_stray_write(after, slot->pages.end - (uintptr_t)after, size_class > 0);
    if (!stray)
        stray = find_stray_write(first, (size_t)(slot->block.start - first), size_class > 0);
    return (sc_heap_error){stray ? "heap-buffer-overflow" : NULL, stray, slot->block};
}

static void retire_slot(struct guarded_state *state, struct guarded_slot *slot, size_t size_class,
                        bool has_whole_padding)
{
    bool is_closed =
        size_class == 0 && has_whole_padding && sci_os_set_accessible(slot->pages, false);
    if (!is_closed)
        sci_os_unmap((void *)slot->pages.start, slot->pages.end - slot->pages.start);
    enum sci_lock_result lock = lock_guarded_state(state);
    if (sci_lock_was_acquired(lock)) {
        push_slot(is_closed ? &state->closed : &state->classes[size_class].unmapped, slot);
        state->live_count--;
    }
    sci_lock_release(&state->lock, lock);
}

sc_heap_error sc_guarded_free(sc_guarded_heap *heap, void *address, sc_heap_event event)
{
    sc_heap_error error = {0};
    enum sci_lock_result lock;
    struct guarded_state *state = enter_guarded_heap(heap, &lock);
    if (!state)
        return error;
    struct guarded_slot *slot = slot_at(heap, state, address), live = {0};
    if (slot && (slot->block.start != address || slot->block.is_freed)) {
        error = (sc_heap_error){slot->block.start != address ? "bad-free" : "double-free", address,
                                slot->block};
    } else if (slot) {
        live = *slot;
        slot->block.freed = event;
        slot->block.is_freed = true;
    }
    sci_lock_release(&state->lock, lock);
    if (!live.block.start)
        return error;
    size_t size_class = class_at(heap, state, address);
    error = check_slot_padding(&live, size_class);
    retire_slot(state, slot, size_class, !error.kind);
    return error;
}

/* The lock keeps each block from being closed while it is read. */
sc_heap_error sc_guarded_check(sc_guarded_heap *heap)
{
    sc_heap_error error = {0};
    enum sci_lock_result lock;
    struct guarded_state *state = *SCI_ATOMIC(heap->state) ? enter_guarded_heap(heap, &lock) : NULL;
    if (!state)
        return error;
    for (size_t size_class = 0; size_class < GUARDED_CLASSES; size_class++) {
        const struct guarded_class *group = &state->classes[size_class];
        for (size_t i = 0; i < group->used_count && !error.kind; i++)
            if (group->slots[i].block.start && !group->slots[i].block.is_freed)
                error = check_slot_padding(&group->slots[i], size_class);
    }
    sci_lock_release(&state->lock, lock);
    return error;
}

bool sc_guarded_find(sc_guarded_heap *heap, const void *address, sc_guarded_block *block)
{
    struct guarded_slot slot;
    if (!copy_slot_at(heap, address, &slot))
        return false;
    *block = slot.block;
    return true;
}

sc_heap_error sc_guarded_explain_fault(sc_guarded_heap *heap, const void *address)
{
    struct guarded_slot slot;
    if (!copy_slot_at(heap, address, &slot) ||
        (!slot.block.is_freed && sci_span_holds(slot.pages, (uintptr_t)address)))
        return (sc_heap_error){0};
    return (sc_heap_error){slot.block.is_freed ? "heap-use-after-free" : "heap-buffer-overflow",
                           address, slot.block};
}
