/* Which generated code has, or had, an address.
 *
 * A range gets its generation when it is first met in a stack, so code that never was leaves no
 * history. A range that was met gets a second generation when it is withdrawn, and enters the
 * history. It stays among the present ranges too, marked as withdrawn, until other code takes its
 * addresses. It is noted as dropped before it leaves the history. Readers look in the same order,
 * so they miss nothing. */
#include "jit/record.h"

#include "process/hooks.h"

enum { JIT_ZONE_BYTES = 64 << 10, JIT_ZONES = 512, DEFAULT_JIT_HISTORY_BYTES = 128 << 20 };

/* Both generations of a range that was withdrawn before it was met. No real one is this low. */
#define NEVER_MET SCI_GENERATION_START

static struct sci_lock jit_lock;
/* Unwind data that came alone has its own index, since it may overlap anything. */
static struct sci_jit_index present_code, present_frames, past_code = {.is_by_time = true};

static struct {
    struct sci_jit_code *oldest, *newest;
    size_t size_bytes, limit_bytes;
} jit_history = {.limit_bytes = DEFAULT_JIT_HISTORY_BYTES};

/* Code that has only some of its ranges, while it is being added or withdrawn. */
static struct sci_jit_code *changing_code;

const struct sci_jit_debugger *sci_jit_debugger;

/* For each zone of addresses, the newest generation in which something happened there. Distant
 * zones share an entry, so the answer may be too new, but is never too old. */
static struct jit_zones {
    _Atomic sci_generation newest[JIT_ZONES];
} withdrawals, dropped_withdrawals;

static sci_generation newest_in_zone(struct jit_zones *zones, uintptr_t address)
{
    return atomic_load(&zones->newest[address / JIT_ZONE_BYTES % JIT_ZONES]);
}

static void note_in_zones(struct jit_zones *zones, struct sci_span span, sci_generation generation)
{
    uintptr_t first = span.start / JIT_ZONE_BYTES, last = (span.end - 1) / JIT_ZONE_BYTES;
    for (uintptr_t zone = first; zone <= last && zone < first + JIT_ZONES; zone++)
        if (atomic_load(&zones->newest[zone % JIT_ZONES]) < generation)
            atomic_store(&zones->newest[zone % JIT_ZONES], generation);
}

/* ---- Lookups. A search may stray into any index, so each filter checks the kind. ---- */

static bool is_live_code(struct sci_jit_range *range, const struct sci_jit_query *query)
{
    (void)query;
    return range->code->kind != SCI_JIT_FRAMES && atomic_load(&range->until) == 0;
}

static bool is_live_frames(struct sci_jit_range *range, const struct sci_jit_query *query)
{
    (void)query;
    return range->code->kind == SCI_JIT_FRAMES && atomic_load(&range->until) == 0;
}

static bool is_code_of_generation(struct sci_jit_range *range, const struct sci_jit_query *query)
{
    sci_generation since = atomic_load(&range->since), until = atomic_load(&range->until);
    return range->code->kind != SCI_JIT_FRAMES && since > NEVER_MET && since <= query->generation &&
           (until == 0 || query->generation < until);
}

static struct sci_jit_range *pin_live_code(uintptr_t address, struct sci_jit_query *query)
{
    *query = (struct sci_jit_query){.address = address, .accepts = is_live_code};
    return sci_jit_search(&present_code, query);
}

static struct sci_jit_range *pin_live_frames(uintptr_t address, struct sci_jit_query *query)
{
    *query = (struct sci_jit_query){.address = address, .accepts = is_live_frames};
    return sci_jit_search(&present_frames, query);
}

struct sci_jit_lookup sci_jit_look_up(uintptr_t address)
{
    struct sci_jit_lookup lookup = {SCI_GENERATION_START, 0};
    struct sci_jit_query query;
    struct sci_jit_range *range = pin_live_code(address, &query);
    bool has_name = range != NULL;
    if (range || (range = pin_live_frames(address, &query))) {
        if (atomic_load(&range->since) == 0) {
            sci_modules_displace(query.found);
            atomic_compare_exchange_strong(&range->since, &(sci_generation){0},
                                           sci_generation_next());
        }
        lookup = (struct sci_jit_lookup){atomic_load(&range->since), range->alias_offset};
        sci_jit_unpin(range);
    }
    /* The frame must not borrow the name of code that was here before. */
    if (!has_name || lookup.generation == NEVER_MET) {
        sci_generation withdrawn = newest_in_zone(&withdrawals, address);
        lookup.generation = SCI_MAX(lookup.generation, withdrawn);
    }
    return lookup;
}

