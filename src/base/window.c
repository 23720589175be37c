/* Checked reads. A block is aligned to its size, so it is readable as a whole or not at all. */
#include "base/window.h"
#include "platform/cpu.h"

bool sci_window_read(struct sci_window *window, uintptr_t address, uintptr_t *word)
{
    if (address % SCI_WORD_BYTES != 0 || address < SCI_PAGE_BYTES)
        return false;
    if (sci_span_holds(window->trusted, address)) {
        *word = sci_peek(address);
        return true;
    }
    uintptr_t block = address - address % SCI_WINDOW_BYTES;
    if (block != window->block)
        window->block = sci_os_read_memory(block, window->words, SCI_WINDOW_BYTES) ? block : 0;
    if (!window->block)
        return false;
    *word = window->words[(address - block) / SCI_WORD_BYTES];
    return true;
}

size_t sci_window_copy(struct sci_window *window, uintptr_t address, void *out, size_t size)
{
    uintptr_t word = 0;
    for (size_t i = 0; i < size; i++, address++) {
        size_t within = address % SCI_WORD_BYTES;
        if ((i == 0 || within == 0) && !sci_window_read(window, address - within, &word))
            return i;
        ((unsigned char *)out)[i] = ((const unsigned char *)&word)[within];
    }
    return size;
}
