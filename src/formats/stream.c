/* Records which parts of the history a decompressor repeats. */
#include "formats/stream.h"

SCI_NOINLINE void sci_mark_match(const struct sci_history_marks *marks, uintptr_t from,
                                 size_t length)
{
    size_t last = (SCI_MIN(from + length, marks->end) - 1 - marks->start) / SCI_MARKED_BYTES;
    for (size_t bit = (from - marks->start) / SCI_MARKED_BYTES; bit <= last; bit++)
        marks->bits[bit / 8] |= (uint8_t)(1 << bit % 8);
}
