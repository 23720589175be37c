/* Fuzzes the reader of unwind tables. The input is an .eh_frame_hdr with its .eh_frame behind it,
 * as linkers lay them out. Its last two bytes pick an address in a listed function, which is looked
 * up through the index and without, and whose rules are applied. It is also read as a .debug_frame.
 */
#include "unwind/cfi.h"

#include <assert.h>
#include <string.h>

enum { INDEX_HEAD_BYTES = 12, INDEX_ENTRY_BYTES = 8, MOST_FUNCTIONS = 16 };

static int32_t int32_at(const uint8_t *bytes)
{
    int32_t value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

static void step_from(struct sci_span frames, struct sci_span index, uintptr_t address)
{
    static uintptr_t stack[64];
    struct sci_registers registers = {.pc = address, .known = SCI_ALL_REGISTERS - 1}, caller;
    for (size_t i = 0; i < SCI_REGISTER_COUNT; i++)
        registers.values[i] = stack[2 * i] = (uintptr_t)&stack[i];
    struct sci_cfi cfi = {.frames.bytes = frames};
    struct sci_cfi_machine machine = {
        &cfi, &registers, {(uintptr_t)stack, (uintptr_t)(stack + 64)}};
    struct sci_cfi_row row;
    if (!sci_eh_find_fde(&cfi.frames, index, address, &cfi.fde))
        return;
    assert(sci_span_holds(cfi.fde.code, address));
    if (sci_find_cfi_row(&cfi, address, &row) && sci_apply_cfi_row(&machine, &row, &caller))
        assert(caller.known & SCI_REGISTER_BIT(SCI_SP_REGISTER));
}

static void read_as_debug_frame(struct sci_span bytes)
{
    struct sci_eh_frame frames = {.bytes = bytes, .is_debug_frame = true};
    struct sci_eh_fde fde = {0};
    uintptr_t position = bytes.start;
    for (sc_status status; (status = sci_eh_next_fde(&frames, &position, &fde)) != SC_NOT_FOUND;)
        assert(status != SC_OK || (uintptr_t)fde.instructions.end <= bytes.end);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    read_as_debug_frame((struct sci_span){(uintptr_t)bytes, (uintptr_t)bytes + size});
    if (size < INDEX_HEAD_BYTES)
        return 0;
    uintptr_t start = (uintptr_t)bytes, end = start + size;
    uintptr_t frames = start + ((size_t)(uint32_t)int32_at(bytes + 4) + 4) % size;
    size_t entry = INDEX_HEAD_BYTES + bytes[size - 1] % MOST_FUNCTIONS * (size_t)INDEX_ENTRY_BYTES;
    if (entry + INDEX_ENTRY_BYTES > size)
        return 0;
    uintptr_t address = start + (uintptr_t)int32_at(bytes + entry) + bytes[size - 2];
    step_from((struct sci_span){frames, end}, (struct sci_span){start, frames}, address);
    step_from((struct sci_span){frames, end}, (struct sci_span){0}, address);
    return 0;
}
