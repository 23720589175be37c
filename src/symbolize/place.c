/* A place's storage holds its frames, and then all of its strings. So it is copied in one piece. */
#include "symbolize/place.h"

#include "base/assert.h"
#include "base/bytes.h"
#include "base/memory.h"
#include "platform/os.h"

enum { PLACE_STEP_BYTES = 16 * 1024, SPARE_PLACE_COUNT = 2 };

/* ---- Storage ---- */

/* Mapping storage would cost more than the 30 cached lookups of a printed stack. Each spare starts
 * with its size. */
static size_t *_Atomic spare_place_storage[SPARE_PLACE_COUNT];
static atomic_bool keeps_spare_places;

/* Unmaps the spares that it finds too small. */
static size_t *take_spare_storage(size_t least_bytes)
{
    for (size_t i = 0; i < SPARE_PLACE_COUNT; i++) {
        /* Sequentially consistent, as is the exchange in give_back_storage that it pairs with. */
        size_t *spare = atomic_exchange(&spare_place_storage[i], NULL);
        if (!spare)
            continue;
        sci_race_acquire(spare);
        if (*spare >= least_bytes)
            return spare;
        sci_unmap(spare, *spare);
    }
    return NULL;
}

static void give_back_storage(size_t *storage, size_t size_bytes)
{
    if (storage && size_bytes <= SCI_MAX_SPARE_PLACE_BYTES && atomic_load(&keeps_spare_places)) {
        *storage = size_bytes;
        sci_race_release(storage);
        for (size_t i = 0; i < SPARE_PLACE_COUNT; i++) {
            if (atomic_compare_exchange_strong(&spare_place_storage[i], &(size_t *){NULL}, storage))
                return;
        }
    }
    sci_unmap(storage, size_bytes);
}

void sci_places_keep_spares(bool keeps)
{
    atomic_store(&keeps_spare_places, keeps);
    if (!keeps)
        take_spare_storage(SIZE_MAX);
}

void sc_place_release(sc_place *place)
{
    if (!place)
        return;
    give_back_storage(place->storage, place->storage_bytes);
    *place = (sc_place){0};
}

bool sci_place_reserve(sc_place *place, size_t size_bytes)
{
    if (size_bytes <= place->storage_bytes)
        return true;
    sc_place_release(place);
    size_t *spare = take_spare_storage(size_bytes);
    size_bytes = spare ? *spare : sci_align_up(size_bytes, PLACE_STEP_BYTES);
    place->storage = spare ? spare : sci_map(size_bytes);
    place->storage_bytes = place->storage ? size_bytes : 0;
    return place->storage != NULL;
}

/* ---- Packing ---- */

/* Counts on past the end of the storage, as snprintf does. */
struct place_text {
    char *bytes;
    size_t capacity, used;
};

static char *next_place_byte(const struct place_text *text)
{
    return text->used < text->capacity ? text->bytes + text->used : NULL;
}

static void append_to_place(struct place_text *text, const char *bytes, size_t size)
{
    if (text->used + size <= text->capacity)
        sci_copy(text->bytes + text->used, bytes, size);
    text->used += size;
}

/* Returns NULL if all the parts are NULL or empty. */
static const char *join_into_place(struct place_text *text, const char *const *parts, size_t count)
{
    const char *joined = next_place_byte(text);
    char last = '\0';
    for (size_t i = 0; i < count; i++) {
        size_t length = parts[i] ? sci_string_length(parts[i]) : 0;
        if (length == 0)
            continue;
        if (last && last != '/')
            append_to_place(text, "/", 1);
        append_to_place(text, parts[i], length);
        last = parts[i][length - 1];
    }
    append_to_place(text, "", 1);
    return last ? joined : NULL;
}

static const char *copy_into_place(struct place_text *text, const char *string)
{
    return join_into_place(text, &string, 1);
}

static const char *demangle_into_place(struct place_text *text, const char *name)
{
    char *out = next_place_byte(text);
    size_t length = name ? sc_demangle(name, out, out ? text->capacity - text->used : 0) : 0;
    text->used += length ? length + 1 : 0;
    return length ? out : NULL;
}

