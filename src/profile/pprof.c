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
    PPROF_STRING,
    PPROF_PERIOD_TYPE = 11,
    PPROF_PERIOD
};
enum { PPROF_SAMPLE_LOCATION = 1, PPROF_SAMPLE_VALUE = 2, PPROF_LOCATION_LINE = 4 };
enum { PPROF_WIRE_NUMBER = 0, PPROF_WIRE_BYTES = 2, PPROF_MAX_FIELD_BYTES = 11 };
#define PPROF_TAG(field, wire) ((uint8_t)((field) << 3 | (wire)))

struct pprof {
    struct sci_export *walk;
    uint32_t string_count, last_id, cut_location;
    struct sci_hash_table mapping_ids; /* By the address of a struct sci_module. */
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

/* Returns the string's index. The format wants UTF-8, so an invalid byte becomes a "?". */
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

static uint32_t pprof_build_id(struct pprof *pprof, const struct sci_module *module)
{
    char digits[2 * SCI_MAX_BUILD_ID_BYTES + 1];
    for (size_t i = 0; i < module->build_id_bytes; i++)
        sc_snprintf(digits + 2 * i, sizeof "ff", "%02x", module->build_id[i]);
    return pprof_string(pprof, module->build_id_bytes > 0 ? digits : NULL);
}

/* Returns the id of a module's mapping, or 0. */
static uint32_t pprof_mapping(struct pprof *pprof, const struct sci_module *module)
{
    uint64_t *id =
        sci_export_check(pprof->walk, sci_hash_table_add(&pprof->mapping_ids, (uintptr_t)module));
    if (id && !*id) {
        uint32_t file = pprof_string(pprof, module->path), build_id = pprof_build_id(pprof, module);
        *id = ++pprof->last_id;
        /* After the span come the file offset and, at the end, four flags that say that the
         * functions, files, lines and inlined calls are filled in already. */
        uint64_t mapping[] = {*id, module->span.start, module->span.end, 0, file, build_id, 1, 1, 1,
                              1};
        pprof_write_numbers(pprof, PPROF_MAPPING, mapping, SCI_COUNT(mapping));
    }
    return id ? (uint32_t)*id : 0;
}

static bool pprof_map_if_program(const struct sci_module *module, void *pprof)
{
    if (module->kind == SCI_MODULE_PROGRAM)
        pprof_mapping(pprof, module);
    return module->kind != SCI_MODULE_PROGRAM;
}

/* Readers merge functions by name, so each line can have one of its own. */
static void pprof_append_line(struct pprof *pprof, sc_frame frame)
{
    uint32_t name = pprof_string(pprof, frame.function), file = pprof_string(pprof, frame.file);
    uint64_t function[] = {++pprof->last_id, name, name, file};
    pprof_write_numbers(pprof, PPROF_FUNCTION, function, SCI_COUNT(function));

    uint64_t line[] = {function[0], frame.line};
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

static uint32_t pprof_address_location(struct pprof *pprof, size_t index)
{
    struct sci_export *walk = pprof->walk;
    struct sci_frames *frames = &walk->frames;
    struct sci_site *site = sci_export_site(walk, index);
    if (site && !site->id) {
        sci_export_seek(walk, index);
        do
            pprof_append_line(pprof, sci_export_named(walk, frames->frame));
        while (sci_frames_next_at_address(frames));
        const struct sci_module *module;
        bool is_in_module =
            frames->place.module && sci_module_find(frames->pc, walk->generation, &module) == SC_OK;
        uint32_t mapping = is_in_module ? pprof_mapping(pprof, module) : 0;
        site->id = pprof_finish_location(pprof, mapping, frames->pc);
    }
    return site ? site->id : 0;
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
    size_t most_fields = walk->depth + 1 + walk->counter_count, size = 0;
    uint8_t *bytes = sci_array_add(&pprof->sample, PPROF_MAX_FIELD_BYTES, most_fields);
    if (!sci_export_check(walk, bytes))
        return;
    const uint8_t location = PPROF_TAG(PPROF_SAMPLE_LOCATION, PPROF_WIRE_NUMBER);
    for (size_t index = walk->first; index < walk->depth; index++)
        size += pprof_encode(bytes + size, location, pprof_address_location(pprof, index));
    if (sc_depot_is_cut(walk->counts.depot, walk->stack))
        size += pprof_encode(bytes + size, location, pprof_cut_location(pprof));
    for (size_t counter = 0; counter < walk->counter_count; counter++)
        size += pprof_encode(bytes + size, PPROF_TAG(PPROF_SAMPLE_VALUE, PPROF_WIRE_NUMBER),
                             sci_count_of(walk->counts, walk->stack, counter));
    pprof_write(pprof, PPROF_SAMPLE, bytes, size);
}

static void pprof_write_type(struct pprof *pprof, enum pprof_field field, sc_counter_type type)
{
    uint32_t name = pprof_string(pprof, type.name);
    uint64_t strings[] = {name, pprof_string(pprof, type.unit)};
    pprof_write_numbers(pprof, field, strings, SCI_COUNT(strings));
}

static void pprof_write_period(struct pprof *pprof, const sc_profile_file *file)
{
    pprof_write_type(pprof, PPROF_PERIOD_TYPE, file->period_type);
    uint8_t bytes[PPROF_MAX_FIELD_BYTES];
    size_t size = pprof_encode(bytes, PPROF_TAG(PPROF_PERIOD, PPROF_WIRE_NUMBER), file->period);
    sci_out_bytes(&pprof->walk->out, (const char *)bytes, size);
}

sc_status sci_print_pprof(sc_writer *writer, struct sci_counts counts, const sc_counter_type *types,
                          size_t counter_count, const sc_profile_file *file)
{
    struct pprof pprof = {0};
    sc_status status = sci_export_begin(&pprof.walk, writer, counts, 0, counter_count);
    if (status != SC_OK)
        return status;
    pprof_string(&pprof, "");
    for (size_t i = 0; i < counter_count; i++)
        pprof_write_type(&pprof, PPROF_SAMPLE_TYPE, types[i]);
    if (file && file->period)
        pprof_write_period(&pprof, file);
    /* profile.proto makes the first mapping the program's. */
    if (sci_modules_visit(pprof_map_if_program, &pprof) == SC_NO_MEMORY)
        pprof.walk->frames.failure = SC_NO_MEMORY;
    sci_export_prepare(pprof.walk, SC_STACK_MAX_DEPTH);
    while (sci_export_next_stack(pprof.walk))
        pprof_write_sample(&pprof);
    sci_hash_table_release(&pprof.mapping_ids);
    sci_array_release(&pprof.sample);
    sci_array_release(&pprof.location);
    return sci_export_end(pprof.walk);
}

sc_status sc_print_pprof(sc_writer *writer, sc_depot *depot, const sc_counter_type *types,
                         size_t counter_count)
{
    return sci_print_pprof(writer, sci_counts_in(depot), types, counter_count, NULL);
}
