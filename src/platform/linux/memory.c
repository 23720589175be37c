/* Maps memory with raw system calls, since a runtime may interpose mmap. */
#include "platform/linux/syscall.h"

enum { SCI_PROT_READ = 0x1, SCI_PROT_WRITE = 0x2, SCI_MAP_PRIVATE = 0x2, SCI_MAP_ANONYMOUS = 0x20 };

#if SCI_HOSTED
#include <errno.h>
#include <sys/mman.h>

/* ThreadSanitizer must see each mapping, or it blames new memory for its address's past. */
static void *map_through_libc(size_t size_bytes)
{
    int saved = errno;
    void *memory =
        mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, SCI_MAP_PRIVATE | SCI_MAP_ANONYMOUS, -1, 0);
    errno = saved;
    return memory == MAP_FAILED ? NULL : memory;
}
#endif

void *sci_os_map(size_t size_bytes)
{
#if SCI_HOSTED
    if (sci_race_detector_is_present())
        return map_through_libc(size_bytes);
#endif
    uintptr_t result = (uintptr_t)SCI_SYSCALL(mmap, 0, size_bytes, SCI_PROT_READ | SCI_PROT_WRITE,
                                              SCI_MAP_PRIVATE | SCI_MAP_ANONYMOUS, -1, 0);
    return result >= (uintptr_t)-SCI_LAST_ERRNO ? NULL : (void *)result;
}

void sci_os_unmap(void *memory, size_t size_bytes)
{
    SCI_SYSCALL(munmap, memory, size_bytes);
}
