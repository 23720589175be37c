/* Does the work of dlsym(RTLD_NEXT) without malloc, by walking the list of objects that the loader
 * keeps for debuggers. Objects up to the loader's own entry were loaded at start and never go
 * away, so that part of the list is read with no lock. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "platform/linux/libc/link_map.h"

#include <sys/auxv.h>

enum { SYMBOL_VERSION_IS_NOT_DEFAULT = 0x8000 };

extern ElfW(Dyn) _DYNAMIC[] __attribute__((weak, visibility("hidden")));

struct exported_symbols {
    const ElfW(Sym) * symbols;
    const char *names;
    const uint16_t *versions;
};

struct function_search {
    const char *name;
    const struct link_map *last_searched;
    uintptr_t found;
};

static bool exports_function(const struct exported_symbols *table, uint32_t index, const char *name)
{
    const ElfW(Sym) *symbol = &table->symbols[index];
    unsigned type = ELF32_ST_TYPE(symbol->st_info);
    if (symbol->st_shndx == SHN_UNDEF || (type != STT_FUNC && type != STT_GNU_IFUNC) ||
        (table->versions && table->versions[index] & SYMBOL_VERSION_IS_NOT_DEFAULT))
        return false;
    /* Not strcmp, which may be the function that is being looked for. */
    for (const char *exported = table->names + symbol->st_name; *exported == *name; exported++)
        if (!*name++)
            return true;
    return false;
}

/* Returns the symbol's index, or 0. The table is four words, a Bloom filter, buckets and chains. */
static uint32_t index_by_gnu_hash(const struct exported_symbols *table, const uint32_t *words,
                                  const char *name)
{
    uint32_t bucket_count = words[0], first_hashed = words[1], filter_words = words[2];
    const uint32_t *buckets = words + 4 + filter_words * (sizeof(uintptr_t) / sizeof *words);
    const uint32_t *chains = buckets + bucket_count;
    uint32_t hash = 5381;
    for (const char *letter = name; *letter; letter++)
        hash = hash * 33 + (unsigned char)*letter;
    for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index; index++) {
        if (exports_function(table, index, name))
            return index;
        if (chains[index - first_hashed] & 1)
            break;
    }
    return 0;
}

static uint32_t exported_index(const struct link_map *object, const struct exported_symbols *table,
                               const char *name)
{
    const uint32_t *gnu_hash = sci_dynamic_table(object, DT_GNU_HASH);
    if (gnu_hash)
        return index_by_gnu_hash(table, gnu_hash, name);
    const uint32_t *old_hash = sci_dynamic_table(object, DT_HASH);
    uint32_t symbol_count = old_hash ? old_hash[1] : 0;
    for (uint32_t index = 1; index < symbol_count; index++)
        if (exports_function(table, index, name))
            return index;
    return 0;
}

static uintptr_t function_in_object(const struct link_map *object, const char *name)
{
    /* The vdso is listed but not searched: its clock_gettime, for one, does not set errno. */
    uintptr_t vdso = sci_auxiliary_value(AT_SYSINFO_EHDR);
    if (object->l_ld == _DYNAMIC || (vdso && object->l_addr == vdso))
        return 0;
    struct exported_symbols table = {sci_dynamic_table(object, DT_SYMTAB),
                                     sci_dynamic_table(object, DT_STRTAB),
                                     sci_dynamic_table(object, DT_VERSYM)};
    uint32_t index = table.symbols && table.names ? exported_index(object, &table, name) : 0;
    if (!index)
        return 0;
    uintptr_t address = object->l_addr + table.symbols[index].st_value;
    if (ELF32_ST_TYPE(table.symbols[index].st_info) != STT_GNU_IFUNC)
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

static uintptr_t search_objects(const struct r_debug *loader, const char *name)
{
    const struct link_map *first = loader->r_map, *last = first;
    for (; last->l_next && last->l_addr != loader->r_ldbase; last = last->l_next)
        if (last->l_ld == _DYNAMIC)
            first = last;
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

uintptr_t sci_os_next_function(const char *name)
{
    const struct r_debug *loader = sci_loader_debug_record();
    return loader && loader->r_map ? search_objects(loader, name) : 0;
}
