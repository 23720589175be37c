/* Names announced code from the record's copies, which a pin keeps whole meanwhile. */
#include "symbolize/announced.h"

#include "jit/jit.h"
#include "symbolize/binary.h"

static sc_status name_announced_function(sc_place *place, const struct sci_jit_names *names,
                                         uintptr_t address)
{
    struct sci_source_frame frame = {
        .function = names->function, .line = names->line, .column = names->column};
    frame.path[SCI_PATH_PART_COUNT - 1] = names->file;
    struct sci_answer answer = {.frames = &frame,
                                .frame_count = 1,
                                .symbol_offset = address - names->span.start,
                                .symbol_size = names->span.end - names->span.start};
    return sci_place_fill(place, &answer);
}

/* Nothing is cached, so nothing outlives the pin. */
static sc_status name_in_announced_object(sc_place *place, const struct sci_jit_names *names,
                                          uintptr_t address)
{
    struct sci_binary_spec spec = {.memory = names->object, .memory_bytes = names->object_bytes};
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
    struct sci_jit_names names;
    struct sci_jit_range *range = sci_jit_pin_names(address, generation, &names);
    if (!range) {
        if (!sci_jit_may_have_dropped(address, generation) || was_module_code(address, generation))
            return false;
        *status = sci_place_fill(place, &(struct sci_answer){.unloaded = true});
        return true;
    }
    /* No tool could name this frame later, so SC_MODULE_ONLY leaves nothing to say. */
    if (how & SC_MODULE_ONLY)
        *status = sci_place_fill(place, &(struct sci_answer){0});
    else if (names.object)
        *status = name_in_announced_object(place, &names, address);
    else
        *status = name_announced_function(place, &names, address);
    sci_jit_unpin(range);
    return true;
}
