/* One record for each distinct image that was seen at an address, in one list that only grows.
 *
 * A record is known to be loaded for as long as the loader has unloaded nothing since the record
 * was last seen. After an unload, the image at its address is read again. That is the same module
 * if it has the same program headers and name, and the same build id or else the same file. Where
 * the file cannot tell, the contents are compared. */
#include "modules/records.h"

#include "base/bytes.h"
#include "base/memory.h"
#include "process/hooks.h"

static _Atomic(struct sci_module_record *) newest_module_record;

struct sci_module_record *sci_newest_record(void)
{
    return atomic_load(&newest_module_record);
}

/* ---- Memory. An arena would need a lock, and records are made inside signal handlers. ---- */

enum { RECORD_CHUNK_BYTES = 32 << 10 };

struct record_chunk {
    _Atomic size_t used_bytes;
    size_t earlier_bytes; /* The size of all older chunks. */
    struct record_chunk *older;
    _Alignas(uint64_t) unsigned char bytes[RECORD_CHUNK_BYTES - 3 * sizeof(uint64_t)];
};

static _Atomic(struct record_chunk *) newest_record_chunk;
static const struct sci_process_hooks module_hooks;

void *sci_take_record_memory(size_t size_bytes, size_t limit_bytes)
{
    size_bytes = sci_align_up(size_bytes, sizeof(uint64_t));
    for (struct record_chunk *chunk = atomic_load(&newest_record_chunk);;) {
        size_t taken_bytes = chunk ? chunk->earlier_bytes + sizeof *chunk : 0;
        if (taken_bytes > limit_bytes)
            return NULL;
        if (chunk) {
            size_t offset = atomic_fetch_add(&chunk->used_bytes, size_bytes);
            if (offset + size_bytes <= sizeof chunk->bytes)
                return chunk->bytes + offset;
        }
        struct record_chunk *fresh = taken_bytes < limit_bytes ? sci_map(sizeof *fresh) : NULL;
        if (!fresh)
            return NULL;
        sci_set_hooks(SCI_HOOKS_MODULES, &module_hooks);
        fresh->earlier_bytes = taken_bytes;
        fresh->older = chunk;
        if (atomic_compare_exchange_strong(&newest_record_chunk, &chunk, fresh))
            chunk = fresh;
        else
            sci_unmap(fresh, sizeof *fresh);
    }
}

uint64_t sci_take_aliases(struct sci_span span)
{
    /* With a page to spare on each side, for a return address just past the end. The odd line keeps
     * modules of one layout from crowding into the same sets of a cache. */
    static _Atomic uint64_t taken; /* Relaxed: it only has to give out each number once. */
    uint64_t size = span.end - span.start + 2 * (uint64_t)SCI_PAGE_BYTES + SCI_CACHE_LINE_BYTES;
    uint64_t first = atomic_fetch_add_explicit(&taken, size, memory_order_relaxed);
    return first + size < UINT64_C(1) << 48 ? first + SCI_PAGE_BYTES - span.start : 0;
}

/* ---- Records that are known to be loaded ---- */

/* The record that was last found in each zone of addresses, and in each page. Zones serve large
 * modules, and pages the small ones that share a zone. A hint may be stale or another zone's. */
enum { HINT_ZONE_BYTES = 256 << 10, ZONE_HINT_COUNT = 512, PAGE_HINT_COUNT = 4096 };
static _Atomic(struct sci_module_record *) zone_hints[ZONE_HINT_COUNT], page_hints[PAGE_HINT_COUNT];

static bool record_is_loaded(struct sci_module_record *record, struct sci_loader_version version)
{
    return (version.unloads && atomic_load(&record->loaded_at) == version.unloads) ||
           atomic_load(&record->module)->is_permanent;
}

static bool record_is_loaded_at(struct sci_module_record *record, uintptr_t address,
                                struct sci_loader_version version)
{
    return record && sci_span_holds(record->span, address) && record_is_loaded(record, version) &&
           sci_segment_at(atomic_load(&record->module), address);
}

