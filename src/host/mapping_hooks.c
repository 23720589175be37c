/* Notes the memory that the program maps for itself, in which it may keep pointers. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "host/world.h"
#include "modules/modules.h"

#include <sancommon/hooks.h>

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

static atomic_bool has_program_mapping, has_missed_mapping;

static bool is_in_module_of(uintptr_t address, uintptr_t function)
{
    const struct sci_module *module;
    return sci_module_find(function, SCI_GENERATION_NOW, &module) == SC_OK &&
           sci_span_holds(module->span, address);
}

/* Others call mmap too. An allocator maps the heap, and not only from inside the hooks. Before
 * glibc 2.34, libpthread maps stacks. Under ThreadSanitizer, this library maps its records. */
static bool is_mapping_for_program(uintptr_t caller)
{
    if (sci_race_detector_is_present())
        return false;
    struct sci_thread *self = sci_thread_peek();
    return !(self && sci_guard_of(self)->is_entered) &&
           !is_in_module_of(caller, (uintptr_t)SC_REAL(malloc)) &&
           !is_in_module_of(caller, (uintptr_t)SC_REAL(pthread_attr_setstacksize));
}

void *sc_internal_mmap(void *address, size_t size, int protection, int flags, int fd, long offset,
                       void *caller)
{
    void *mapping = SC_REAL(mmap)(address, size, protection, flags, fd, offset);
    if (mapping == MAP_FAILED || flags & MAP_SHARED || !is_mapping_for_program((uintptr_t)caller))
        return mapping;
    if (!(flags & MAP_ANONYMOUS) ||
        sci_os_mark_mapping((struct sci_span){(uintptr_t)mapping, (uintptr_t)mapping + size}))
        has_program_mapping = true;
    else
        has_missed_mapping = true;
    return mapping;
}

int sc_internal_madvise(void *address, size_t size, int advice)
{
    int error;
    if (!sci_os_drop_advice(address, size, advice, &error))
        return SC_REAL(madvise)(address, size, advice);
    if (error)
        errno = error;
    return error ? -1 : 0;
}

/* Its advice has madvise's numbers. */
int sc_internal_posix_madvise(void *address, size_t size, int advice)
{
    int error;
    return sci_os_drop_advice(address, size, advice, &error)
               ? error
               : SC_REAL(posix_madvise)(address, size, advice);
}

bool sci_visit_program_mappings(sci_span_visitor *visit, void *context)
{
    return (!has_program_mapping || sci_os_visit_program_pages(visit, context)) &&
           !has_missed_mapping;
}
