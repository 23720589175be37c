/* Fetches and names the addresses of a stack. */
#include "report/frames.h"

#include "report/host.h"
#include "stackdepot/depot.h"

struct sci_stack sci_stack_in_depot(sc_depot *depot, sc_stack_id id)
{
    struct sci_stack stack = {.depot = depot, .id = id};
    if (depot) {
        stack.end = sc_depot_get(depot, id, NULL, 0);
        stack.is_cut = sc_depot_is_cut(depot, id);
        stack.generation = sc_depot_generation(depot, id);
    }
    return stack;
}

uintptr_t sci_stack_pc(const struct sci_stack *stack, size_t index)
{
    if (!stack->depot)
        return stack->pcs[index];
    uintptr_t pc = 0;
    sci_depot_read(stack->depot, stack->id, index, &pc, 1);
    return pc;
}

static bool stack_pc_is_exact(const struct sci_stack *stack, size_t index)
{
    return stack->depot ? sc_depot_is_exact(stack->depot, stack->id, index)
                        : stack->first_is_exact && index == 0;
}

void sci_read_frames(struct sci_frame_reader *reader, const struct sci_stack *stack, size_t index)
{
    uintptr_t pc = sci_stack_pc(stack, index);
    bool returns = pc != 0 && !stack_pc_is_exact(stack, index);
    unsigned how = (returns ? SC_RETURN_ADDRESS : SC_EXACT_PC) |
                   (reader->options->no_symbols ? SC_MODULE_ONLY : 0);
    if (reader->has_place && reader->pc == pc - returns && reader->generation == stack->generation)
        return;
    reader->has_place = true;
    reader->pc = pc - returns;
    reader->generation = stack->generation;
    reader->status = sci_host_symbolize(&reader->place, pc, how, stack->generation);
    reader->ran_out_of_memory |= reader->status == SC_NO_MEMORY;
}

void sci_frame_reader_release(struct sci_frame_reader *reader)
{
    sci_host_release_place(&reader->place);
    sci_host_release_place(&reader->own_place);
}
