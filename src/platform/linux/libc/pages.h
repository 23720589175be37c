/* Pages at an address of the caller's choosing, and how many a process may have.
 * The rules at the top of os.h hold here too. */
#ifndef SCI_PLATFORM_LINUX_LIBC_PAGES_H
#define SCI_PLATFORM_LINUX_LIBC_PAGES_H

#include "platform/os.h"
#include "platform/span.h"

size_t sci_os_page_bytes(void);

/* Addresses that the kernel hands out only to a process that has used up most others. */
struct sci_span sci_os_quiet_addresses(void);

/* Maps zeroed pages there. It fails if any of the addresses is in use. Undo it by sci_os_unmap. */
bool sci_os_map_at(struct sci_span pages);
bool sci_os_set_accessible(struct sci_span pages, bool is_accessible);

size_t sci_os_mapping_limit(void);
/* The lower of the limits on address space and on data, in bytes. */
uint64_t sci_os_memory_limit(void);

#endif