static struct sci_jit_range *keep_pin_if_fde(struct sci_jit_range *range, uintptr_t address,
                                             struct sci_eh_frame *frames, struct sci_eh_fde *fde)
{
    if (!range || sci_jit_find_fde(range->code, address, frames, fde))
        return range;
    sci_jit_unpin(range);
    return NULL;
}

struct sci_jit_range *sci_jit_pin_fde(uintptr_t address, struct sci_eh_frame *frames,
                                      struct sci_eh_fde *fde)
{
    struct sci_jit_query query;
    struct sci_jit_range *range =
        keep_pin_if_fde(pin_live_code(address, &query), address, frames, fde);
    return range ? range : keep_pin_if_fde(pin_live_frames(address, &query), address, frames, fde);
}

static void name_jit_function(const struct sci_jit_code *code, uintptr_t offset,
                              struct sci_jit_names *names)
{
    const struct sci_jit_row *rows = sci_jit_rows(code);
    size_t row = 0;
    for (size_t count = code->row_count; count > 1; count -= count / 2)
        if (rows[row + count / 2].offset <= offset)
            row += count / 2;
    names->function = sci_jit_name(code);
    if (code->row_count > 0 && rows[row].offset <= offset) {
        names->file = sci_jit_file(code, row);
        names->line = rows[row].line;
        names->column = rows[row].column;
    }
}

struct sci_jit_range *sci_jit_pin_names(uintptr_t address, sci_generation generation,
                                        struct sci_jit_names *names)
{
    struct sci_jit_query query = {address, generation, is_code_of_generation, {0}};
    struct sci_jit_range *range = NULL;
    if (generation == SCI_GENERATION_NOW) {
        range = pin_live_code(address, &query);
    } else if (generation != SCI_GENERATION_LOST) {
        range = sci_jit_search(&present_code, &query);
        if (!range && generation < newest_in_zone(&withdrawals, address))
            range = sci_jit_search(&past_code, &query);
    }
    if (!range)
        return NULL;
    const struct sci_jit_code *code = range->code;
    *names = (struct sci_jit_names){.serial = code->serial, .span = query.found};
    if (code->kind == SCI_JIT_OBJECT) {
        names->object = sci_jit_object(code)->bytes;
        names->object_bytes = sci_jit_object(code)->size_bytes;
    } else {
        name_jit_function(code, address - query.found.start, names);
    }
    return range;
}

bool sci_jit_may_have_dropped(uintptr_t address, sci_generation generation)
{
    return generation != SCI_GENERATION_NOW &&
           generation < newest_in_zone(&dropped_withdrawals, address);
}

static bool is_replaced_or_replacing(struct sci_jit_range *range, const struct sci_jit_query *query)
{
    (void)query;
    return atomic_load(&range->until) > NEVER_MET || atomic_load(&range->code->replaces_code);
}

bool sci_jit_was_replaced(uintptr_t address)
{
    struct sci_jit_query query = {.address = address, .accepts = is_replaced_or_replacing};
    struct sci_jit_range *range = sci_jit_search(&present_code, &query);
    if (range)
        sci_jit_unpin(range);
    return range != NULL;
}

/* ---- The history ---- */

static struct sci_jit_index *present_index_of(const struct sci_jit_code *code)
{
    return code->kind == SCI_JIT_FRAMES ? &present_frames : &present_code;
}

static bool range_has_past(struct sci_jit_range *range)
{
    return atomic_load(&range->until) > NEVER_MET;
}

static void unfile_jit_code(struct sci_jit_code *code)
{
    for (struct sci_jit_range *range = code->ranges; range; range = range->sibling) {
        if (range_has_past(range)) {
            note_in_zones(&dropped_withdrawals, sci_jit_span(range), atomic_load(&range->until));
            sci_jit_unfile_range(&past_code, range);
        }
        sci_jit_unfile_range(present_index_of(code), range);
    }
}