struct sci_module_record *sci_known_record(uintptr_t address, struct sci_loader_version version)
{
    _Atomic(struct sci_module_record *) *by_zone =
        &zone_hints[address / HINT_ZONE_BYTES % ZONE_HINT_COUNT];
    _Atomic(struct sci_module_record *) *by_page =
        &page_hints[address / SCI_PAGE_BYTES % PAGE_HINT_COUNT];
    struct sci_module_record *record = atomic_load(by_zone);
    if (record_is_loaded_at(record, address, version))
        return record;
    record = atomic_load(by_page);
    if (record_is_loaded_at(record, address, version))
        return record;
    for (record = sci_newest_record(); record; record = record->older) {
        if (record_is_loaded_at(record, address, version)) {
            atomic_store(by_zone, record);
            atomic_store(by_page, record);
            break;
        }
    }
    return record;
}

/* ---- From an image to its record ---- */

/* One attempt to find or make the record of an image. */
struct image_match {
    struct sci_module_draft *draft;
    struct sci_loader_version version; /* From before the loader was asked about the image. */
    bool has_read_file, awaits_file;
    bool has_hashed_contents;
    uint64_t contents_hash;
};

static uint64_t contents_hash_of(struct image_match *match)
{
    if (!match->has_hashed_contents)
        match->contents_hash = sci_hash_image_contents(match->draft);
    match->has_hashed_contents = true;
    return match->contents_hash;
}

static bool record_has_file(struct sci_module_record *record, const struct sci_file_info *file,
                            struct image_match *match)
{
    const struct sci_module *known = atomic_load(&record->module);
    uint64_t contents_hash = atomic_load(&record->contents_hash);
    if (!sci_module_is_file(known, file) || known->file.changed_ns != file->changed_ns ||
        (contents_hash && contents_hash != contents_hash_of(match)))
        return false;
    if (contents_hash && !sci_os_file_is_fresh(file))
        atomic_store(&record->contents_hash, 0);
    return true;
}

static bool record_matches(struct sci_module_record *record, struct image_match *match)
{
    const struct sci_module *drafted = &match->draft->module;
    if (record->span.start != drafted->span.start)
        return false;
    if (record_is_loaded(record, match->version))
        return true;
    if (record->fingerprint != match->draft->fingerprint)
        return false;
    if (drafted->build_id_bytes > 0 || !match->has_read_file)
        return drafted->build_id_bytes > 0;
    if (atomic_load(&record->module)->file.inode && drafted->file.inode)
        return record_has_file(record, &drafted->file, match);
    /* One that was first met with its file deleted is no later load that has a file. */
    uint64_t contents_hash = atomic_load(&record->contents_hash);
    return contents_hash && (!drafted->file.inode || atomic_load(&record->awaits_file)) &&
           contents_hash == contents_hash_of(match);
}

/* Searches from `newest` up to `end`, which is left out. */
static struct sci_module_record *search_records(struct sci_module_record *newest,
                                                const struct sci_module_record *end,
                                                struct image_match *match)
{
    for (struct sci_module_record *record = newest; record != end; record = record->older)
        if (record_matches(record, match))
            return record;
    return NULL;
}

static const struct sci_module *keep_module(const struct sci_module *drafted,
                                            struct sci_module_record *record)
{
    size_t segments_bytes = drafted->segment_count * sizeof *drafted->segments;
    size_t path_bytes = sci_string_length(drafted->path) + 1;
    struct sci_module *module = sci_take_record_memory(sizeof *module + segments_bytes + path_bytes,
                                                       SCI_RECORD_LIMIT_BYTES);
    if (!module)
        return NULL;
    *module = *drafted;
    module->record = record;
    module->segments = sci_copy(module + 1, drafted->segments, segments_bytes);
    module->path = sci_copy((char *)(module + 1) + segments_bytes, drafted->path, path_bytes);
    return module;
}

/* Their spans may overlap though they share none: old loaders put plugins in ld.so's gap. */
static bool modules_share_a_page(const struct sci_module *one, const struct sci_module *other)
{
    for (size_t i = 0; i < one->segment_count; i++)
        for (size_t j = 0; j < other->segment_count; j++)
            if (sci_spans_overlap(sci_pages_of(one->segments[i].span),
                                  sci_pages_of(other->segments[j].span)))
                return true;
    return false;
}

static void mark_overlaps(struct sci_module_record *record)
{
    for (struct sci_module_record *other = record->older; other; other = other->older) {
        if (sci_spans_overlap(record->span, other->span) &&
            modules_share_a_page(atomic_load(&record->module), atomic_load(&other->module))) {
            atomic_store(&other->is_overlapped, true);
            atomic_store(&record->is_overlapped, true);
        }
    }
}

