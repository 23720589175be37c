/* Which module had an address in which generation.
 * A tenancy starts when a module is met in a live frame. It ends when other code is met at its
 * addresses, since nothing tells us of the unload itself. Code in a live frame cannot be unloaded,
 * so the changes to one address never race with each other, only with their own duplicates. */
#include "modules/records.h"

enum { VACANT_PAGE_BITS = 7 };

SCI_OPTIONAL sci_generation (*sci_find_announced_code)(uintptr_t, sci_tables_reader *, void *);

sci_generation sci_generation_next(void)
{
    static _Atomic uint64_t last = SCI_GENERATION_START;
    uint64_t next = atomic_fetch_add(&last, 1) + 1;
    return (sci_generation)SCI_MIN(next, SCI_GENERATION_LOST);
}

/* Clears `since` last, so whoever sees it clear also sees the rest. */
static void end_tenancy(struct sci_module_record *record, sci_generation since)
{
    sci_generation until = sci_generation_next();
    struct sci_tenancy *tenancy = sci_take_record_memory(sizeof *tenancy, SCI_TENANCY_LIMIT_BYTES);
    if (tenancy) {
        *tenancy = (struct sci_tenancy){since, until, atomic_load(&record->past)};
        while (!atomic_compare_exchange_weak(&record->past, &tenancy->earlier, tenancy))
            continue;
    } else {
        atomic_store(&record->lost_tenancy, true);
    }
    sci_generation ended = atomic_load(&record->ended);
    while (ended < until && !atomic_compare_exchange_weak(&record->ended, &ended, until))
        continue;
    atomic_compare_exchange_strong(&record->since, &since, 0);
}

/* Ends the tenancies in `span` but for that of `keep`. Returns the generation in which the last
 * one there ended, or 0 if no record of an unloadable module touches it. */
static sci_generation evict_tenants(struct sci_span span, const struct sci_module_record *keep)
{
    sci_generation last_end = 0;
    for (struct sci_module_record *record = sci_newest_record(); record; record = record->older) {
        const struct sci_module *module = &record->layout.module;
        if (record == keep || module->is_permanent || module->span.end <= span.start ||
            span.end <= module->span.start)
            continue;
        sci_generation since = atomic_load(&record->since);
        if (since)
            end_tenancy(record, since);
        sci_generation ended = atomic_load(&record->ended);
        last_end = SCI_MAX(last_end, SCI_MAX(ended, SCI_GENERATION_START));
    }
    return last_end;
}

void sci_modules_vacate(struct sci_span span)
{
    /* Code may be generated into a buffer of a module that is still loaded. */
    struct sci_image_layout layout;
    struct sci_module_record *owner = NULL;
    for (struct sci_module_record *record = sci_newest_record(); record; record = record->older)
        if (atomic_load(&record->since) && sci_span_holds(record->layout.module.span, span.start) &&
            sci_find_record(span.start, false, &owner, &layout) != SC_OK)
            owner = NULL;
    evict_tenants(span, owner);
}

static SCI_COLD sci_generation start_tenancy(struct sci_module_record *record)
{
    evict_tenants(record->layout.module.span, record);
    sci_generation rival = 0, since = sci_generation_next();
    return atomic_compare_exchange_strong(&record->since, &rival, since) ? since : rival;
}

/* Returns the least generation in which `address`, which is in no module now, was in none. */
static sci_generation generation_of_vacancy(uintptr_t address)
{
    /* Pages that no record touched, each with the count of records at the time. Relaxed: an entry
     * is a whole fact in itself. */
    static _Atomic uint64_t untouched[1 << VACANT_PAGE_BITS];
    const struct sci_module_record *newest = sci_newest_record();
    uint64_t fact = (uint64_t)(address / SCI_PAGE_BYTES) << 20 | (newest ? newest->serial : 0);
    _Atomic uint64_t *slot = &untouched[sci_hash_index(fact, VACANT_PAGE_BITS)];
    if (atomic_load_explicit(slot, memory_order_relaxed) == fact)
        return SCI_GENERATION_START;
    /* A module starts on a page, so one that has the page's first byte has the page. */
    uintptr_t page = address & -(uintptr_t)SCI_PAGE_BYTES;
    sci_generation last_end = evict_tenants((struct sci_span){page, page + 1}, NULL);
    if (last_end == 0)
        atomic_store_explicit(slot, fact, memory_order_relaxed);
    return SCI_MAX(last_end, SCI_GENERATION_START);
}

