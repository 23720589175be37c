/* What the unwinder and the symbolizer ask about generated code. These calls take no lock, and may
 * interrupt themselves or a change to the record. */
#ifndef SCI_JIT_JIT_H
#define SCI_JIT_JIT_H

#include "modules/modules.h"

/* While a range is pinned, all that was said of it stays in memory, even if it is withdrawn. */
struct sci_jit_range;
void sci_jit_unpin(struct sci_jit_range *pinned);

/* ---- For an address in a live frame ---- */

struct sci_jit_lookup {
    /* The least that a stack with this frame must carry: that of the announced code, or else of the
     * last withdrawal that may have covered the address, or else SCI_GENERATION_START. */
    sci_generation generation;
    /* As for a module. It is 0 unless code or unwind data was announced there. */
    uint64_t alias_offset;
};

/* If the result has no alias, ask for the module too, and take the newer generation. */
struct sci_jit_lookup sci_jit_look_up(uintptr_t address);

/* Finds the unwind data for `address`, whether it came with announced code or alone.
 * Returns the pin that keeps it in memory, or NULL if there is none. */
struct sci_jit_range *sci_jit_pin_fde(uintptr_t address, struct sci_eh_frame *frames,
                                      struct sci_eh_fde *fde);

/* ---- For any address ---- */

struct sci_jit_names {
    uint64_t serial;      /* Of the announcement. It is never used again. */
    struct sci_span span; /* Of the function, or of the object's section. */
    /* An ELF object with absolute addresses. If it is NULL, the members below are set instead. */
    const uint8_t *object;
    size_t object_bytes;
    const char *function;
    const char *file; /* Or NULL. */
    uint32_t line, column;
};

/* Finds the code that had `address` in a stack of that generation, and returns its pin, or NULL. */
struct sci_jit_range *sci_jit_pin_names(uintptr_t address, sci_generation generation,
                                        struct sci_jit_names *names);

/* Ask this when no code was found. True if that may be because it has left the history. */
bool sci_jit_may_have_dropped(uintptr_t address, sci_generation generation);

/* As sci_module_was_replaced. */
bool sci_jit_was_replaced(uintptr_t address);

#endif
