/* Copies an answer into a place's own storage: first the frames, then all strings. */
#include "base/bytes.h"
#include "symbolize/answer.h"

enum { FIRST_PLACE_BYTES = 16 * 1024 };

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

static const char *demangle_into_place(struct place_text *text, const char *name)
{
    char *out = next_place_byte(text);
    size_t length = name ? sc_demangle(name, out, out ? text->capacity - text->used : 0) : 0;
    text->used += length ? length + 1 : 0;
    return length ? out : NULL;
}

/* Returns the bytes needed. The place is valid only if it has that many. */
static size_t try_to_fill_place(sc_place *place, const struct sci_answer *answer)
{
    sc_frame *frames = place->storage;
    struct place_text text = {place->storage, place->storage_bytes,
                              answer->frame_count * sizeof *frames};
    if (text.used >= text.capacity)
        return text.used + FIRST_PLACE_BYTES;
    for (size_t i = 0; i < answer->frame_count; i++) {
        const struct sci_source_frame *found = &answer->frames[i];
        const char *raw = join_into_place(&text, &found->function, 1);
        const char *demangled = found->demangled ? join_into_place(&text, &found->demangled, 1)
                                                 : demangle_into_place(&text, found->function);
        frames[i] = (sc_frame){
            .function = demangled ? demangled : raw,
            .raw_function = raw,
            .file = join_into_place(&text, found->path, SCI_PATH_PART_COUNT),
            .line = found->line,
            .column = found->column,
            .inlined = i + 1 < answer->frame_count,
        };
    }
    char build_id[SCI_BUILD_ID_TEXT_BYTES];
    sci_build_id_format(&answer->build_id, build_id);
    place->build_id = join_into_place(&text, &(const char *){build_id}, 1);
    place->module = join_into_place(&text, &answer->module, 1);
    place->frames = frames;
    place->frame_count = answer->frame_count;
    return text.used;
}

sc_status sci_place_fill(sc_place *place, const struct sci_answer *answer)
{
    place->symbol_offset = answer->symbol_offset;
    place->symbol_size = answer->symbol_size;
    place->module_offset = answer->module_offset;
    place->unloaded = answer->unloaded;
    for (size_t needed; (needed = try_to_fill_place(place, answer)) > place->storage_bytes;) {
        sci_unmap(place->storage, place->storage_bytes);
        place->storage = sci_map(needed);
        place->storage_bytes = sci_align_up(needed, SCI_PAGE_BYTES);
        if (!place->storage) {
            *place =
                (sc_place){.module_offset = answer->module_offset, .unloaded = answer->unloaded};
            return SC_NO_MEMORY;
        }
    }
    return SC_OK;
}

void sc_place_release(sc_place *place)
{
    if (!place)
        return;
    sci_unmap(place->storage, place->storage_bytes);
    *place = (sc_place){0};
}
