/* Finds the source frames at an address in DWARF 2 to 5.
 * Only the unit that holds the address is read, and of its functions only the one that does. */
#ifndef SCI_SYMBOLIZE_DWARF_H
#define SCI_SYMBOLIZE_DWARF_H

#include "symbolize/answer.h"
#include "symbolize/ranges.h"

enum sci_dwarf_section {
    SCI_DEBUG_INFO,
    SCI_DEBUG_ABBREV,
    SCI_DEBUG_LINE,
    SCI_DEBUG_STR,
    SCI_DEBUG_LINE_STR,
    SCI_DEBUG_STR_OFFSETS,
    SCI_DEBUG_ADDR,
    SCI_DEBUG_RANGES,
    SCI_DEBUG_RNGLISTS,
    SCI_DEBUG_ARANGES,
    SCI_DEBUG_SECTION_COUNT
};

enum { SCI_SHARED_ABBREVIATION_BITS = 6 };
/* How many units, or sequences of lines, that claim one address are tried. */
enum { SCI_MAX_RIVALS = 16 };

/* Zeroed, it knows no address. */
struct sci_dwarf {
    struct sci_store *store;
    struct sci_section sections[SCI_DEBUG_SECTION_COUNT];
    struct sci_dwarf *alternate; /* What dwz moved to a shared file, or NULL. */
    /* Linkers leave the descriptions of discarded code in place, at addresses outside this. */
    struct sci_span code;
    /* But gold leaves each discarded function at its offset in its section, where it may overlap
     * live code. Then only what agrees with `symbol` is believed: set that before each lookup. */
    bool has_strays;
    struct sci_span symbol;

    struct sci_array units;       /* Of sci_unit_slot: those from the start that have been met. */
    struct sci_array unit_ranges; /* Of sci_range, sorted. A value is a unit's offset. */
    enum { SCI_INDEX_EMPTY, SCI_INDEX_LISTED, SCI_INDEX_SCANNING, SCI_INDEX_WHOLE } index_stage;
    size_t scanned_unit_count;

    /* Recently parsed tables, in the cache. Many units may share one. */
    const struct sci_abbreviations *abbreviations[1 << SCI_SHARED_ABBREVIATION_BITS];
};

/* Finds the sections, and reads nothing from them. */
void sci_dwarf_load(struct sci_dwarf *dwarf, struct sci_elf *elf);

/* Extends the index of units. Returns false once that can tell no more about `address`.
 * The cache may be evicted between calls. */
bool sci_dwarf_index_towards(struct sci_dwarf *dwarf, uint64_t address);

/* Writes the frames at an address that was indexed, innermost first, and returns their number.
 * A longer chain than SCI_MAX_INLINE_FRAMES loses the frames just inside the outermost. */
size_t sci_dwarf_find(struct sci_dwarf *dwarf, uint64_t address, struct sci_source_frame *frames);

/* The memory outside the store. */
size_t sci_dwarf_mapped_bytes(const struct sci_dwarf *dwarf);
/* Call this when the cache is evicted. */
void sci_dwarf_forget(struct sci_dwarf *dwarf);
void sci_dwarf_release(struct sci_dwarf *dwarf);

#endif
