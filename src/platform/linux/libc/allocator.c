/* Follows the lookups that would go round an interposer of malloc.
 *
 * A module opened with RTLD_DEEPBIND, and dlsym on libc's handle, search libc before the object
 * that interposes. They would then give libc's free a block that a runtime has supplied, or leave
 * the runtime a stale record. The loader takes each answer from libc's symbol table in memory, so
 * that is changed to give the interposers. The loader adds a symbol's value to the load address
 * with no check, so the value may lie outside libc. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "platform/linux/libc/allocator.h"

#include "platform/linux/libc/host_shared.h"
#include "platform/linux/libc/link_map.h"

#include <sys/auxv.h>
#include <sys/mman.h>

extern ElfW(Dyn) _DYNAMIC[] __attribute__((weak, visibility("hidden")));

/* glibc also exports most of them under a second name. */
static const struct {
    const char *name, *alias;
} malloc_family[] = {{"malloc", "__libc_malloc"},     {"calloc", "__libc_calloc"},
                     {"realloc", "__libc_realloc"},   {"free", "__libc_free"},
                     {"memalign", "__libc_memalign"}, {"valloc", "__libc_valloc"},
                     {"pvalloc", "__libc_pvalloc"},   {"aligned_alloc", NULL},
                     {"posix_memalign", NULL},        {"malloc_usable_size", NULL}};

enum { MALLOC_FAMILY_SIZE = sizeof malloc_family / sizeof *malloc_family };
_Static_assert(2 * MALLOC_FAMILY_SIZE <= SCI_MAX_REDIRECTED_SYMBOLS, "link_map.c has no room");

/* Searches the objects that were loaded at start, from the one after `previous`, which may be NULL.
 */
static const struct link_map *next_exporter(const struct link_map *previous, const char *name)
{
    const struct r_debug *loader = sci_loader_debug_record();
    const struct link_map *last = loader ? sci_last_start_object(loader) : NULL, *object = previous;
    while (object != last) {
        object = object ? object->l_next : loader->r_map;
        if (sci_exported_symbol(object, name))
            return object;
    }
    return NULL;
}

/* An interposer between the two would find us as its next function, and recurse for ever. */
static bool only_we_precede_libc(const struct link_map *own, const struct link_map *libc)
{
    for (size_t i = 0; i < MALLOC_FAMILY_SIZE; i++) {
        const char *name = malloc_family[i].name;
        if (sci_exported_symbol(libc, name) &&
            (next_exporter(NULL, name) != own || next_exporter(own, name) != libc))
            return false;
    }
    return true;
}

struct symbol_pages {
    uintptr_t start, end;
    int protection; /* 0 unless they are in one segment that is never written. */
};

static int find_symbol_pages_protection(struct dl_phdr_info *object, size_t unused, void *context)
{
    (void)unused;
    struct symbol_pages *pages = context;
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && !(segment->p_flags & PF_W) && start <= pages->start &&
            pages->end <= start + segment->p_memsz)
            pages->protection = PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0);
    }
    return pages->protection;
}

static bool protect_symbol_pages(const struct symbol_pages *pages, int protection)
{
    uintptr_t start = pages->start & -sci_auxiliary_value(AT_PAGESZ);
    return SCI_LIBC_SYSCALL(mprotect, start, pages->end - start, protection) == 0;
}

bool sci_os_redirect_libc_allocator(void)
{
    const struct link_map *own = next_exporter(NULL, "malloc");
    const struct link_map *libc = own ? next_exporter(own, "malloc") : NULL;
    if (!libc || own->l_ld != _DYNAMIC || !sci_exported_symbol(libc, "__libc_start_main") ||
        !only_we_precede_libc(own, libc))
        return false;

    const ElfW(Sym) * symbols[2 * MALLOC_FAMILY_SIZE];
    struct symbol_pages pages = {.start = UINTPTR_MAX};
    for (size_t i = 0; i < sizeof symbols / sizeof *symbols; i++) {
        const char *name = i % 2 ? malloc_family[i / 2].alias : malloc_family[i / 2].name;
        if (!(symbols[i] = name ? sci_exported_symbol(libc, name) : NULL))
            continue;
        /* The loader would call the interposer of an indirect function as its resolver. */
        if (ELF32_ST_TYPE(symbols[i]->st_info) != STT_FUNC)
            return false;
        if ((uintptr_t)symbols[i] < pages.start)
            pages.start = (uintptr_t)symbols[i];
        if ((uintptr_t)(symbols[i] + 1) > pages.end)
            pages.end = (uintptr_t)(symbols[i] + 1);
    }
    dl_iterate_phdr(find_symbol_pages_protection, &pages);
    if (!pages.protection || !protect_symbol_pages(&pages, pages.protection | PROT_WRITE))
        return false;
    for (size_t i = 0; i < sizeof symbols / sizeof *symbols; i++) {
        const ElfW(Sym) *ours = sci_exported_symbol(own, malloc_family[i / 2].name);
        if (symbols[i] && ours)
            sci_redirect_symbol(symbols[i], own->l_addr + ours->st_value - libc->l_addr);
    }
    protect_symbol_pages(&pages, pages.protection);
    return true;
}

bool sci_os_new_avoids_malloc(void)
{
    const struct link_map *of_new = next_exporter(NULL, "_Znwm");
    return of_new && !sci_names_symbol(of_new, "alloc") && !sci_names_symbol(of_new, "memalign");
}
