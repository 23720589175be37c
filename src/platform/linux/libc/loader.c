/* Finds images through _dl_find_object, which glibc has had since 2.35, and the auxiliary vector.
 * dl_iterate_phdr is of no use: it takes the loader's lock. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "platform/linux/libc/link_map.h"

#include <dlfcn.h>
#include <stdatomic.h>

extern const char __ehdr_start[] __attribute__((weak, visibility("hidden")));

/* The program headers follow the ELF header, unless a tool such as patchelf has moved them. */
static uintptr_t program_header_address(void)
{
    const ElfW(Phdr) *headers = (const ElfW(Phdr) *)sci_auxiliary_value(AT_PHDR);
    size_t count = headers && headers[0].p_type == PT_PHDR ? sci_auxiliary_value(AT_PHNUM) : 0;
    for (size_t i = 1; i < count; i++)
        if (headers[i].p_type == PT_LOAD)
            return (uintptr_t)headers - headers[0].p_vaddr + headers[i].p_vaddr -
                   headers[i].p_offset;
    return (uintptr_t)headers & -(uintptr_t)SCI_PAGE_BYTES;
}

uintptr_t sci_os_fixed_image(enum sci_fixed_image which)
{
    if (which == SCI_IMAGE_PROGRAM)
        return program_header_address();
    return which == SCI_IMAGE_VDSO ? sci_auxiliary_value(AT_SYSINFO_EHDR) : (uintptr_t)__ehdr_start;
}

#ifdef DLFO_EH_SEGMENT_TYPE
#pragma weak _dl_find_object

static bool loader_is_unloading(void)
{
    /* Relaxed: every thread would find the same record, which is older than all threads. */
    static _Atomic(const struct r_debug *) known_loader;
    const struct r_debug *loader = atomic_load_explicit(&known_loader, memory_order_relaxed);
    if (!loader) {
        loader = sci_loader_debug_record();
        atomic_store_explicit(&known_loader, loader, memory_order_relaxed);
    }
    return loader && loader->r_state == RT_DELETE;
}

enum sci_loader_answer sci_os_ask_loader(uintptr_t address, struct sci_image *image)
{
    struct dl_find_object found;
    if (!_dl_find_object)
        return SCI_LOADER_CANNOT_SAY;
    /* Asked first: an unload that has ended by now is no longer in the answer below. */
    image->may_be_unmapped = loader_is_unloading();
    if (_dl_find_object((void *)address, &found) != 0)
        return SCI_LOADER_HAS_NONE;
    /* For an image that the kernel mapped with gaps, this is the start of only one segment. */
    image->header = (uintptr_t)found.dlfo_map_start;
    image->name_slot = found.dlfo_link_map ? (uintptr_t)&found.dlfo_link_map->l_name : 0;
    return SCI_LOADER_HAS_IMAGE;
}
#else
enum sci_loader_answer sci_os_ask_loader(uintptr_t address, struct sci_image *image)
{
    (void)address, (void)image;
    return SCI_LOADER_CANNOT_SAY;
}
#endif
