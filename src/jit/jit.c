/* Which announced code has, or had, an address.
 *
 * A range gets its generation when it is first met in a stack. One that never was leaves no
 * history. A range enters the history before it leaves the live list, and is noted as dropped
 * before it leaves the history. Readers look in the same order, so they miss nothing. */
#include "jit/jit.h"

#include "process/fork.h"

static const struct sci_process_hooks jit_hooks;

enum { JIT_ZONE_BYTES = 64 << 10, JIT_ZONES = 512, DEFAULT_JIT_HISTORY_BYTES = 4 << 20 };

/* The `since` of a range that is being withdrawn and was never met. No real one is this low. */
#define NEVER_MET SCI_GENERATION_START

/* For each zone of addresses, the newest generation in which something happened there. Distant
 * zones share an entry, so the answer may be too new, but is never too old. */
struct jit_zones {
    _Atomic sci_generation newest[JIT_ZONES];
};

static struct sci_lock jit_lock;
static struct sci_jit_range live_code, withdrawn_code;
static struct jit_zones withdrawals, dropped_withdrawals;

static struct {
    struct sci_jit_range *oldest, *newest;
    size_t size_bytes;
    _Atomic uintptr_t longest_range_bytes;
} jit_history;
static size_t jit_history_limit_bytes = DEFAULT_JIT_HISTORY_BYTES;

void (*sci_jit_unpublish)(struct sci_jit_code *code);

static _Atomic sci_generation *zone_of(struct jit_zones *zones, uintptr_t address)
{
    return &zones->newest[address / JIT_ZONE_BYTES % JIT_ZONES];
}

static void note_in_zones(struct jit_zones *zones, struct sci_jit_range *range,
                          sci_generation generation)
{
    uintptr_t first = atomic_load(&range->start) / JIT_ZONE_BYTES;
    uintptr_t last = (atomic_load(&range->end) - 1) / JIT_ZONE_BYTES;
    for (uintptr_t zone = first; zone <= last && zone < first + JIT_ZONES; zone++)
        if (atomic_load(&zones->newest[zone % JIT_ZONES]) < generation)
            atomic_store(&zones->newest[zone % JIT_ZONES], generation);
}

/* Lookups */

static sci_generation meet_announced_code(uintptr_t address, sci_tables_reader *read, void *context)
{
    struct sci_jit_range *range = sci_jit_pin(&live_code, address, SCI_GENERATION_NOW, 0);
    if (range) {
        struct sci_unwind_tables tables;
        if (!sci_jit_find_frame(range->code, address, &tables))
            tables = (struct sci_unwind_tables){0};
        read(&tables, context);
        if (atomic_load(&range->since) == 0)
            atomic_compare_exchange_strong(&range->since, &(sci_generation){0},
                                           sci_generation_next());
        sci_generation since = atomic_load(&range->since);
        sci_jit_unpin(range);
        if (since != NEVER_MET)
            return since;
    }
    return atomic_load(zone_of(&withdrawals, address));
}

static struct sci_jit_range *pin_announced_code(uintptr_t address, sci_generation generation,
                                                bool *may_be_dropped)
{
    if (generation == SCI_GENERATION_LOST)
        return NULL;
    struct sci_jit_range *range = sci_jit_pin(&live_code, address, generation, 0);
    if (generation == SCI_GENERATION_NOW || (range && atomic_load(&range->since) != NEVER_MET))
        return range;
    if (range)
        sci_jit_unpin(range);
    if (atomic_load(zone_of(&withdrawals, address)) <= generation)
        return NULL;
    range = sci_jit_pin(&withdrawn_code, address, generation,
                        atomic_load(&jit_history.longest_range_bytes));
    *may_be_dropped = generation < atomic_load(zone_of(&dropped_withdrawals, address));
    return range;
}

sci_generation (*sci_find_announced_code)(uintptr_t, sci_tables_reader *,
                                          void *) = meet_announced_code;
sci_jit_finder *sci_pin_announced_code = pin_announced_code;

/* The history */

/* The code's own memory counts once, however many of its ranges are in the history. */
static size_t history_bytes_of(const struct sci_jit_code *code)
{
    size_t code_bytes = sizeof *code + code->description.size_bytes + code->frames.size_bytes;
    return sizeof(struct sci_jit_range) + (code->history_count == 0 ? code_bytes : 0);
}