static void trim_jit_history(size_t limit_bytes)
{
    while (jit_history.size_bytes > limit_bytes) {
        struct sci_jit_code *code = jit_history.oldest;
        jit_history.oldest = code->next;
        jit_history.size_bytes -= sci_jit_footprint(code);
        SCI_KEEP_ORDER_FOR_FORK();
        unfile_jit_code(code);
        sci_jit_retire(code);
    }
}

/* Returns false if the code cannot be kept. */
static bool add_to_jit_history(struct sci_jit_code *code)
{
    size_t size_bytes = sci_jit_footprint(code);
    if (size_bytes > jit_history.limit_bytes || !sci_jit_prepare_index(&past_code))
        return false;
    for (struct sci_jit_range *range = code->ranges; range; range = range->sibling)
        if (range_has_past(range))
            sci_jit_file_range(&past_code, range);
    *(jit_history.oldest ? &jit_history.newest->next : &jit_history.oldest) = code;
    jit_history.newest = code;
    jit_history.size_bytes += size_bytes;
    return true;
}

/* ---- Changes ---- */

/* Marks each range as withdrawn. Returns true if a stack may need the code's names. */
static bool end_jit_ranges(struct sci_jit_code *code)
{
    bool was_met = false;
    for (struct sci_jit_range *range = code->ranges; range; range = range->sibling) {
        if (atomic_load(&range->until) != 0)
            continue;
        sci_generation since = 0, until = NEVER_MET;
        if (!atomic_compare_exchange_strong(&range->since, &since, NEVER_MET) &&
            code->kind != SCI_JIT_FRAMES) {
            until = sci_generation_next();
            note_in_zones(&withdrawals, sci_jit_span(range), until);
            was_met = true;
        }
        /* Release: a reader that sees this sees the note too. */
        atomic_store_explicit(&range->until, until, memory_order_release);
    }
    return was_met;
}

static void set_changing_code(struct sci_jit_code *code)
{
    SCI_KEEP_ORDER_FOR_FORK();
    changing_code = code;
    SCI_KEEP_ORDER_FOR_FORK();
}

static void withdraw_jit_code(struct sci_jit_code *code)
{
    set_changing_code(code);
    if (code->published)
        sci_jit_debugger->unpublish(code);
    bool is_kept = end_jit_ranges(code) && add_to_jit_history(code);
    if (!is_kept)
        unfile_jit_code(code);
    set_changing_code(NULL);
    if (!is_kept)
        sci_jit_retire(code);
    trim_jit_history(jit_history.limit_bytes);
}

sc_status sci_jit_add_range(struct sci_jit_code *code, struct sci_span span)
{
    SCI_ASSERT(sci_lock_is_held(&jit_lock) && span.end - span.start - 1 < SC_JIT_MAX_BYTES);
    struct sci_jit_index *index = present_index_of(code);
    bool replaces_code = false;
    if (!sci_jit_prepare_index(index))
        return SC_NO_MEMORY;
    if (code->kind != SCI_JIT_FRAMES && !sci_jit_clear_span(index, span, &replaces_code))
        return SC_ALREADY_EXISTS;
    struct sci_jit_range *range = sci_jit_take_range();
    if (!range)
        return SC_NO_MEMORY;
    /* Relaxed: the store of the size releases them all, to sci_jit_span. */
    if (replaces_code)
        atomic_store_explicit(&code->replaces_code, true, memory_order_relaxed);
    atomic_store_explicit(&range->start, span.start, memory_order_relaxed);
    atomic_store_explicit(&range->since, 0, memory_order_relaxed);
    atomic_store_explicit(&range->until, 0, memory_order_relaxed);
    range->alias_offset = sci_take_aliases(span);
    range->code = code;
    range->sibling = code->ranges;
    sci_race_release(range);
    atomic_store_explicit(&range->size_bytes, (uint32_t)(span.end - span.start),
                          memory_order_release);
    SCI_KEEP_ORDER_FOR_FORK();
    code->ranges = range;
    set_changing_code(code);
    sci_jit_file_range(index, range);
    return SC_OK;
}

