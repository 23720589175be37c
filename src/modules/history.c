/* Which module had an address in which generation.
 *
 * A load interval starts when a module is met in a live frame. It ends when other code is met at
 * its addresses, so a plugin that is loaded again in the same place keeps its generation. Code in a
 * live frame cannot be unloaded, so the changes to one address never race with each other, only
 * with their own duplicates. */
#include "modules/records.h"

sci_generation sci_generation_next(void)
{
    static _Atomic uint64_t last = SCI_GENERATION_START;
    uint64_t next = atomic_fetch_add(&last, 1) + 1;
    return (sci_generation)SCI_MIN(next, SCI_GENERATION_LOST);
}

/* Clears `since` last, so whoever sees it clear also sees the rest. */
static void end_load_interval(struct sci_module_record *record, sci_generation since)
{
    sci_generation until = sci_generation_next();
    struct sci_load_interval *past = sci_take_record_memory(sizeof *past, SCI_INTERVAL_LIMIT_BYTES);
    if (past) {
        *past = (struct sci_load_interval){since, until, atomic_load(&record->past)};
        while (!atomic_compare_exchange_weak(&record->past, &past->earlier, past))
            continue;
    } else {
        atomic_store(&record->lost_interval, true);
    }
    sci_generation ended = atomic_load(&record->ended);
    while (ended < until && !atomic_compare_exchange_weak(&record->ended, &ended, until))
        continue;
    atomic_compare_exchange_strong(&record->since, &since, 0);
}

static SCI_COLD sci_generation start_load_interval(struct sci_module_record *record)
{
    for (struct sci_module_record *other = sci_newest_record(); other; other = other->older) {
        sci_generation since = atomic_load(&other->since);
        if (since && other != record && sci_spans_overlap(other->span, record->span))
            end_load_interval(other, since);
    }
    sci_generation rival = 0, since = sci_generation_next();
    return atomic_compare_exchange_strong(&record->since, &rival, since) ? since : rival;
}

/* Not inlined, so that the draft takes no room on the stack of a caller that needs none. */
static SCI_NOINLINE sc_status find_present_record(uintptr_t address,
                                                  struct sci_module_record **found)
{
    struct sci_module_draft draft;
    return sci_find_record(address, false, found, &draft);
}

/* Ends the load intervals of the unloaded modules in `span`. Returns the generation in which the
 * last one there ended, or 0 if none was ever met there. */
static sci_generation displace_modules(struct sci_span span)
{
    sci_generation last_end = 0;
    for (struct sci_module_record *record = sci_newest_record(); record; record = record->older) {
        if (!sci_spans_overlap(record->span, span))
            continue;
        /* Code may be generated into a buffer of a module that is still loaded. */
        sci_generation since = atomic_load(&record->since);
        struct sci_module_record *present;
        if (since &&
            (find_present_record(record->span.start, &present) != SC_OK || present != record))
            end_load_interval(record, since);
        sci_generation ended = atomic_load(&record->ended);
        last_end = SCI_MAX(last_end, ended);
    }
    return last_end;
}

void sci_modules_displace(struct sci_span span)
{
    displace_modules(span);
}

/* ---- Live frames ---- */

/* Pages that are in no module, and never were in a stack. Generated code lies in such pages.
 * Relaxed: an entry, which is the page mixed with the loader's version, is a whole fact. */
static _Atomic uint64_t pages_without_modules[1024];

static void describe_live_module(const struct sci_module *module, uintptr_t address,
                                 struct sci_module_lookup *lookup)
{
    const struct sci_segment *segment = sci_segment_at(module, address);
    lookup->same = sci_pages_of(segment->span);
    lookup->flags = segment->flags;
    lookup->tables = module->tables;
}

/* The file of a plugin must be found before the plugin goes. That of a permanent module can wait
 * until a name is needed, unless it tells where the unwind data is. */
static bool record_is_ready(struct sci_module_record *record)
{
    if (!atomic_load(&record->awaits_file))
        return true;
    const struct sci_module *module = atomic_load(&record->module);
    return module->is_permanent && module->tables.frames.start;
}

static void describe_live_record(struct sci_module_record *record, uintptr_t address,
                                 struct sci_module_lookup *lookup)
{
    /* Asked first: by the time that it is ready, the module has been replaced. */
    lookup->alias_offset = record_is_ready(record) ? record->alias_offset : 0;
    lookup->module = atomic_load(&record->module);
    describe_live_module(lookup->module, address, lookup);
    lookup->generation = atomic_load(&record->since);
    if (!lookup->generation && !lookup->module->is_permanent)
        lookup->generation = start_load_interval(record);
}

