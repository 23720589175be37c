/* A tail is the inner frames of a stack, with its marks. store.h says how records use them. */
#ifndef SCI_STACKDEPOT_TAIL_H
#define SCI_STACKDEPOT_TAIL_H

#include "stackdepot/depot.h"

/* A stack's marks in one word, but for the words of its exact set. From the low bits up: whether it
 * is cut, how many of those words there are up to the last that is not 0, and its generation. */
typedef uint64_t sci_depot_ending;
enum {
    SCI_ENDING_IS_CUT = 1,
    SCI_ENDING_EXACT_SHIFT = 1,
    SCI_ENDING_GENERATION_SHIFT = 16,
    SCI_ENDING_BITS = 48
};

struct sci_depot_tail {
    uint64_t count : 64 - SCI_ENDING_BITS, ending : SCI_ENDING_BITS;
    uintptr_t pcs[]; /* Outermost first. The exact set follows. */
};

/* What is left of a stack that is being put. */
struct sci_stack_rest {
    const uintptr_t *pcs; /* Innermost first, so the next edge is the last of them. */
    size_t count;         /* With none left, the next edge is the ending. */
    size_t depth;         /* Of the whole stack. */
    sci_depot_ending ending;
    const uint32_t *exact;
};

SCI_INLINE size_t sci_ending_exact_words(sci_depot_ending ending)
{
    return ending % (1U << SCI_ENDING_GENERATION_SHIFT) >> SCI_ENDING_EXACT_SHIFT;
}

SCI_INLINE uint32_t sci_ending_generation(sci_depot_ending ending)
{
    return (uint32_t)(ending >> SCI_ENDING_GENERATION_SHIFT);
}

SCI_INLINE const uint32_t *sci_tail_exact_set(const struct sci_depot_tail *tail)
{
    return (const uint32_t *)&tail->pcs[tail->count];
}

/* Returns one word of a set of frames, without the bits past `depth`. */
static inline uint32_t sci_exact_set_word(const uint32_t *exact, size_t index, size_t depth)
{
    return exact[index] & UINT32_MAX >> (32 - SCI_MIN(depth - 32 * index, 32));
}

/* Says whether the tail ends with the marks of the stack. */
SCI_INLINE bool sci_tail_has_marks(const struct sci_depot_tail *tail, struct sci_stack_rest rest)
{
    if (tail->ending != rest.ending)
        return false;
    for (size_t i = 0; SCI_UNLIKELY(rest.exact) && i < sci_ending_exact_words(rest.ending); i++)
        if (sci_tail_exact_set(tail)[i] != sci_exact_set_word(rest.exact, i, rest.depth))
            return false;
    return true;
}

#endif
