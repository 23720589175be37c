/* The input is the DWARF sections in a fixed order, each followed by the mark "<CUT>", so that a
 * mutation which changes one's size leaves the others whole. Each gets a heap block of its own,
 * where ASan sees a read past its end. The DWARF serves as its own alternate file. */
#include "symbolize/dwarf/dwarf.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Where the seeds' code is linked. */
enum { CODE_START = 0x10000, CODE_BYTES = 0x100, ADDRESS_STEP = 7 };

static void split_sections(struct sci_dwarf *dwarf, struct sci_source *sources, const uint8_t *data,
                           size_t size)
{
    static const char mark[] = "<CUT>";
    const uint8_t *end = data + size;
    for (size_t i = 0; i < SCI_DEBUG_SECTION_COUNT; i++) {
        const uint8_t *cut = memmem(data, (size_t)(end - data), mark, sizeof mark - 1);
        size_t length = (size_t)((cut ? cut : end) - data);
        sources[i] =
            (struct sci_source){.store = dwarf->store,
                                .memory = length ? memcpy(malloc(length), data, length) : NULL,
                                .version.size_bytes = length};
        dwarf->sections[i] = (struct sci_section){.source = &sources[i], .size = (uint32_t)length};
        data = cut ? cut + sizeof mark - 1 : end;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct sci_source_frame frames[SCI_MAX_INLINE_FRAMES];
    struct sci_store store = {0};
    struct sci_source sources[SCI_DEBUG_SECTION_COUNT];
    struct sci_dwarf dwarf = {
        .store = &store, .alternate = &dwarf, .code = {CODE_START, CODE_START + CODE_BYTES}};
    dwarf.has_strays = size % 4 == 0;
    dwarf.symbol = (struct sci_span){CODE_START, CODE_START + size / 4 % CODE_BYTES};
    split_sections(&dwarf, sources, data, size);

    sc_place place = {0};
    for (uint64_t address = CODE_START; address < dwarf.code.end && store.trouble == SC_OK;
         address += ADDRESS_STEP) {
        store.allowance = sci_allowance_for(size);
        while (sci_dwarf_index_towards(&dwarf, address))
            continue;
        struct sci_answer answer = {.frames = frames,
                                    .frame_count = sci_dwarf_find(&dwarf, address, frames)};
        sci_place_fill(&place, &answer);
    }
    sc_place_release(&place);
    sci_dwarf_release(&dwarf);
    sci_store_release(&store);
    for (size_t i = 0; i < SCI_DEBUG_SECTION_COUNT; i++)
        free((void *)sources[i].memory);
    return 0;
}