/* Returns true if the page is one of those above. */
static SCI_NOINLINE bool look_up_unknown_address(uintptr_t address,
                                                 struct sci_module_lookup *lookup)
{
    struct sci_module_draft draft;
    struct sci_module_record *record;
    sc_status status = sci_find_record(address, true, &record, &draft);
    if (status == SC_OK) {
        describe_live_record(record, address, lookup);
    } else if (status == SC_NO_MEMORY) {
        describe_live_module(&draft.module, address, lookup);
        lookup->generation = draft.module.is_permanent ? SCI_GENERATION_NOW : SCI_GENERATION_LOST;
    } else {
        sci_generation last_end = displace_modules(lookup->same);
        lookup->generation = SCI_MAX(last_end, SCI_GENERATION_START);
        return status == SC_NOT_FOUND && last_end == 0;
    }
    return false;
}

void sci_module_look_up(uintptr_t address, struct sci_module_lookup *lookup)
{
    struct sci_loader_version version = sci_os_loader_version();
    uintptr_t page = address / SCI_PAGE_BYTES;
    _Atomic uint64_t *slot = &pages_without_modules[page % SCI_COUNT(pages_without_modules)];
    uint64_t fact = page ^ version.changes * SCI_GOLDEN_RATIO;
    bool has_no_module =
        version.changes && atomic_load_explicit(slot, memory_order_relaxed) == fact;

    struct sci_module_record *record = has_no_module ? NULL : sci_known_record(address, version);
    if (record && record_is_ready(record)) {
        describe_live_record(record, address, lookup);
        return;
    }
    *lookup =
        (struct sci_module_lookup){.same = sci_pages_of((struct sci_span){address, address + 1}),
                                   .generation = SCI_GENERATION_START};
    if (!has_no_module && look_up_unknown_address(address, lookup))
        atomic_store_explicit(slot, fact, memory_order_relaxed);
}

/* ---- Stored frames ---- */

/* Returns the start of the record's load interval that covers `generation`, or 0. */
static sci_generation load_interval_in(struct sci_module_record *record, sci_generation generation)
{
    sci_generation since = atomic_load(&record->since);
    if (since && since <= generation)
        return since;
    for (const struct sci_load_interval *past = atomic_load(&record->past); past;
         past = past->earlier)
        if (past->since <= generation && generation < past->until)
            return past->since;
    return 0;
}

static bool record_has_address(struct sci_module_record *record, uintptr_t address)
{
    return sci_span_holds(record->span, address) &&
           sci_segment_at(atomic_load(&record->module), address);
}

static sc_status find_past_record(uintptr_t address, sci_generation generation,
                                  struct sci_module_record **found)
{
    sc_status status = SC_NOT_FOUND;
    sci_generation newest = 0;
    for (struct sci_module_record *record = sci_newest_record(); record; record = record->older) {
        if (!record_has_address(record, address))
            continue;
        sci_generation since = load_interval_in(record, generation);
        if (since > newest) {
            newest = since;
            *found = record;
        }
        if (atomic_load(&record->lost_interval) && generation < atomic_load(&record->ended))
            status = SC_TRUNCATED;
    }
    return newest ? SC_OK : status;
}

/* True if the module that has an address now also had it in that generation. */
static bool present_record_answers(struct sci_module_record *record, sci_generation generation)
{
    sci_generation since = atomic_load(&record->since);
    return generation == SCI_GENERATION_NOW || atomic_load(&record->module)->is_permanent ||
           (since && since <= generation && generation != SCI_GENERATION_LOST);
}

sc_status sci_module_find(uintptr_t address, sci_generation generation,
                          const struct sci_module **found)
{
    /* The present comes first even for an old stack: a module that awaits its file gets it here. */
    struct sci_module_record *record;
    sc_status now = find_present_record(address, &record), status = SC_OK;
    if (now != SC_OK || !present_record_answers(record, generation)) {
        if (generation == SCI_GENERATION_NOW)
            status = SC_NOT_FOUND;
        else if (generation == SCI_GENERATION_LOST)
            status = SC_TRUNCATED;
        else
            status = find_past_record(address, generation, &record);
    }
    *found = status == SC_OK ? atomic_load(&record->module) : NULL;
    return status != SC_OK && now == SC_NO_MEMORY ? now : status;
}

bool sci_module_was_replaced(uintptr_t address)
{
    struct sci_module_record *present;
    if (find_present_record(address, &present) == SC_OK && !atomic_load(&present->is_overlapped))
        return false;
    for (struct sci_module_record *record = sci_newest_record(); record; record = record->older)
        if (record != present && record_has_address(record, address))
            return true;
    return false;
}

struct sci_span sci_module_unshared_code(const struct sci_module *module, uintptr_t address)
{
    const struct sci_segment *segment = sci_segment_at(module, address);
    return segment && segment->flags & PF_X && !atomic_load(&module->record->is_overlapped)
               ? segment->span
               : (struct sci_span){0};
}
