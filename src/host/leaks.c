/* A conservative mark phase over the blocks of an address map.
 *
 * Each block starts as a direct leak. What the roots lead to becomes reachable, and then so does
 * each excused block, with what it leads to. Last, the leaks are scanned, and a leak that another
 * points to becomes indirect. A mark only ever rises. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "base/bytes.h"
#include "base/hash_table.h"
#include "host/world.h"
#include "platform/cpu.h"

#include <sancommon/hooks.h>
#include <sancommon/leaks.h>
#include <sancommon/report.h>

enum block_mark { MARK_DIRECT_LEAK, MARK_INDIRECT_LEAK, MARK_REACHABLE };
enum site_verdict { SITE_UNTRIED, SITE_REPORTED, SITE_EXCUSED };

struct leak_marking {
    const sc_leak_search *search;
    sc_status status;
    size_t unreached_count;
    struct sci_span heap;           /* Holds every block, and the address after each. */
    struct sci_array unscanned;     /* The ranges of reachable blocks. */
    uintptr_t scanned_leak;         /* The block that is being scanned, if it has leaked. */
    struct sci_span loader;         /* Empty if it keeps no blocks of the program's allocator. */
    struct sci_hash_table verdicts; /* By stack and allocator. */
};

static bool marking_goes_on(struct leak_marking *marking, sc_status status)
{
    if (marking->status == SC_OK)
        marking->status = status;
    return marking->status == SC_OK;
}

static void set_block_mark(struct leak_marking *marking, uintptr_t start, enum block_mark mark)
{
    sc_block *block;
    sc_status status = sc_address_map_find_or_add(marking->search->blocks, start, (void **)&block);
    if (!marking_goes_on(marking, status) || block->mark == mark)
        return;
    block->mark = (uint8_t)mark;
    if (mark != MARK_REACHABLE)
        return;
    marking->unreached_count--;
    sc_range *range = sci_array_add(&marking->unscanned, sizeof *range, 1);
    if (range)
        *range = (sc_range){start, start + block->size};
    else
        marking->status = SC_NO_MEMORY;
}

/* An empty block is known by its end. So is an empty C++ array, which follows its count. */
static bool block_holds_pointer(uintptr_t start, size_t size, uintptr_t pointer)
{
    size_t count = 1;
    if (pointer - start == size && size == sizeof count)
        sc_read_memory(start, &count, sizeof count);
    return pointer - start < size || pointer == start || count == 0;
}

static void scan_for_pointers(void *argument, sc_range range)
{
    struct leak_marking *marking = argument;
    enum block_mark mark = marking->scanned_leak ? MARK_INDIRECT_LEAK : MARK_REACHABLE;
    union {
        sc_block block;
        char whole[SC_ADDRESS_MAP_MAX_RECORD_BYTES];
    } found;
    for (uintptr_t at = range.start; at + sizeof at <= range.end; at += sizeof at) {
        uintptr_t word = sci_peek(at), start;
        if (!sci_span_holds(marking->heap, word))
            continue;
        sc_status status =
            sc_address_map_find_at_or_below(marking->search->blocks, word, &start, &found);
        if (status != SC_NOT_FOUND && marking_goes_on(marking, status) && found.block.mark < mark &&
            start != marking->scanned_leak && block_holds_pointer(start, found.block.size, word))
            set_block_mark(marking, start, mark);
    }
}

/* The program may have protected any page that begins in the block, if it asked for whole pages. */
static void scan_heap_block(struct leak_marking *marking, sc_range range)
{
    if (range.end - range.start < SCI_PAGE_BYTES && range.start % SCI_PAGE_BYTES != 0)
        scan_for_pointers(marking, range);
    else
        sc_visit_readable(range, scan_for_pointers, marking);
}

static void scan_reachable_blocks(struct leak_marking *marking)
{
    struct sci_array *unscanned = &marking->unscanned;
    while (unscanned->count > 0)
        scan_heap_block(marking, ((sc_range *)unscanned->items)[--unscanned->count]);
}

/* ---- Excuses ---- */

static bool note_operator_new(void *is_new, uintptr_t pc, const sc_frame *frame,
                              const sc_place *place)
{
    (void)pc, (void)place;
    *(bool *)is_new = frame->function && sci_string_starts_with(frame->function, "operator new");
    return false;
}

static bool site_is_excused(const struct leak_marking *marking, const sc_block *block)
{
    const sc_leak_search *search = marking->search;
    uintptr_t caller = 0;
    sc_depot_get(search->stacks, block->stack, &caller, 1);
    if (sci_span_holds(marking->loader, caller))
        return true;
    if (!search->suppressions || !search->suppressions->rules)
        return false;
    /* LeakSanitizer's stacks start with the allocator, or else with operator new. */
    bool is_new = false;
    sc_visit_frames(search->stacks, block->stack, NULL, note_operator_new, &is_new);
    const char *allocator = is_new ? NULL : sc_allocator_name((sc_allocator)block->allocator);
    return sc_suppressions_match(search->suppressions, "leak", allocator) ||
           sc_suppressions_match_stack(search->suppressions, "leak", search->stacks, block->stack);
}