/* Returns a new record, or one for the same image that was added after `searched`, or NULL. */
static struct sci_module_record *add_record(struct image_match *match,
                                            struct sci_module_record *searched)
{
    const struct sci_module *drafted = &match->draft->module;
    struct sci_module_record *record =
        sci_take_record_memory(sizeof *record, SCI_RECORD_LIMIT_BYTES);
    const struct sci_module *module = record ? keep_module(drafted, record) : NULL;
    if (!module)
        return NULL;
    record->span = sci_pages_of(module->span);
    atomic_init(&record->module, module);
    atomic_init(&record->awaits_file, match->awaits_file);
    record->fingerprint = match->draft->fingerprint;
    if (!module->is_permanent && module->build_id_bytes == 0 &&
        (!module->file.inode || sci_os_file_is_fresh(&module->file)))
        atomic_init(&record->contents_hash, contents_hash_of(match));
    record->alias_offset = sci_take_aliases(record->span);
    record->older = searched;
    while (!atomic_compare_exchange_strong(&newest_module_record, &record->older, record)) {
        struct sci_module_record *rival = search_records(record->older, searched, match);
        if (rival)
            return rival;
        searched = record->older;
    }
    mark_overlaps(record);
    return record;
}

static void give_record_its_file(struct sci_module_record *record, const struct sci_module *drafted)
{
    const struct sci_module *module = keep_module(drafted, record);
    if (module) {
        atomic_store(&record->module, module);
        atomic_store(&record->awaits_file, false);
    }
}

/* Too large for a signal stack. */
struct record_scratch {
    char path[SCI_PATH_BYTES], second_path[SCI_PATH_BYTES];
    struct sci_module_draft second;
};

/* If the image was unloaded meanwhile, the draft may mix it with the next. Unless the loader rules
 * that out, the image is read again, and must be the same. Two plugins that take turns can be
 * mixed in the same way each time, so the draft must fit its file as well. */
static bool draft_is_of_one_image(const struct image_match *match, struct record_scratch *scratch)
{
    const struct sci_module_draft *first = match->draft;
    struct sci_module_draft *second = &scratch->second;
    if (!first->may_be_unloaded ||
        (match->version.unloads && sci_os_loader_version().unloads == match->version.unloads))
        return true;
    if (first->is_mixed || !sci_read_image(&first->image, false, second) ||
        second->fingerprint != first->fingerprint)
        return false;
    sci_read_image_file(second, scratch->second_path);
    return second->module.file.inode == first->module.file.inode &&
           sci_string_equals(second->module.path, first->module.path) &&
           sci_compare(&second->module.tables, &first->module.tables,
                       sizeof first->module.tables) == 0 &&
           sci_read_image(&first->image, false, second) &&
           second->fingerprint == first->fingerprint;
}

/* An image is the newest one of its name and place if that name's file has not been touched since.
 * This spares the kernel's list of mappings, which can take a millisecond to read. */
static struct sci_module_record *record_of_untouched_file(struct image_match *match,
                                                          char path[SCI_PATH_BYTES])
{
    struct sci_module_record *record = sci_newest_record();
    while (record && (record->span.start != match->draft->module.span.start ||
                      record->fingerprint != match->draft->fingerprint))
        record = record->older;
    struct sci_file_info file;
    bool is_untouched = record && !atomic_load(&record->awaits_file) &&
                        sci_describe_named_file(match->draft, path, &file) &&
                        record_has_file(record, &file, match);
    return is_untouched ? record : NULL;
}

static sc_status match_with_file(struct image_match *match, struct record_scratch *scratch,
                                 struct sci_module_record **found)
{
    *found = record_of_untouched_file(match, scratch->path);
    if (*found)
        return SC_OK;
    match->awaits_file = !sci_read_image_file(match->draft, scratch->path);
    match->has_read_file = true;
    if (!draft_is_of_one_image(match, scratch))
        return SC_NOT_FOUND;
    struct sci_module_record *newest = sci_newest_record();
    *found = search_records(newest, NULL, match);
    if (!*found)
        *found = add_record(match, newest);
    else if (atomic_load(&(*found)->awaits_file) && !match->awaits_file)
        give_record_its_file(*found, &match->draft->module);
    return *found ? SC_OK : SC_NO_MEMORY;
}

/* A search for the module at an address, or through all modules. */
struct record_search {
    uintptr_t address;
    bool is_in_use;
    struct sci_loader_version version;
    struct sci_module_draft *draft;
    struct sci_module_record *found;
    sc_status status;     /* Of the search for `address`. */
    bool has_missed_some; /* A listed image could not be given a record. */
};