void sci_spell_build_id(const struct sci_elf_build_id *id, char text[SCI_BUILD_ID_TEXT_BYTES])
{
    static const char digits[] = "0123456789abcdef";
    for (size_t i = 0; id && i < id->size; i++) {
        *text++ = digits[id->bytes[i] >> 4];
        *text++ = digits[id->bytes[i] & 15];
    }
    *text = '\0';
}

/* An answer is cached once and printed often, so this spares reports the search for bytes to
 * escape. */
static uint16_t length_if_plain(const char *string)
{
    size_t length = string ? sci_count_printable_ascii(string) : 0;
    return length > 0 && length <= UINT16_MAX && !string[length] ? (uint16_t)length : 0;
}

/* Returns the bytes needed. The place is valid only if it has that many. */
static size_t try_to_pack_place(sc_place *place, const struct sci_answer *answer)
{
    sc_frame *frames = place->storage;
    struct place_text text = {place->storage, place->storage_bytes,
                              answer->frame_count * sizeof *frames};
    if (text.used >= text.capacity)
        return text.used + 1;
    for (size_t i = 0; i < answer->frame_count; i++) {
        const struct sci_source_frame *found = &answer->frames[i];
        const char *raw = copy_into_place(&text, found->function);
        const char *demangled = found->demangled ? copy_into_place(&text, found->demangled)
                                                 : demangle_into_place(&text, found->function);
        frames[i] = (sc_frame){
            .function = demangled ? demangled : raw,
            .raw_function = raw,
            .file = join_into_place(&text, found->path, SCI_PATH_PART_COUNT),
            .line = found->line,
            .column = found->column,
            .inlined = i + 1 < answer->frame_count,
        };
        if (text.used <= text.capacity) {
            frames[i].plain_function_bytes = length_if_plain(frames[i].function);
            frames[i].plain_file_bytes = length_if_plain(frames[i].file);
        }
    }
    char build_id[SCI_BUILD_ID_TEXT_BYTES];
    sci_spell_build_id(answer->build_id, build_id);
    place->build_id = copy_into_place(&text, build_id);
    place->module = copy_into_place(&text, answer->module);
    place->frames = frames;
    place->frame_count = answer->frame_count;
    place->symbol_offset = answer->symbol_offset;
    place->symbol_size = answer->symbol_size;
    return text.used;
}

size_t sci_place_pack(sc_place *place, const struct sci_answer *answer)
{
    size_t needed_bytes = try_to_pack_place(place, answer);
    while (needed_bytes > place->storage_bytes)
        needed_bytes =
            sci_place_reserve(place, needed_bytes) ? try_to_pack_place(place, answer) : 0;
    place->module_offset = answer->module_offset;
    place->unloaded = answer->unloaded;
    return needed_bytes;
}

/* ---- Copying ---- */

static const char *moved_string(const char *string, uintptr_t distance)
{
    return string ? (const char *)((uintptr_t)string + distance) : NULL;
}

void sci_place_copy(sc_place *to, const sc_place *from, size_t used_bytes)
{
    SCI_ASSERT(used_bytes <= to->storage_bytes);
    sc_frame *frames = sci_copy(to->storage, from->storage, used_bytes);
    uintptr_t distance = (uintptr_t)to->storage - (uintptr_t)from->storage;
    for (size_t i = 0; i < from->frame_count; i++) {
        frames[i].function = moved_string(from->frames[i].function, distance);
        frames[i].raw_function = moved_string(from->frames[i].raw_function, distance);
        frames[i].file = moved_string(from->frames[i].file, distance);
    }
    to->frames = frames;
    to->frame_count = from->frame_count;
    to->symbol_offset = from->symbol_offset;
    to->symbol_size = from->symbol_size;
    to->module = moved_string(from->module, distance);
    to->module_offset = from->module_offset;
    to->build_id = moved_string(from->build_id, distance);
    to->unloaded = from->unloaded;
}