SCI_INLINE struct sci_sighting sight_plugin(struct sci_module_record *record)
{
    sci_generation since = atomic_load(&record->since);
    return (struct sci_sighting){&record->layout.module, since ? since : start_tenancy(record),
                                 record->layout.samples_prove_contents ? record->serial : 0};
}

struct sci_sighting sci_sight_code(uintptr_t address, struct sci_image_layout *spare)
{
    struct sci_module_record *record = sci_recognise_plugin(address);
    if (record)
        return sight_plugin(record);
    sc_status status = sci_find_record(address, true, &record, spare);
    if (status == SC_NOT_FOUND)
        return (struct sci_sighting){NULL, generation_of_vacancy(address), 0};
    const struct sci_module *module = status == SC_OK ? &record->layout.module : &spare->module;
    if (module->is_permanent) {
        /* Its rules are cached by address for good, so none may be while its tables are awaited. */
        bool is_final = status == SC_OK && (module->tables.frames.start || !record->awaits_file);
        return (struct sci_sighting){module, SCI_GENERATION_NOW, is_final ? record->serial : 0};
    }
    if (status != SC_OK)
        return (struct sci_sighting){module, SCI_GENERATION_LOST, 0};
    sci_remember_plugin(record, address);
    return sight_plugin(record);
}

static void ignore_announced_tables(const struct sci_unwind_tables *tables, void *context)
{
    (void)tables, (void)context;
}

static sci_generation find_generation_of_code(uintptr_t address, struct sci_span *same)
{
    struct sci_image_layout spare;
    struct sci_sighting seen = sci_sight_code(address, &spare);
    *same = seen.module ? seen.module->code : (struct sci_span){0};
    if (sci_span_holds(*same, address) || !sci_find_announced_code)
        return seen.generation;
    *same = (struct sci_span){0};
    sci_generation announced = sci_find_announced_code(address, ignore_announced_tables, NULL);
    return SCI_MAX(SCI_MAX(seen.generation, announced), SCI_GENERATION_START);
}

sci_generation (*sci_generation_of_code)(uintptr_t, struct sci_span *) = find_generation_of_code;

/* Returns the start of the record's tenancy that covers `generation`, or 0. */
static sci_generation tenancy_in(struct sci_module_record *record, sci_generation generation)
{
    sci_generation since = atomic_load(&record->since);
    if (since && since <= generation)
        return since;
    for (const struct sci_tenancy *past = atomic_load(&record->past); past; past = past->earlier)
        if (past->since <= generation && generation < past->until)
            return past->since;
    return 0;
}

static sc_status find_past_tenant(uintptr_t address, sci_generation generation,
                                  const struct sci_module **found)
{
    sc_status status = SC_NOT_FOUND;
    sci_generation newest = 0;
    for (struct sci_module_record *record = sci_newest_record(); record; record = record->older) {
        if (!sci_span_holds(record->layout.module.span, address))
            continue;
        sci_generation since = tenancy_in(record, generation);
        if (since > newest) {
            newest = since;
            *found = &record->layout.module;
        }
        if (atomic_load(&record->lost_tenancy) && generation < atomic_load(&record->ended))
            status = SC_TRUNCATED;
    }
    return newest ? SC_OK : status;
}

sc_status sci_module_find(uintptr_t address, sci_generation generation,
                          const struct sci_module **found)
{
    *found = NULL;
    sc_status past = SC_TRUNCATED;
    if (generation != SCI_GENERATION_NOW && generation != SCI_GENERATION_LOST)
        past = find_past_tenant(address, generation, found);
    if (past == SC_OK)
        return SC_OK;

    struct sci_image_layout layout;
    struct sci_module_record *record;
    sc_status now = sci_find_record(address, false, &record, &layout);
    if (now == SC_OK && (generation == SCI_GENERATION_NOW || record->layout.module.is_permanent)) {
        *found = &record->layout.module;
        return SC_OK;
    }
    return generation == SCI_GENERATION_NOW || now == SC_NO_MEMORY ? now : past;
}
