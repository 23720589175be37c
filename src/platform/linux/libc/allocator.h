/* What the allocation hooks ask of the loader. */
#ifndef SCI_PLATFORM_LINUX_LIBC_ALLOCATOR_H
#define SCI_PLATFORM_LINUX_LIBC_ALLOCATOR_H

#include "platform/os.h"

/* Has every later lookup of the malloc family in libc find this object's interposers. Returns false
 * if it cannot, or if they are not the only ones in front of libc's. Call it once. It takes the
 * loader's lock. */
bool sci_os_redirect_libc_allocator(void);

/* What the objects that were loaded at start show of allocators that go round this one. */
struct sci_other_allocators {
    bool has_own_malloc; /* An object before this one defines it. */
    /* A function of the real allocator that takes malloc's blocks, such as sdallocx, is imported.
     */
    bool frees_directly;
    bool allocates_directly; /* Likewise one that makes blocks, such as mallocx. */
    bool new_avoids_malloc;  /* operator new has a heap of its own. */
    bool uses_new;           /* Some code other than the C++ runtime may call it. */
};

struct sci_other_allocators sci_os_find_other_allocators(void);

#endif
