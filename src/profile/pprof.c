/* Writes a profile in pprof's protocol buffer format, profile.proto.
 * A message's fields may come in any order, so each string, function, mapping and location goes out
 * when it is first needed, and only the sample being built is held in memory. */
#include "base/bytes.h"
#include "base/utf8.h"
#include "modules/modules.h"
#include "profile/export.h"

/* The fields of Profile. The other messages here number theirs 1, 2, 3 and so on. */
enum pprof_field {
    PPROF_SAMPLE_TYPE = 1,
    PPROF_SAMPLE,
    PPROF_MAPPING,
    PPROF_LOCATION,
    PPROF_FUNCTION,
    PPROF_STRING
};
enum { PPROF_SAMPLE_LOCATION = 1, PPROF_SAMPLE_VALUE = 2, PPROF_LOCATION_LINE = 4 };
enum { PPROF_WIRE_NUMBER = 0, PPROF_WIRE_BYTES = 2, PPROF_MAX_FIELD_BYTES = 11 };
#define PPROF_TAG(field, wire) ((uint8_t)((field) << 3 | (wire)))

struct pprof {
    struct sci_export *walk;
    uint32_t string_count, last_id, cut_location;
    struct sci_array sample, location; /* The bytes of the two messages that can be long. */
};

/* Writes a tag and a number, seven bits at a time, and returns how many bytes that took. */
static size_t pprof_encode(uint8_t *bytes, uint8_t tag, uint64_t number)
{
    size_t size = 0;
    bytes[size++] = tag;
    for (; number >= 0x80; number >>= 7)
        bytes[size++] = (uint8_t)(number | 0x80);
    bytes[size++] = (uint8_t)number;
    return size;
}

/* Encodes numbers as the fields 1, 2, 3 and so on. */
static size_t pprof_encode_all(uint8_t *bytes, const uint64_t *numbers, size_t count)
{
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += pprof_encode(bytes + size, PPROF_TAG(i + 1, PPROF_WIRE_NUMBER), numbers[i]);
    return size;
}

static void pprof_append(struct pprof *pprof, struct sci_array *message, const uint8_t *bytes,
                         size_t size)
{
    void *end = sci_export_check(pprof->walk, sci_array_add(message, 1, size));
    if (end)
        sci_copy(end, bytes, size);
}

static void pprof_append_to_sample(struct pprof *pprof, unsigned field, uint64_t number)
{
    uint8_t bytes[PPROF_MAX_FIELD_BYTES];
    size_t size = pprof_encode(bytes, PPROF_TAG(field, PPROF_WIRE_NUMBER), number);
    pprof_append(pprof, &pprof->sample, bytes, size);
}

static void pprof_begin_field(struct pprof *pprof, enum pprof_field field, size_t size)
{
    uint8_t head[PPROF_MAX_FIELD_BYTES];
    size_t head_size = pprof_encode(head, PPROF_TAG(field, PPROF_WIRE_BYTES), size);
    sci_out_bytes(&pprof->walk->out, (const char *)head, head_size);
}

static void pprof_write(struct pprof *pprof, enum pprof_field field, const void *bytes, size_t size)
{
    pprof_begin_field(pprof, field, size);
    sci_out_bytes(&pprof->walk->out, bytes, size);
}

static void pprof_write_numbers(struct pprof *pprof, enum pprof_field field,
                                const uint64_t *numbers, size_t count)
{
    uint8_t bytes[10 * PPROF_MAX_FIELD_BYTES];
    pprof_write(pprof, field, bytes, pprof_encode_all(bytes, numbers, count));
}

/* Returns the string's index. The format wants UTF-8, so an invalid byte becomes a question mark.
 */
static uint32_t pprof_string(struct pprof *pprof, const char *text)
{
    if (!text)
        return 0;
    pprof_begin_field(pprof, PPROF_STRING, sci_string_length(text));
    for (size_t length; *text; text += SCI_MAX(length, 1)) {
        uint32_t code_point;
        length = sci_utf8_decode(text, &code_point);
        sci_out_bytes(&pprof->walk->out, length ? text : "?", SCI_MAX(length, 1));
    }
    return pprof->string_count++;
}

/* Returns the id of the mapping that holds `address`, or 0. */
static uint32_t pprof_mapping(struct pprof *pprof, uintptr_t address)
{
    const struct sci_module *module;
    const sc_place *place = &pprof->walk->place;
    if (!place->module || sci_module_find(address, pprof->walk->generation, &module) != SC_OK)
        return 0;
    union sci_export_note *note = sci_export_note(pprof->walk, &(uintptr_t){(uintptr_t)module}, 1);
    if (note && !note->id) {
        uint32_t file = pprof_string(pprof, module->path);
        uint32_t build_id = pprof_string(pprof, place->build_id);
        note->id = ++pprof->last_id;
        /* After the span come the file offset and, at the end, four flags that say that the
         * functions, files, lines and inlined calls are filled in already. */
        uint64_t mapping[] = {
            note->id, module->span.start, module->span.end, 0, file, build_id, 1, 1, 1, 1};
        pprof_write_numbers(pprof, PPROF_MAPPING, mapping, SCI_COUNT(mapping));
    }
    return note ? note->id : 0;
}

