/* Counts every mapping that the library holds. */
#include "base/memory.h"

#include "platform/platform.h"

#include <sancommon/process.h>

/* Relaxed throughout: it is a statistic, and guards nothing. */
static _Atomic size_t total_mapped_bytes;

void *sci_map(size_t size_bytes)
{
    size_t rounded = sci_align_up(size_bytes, SCI_PAGE_BYTES);
    void *memory = rounded ? sci_os_map(rounded) : NULL;
    if (memory)
        atomic_fetch_add_explicit(&total_mapped_bytes, rounded, memory_order_relaxed);
    return memory;
}

void sci_unmap(void *memory, size_t size_bytes)
{
    if (!memory)
        return;
    size_t rounded = sci_align_up(size_bytes, SCI_PAGE_BYTES);
    sci_os_unmap(memory, rounded);
    atomic_fetch_sub_explicit(&total_mapped_bytes, rounded, memory_order_relaxed);
}

size_t sc_mapped_bytes(void)
{
    return atomic_load_explicit(&total_mapped_bytes, memory_order_relaxed);
}
