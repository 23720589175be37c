/* The rule of a return address, as it is kept beside that address in a depot. */
#ifndef SCI_UNWIND_NOTE_H
#define SCI_UNWIND_NOTE_H

#include "stackdepot/store.h"
#include "unwind/walk.h"

/* A plain note is a quick rule that counts from the stack pointer, ready for use.
 * From its low bits up:
 *   32   the bytes up to the CFA, fewer than SCI_NOTE_SIZE_LIMIT
 *   16   the bytes from the return address up to the CFA
 *   15   the bytes from the saved frame pointer up to the CFA
 *   1    the frame pointer is saved
 * The other kinds have a flag in the first field, so the test of a frame's size finds them too. */
enum { SCI_NOTE_RETURN_SHIFT = 32, SCI_NOTE_FP_SHIFT = 48, SCI_NOTE_SIZE_LIMIT = 1 << 30 };
#define SCI_NOTE_SAVES_FP (UINT64_C(1) << 63)
/* Like a plain note, but it counts from the frame pointer. */
#define SCI_NOTE_FROM_FP ((sci_word_note)SCI_NOTE_SIZE_LIMIT)
/* The rest of the field is a rule, which starts unknown. A quick one is a plugin's, and the upper
 * half is then the contents id for which it holds. */
#define SCI_NOTE_IS_RULE SCI_NO_NOTE

_Static_assert(sizeof(sci_word_note) == sizeof(uint64_t), "a note needs 64 bits");

SCI_INLINE bool sci_note_is_plugins(sci_word_note note)
{
    return (note & SCI_NOTE_IS_RULE) && (note & SCI_RULE_IS_QUICK);
}

/* The modules that one stack has shown so far. Only `generation` and `seen.module` start at 0. */
struct sci_noted_modules {
    sci_generation generation;
    struct sci_sighting seen;
    struct sci_image_layout spare_layout;
};

/* For a word with no note, or a plugin's, whose pc is a return address on the thread's stack.
 * Returns a note of another kind, which holds for the code that is there now. */
sci_word_note sci_find_note(struct sci_depot_word *word, sci_word_note note,
                            struct sci_rule_caches *caches, struct sci_noted_modules *modules);

#endif
