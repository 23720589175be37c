/* Names announced code from the record's copies, which a pin keeps whole meanwhile. */
#include "symbolize/announced.h"

#include "jit/jit.h"
#include "symbolize/binary.h"

SCI_OPTIONAL sci_jit_finder *sci_pin_announced_code;

/* Returns the last row that starts at or before `offset`, or NULL. */
static const struct sci_jit_row *find_announced_row(const struct sci_jit_code *code,
                                                    uint64_t offset)
{
    const struct sci_jit_row *row = sci_jit_rows(code);
    for (size_t count = code->row_count; count > 1; count -= count / 2)
        if (row[count / 2].offset <= offset)
            row += count / 2;
    return code->row_count > 0 && row->offset <= offset ? row : NULL;
}

static sc_status name_announced_function(sc_place *place, const struct sci_jit_range *range,
                                         uintptr_t address)
{
    const struct sci_jit_code *code = range->code;
    uintptr_t start = atomic_load(&range->start);
    struct sci_source_frame frame = {.function = sci_jit_name(code)};
    const struct sci_jit_row *row = find_announced_row(code, address - start);
    if (row) {
        frame.path[SCI_PATH_PART_COUNT - 1] = (const char *)code->description.bytes + row->file;
        frame.line = row->line;
        frame.column = row->column;
    }
    struct sci_answer answer = {.frames = &frame,
                                .frame_count = 1,
                                .symbol_offset = address - start,
                                .symbol_size = atomic_load(&range->end) - start};
    return sci_place_fill(place, &answer);
}

/* Nothing is cached, so nothing outlives the pin. */
static sc_status name_in_announced_object(sc_place *place, const struct sci_jit_code *code,
                                          uintptr_t address)
{
    struct sci_binary_spec spec = {.memory = code->description.bytes,
                                   .memory_bytes = code->description.size_bytes};
    struct sci_answer answer = {.module_offset = address};
    struct sci_binary *binary = sci_binary_create(&spec);
    sc_status status = SC_NO_MEMORY;
    if (binary)
        status = sci_binary_name(binary, place, &answer, SC_EXACT_PC);
    else
        sci_place_fill(place, &answer);
    sci_binary_destroy(binary);
    return status;
}

static bool was_module_code(uintptr_t address, sci_generation generation)
{
    const struct sci_module *module;
    return sci_module_find(address, generation, &module) == SC_OK &&
           sci_span_holds(module->code, address);
}

bool sci_symbolize_announced(sc_place *place, uintptr_t address, unsigned how,
                             sci_generation generation, sc_status *status)
{
    if (!sci_pin_announced_code)
        return false;
    bool may_be_dropped = false;
    struct sci_jit_range *range = sci_pin_announced_code(address, generation, &may_be_dropped);
    if (!range) {
        if (!may_be_dropped || was_module_code(address, generation))
            return false;
        *status = sci_place_fill(place, &(struct sci_answer){.unloaded = true});
        return true;
    }
    /* No tool could name this frame later, so SC_MODULE_ONLY leaves nothing to say. */
    if (how & SC_MODULE_ONLY)
        *status = sci_place_fill(place, &(struct sci_answer){0});
    else if (range->code->is_object)
        *status = name_in_announced_object(place, range->code, address);
    else
        *status = name_announced_function(place, range, address);
    sci_jit_unpin(range);
    return true;
}
