/* Recognises a plugin that was met before, by comparing its name and build id with a copy.
 * It gives the record that sci_find_record would, without the search and the hashing. */
#include "modules/records.h"
#include "platform/cpu.h"

enum { RECENT_PLUGIN_BITS = 6, RECENT_ZONE_BITS = 18, MAX_COPIED_NAME_WORDS = 64 };

static _Atomic(const struct sci_plugin_copy *) *recent_plugin_at(uintptr_t address)
{
    static _Atomic(const struct sci_plugin_copy *) recent[1 << RECENT_PLUGIN_BITS];
    return &recent[(address >> RECENT_ZONE_BITS) % SCI_COUNT(recent)];
}

/* Returns where the name of the image at `address` starts, or 0 unless that image is mapped at the
 * record's place. The name comes from malloc, so it starts on a word. */
SCI_INLINE uintptr_t name_of_tenant(const struct sci_module_record *record, uintptr_t address)
{
    struct sci_image image;
    bool is_there = sci_os_ask_loader(address, &image) == SCI_LOADER_HAS_IMAGE &&
                    image.header == record->layout.module.span.start && !image.may_be_unmapped;
    return is_there && image.name_slot ? sci_peek(image.name_slot) & -(uintptr_t)SCI_WORD_BYTES : 0;
}

/* Stops at the first difference, so it reads nothing past the end of a shorter name. */
SCI_INLINE bool words_are_at(uintptr_t address, const uintptr_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (SCI_UNLIKELY(sci_peek(address + i * SCI_WORD_BYTES) != words[i]))
            return false;
    return true;
}

struct sci_module_record *sci_recognise_plugin(uintptr_t address)
{
    const struct sci_plugin_copy *copy = atomic_load(recent_plugin_at(address));
    if (!copy || !sci_span_holds(copy->record->layout.module.span, address))
        return NULL;
    uintptr_t name = name_of_tenant(copy->record, address);
    const uintptr_t *name_words = copy->words + copy->id_words;
    bool is_same = name && words_are_at(copy->id_start, copy->words, copy->id_words) &&
                   words_are_at(name, name_words, copy->name_words) &&
                   (sci_peek(name + copy->name_words * SCI_WORD_BYTES) & copy->end_mask) ==
                       name_words[copy->name_words];
    return is_same ? copy->record : NULL;
}

static SCI_COLD const struct sci_plugin_copy *copy_plugin_identity(struct sci_module_record *record,
                                                                   uintptr_t address)
{
    uintptr_t name = name_of_tenant(record, address), end_mask = 0;
    uint32_t name_words = 0;
    while (name && name_words < MAX_COPIED_NAME_WORDS &&
           !(end_mask = sci_mask_to_terminator(sci_peek(name + name_words * SCI_WORD_BYTES))))
        name_words++;
    struct sci_span id = record->layout.samples[0];
    id.start &= -(uintptr_t)SCI_WORD_BYTES;
    uint32_t id_words = (uint32_t)((id.end - id.start + SCI_WORD_BYTES - 1) / SCI_WORD_BYTES);
    size_t size_bytes = sizeof(struct sci_plugin_copy) + (id_words + name_words + 1) * sizeof name;
    struct sci_plugin_copy *copy =
        end_mask ? sci_take_record_memory(size_bytes, SCI_TENANCY_LIMIT_BYTES) : NULL;
    if (!copy)
        return NULL;
    *copy = (struct sci_plugin_copy){record, id.start, id_words, name_words, end_mask};
    for (size_t i = 0; i <= id_words + name_words; i++)
        copy->words[i] = sci_peek(i < id_words ? id.start + i * SCI_WORD_BYTES
                                               : name + (i - id_words) * SCI_WORD_BYTES);
    copy->words[id_words + name_words] &= end_mask;
    atomic_store(&record->copy, copy);
    return copy;
}

void sci_remember_plugin(struct sci_module_record *record, uintptr_t address)
{
    if (!record->layout.samples_prove_contents || record->awaits_file)
        return;
    const struct sci_plugin_copy *copy = atomic_load(&record->copy);
    if (copy || (copy = copy_plugin_identity(record, address)))
        atomic_store(recent_plugin_at(address), copy);
}