static void trim_jit_history(void)
{
    while (jit_history.size_bytes > jit_history_limit_bytes) {
        struct sci_jit_range *range = jit_history.oldest;
        jit_history.oldest = range->link;
        range->code->history_count--;
        jit_history.size_bytes -= history_bytes_of(range->code);
        note_in_zones(&dropped_withdrawals, range, atomic_load(&range->until));
        sci_jit_remove(&withdrawn_code, range);
    }
}

static void add_to_jit_history(struct sci_jit_range *live, sci_generation since)
{
    struct sci_span span = {atomic_load(&live->start), atomic_load(&live->end)};
    sci_generation until = sci_generation_next();
    size_t size_bytes = history_bytes_of(live->code);
    note_in_zones(&withdrawals, live, until);
    struct sci_jit_range *past = NULL;
    if (since < until && size_bytes <= jit_history_limit_bytes)
        past = sci_jit_insert(&withdrawn_code, live->code, span, since, until);
    if (!past) {
        note_in_zones(&dropped_withdrawals, live, until);
        return;
    }
    if (atomic_load(&jit_history.longest_range_bytes) < span.end - span.start)
        atomic_store(&jit_history.longest_range_bytes, span.end - span.start);
    *(jit_history.oldest ? &jit_history.newest->link : &jit_history.oldest) = past;
    jit_history.newest = past;
    jit_history.size_bytes += size_bytes;
    live->code->history_count++;
}

/* Changes */

sc_status sci_jit_make_change(sci_jit_change *change, const void *subject, size_t size_bytes)
{
    sci_set_hooks(SCI_HOOKS_JIT, &jit_hooks);
    enum sci_lock_result locked = sci_lock_acquire(&jit_lock);
    if (locked == SCI_LOCK_REENTERED)
        return SC_REENTERED;
    sc_status status = change(subject, size_bytes);
    trim_jit_history();
    sci_jit_sweep();
    sci_lock_release(&jit_lock, locked);
    return status;
}

struct sci_jit_range *sci_jit_live_range(uintptr_t address)
{
    struct sci_jit_range *range = sci_jit_range_before(&live_code, address + 1);
    return address < atomic_load(&range->end) ? range : NULL;
}

sc_status sci_jit_add_range(struct sci_jit_code *code, struct sci_span span)
{
    if (span.start < atomic_load(&sci_jit_range_before(&live_code, span.end)->end))
        return SC_ALREADY_EXISTS;
    sci_modules_vacate(span);
    struct sci_jit_range *range = sci_jit_insert(&live_code, code, span, 0, 0);
    if (!range)
        return SC_NO_MEMORY;
    range->link = code->ranges;
    code->ranges = range;
    return SC_OK;
}

static void withdraw_ranges(struct sci_jit_code *code)
{
    for (struct sci_jit_range *range; (range = code->ranges);) {
        code->ranges = range->link;
        sci_generation since = 0;
        if (!atomic_compare_exchange_strong(&range->since, &since, NEVER_MET))
            add_to_jit_history(range, since);
        sci_jit_remove(&live_code, range);
    }
}

sc_status sci_jit_end(struct sci_jit_code *code, sc_status status)
{
    if (status != SC_OK)
        withdraw_ranges(code);
    sci_jit_let_go(code);
    return status;
}

static sc_status withdraw_code_at(const void *address, size_t unused)
{
    (void)unused;
    struct sci_jit_range *range = sci_jit_live_range((uintptr_t)address);
    if (!range)
        return SC_NOT_FOUND;
    if (range->code->published.bytes)
        sci_jit_unpublish(range->code);
    withdraw_ranges(range->code);
    return SC_OK;
}

sc_status sc_jit_withdraw(const void *address)
{
    return sci_jit_make_change(withdraw_code_at, address, 0);
}

static sc_status change_jit_history_limit(const void *unused, size_t max_bytes)
{
    (void)unused;
    jit_history_limit_bytes = max_bytes;
    return SC_OK;
}

sc_status sc_jit_set_history_limit(size_t max_bytes)
{
    return sci_jit_make_change(change_jit_history_limit, NULL, max_bytes);
}

/* A reader that a fork leaves behind keeps one range pinned in the child, and holds up nothing. */

static void lock_jit_for_fork(void)
{
    sci_lock_before_fork(&jit_lock);
}

static void unlock_jit_after_fork(void)
{
    sci_lock_after_fork(&jit_lock);
}

static const struct sci_process_hooks jit_hooks = {.before_fork = lock_jit_for_fork,
                                                   .after_fork = unlock_jit_after_fork};
