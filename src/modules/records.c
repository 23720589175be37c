/* One record for each distinct image that was seen at an address.
 * The loader cannot reveal an unload: a new image may get the same link map, range and tables. So
 * a record is matched to what is mapped by hashing the image's name and samples of its bytes. */
#include "modules/records.h"

#include "base/bytes.h"
#include "base/memory.h"
#include "platform/cpu.h"

enum { RECORD_BUCKET_BITS = 8 };

typedef _Atomic(struct sci_module_record *) record_list;

static record_list all_records, program_record, record_buckets[1 << RECORD_BUCKET_BITS];

struct sci_module_record *sci_newest_record(void)
{
    return atomic_load(&all_records);
}

static record_list *bucket_of_image(uintptr_t header)
{
    return &record_buckets[sci_hash_index(header, RECORD_BUCKET_BITS)];
}

static uint64_t mix_into_image_hash(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 29;
}

/* An unreadable word reads as 0. */
static uintptr_t read_image_word(struct sci_window *window, uintptr_t address)
{
    uintptr_t word = 0;
    if (sci_span_holds(window->trusted, address))
        return sci_peek(address);
    sci_window_read(window, address, &word);
    return word;
}

/* Takes in the whole words around each span. Their other bytes are just as constant. */
static uint64_t hash_samples(struct sci_window *window, const struct sci_span *samples,
                             size_t count, uint64_t hash)
{
    for (const struct sci_span *span = samples; span < samples + count; span++)
        for (uintptr_t at = span->start & -(uintptr_t)SCI_WORD_BYTES; at < span->end;
             at += SCI_WORD_BYTES)
            hash = mix_into_image_hash(hash, read_image_word(window, at));
    return hash;
}

/* The name of an object that can be unloaded comes from malloc, so it starts on a word. */
static uint64_t hash_first_parts(struct sci_window *window, const struct sci_image *image,
                                 const struct sci_image_layout *layout)
{
    uint64_t hash = hash_samples(window, layout->samples, 1, 0);
    uintptr_t at = read_image_word(window, image->name_slot) & -(uintptr_t)SCI_WORD_BYTES;
    for (uintptr_t end_mask = 0; !end_mask; at += SCI_WORD_BYTES) {
        uintptr_t word = read_image_word(window, at);
        end_mask = sci_mask_to_terminator(word);
        hash = mix_into_image_hash(hash, end_mask ? word & end_mask : word);
    }
    return hash;
}

static uint64_t hash_later_samples(struct sci_window *window, const struct sci_image_layout *layout)
{
    size_t count = layout->samples_prove_contents ? 0 : SCI_MAX_SAMPLES - 1;
    return hash_samples(window, layout->samples + 1, count, 0);
}

static SCI_NOINLINE bool record_is_mapped(const struct sci_module_record *record,
                                          const struct sci_image *image, bool is_in_use)
{
    struct sci_window window;
    sci_window_open(&window, (struct sci_span){SCI_PAGE_BYTES,
                                               is_in_use ? UINTPTR_MAX : (size_t)SCI_PAGE_BYTES});
    return hash_first_parts(&window, image, &record->layout) == record->first_hash &&
           hash_later_samples(&window, &record->layout) == record->later_hash;
}

static SCI_COLD void hash_new_record(struct sci_module_record *record,
                                     const struct sci_image *image)
{
    struct sci_window window;
    sci_window_open(&window, (struct sci_span){0});
    record->first_hash = hash_first_parts(&window, image, &record->layout);
    record->later_hash = hash_later_samples(&window, &record->layout);
}

static SCI_NOINLINE struct sci_module_record *
search_bucket(struct sci_module_record *record, const struct sci_image *image, bool is_in_use)
{
    for (; record; record = record->older_in_bucket)
        if (record->layout.module.span.start == image->header &&
            (record->layout.module.is_permanent || record_is_mapped(record, image, is_in_use)) &&
            (SCI_LIKELY(!record->awaits_file) || sci_opens_are_failing()))
            return record;
    return NULL;
}

/* Returns `record`, or an equal one that another thread published first. The loser stays in the
 * list of all records, where it does no harm: it never has a tenancy. */
static struct sci_module_record *publish_record(struct sci_module_record *record,
                                                const struct sci_image *image)
{
    record->older = atomic_load(&all_records);
    do
        record->serial = record->older ? record->older->serial + 1 : 1;
    while (!atomic_compare_exchange_weak(&all_records, &record->older, record));

    record_list *bucket = bucket_of_image(image->header);
    record->older_in_bucket = atomic_load(bucket);
    do {
        struct sci_module_record *rival = search_bucket(record->older_in_bucket, image, false);
        if (rival)
            return rival;
    } while (!atomic_compare_exchange_weak(bucket, &record->older_in_bucket, record));
    return record;
}

/* A record under construction. */
struct record_draft {
    struct sci_module_record record;
    char path[SCI_PATH_BYTES];
};

/* Returns false unless there is an image at the header, and it holds `address`. */
static bool read_layout_around(const struct sci_image *image, uintptr_t address,
                               struct sci_image_layout *layout)
{
    struct sci_module *module = &layout->module;
    if (!sci_read_image_layout(image->header, layout) || !sci_span_holds(module->span, address))
        return false;
    /* The image that holds this library can go, but these records go with it. */
    module->is_permanent = module->kind != SCI_MODULE_LIBRARY ||
                           image->header == sci_os_fixed_image(SCI_IMAGE_OWN) ||
                           sci_os_was_loaded_at_start(layout->dynamic_section);
    return true;
}

