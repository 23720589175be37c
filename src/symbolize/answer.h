/* What a lookup found, before it is copied into a place. It borrows all that it points to. */
#ifndef SCI_SYMBOLIZE_ANSWER_H
#define SCI_SYMBOLIZE_ANSWER_H

#include "symbolize/elf.h"

#include <sancommon/symbolize.h>

enum { SCI_PATH_PART_COUNT = 3, SCI_MAX_INLINE_FRAMES = 256 };

struct sci_source_frame {
    const char *function;  /* As the file spells it. */
    const char *demangled; /* If NULL, it is worked out when the frame is copied. */
    /* To be joined with slashes. Any may be NULL. */
    const char *path[SCI_PATH_PART_COUNT];
    uint32_t line, column;
};

/* Zeroed, it says that nothing is known. */
struct sci_answer {
    const struct sci_source_frame *frames; /* Innermost first. */
    size_t frame_count;
    uint64_t symbol_offset, symbol_size;
    const char *module;
    uint64_t module_offset;
    struct sci_build_id build_id;
    bool unloaded;
};

/* Returns SC_NO_MEMORY, and leaves a place with no frames, if the copies do not fit. */
sc_status sci_place_fill(sc_place *place, const struct sci_answer *answer);

#endif
