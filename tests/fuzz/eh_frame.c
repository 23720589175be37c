/* Fuzzes the reader of unwind tables. The input is an .eh_frame_hdr with its .eh_frame behind it,
 * as linkers lay them out. Its last two bytes pick an address in a listed function, which is looked
 * up through the index and without, and whose rules are applied. */
#include "unwind/eh_frame.h"

#include <assert.h>
#include <string.h>

enum { INDEX_HEAD_BYTES = 12, INDEX_ENTRY_BYTES = 8, MOST_FUNCTIONS = 16 };

static int32_t int32_at(const uint8_t *bytes)
{
    int32_t value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

static void step_from(const struct sci_unwind_tables *tables, uintptr_t address)
{
    static uintptr_t stack[64];
    struct sci_registers registers = {.pc = address, .known = SCI_ALL_REGISTERS - 1}, caller;
    for (size_t i = 0; i < SCI_REGISTER_COUNT; i++)
        registers.values[i] = stack[2 * i] = (uintptr_t)&stack[i];
    struct sci_window memory = {.trusted = {(uintptr_t)stack, (uintptr_t)(stack + 64)}};
    struct sci_fde fde;
    struct sci_cfi_row row;
    if (!sci_find_fde(tables, address, &fde))
        return;
    assert(sci_span_holds(fde.code, address));
    if (sci_find_cfi_row(tables, &fde, address, &row) &&
        sci_apply_cfi_row(&(struct sci_cfi_machine){tables, &registers, &memory}, &fde, &row,
                          &caller))
        assert(caller.known & SCI_REGISTER_BIT(SCI_SP_REGISTER));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    if (size < INDEX_HEAD_BYTES)
        return 0;
    uintptr_t start = (uintptr_t)bytes, end = start + size;
    uintptr_t frames = start + ((size_t)(uint32_t)int32_at(bytes + 4) + 4) % size;
    struct sci_unwind_tables indexed = {{frames, end}, {start, frames}};
    struct sci_unwind_tables plain = {.frames = indexed.frames};
    size_t entry = INDEX_HEAD_BYTES + bytes[size - 1] % MOST_FUNCTIONS * (size_t)INDEX_ENTRY_BYTES;
    if (entry + INDEX_ENTRY_BYTES > size)
        return 0;
    uintptr_t address = start + (uintptr_t)int32_at(bytes + entry) + bytes[size - 2];
    step_from(&indexed, address);
    step_from(&plain, address);
    return 0;
}
