/* Reads words at addresses that may be bad. Inside a trusted span that is one load. Elsewhere the
 * kernel copies the block around the word, which then serves its neighbours too. */
#ifndef SCI_BASE_WINDOW_H
#define SCI_BASE_WINDOW_H

#include "base/base.h"
#include "platform/os.h"

enum { SCI_WINDOW_BYTES = 512 };

struct sci_window {
    struct sci_span trusted; /* Known to be readable. Its ends are aligned to words. */
    uintptr_t block;         /* The address of `words`, or 0. */
    uintptr_t words[SCI_WINDOW_BYTES / SCI_WORD_BYTES];
};

static inline void sci_window_open(struct sci_window *window, struct sci_span trusted)
{
    window->trusted = trusted;
    window->block = 0;
}

/* Returns false if `address` is not aligned or cannot be read. */
bool sci_window_read(struct sci_window *window, uintptr_t address, uintptr_t *word);

/* Copies from any address. Returns how many bytes it could read, from the first. */
size_t sci_window_copy(struct sci_window *window, uintptr_t address, void *out, size_t size);

#endif
