/* Does the work of dlsym(RTLD_NEXT) without malloc, by walking the list of objects that the loader
 * keeps for debuggers. Objects that were loaded at start never go away, so that part of the list is
 * read with no lock. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "platform/linux/libc/host.h"
#include "platform/linux/libc/link_map.h"

#include <dlfcn.h>
#include <sys/auxv.h>

extern ElfW(Dyn) _DYNAMIC[] __attribute__((weak, visibility("hidden")));

struct function_search {
    const char *name;
    const struct link_map *last_searched;
    uintptr_t found;
};

static bool is_own_object(const struct link_map *object)
{
    return object->l_ld == _DYNAMIC;
}

static uintptr_t function_in_object(const struct link_map *object, const char *name)
{
    /* The vdso is listed but not searched: its clock_gettime, for one, does not set errno. */
    uintptr_t vdso = sci_auxiliary_value(AT_SYSINFO_EHDR);
    if (is_own_object(object) || (vdso && object->l_addr == vdso))
        return 0;
    const ElfW(Sym) *symbol = sci_exported_symbol(object, name);
    unsigned type = symbol ? ELF32_ST_TYPE(symbol->st_info) : STT_NOTYPE;
    if (type != STT_FUNC && type != STT_GNU_IFUNC)
        return 0;
    uintptr_t address = object->l_addr + symbol->st_value;
    if (type == STT_FUNC)
        return address;
    return ((uintptr_t(*)(unsigned long))address)(sci_auxiliary_value(AT_HWCAP));
}

/* Runs once, inside dl_iterate_phdr, whose lock keeps dlclose away from the list. */
static int search_later_objects(struct dl_phdr_info *unused, size_t unused_size, void *context)
{
    (void)unused, (void)unused_size;
    struct function_search *search = context;
    for (const struct link_map *object = search->last_searched->l_next; object && !search->found;
         object = object->l_next)
        search->found = function_in_object(object, search->name);
    return 1;
}

uintptr_t sci_os_next_function(const char *name)
{
    const struct r_debug *loader = sci_loader_debug_record();
    if (!loader)
        return 0;
    const struct link_map *last = sci_last_start_object(loader), *first = last;
    while (first->l_prev && !is_own_object(first))
        first = first->l_prev;
    for (const struct link_map *object = first;; object = object->l_next) {
        uintptr_t found = function_in_object(object, name);
        if (found)
            return found;
        if (object == last)
            break;
    }
    struct function_search search = {name, last, 0};
    dl_iterate_phdr(search_later_objects, &search);
    return search.found;
}

/* musl's loader is its libc too, and takes the memory for threads from the kernel. */
uintptr_t sci_os_address_in_allocating_loader(void)
{
#ifdef __GLIBC__
    const struct r_debug *loader = sci_loader_debug_record();
    return loader ? loader->r_brk : 0;
#else
    return 0;
#endif
}

bool sci_os_binds_deeply(int dlopen_flags)
{
#ifdef RTLD_DEEPBIND
    return dlopen_flags & RTLD_DEEPBIND;
#else
    (void)dlopen_flags;
    return false;
#endif
}
