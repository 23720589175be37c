/* Reads at addresses that may be bad. The kernel is asked about each page, which is then read in
 * place. That needs no descriptor, and only a system call that sandboxes allow.
 *
 * It faults if another thread unmaps the page in between. Where that may well happen, as in a
 * module that the caller is not running in, use sci_os_read_memory, which is much slower. */
#ifndef SCI_BASE_CHECKED_READ_H
#define SCI_BASE_CHECKED_READ_H

#include "base/base.h"

/* Says whether `size` > 0 bytes can be read. `known` is memory that can be, and may start empty.
 * It grows or moves to hold the bytes, so that their neighbours need no system call. */
bool sci_can_read(struct sci_span *known, uintptr_t address, size_t size);

/* Copies up to the first byte that cannot be read, and returns how many came before it. */
size_t sci_read_checked(uintptr_t address, void *out, size_t size);

#endif