/* A search that was overtaken by an unload must not put its older version in the place of a newer
 * one, on which all_recorded_at may rely. Returns false if the record does not have this one. */
static bool mark_record_loaded(struct sci_module_record *record, uint64_t unloads)
{
    uint64_t before = atomic_load(&record->loaded_at);
    return before == unloads ||
           (sci_os_loader_version().unloads == unloads &&
            (atomic_compare_exchange_strong(&record->loaded_at, &before, unloads) ||
             before == unloads));
}

static sc_status record_of_draft(struct record_search *search)
{
    struct image_match match = {.draft = search->draft, .version = search->version};
    search->found = search_records(sci_newest_record(), NULL, &match);
    if (!search->found || atomic_load(&search->found->awaits_file)) {
        struct record_scratch *scratch = sci_map(sizeof *scratch);
        sc_status status =
            scratch ? match_with_file(&match, scratch, &search->found) : SC_NO_MEMORY;
        sci_unmap(scratch, sizeof *scratch);
        search->draft->module.path = "";
        if (status != SC_OK)
            return status;
    }
    if (search->version.unloads && !mark_record_loaded(search->found, search->version.unloads))
        search->has_missed_some = true;
    return SC_OK;
}

/* ---- From an address to its image ---- */

/* Ends the search, and returns true, if the image holds the address. */
static bool try_image(struct record_search *search, const struct sci_image *image)
{
    /* If anything was unloaded meanwhile, the loader may have named an image that has gone. */
    bool is_in_use = search->is_in_use && search->version.unloads &&
                     sci_os_loader_version().unloads == search->version.unloads;
    if (!sci_read_image(image, is_in_use, search->draft) ||
        !sci_segment_at(&search->draft->module, search->address))
        return false;
    search->status = record_of_draft(search);
    return true;
}

/* Returns SC_NOT_FOUND if the image has gone. */
static sc_status record_of_listed_image(struct record_search *search,
                                        const struct sci_image *listed)
{
    search->found =
        sci_known_record(listed->dynamic ? listed->dynamic : listed->header, search->version);
    if (search->found && !atomic_load(&search->found->awaits_file))
        return SC_OK;
    struct sci_image image = *listed;
    if (!sci_read_image(&image, false, search->draft)) {
        /* It may have been linked for an address other than 0, as prelinked libraries are. */
        struct sci_mapped_file mapped = {0};
        sc_status status = sci_os_find_mapped_file(image.dynamic, &mapped);
        image.header = mapped.start;
        if (status != SC_OK || !sci_read_image(&image, false, search->draft))
            return status == SC_IO_ERROR ? status : SC_NOT_FOUND;
    }
    return record_of_draft(search);
}

/* Linkers put code between the ELF header and the dynamic section. */
static bool try_likely_image(const struct sci_image *image, void *context)
{
    struct record_search *search = context;
    bool is_likely = image->header <= search->address && search->address <= image->dynamic;
    return !is_likely || !try_image(search, image);
}

static bool loader_finds_image(const struct sci_image *listed)
{
    struct sci_image found;
    return listed->dynamic && sci_os_ask_loader(listed->dynamic, &found) == SCI_LOADER_HAS_IMAGE &&
           found.header == listed->header;
}

static bool record_every_image(const struct sci_image *image, void *context)
{
    struct record_search *search = context;
    if (loader_finds_image(image))
        return true;
    sc_status status = record_of_listed_image(search, image);
    search->has_missed_some |= status != SC_OK && status != SC_NOT_FOUND;
    if (status != SC_OK && status != SC_NO_MEMORY)
        return true;
    const struct sci_module *module =
        status == SC_OK ? atomic_load(&search->found->module) : &search->draft->module;
    if (!sci_segment_at(module, search->address))
        return true;
    search->status = status;
    return false;
}

/* The loader's `changes` when each image in its list had a record that was known to be loaded, or
 * could be found by its quick search. Until the next change, the list has nothing to add. */
static _Atomic uint64_t all_recorded_at;

/* Returns true if that settles the search, one way or the other. */
static bool search_loader_list(struct record_search *search)
{
    if (sci_os_list_images(try_likely_image, search) &&
        sci_os_list_images(record_every_image, search) && !search->has_missed_some &&
        search->version.changes && sci_os_loader_version().changes == search->version.changes) {
        atomic_store(&all_recorded_at, search->version.changes);
        return true;
    }
    return search->status != SC_NOT_FOUND;
}

