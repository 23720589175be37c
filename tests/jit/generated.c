/* Generates, runs and names code for the tests. */
#include "generated.h"

#include "jit/jit.h"
#include "stackdepot/depot.h"

#include <sancommon/symbolize.h>

#include <stdio.h>
#include <string.h>

sc_depot test_depot;
static _Thread_local sc_stack_id captured;

sc_status announce(const char *code, const char *name)
{
    struct unwind_data data = unwind_data_for(code);
    return sc_jit_announce(&(sc_jit_code){.start = code,
                                          .size_bytes = sizeof machine_code,
                                          .name = name,
                                          .eh_frame = &data,
                                          .eh_frame_bytes = sizeof data});
}

sc_status announce_span(const char *start, size_t size_bytes, const char *name)
{
    return sc_jit_announce(&(sc_jit_code){.start = start, .size_bytes = size_bytes, .name = name});
}

static void capture(void)
{
    captured = sc_depot_capture(&test_depot, 1);
}

/* UBSan would look for a signature in front of the generated function. */
__attribute__((noinline, no_sanitize("undefined"))) sc_stack_id capture_through(const char *code)
{
    CALL_THROUGH(code, capture);
    return captured;
}

uint32_t meet(const char *address)
{
    return sci_jit_look_up((uintptr_t)address).generation;
}

const char *name_in(const char *address, uint32_t generation)
{
    static _Thread_local char text[4096];
    sc_place place = {0};
    sc_symbolize(&place, (uintptr_t)address, SC_EXACT_PC, generation);
    char *end = stpcpy(text, place.unloaded ? "unloaded code" : "");
    for (size_t i = 0; i < place.frame_count; i++) {
        const sc_frame *frame = &place.frames[i];
        end += sprintf(end, "%s%.200s", i ? " < " : "", frame->function ? frame->function : "?");
        if (frame->file)
            end += sprintf(end, " %.200s:%u:%u", basename(frame->file), frame->line, frame->column);
    }
    sc_place_release(&place);
    return text;
}

const char *name_of_frame(sc_stack_id stack, size_t index)
{
    uintptr_t pcs[8] = {0};
    if (index >= sc_depot_get(&test_depot, stack, pcs, SCI_COUNT(pcs)))
        return "";
    return name_in((const char *)pcs[index] - 1, sc_depot_generation(&test_depot, stack));
}

bool found_caller(sc_stack_id stack)
{
    return strncmp(name_of_frame(stack, 1), "capture_through", strlen("capture_through")) == 0;
}