sc_status sci_jit_finish(struct sci_jit_code *code, sc_status status)
{
    if (status != SC_OK)
        withdraw_jit_code(code);
    set_changing_code(NULL);
    return status;
}

/* The lock keeps the range, so it needs no pin. */
static struct sci_jit_range *without_pin(struct sci_jit_range *range)
{
    SCI_ASSERT(sci_lock_is_held(&jit_lock));
    if (range)
        sci_jit_unpin(range);
    return range;
}

struct sci_jit_range *sci_jit_live_range(uintptr_t address)
{
    struct sci_jit_query query;
    return without_pin(pin_live_code(address, &query));
}

/* Frames have one more range, at the pointer that they were announced by. */
static bool is_frames_by_pointer(struct sci_jit_range *range, const struct sci_jit_query *query)
{
    return is_live_frames(range, query) &&
           *(const uintptr_t *)sci_jit_description(range->code) == query->address;
}

static sc_status withdraw_by_query(struct sci_jit_index *index, const void *address,
                                   sci_jit_filter *accepts)
{
    enum sci_lock_result locked = sci_jit_lock();
    if (!sci_lock_was_acquired(locked))
        return SC_REENTERED;
    struct sci_jit_query query = {.address = (uintptr_t)address, .accepts = accepts};
    struct sci_jit_range *range = without_pin(sci_jit_search(index, &query));
    if (range)
        withdraw_jit_code(range->code);
    return sci_jit_unlock(locked, range ? SC_OK : SC_NOT_FOUND);
}

sc_status sc_jit_withdraw(const void *address)
{
    return withdraw_by_query(&present_code, address, is_live_code);
}

sc_status sc_jit_withdraw_frames(const void *eh_frame)
{
    return withdraw_by_query(&present_frames, eh_frame, is_frames_by_pointer);
}

sc_status sc_jit_set_history_limit(size_t max_bytes)
{
    enum sci_lock_result locked = sci_jit_lock();
    if (!sci_lock_was_acquired(locked))
        return SC_REENTERED;
    jit_history.limit_bytes = max_bytes;
    trim_jit_history(max_bytes);
    return sci_jit_unlock(locked, SC_OK);
}

/* ---- The lock ---- */

/* A fork left the lock's owner behind. The indexes are whole. The code that it was adding or
 * withdrawing counts as withdrawn, and the memory that it was handling is never used again. */
static void repair_jit_record(void)
{
    sci_jit_abandon_memory();
    if (sci_jit_debugger)
        sci_jit_debugger->repair();
    if (changing_code) {
        end_jit_ranges(changing_code);
        unfile_jit_code(changing_code);
        set_changing_code(NULL);
    }
    jit_history.size_bytes = 0;
    for (struct sci_jit_code *code = jit_history.oldest; code; code = code->next) {
        jit_history.newest = code;
        jit_history.size_bytes += sci_jit_footprint(code);
    }
}

static void withdraw_unless_ended(struct sci_jit_range *range)
{
    if (atomic_load(&range->until) == 0)
        withdraw_jit_code(range->code);
}

static void release_jit_record(void)
{
    jit_history.limit_bytes = 0;
    trim_jit_history(0);
    sci_jit_release_index(&present_code, withdraw_unless_ended);
    sci_jit_release_index(&present_frames, withdraw_unless_ended);
    sci_jit_release_index(&past_code, withdraw_unless_ended);
    sci_jit_release_memory();
}

enum sci_lock_result sci_jit_lock(void)
{
    static const struct sci_process_hooks hooks = {.unload = release_jit_record};
    sci_set_hooks(SCI_HOOKS_JIT, &hooks);
    enum sci_lock_result locked = sci_lock_acquire(&jit_lock, SCI_RANK_JIT);
    if (locked == SCI_LOCK_ORPHANED)
        repair_jit_record();
    return locked;
}

sc_status sci_jit_unlock(enum sci_lock_result locked, sc_status status)
{
    sci_jit_tidy_memory();
    sci_lock_release(&jit_lock, locked);
    return status;
}
