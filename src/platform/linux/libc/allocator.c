/* Finds the calls that would go round an interposer of malloc, and follows those that it can.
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

/* ---- Lookups in libc ---- */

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

/* ---- Other allocators ---- */

/* Each list ends with NULL. The first two are from jemalloc, mimalloc and tcmalloc. */
static const char *const direct_frees[] = {"dallocx", "sdallocx",   "rallocx", "xallocx",
                                           "sallocx", "free_sized", "mi_free", "mi_realloc",
                                           "tc_free", "tc_realloc", NULL};
static const char *const direct_allocations[] = {"mallocx",           "mi_malloc", "mi_zalloc",
                                                 "mi_malloc_aligned", "tc_malloc", NULL};
static const char *const hooked_allocations[] = {
    "malloc", "calloc", "realloc", "memalign", "aligned_alloc", "posix_memalign", NULL};
static const char *const signs_of_cxx[] = {
    "_Znwm", "_Znam", "_ZdlPv", "_ZdlPvm", "_ZdaPv", "__gxx_personality_v0", NULL};

/* `exporter` may be NULL. If not, only the names that it exports count. */
static bool imports_any(const struct link_map *object, const char *const *names,
                        const struct link_map *exporter)
{
    for (; *names; names++)
        if ((!exporter || sci_exported_symbol(exporter, *names)) &&
            sci_imports_symbol(object, *names))
            return true;
    return false;
}

/* glibc's libc_malloc_debug.so exports malloc under an old version, which next_exporter passes over
 * but programs ask for. */
static bool wrapper_precedes(const struct link_map *own)
{
    for (const struct link_map *object = own->l_prev; object && object->l_prev;
         object = object->l_prev)
        if (sci_imports_symbol(object, "__libc_malloc"))
            return true;
    return false;
}

struct sci_other_allocators sci_os_find_other_allocators(void)
{
    const struct link_map *own = next_exporter(NULL, "malloc");
    if (!own || own->l_ld != _DYNAMIC || wrapper_precedes(own))
        return (struct sci_other_allocators){.has_own_malloc = true};
    const struct link_map *real = next_exporter(own, "malloc"),
                          *of_new = next_exporter(NULL, "_Znwm");
    struct sci_other_allocators found = {.new_avoids_malloc =
                                             of_new && of_new != own &&
                                             (sci_exported_symbol(of_new, "malloc") ||
                                              !imports_any(of_new, hooked_allocations, NULL)),
                                         .uses_new = of_new && of_new != real};
    if (!real || sci_exported_symbol(real, "__libc_start_main"))
        return found;
    const struct r_debug *loader = sci_loader_debug_record();
    const struct link_map *last = sci_last_start_object(loader);
    for (const struct link_map *object = loader->r_map; object;
         object = object == last ? NULL : object->l_next) {
        /* The program itself may hold a C++ runtime. */
        if (object == real || (object->l_prev && sci_exported_symbol(object, "__cxa_throw")))
            continue;
        found.frees_directly |= imports_any(object, direct_frees, real);
        found.allocates_directly |= imports_any(object, direct_allocations, real);
        found.uses_new |= imports_any(object, signs_of_cxx, NULL);
    }
    return found;
}