static void complete_draft(struct record_draft *draft, const struct sci_image *image)
{
    if (!draft->record.layout.module.is_permanent)
        hash_new_record(&draft->record, image);
    draft->record.awaits_file =
        !sci_read_image_file(image, &draft->record.layout.module, draft->path) &&
        sci_opens_are_failing();
}

/* If the image was unloaded meanwhile, a draft may mix it with the next. So make a second. */
static bool draft_is_repeatable(struct record_draft drafts[2], const struct sci_image *image)
{
    const struct sci_module_record *first = &drafts[0].record, *second = &drafts[1].record;
    const struct sci_module *one = &first->layout.module, *other = &second->layout.module;
    struct sci_image again = *image;
    if (sci_os_ask_loader(image->header, &again) == SCI_LOADER_HAS_NONE ||
        !read_layout_around(&again, image->header, &drafts[1].record.layout))
        return false;
    complete_draft(&drafts[1], &again);
    return first->first_hash == second->first_hash && first->later_hash == second->later_hash &&
           sci_compare(one, other, offsetof(struct sci_module, path)) == 0 &&
           sci_compare(one->build_id, other->build_id, sizeof one->build_id) == 0 &&
           one->file.inode == other->file.inode && sci_string_equals(one->path, other->path) &&
           record_is_mapped(first, &again, false);
}

static sc_status keep_draft(const struct record_draft *draft, const struct sci_image *image,
                            struct sci_module_record **found)
{
    const struct sci_module *module = &draft->record.layout.module;
    size_t path_bytes = sci_string_length(module->path) + 1;
    struct sci_module_record *record =
        sci_take_record_memory(sizeof *record + path_bytes, SCI_RECORD_LIMIT_BYTES);
    if (!record)
        return SC_NO_MEMORY;
    sci_copy(record, &draft->record, sizeof *record);
    record->layout.module.path = sci_copy(record + 1, module->path, path_bytes);
    *found = publish_record(record, image);
    if (module->kind == SCI_MODULE_PROGRAM && !(*found)->awaits_file)
        atomic_store(&program_record, *found);
    return SC_OK;
}

static SCI_COLD sc_status make_record(const struct sci_image *image, uintptr_t address,
                                      bool is_in_use, struct sci_module_record **found,
                                      struct sci_image_layout *layout)
{
    if (!read_layout_around(image, address, layout))
        return SC_NOT_FOUND;
    struct record_draft *drafts = sci_map(2 * sizeof *drafts);
    if (!drafts)
        return SC_NO_MEMORY;
    drafts->record.layout = *layout;
    complete_draft(drafts, image);
    bool is_sound = is_in_use || layout->module.is_permanent || draft_is_repeatable(drafts, image);
    sc_status status = is_sound ? keep_draft(drafts, image, found) : SC_NOT_FOUND;
    sci_unmap(drafts, 2 * sizeof *drafts);
    return status;
}

static sc_status record_of_image(const struct sci_image *image, uintptr_t address, bool is_in_use,
                                 struct sci_module_record **found, struct sci_image_layout *layout)
{
    *found = search_bucket(atomic_load(bucket_of_image(image->header)), image, is_in_use);
    if (!*found)
        return make_record(image, address, is_in_use, found, layout);
    return sci_span_holds((*found)->layout.module.span, address) ? SC_OK : SC_NOT_FOUND;
}

/* Tries the known records, then the images that need no loader, then the kernel's list. */
static SCI_COLD sc_status search_without_loader(uintptr_t address, struct sci_module_record **found,
                                                struct sci_image_layout *layout)
{
    struct sci_image image = {0};
    for (struct sci_module_record *known = sci_newest_record(); known; known = known->older) {
        image.header = known->layout.module.span.start;
        if (sci_span_holds(known->layout.module.span, address) &&
            (*found = search_bucket(atomic_load(bucket_of_image(image.header)), &image, false)) &&
            sci_span_holds((*found)->layout.module.span, address))
            return SC_OK;
    }
    char byte;
    if (!sci_os_read_memory(address, &byte, 1))
        return SC_NOT_FOUND;
    for (unsigned fixed = 0; fixed < SCI_FIXED_IMAGE_COUNT; fixed++) {
        image.header = sci_os_fixed_image((enum sci_fixed_image)fixed);
        sc_status status = image.header && image.header <= address
                               ? record_of_image(&image, address, false, found, layout)
                               : SC_NOT_FOUND;
        if (status != SC_NOT_FOUND)
            return status;
    }
    struct sci_mapped_file mapped = {0};
    if (!sci_os_find_mapped_file(address, &mapped))
        return SC_NOT_FOUND;
    image.header = mapped.start;
    return record_of_image(&image, address, false, found, layout);
}

sc_status sci_find_record(uintptr_t address, bool is_in_use, struct sci_module_record **found,
                          struct sci_image_layout *layout)
{
    *found = atomic_load(&program_record);
    if (*found && sci_span_holds((*found)->layout.module.code, address))
        return SC_OK;
    struct sci_image image;
    enum sci_loader_answer answer = sci_os_ask_loader(address, &image);
    if (answer == SCI_LOADER_HAS_NONE)
        return SC_NOT_FOUND;
    if (answer == SCI_LOADER_CANNOT_SAY)
        return search_without_loader(address, found, layout);
    sc_status status =
        record_of_image(&image, address, is_in_use && !image.may_be_unmapped, found, layout);
    /* That fails for an image with gaps, of which the loader gives only a segment. */
    return status == SC_NOT_FOUND ? search_without_loader(address, found, layout) : status;
}