static void search_kernel_list(struct record_search *search)
{
    struct sci_mapped_file mapped = {0};
    struct sci_memory_run run = {0};
    bool is_mapped = sci_os_read_memory_in_run(&run, search->address, &(char){0}, 1);
    sci_os_end_memory_run(&run);
    if (!is_mapped)
        return;
    sc_status status = sci_os_find_mapped_file(search->address, &mapped);
    if (status == SC_IO_ERROR)
        search->status = status;
    else if (status == SC_OK && mapped.is_image)
        try_image(search, &(struct sci_image){.header = mapped.start});
}

/* With no word from the loader, a record's own image is the quickest to try. */
static bool search_old_records(struct record_search *search)
{
    for (struct sci_module_record *record = sci_newest_record(); record; record = record->older)
        if (sci_span_holds(record->span, search->address))
            return try_image(search, &(struct sci_image){.header = record->span.start});
    return false;
}

static void search_for_image(struct record_search *search, bool awaits_file)
{
    struct sci_image image;
    enum sci_loader_answer answer = sci_os_ask_loader(search->address, &image);
    if (answer == SCI_LOADER_HAS_IMAGE && try_image(search, &image))
        return;
    /* Without a version, no answer could be kept, and the quick one will do for the moment. */
    bool is_settled = search->version.changes
                          ? atomic_load(&all_recorded_at) == search->version.changes
                          : answer == SCI_LOADER_HAS_NONE;
    if ((is_settled && !awaits_file) || search_loader_list(search))
        return;
    search->is_in_use = false; /* What follows are guesses at which image that is. */
    if (!search_old_records(search))
        search_kernel_list(search);
}

sc_status sci_find_record(uintptr_t address, bool is_in_use, struct sci_module_record **found,
                          struct sci_module_draft *draft)
{
    struct record_search search = {.address = address,
                                   .is_in_use = is_in_use,
                                   .version = sci_os_loader_version(),
                                   .draft = draft,
                                   .status = SC_NOT_FOUND};
    *found = sci_known_record(address, search.version);
    if (*found && !atomic_load(&(*found)->awaits_file))
        return SC_OK;
    search_for_image(&search, *found != NULL);
    /* If the image was replaced during the search, the record may be that of the earlier one. */
    if (search.status == SC_OK && sci_segment_at(atomic_load(&search.found->module), address))
        *found = search.found;
    if (*found)
        return SC_OK;
    return search.status == SC_OK ? SC_NOT_FOUND : search.status;
}

/* ---- All modules ---- */

struct module_visit {
    struct record_search search;
    sci_module_visitor *visit;
    void *context;
    bool was_stopped;
};

static bool visit_listed_module(const struct sci_image *image, void *context)
{
    struct module_visit *tour = context;
    sc_status status = record_of_listed_image(&tour->search, image);
    if (status == SC_OK)
        tour->was_stopped = !tour->visit(atomic_load(&tour->search.found->module), tour->context);
    else if (status != SC_NOT_FOUND)
        tour->search.status = status == SC_NO_MEMORY ? status : SC_TRUNCATED;
    return !tour->was_stopped;
}

sc_status sci_modules_visit(sci_module_visitor *visit, void *context)
{
    struct sci_module_draft draft;
    struct module_visit tour = {
        {.version = sci_os_loader_version(), .draft = &draft, .status = SC_OK},
        visit,
        context,
        false};
    bool is_whole = sci_os_list_images(visit_listed_module, &tour) || tour.was_stopped;
    return is_whole ? tour.search.status : SC_TRUNCATED;
}

static void release_module_records(void)
{
    for (struct sci_module_record *record = atomic_exchange(&newest_module_record, NULL); record;
         record = record->older) {
        struct sci_debug_frame *loaded = atomic_load(&record->debug_frame);
        if (loaded && loaded->mapped_bytes)
            sci_unmap(loaded, loaded->mapped_bytes);
    }
    sci_fill(zone_hints, 0, sizeof zone_hints);
    sci_fill(page_hints, 0, sizeof page_hints);
    atomic_store(&all_recorded_at, 0);
    for (struct record_chunk *chunk = atomic_exchange(&newest_record_chunk, NULL), *older; chunk;
         chunk = older) {
        older = chunk->older;
        sci_unmap(chunk, sizeof *chunk);
    }
}

static const struct sci_process_hooks module_hooks = {.unload = release_module_records};
