/* Asks the loader what is at an address. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "platform/os.h"

#include <dlfcn.h>
#include <errno.h>

#ifdef __ELF__
#include <link.h>

/* Tools want the address itself for a program that is not position-independent. */
static uintptr_t offset_base(const void *header)
{
    return ((const ElfW(Ehdr) *)header)->e_type == ET_EXEC ? 0 : (uintptr_t)header;
}
#else
#include "platform/darwin/mach_o.h"

/* Tools want the address that the linker chose. */
static uintptr_t offset_base(const void *header)
{
    return sci_mach_o_slide(header);
}
#endif

bool sci_os_name_code(uintptr_t address, struct sci_code_name *name)
{
    Dl_info found;
    int saved_errno = errno;
    bool is_known = dladdr((void *)address, &found) && found.dli_fname && found.dli_fbase;
    errno = saved_errno;
    if (!is_known)
        return false;
    *name =
        (struct sci_code_name){found.dli_fname, address - offset_base(found.dli_fbase), NULL, 0};
    /* In a stripped Mach-O image, the nearest symbol is often that of its header. */
    if (found.dli_sname && found.dli_saddr != found.dli_fbase) {
        name->symbol = found.dli_sname;
        name->symbol_offset = address - (uintptr_t)found.dli_saddr;
    }
    return true;
}