/* Readers merge functions by name, so each line can have one of its own. */
static void pprof_append_line(struct pprof *pprof, sc_frame call)
{
    uint32_t name = pprof_string(pprof, call.function), file = pprof_string(pprof, call.file);
    uint64_t function[] = {++pprof->last_id, name, name, file};
    pprof_write_numbers(pprof, PPROF_FUNCTION, function, SCI_COUNT(function));

    uint64_t line[] = {function[0], call.line};
    uint8_t bytes[2 + SCI_COUNT(line) * PPROF_MAX_FIELD_BYTES];
    size_t size = pprof_encode_all(bytes + 2, line, SCI_COUNT(line));
    pprof_encode(bytes, PPROF_TAG(PPROF_LOCATION_LINE, PPROF_WIRE_BYTES), size);
    pprof_append(pprof, &pprof->location, bytes, 2 + size);
}

/* Writes a location with the lines appended so far, and returns its id. */
static uint32_t pprof_finish_location(struct pprof *pprof, uint32_t mapping, uintptr_t address)
{
    uint64_t location[] = {++pprof->last_id, mapping, address};
    uint8_t bytes[SCI_COUNT(location) * PPROF_MAX_FIELD_BYTES];
    pprof_append(pprof, &pprof->location, bytes,
                 pprof_encode_all(bytes, location, SCI_COUNT(location)));
    pprof_write(pprof, PPROF_LOCATION, pprof->location.items, pprof->location.count);
    pprof->location.count = 0;
    return pprof->last_id;
}

static uint32_t pprof_frame_location(struct pprof *pprof, size_t frame)
{
    struct sci_export *walk = pprof->walk;
    union sci_export_note *note = sci_export_frame_note(walk, frame);
    if (note && !note->id) {
        size_t call_count = sci_export_symbolize(walk, frame);
        for (size_t call = 0; call < call_count; call++)
            pprof_append_line(pprof, sci_export_call(walk, call));
        uintptr_t address = walk->pcs[frame] - !sc_depot_is_exact(walk->depot, walk->stack, frame);
        note->id = pprof_finish_location(pprof, pprof_mapping(pprof, address), address);
    }
    return note ? note->id : 0;
}

static uint32_t pprof_cut_location(struct pprof *pprof)
{
    if (!pprof->cut_location) {
        pprof_append_line(pprof, (sc_frame){.function = SCI_CUT_FRAME_NAME});
        pprof->cut_location = pprof_finish_location(pprof, 0, 0);
    }
    return pprof->cut_location;
}

static void pprof_write_sample(struct pprof *pprof)
{
    struct sci_export *walk = pprof->walk;
    pprof->sample.count = 0;
    for (size_t frame = 0; frame < walk->depth; frame++)
        pprof_append_to_sample(pprof, PPROF_SAMPLE_LOCATION, pprof_frame_location(pprof, frame));
    if (sc_depot_is_cut(walk->depot, walk->stack))
        pprof_append_to_sample(pprof, PPROF_SAMPLE_LOCATION, pprof_cut_location(pprof));
    for (size_t counter = 0; counter < walk->counter_count; counter++)
        pprof_append_to_sample(pprof, PPROF_SAMPLE_VALUE,
                               sc_profile_get(walk->depot, walk->stack, counter));
    pprof_write(pprof, PPROF_SAMPLE, pprof->sample.items, pprof->sample.count);
}

sc_status sc_print_pprof(sc_writer *writer, sc_depot *depot, const sc_counter_type *types,
                         size_t counter_count)
{
    struct pprof pprof = {0};
    sc_status status = sci_export_begin(&pprof.walk, writer, depot, 0, counter_count);
    if (status != SC_OK)
        return status;
    pprof_string(&pprof, "");
    for (size_t i = 0; i < counter_count; i++) {
        uint32_t name = pprof_string(&pprof, types[i].name);
        uint64_t type[] = {name, pprof_string(&pprof, types[i].unit)};
        pprof_write_numbers(&pprof, PPROF_SAMPLE_TYPE, type, SCI_COUNT(type));
    }
    while (sci_export_next_stack(pprof.walk))
        pprof_write_sample(&pprof);
    sci_array_release(&pprof.sample);
    sci_array_release(&pprof.location);
    return sci_export_end(pprof.walk);
}
