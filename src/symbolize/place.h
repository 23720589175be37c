/* What a lookup found, and its way into a place. */
#ifndef SCI_SYMBOLIZE_PLACE_H
#define SCI_SYMBOLIZE_PLACE_H

#include "formats/elf.h"

#include <sancommon/symbolize.h>

enum { SCI_PATH_PART_COUNT = 3, SCI_MAX_INLINE_FRAMES = 256 };

struct sci_source_frame {
    const char *function;  /* As the file spells it. */
    const char *demangled; /* If NULL, it is worked out when the frame is copied. */
    /* To be joined with slashes. Any may be NULL. */
    const char *path[SCI_PATH_PART_COUNT];
    uint32_t line, column;
};

/* It borrows all that it points to. Zeroed, it says that nothing is known. */
struct sci_answer {
    struct sci_source_frame *frames; /* Innermost first. */
    size_t frame_count;
    uint64_t symbol_offset, symbol_size;
    const char *module;
    uint64_t module_offset;
    const struct sci_elf_build_id *build_id;
    bool unloaded;
};

/* Returns the bytes of storage used. If memory runs out, it returns 0, and leaves no frames. */
size_t sci_place_pack(sc_place *place, const struct sci_answer *answer);

/* The same, but returns SC_OK or SC_NO_MEMORY. */
static inline sc_status sci_place_fill(sc_place *place, const struct sci_answer *answer)
{
    return sci_place_pack(place, answer) ? SC_OK : SC_NO_MEMORY;
}

/* Makes `to` a copy of `from`, which uses `used_bytes` of its storage. `to` must have as much. */
void sci_place_copy(sc_place *to, const sc_place *from, size_t used_bytes);
/* Gives a place at least this much storage. If it cannot, it returns false and empties it. */
bool sci_place_reserve(sc_place *place, size_t size_bytes);

/* Copies a place that uses all of its storage. Returns false if it is NULL, or memory runs out. */
static inline bool sci_place_assign(sc_place *to, const sc_place *from)
{
    if (!from || !sci_place_reserve(to, from->storage_bytes))
        return false;
    sci_place_copy(to, from, from->storage_bytes);
    return true;
}

/* Larger storage is unmapped when it is released. */
enum { SCI_MAX_SPARE_PLACE_BYTES = 256 * 1024 };

/* While this is on, released places leave their storage to the next. Turning it off frees that. */
void sci_places_keep_spares(bool keeps);

enum { SCI_BUILD_ID_TEXT_BYTES = 2 * SCI_MAX_BUILD_ID_BYTES + 1 };
void sci_spell_build_id(const struct sci_elf_build_id *id, char text[SCI_BUILD_ID_TEXT_BYTES]);

#endif
