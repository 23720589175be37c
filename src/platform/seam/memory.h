/* The part of the seam that reads memory which the library does not own. */
#ifndef SCI_PLATFORM_SEAM_MEMORY_H
#define SCI_PLATFORM_SEAM_MEMORY_H

#include "platform/seam/core.h"

/* Copies through the kernel. Returns false, without a fault, unless every byte can be read. */
bool sci_os_read_memory(uintptr_t address, void *out, size_t size);

/* Reads an aligned word that is known to be mapped. It may lie in another function's frame or in
 * the loader's records, so sanitizers must not judge the access. */
__attribute__((no_sanitize("address", "thread"))) static inline uintptr_t
sci_peek(uintptr_t address)
{
    typedef uintptr_t __attribute__((may_alias)) any_word;
    return *(const any_word *)address;
}

#endif
