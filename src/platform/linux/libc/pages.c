/* Maps and protects pages at chosen addresses, and reads the limits on that. The system calls are
 * raw, since a runtime may interpose libc's. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "platform/linux/libc/pages.h"

#include "platform/linux/libc/host_shared.h"
#include "platform/linux/libc/link_map.h"
#include "platform/linux/proc.h"

#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>

size_t sci_os_page_bytes(void)
{
    return sci_auxiliary_value(AT_PAGESZ);
}

/* The kernel maps downward from the first stack, which is at the top, or in its legacy layout
 * upward from a quarter or a third of the way there. A program that is not position-independent has
 * its heap at the bottom. AT_RANDOM points into the first stack. */
struct sci_span sci_os_quiet_addresses(void)
{
    uintptr_t half = (uintptr_t)1 << (63 - __builtin_clzll(sci_auxiliary_value(AT_RANDOM)));
    return (struct sci_span){half / 4, half / 2};
}

/* The address is only a hint, since kernels before 4.17 have no MAP_FIXED_NOREPLACE. */
bool sci_os_map_at(struct sci_span pages)
{
    size_t size = pages.end - pages.start;
    uintptr_t result = (uintptr_t)SCI_SYSCALL(mmap, pages.start, size, PROT_READ | PROT_WRITE,
                                              MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (result != pages.start && result < (uintptr_t)-SCI_LAST_ERRNO)
        sci_os_unmap((void *)result, size);
    return result == pages.start;
}

bool sci_os_set_accessible(struct sci_span pages, bool is_accessible)
{
    return SCI_LIBC_SYSCALL(mprotect, pages.start, pages.end - pages.start,
                            is_accessible ? PROT_READ | PROT_WRITE : PROT_NONE) == 0;
}

size_t sci_os_mapping_limit(void)
{
    enum { KERNELS_DEFAULT = 65530 };
    char text[sizeof "2147483647\n"];
    sci_read_proc_file("/proc/sys/vm/max_map_count", text, sizeof text);
    size_t limit = (size_t)sci_take_proc_number(&(const char *){text}, 10);
    return limit ? limit : KERNELS_DEFAULT;
}

uint64_t sci_os_memory_limit(void)
{
    struct rlimit space = {RLIM_INFINITY, RLIM_INFINITY}, data = space;
    SCI_LIBC_SYSCALL(prlimit64, 0, RLIMIT_AS, NULL, &space);
    SCI_LIBC_SYSCALL(prlimit64, 0, RLIMIT_DATA, NULL, &data);
    return space.rlim_cur < data.rlim_cur ? space.rlim_cur : data.rlim_cur;
}
