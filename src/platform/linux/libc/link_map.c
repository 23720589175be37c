/* Reads the loader's list of objects and their dynamic sections. */
#include "platform/linux/libc/link_map.h"

#include <errno.h>
#include <sys/auxv.h>

uintptr_t sci_auxiliary_value(unsigned type)
{
    int saved_errno = errno;
    uintptr_t value = getauxval(type);
    errno = saved_errno;
    return value;
}

const ElfW(Dyn) * sci_dynamic_entry(const struct link_map *object, intptr_t tag)
{
    for (const ElfW(Dyn) *entry = object->l_ld; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry;
    return NULL;
}

const void *sci_dynamic_table(const struct link_map *object, intptr_t tag)
{
    const ElfW(Dyn) *entry = sci_dynamic_entry(object, tag);
    if (!entry)
        return NULL;
    /* glibc relocates these entries in place, and musl does not. */
    uintptr_t address = entry->d_un.d_ptr;
    return (const void *)(address < object->l_addr ? address + object->l_addr : address);
}

const struct r_debug *sci_loader_debug_record(void)
{
    const ElfW(Phdr) *headers = (const ElfW(Phdr) *)sci_auxiliary_value(AT_PHDR);
    /* ELF puts PT_PHDR before the other segments. Only static programs lack it. */
    if (!headers || headers[0].p_type != PT_PHDR)
        return NULL;
    uintptr_t bias = (uintptr_t)headers - headers[0].p_vaddr;
    /* Its l_addr stays 0, since DT_DEBUG holds a whole address. */
    struct link_map program = {0};
    for (size_t i = 1, count = sci_auxiliary_value(AT_PHNUM); i < count; i++)
        if (headers[i].p_type == PT_DYNAMIC)
            program.l_ld = (ElfW(Dyn) *)(bias + headers[i].p_vaddr);
    return sci_dynamic_table(&program, DT_DEBUG);
}