static bool block_is_excused(struct leak_marking *marking, const sc_block *block)
{
    const sc_leak_search *search = marking->search;
    if (search->is_excused && search->is_excused(search->context, block))
        return true;
    uint64_t *verdict =
        sci_hash_table_add(&marking->verdicts, (uint64_t)block->allocator << 32 | block->stack);
    if (!marking_goes_on(marking, verdict ? SC_OK : SC_NO_MEMORY))
        return false;
    if (*verdict == SITE_UNTRIED)
        *verdict = site_is_excused(marking, block) ? SITE_EXCUSED : SITE_REPORTED;
    return *verdict == SITE_EXCUSED;
}

/* ---- The passes, in their order ---- */

static bool prepare_block(void *argument, uintptr_t start, const void *record)
{
    struct leak_marking *marking = argument;
    const sc_block *block = record;
    marking->unreached_count++;
    marking->heap.start = SCI_MIN(marking->heap.start, start);
    marking->heap.end = SCI_MAX(marking->heap.end, start + block->size + 1);
    if (block->mark != MARK_DIRECT_LEAK)
        set_block_mark(marking, start, MARK_DIRECT_LEAK);
    return true;
}

static void mark_from_root(void *marking, sc_root_kind kind, sc_range range,
                           const sc_stopped_thread *thread)
{
    (void)kind, (void)thread;
    scan_for_pointers(marking, range);
    scan_reachable_blocks(marking);
}

static bool mark_from_excused_block(void *marking, uintptr_t start, const void *record)
{
    const sc_block *block = record;
    if (block->mark != MARK_REACHABLE && block_is_excused(marking, block)) {
        set_block_mark(marking, start, MARK_REACHABLE);
        scan_reachable_blocks(marking);
    }
    return true;
}

static bool mark_from_leak(void *argument, uintptr_t start, const void *record)
{
    struct leak_marking *marking = argument;
    const sc_block *block = record;
    marking->scanned_leak = start;
    if (block->mark != MARK_REACHABLE)
        scan_heap_block(marking, (sc_range){start, start + block->size});
    return true;
}

static bool visit_if_leaked(void *argument, uintptr_t start, const void *record)
{
    const sc_leak_search *search = ((struct leak_marking *)argument)->search;
    const sc_block *block = record;
    if (block->mark != MARK_REACHABLE)
        search->visit(search->context, start, block, block->mark == MARK_DIRECT_LEAK);
    return true;
}

static bool find_loader_span(void *loader, const sc_segment *segment)
{
    if (sci_span_holds((struct sci_span){segment->range.start, segment->range.end},
                       sci_os_address_in_allocating_loader()))
        *(struct sci_span *)loader =
            (struct sci_span){segment->module_range.start, segment->module_range.end};
    return true;
}

/* Returns whether any block is left for a later pass. */
static bool run_leak_pass(struct leak_marking *marking, sc_address_visitor *pass)
{
    return marking_goes_on(marking,
                           sc_address_map_for_each(marking->search->blocks, pass, marking)) &&
           marking->unreached_count > 0;
}

sc_status sc_find_leaks(const sc_world *world, const sc_leak_search *search)
{
    if (!world || !search || !search->blocks || !search->stacks || !search->visit ||
        search->blocks->record_bytes < sizeof(sc_block))
        return SC_INVALID_ARGUMENT;
    /* A thread that is still running may hold the only pointer to any block. */
    if (world->unsettled_count > 0)
        return SC_TRUNCATED;
    /* The caller may have interrupted a realloc, whose block has no record meanwhile. */
    struct sci_thread *self = sci_thread_peek();
    if (self && sci_host_of(self)->hooked_call)
        return SC_REENTERED;
    struct leak_marking marking = {.search = search, .heap = {UINTPTR_MAX, 0}};
    if (marking_goes_on(&marking, sc_visit_modules(find_loader_span, &marking.loader)) &&
        run_leak_pass(&marking, prepare_block) &&
        marking_goes_on(&marking, sci_visit_roots(world, !search->ignores_mappings, mark_from_root,
                                                  &marking)) &&
        marking.unreached_count > 0 && run_leak_pass(&marking, mark_from_excused_block) &&
        run_leak_pass(&marking, mark_from_leak))
        run_leak_pass(&marking, visit_if_leaked);
    sci_array_release(&marking.unscanned);
    sci_hash_table_release(&marking.verdicts);
    return marking.status;
}
