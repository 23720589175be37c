/* What the allocation hooks ask of the loader, beside host.h's sci_os_find_allocator. */
#ifndef SCI_PLATFORM_LINUX_LIBC_ALLOCATOR_H
#define SCI_PLATFORM_LINUX_LIBC_ALLOCATOR_H

#include "platform/os.h"

/* Has every later lookup of the malloc family in libc find this object's interposers. Returns false
 * if it cannot, or if they are not the only ones in front of libc's. Call it once. It takes the
 * loader's lock. */
bool sci_os_redirect_libc_allocator(void);

/* True if operator new is in an object that imports no allocating function. */
bool sci_os_new_avoids_malloc(void);

#endif
