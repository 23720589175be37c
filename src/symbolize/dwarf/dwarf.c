/* The life of one file's DWARF. */
#include "base/bytes.h"
#include "symbolize/dwarf/unit.h"

void sci_dwarf_load(struct sci_dwarf *dwarf, struct sci_elf *elf)
{
    static const char names[][sizeof "debug_str_offsets"] = {
        [SCI_DEBUG_INFO] = "debug_info",         [SCI_DEBUG_ABBREV] = "debug_abbrev",
        [SCI_DEBUG_LINE] = "debug_line",         [SCI_DEBUG_STR] = "debug_str",
        [SCI_DEBUG_LINE_STR] = "debug_line_str", [SCI_DEBUG_STR_OFFSETS] = "debug_str_offsets",
        [SCI_DEBUG_ADDR] = "debug_addr",         [SCI_DEBUG_RANGES] = "debug_ranges",
        [SCI_DEBUG_RNGLISTS] = "debug_rnglists", [SCI_DEBUG_ARANGES] = "debug_aranges",
    };
    dwarf->store = elf->source.store;
    dwarf->code = elf->code;
    dwarf->has_strays = sci_elf_find(elf, "note.gnu.gold-version") && sci_elf_find(elf, "symtab");
    for (size_t i = 0; i < SCI_DEBUG_SECTION_COUNT; i++)
        dwarf->sections[i] = sci_elf_contents(elf, sci_elf_find(elf, names[i]));
}

size_t sci_dwarf_mapped_bytes(const struct sci_dwarf *dwarf)
{
    return dwarf->units.mapped_bytes + dwarf->unit_ranges.mapped_bytes;
}

void sci_dwarf_forget(struct sci_dwarf *dwarf)
{
    for (size_t i = 0; i < SCI_DEBUG_SECTION_COUNT; i++)
        sci_section_forget(&dwarf->sections[i]);
    struct sci_unit_slot *slots = dwarf->units.items;
    for (size_t i = 0; i < dwarf->units.count; i++)
        slots[i].unit = NULL;
    sci_fill(dwarf->abbreviations, 0, sizeof dwarf->abbreviations);
}

void sci_dwarf_release(struct sci_dwarf *dwarf)
{
    sci_array_release(&dwarf->units);
    sci_array_release(&dwarf->unit_ranges);
}
