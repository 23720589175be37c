/* Reads the loader's list of objects, their dynamic sections and their exported symbols. */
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

struct dynamic_symbols {
    const ElfW(Sym) * symbols;
    const char *names;
    const uint16_t *versions; /* Or NULL. */
};

/* Not strcmp, which may be the function that is being looked for. */
static bool symbol_names_match(const char *a, const char *b)
{
    for (; *a == *b; a++)
        if (!*b++)
            return true;
    return false;
}

static bool symbol_is_export_of(const struct dynamic_symbols *table, uint32_t index,
                                const char *name)
{
    enum { VERSION_IS_HIDDEN = 0x8000 };
    const ElfW(Sym) *symbol = &table->symbols[index];
    if (symbol->st_shndx == SHN_UNDEF ||
        (table->versions && table->versions[index] & VERSION_IS_HIDDEN))
        return false;
    return symbol_names_match(table->names + symbol->st_name, name);
}

/* DT_GNU_HASH is four words, a Bloom filter, buckets and chains. */
static const ElfW(Sym) *
    search_gnu_hash(const struct dynamic_symbols *table, const uint32_t *words, const char *name)
{
    uint32_t bucket_count = words[0], first_hashed = words[1], filter_words = words[2];
    const uint32_t *buckets = words + 4 + filter_words * (sizeof(uintptr_t) / sizeof *words);
    const uint32_t *chains = buckets + bucket_count;
    uint32_t hash = 5381;
    for (const char *letter = name; *letter; letter++)
        hash = hash * 33 + (unsigned char)*letter;
    for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index; index++) {
        if (symbol_is_export_of(table, index, name))
            return &table->symbols[index];
        if (chains[index - first_hashed] & 1)
            break;
    }
    return NULL;
}

static const ElfW(Sym) * search_exports(const struct link_map *object, const char *name)
{
    struct dynamic_symbols table = {sci_dynamic_table(object, DT_SYMTAB),
                                    sci_dynamic_table(object, DT_STRTAB),
                                    sci_dynamic_table(object, DT_VERSYM)};
    if (!table.symbols || !table.names)
        return NULL;
    const uint32_t *gnu_hash = sci_dynamic_table(object, DT_GNU_HASH);
    if (gnu_hash)
        return search_gnu_hash(&table, gnu_hash, name);
    const uint32_t *old_hash = sci_dynamic_table(object, DT_HASH);
    uint32_t symbol_count = old_hash ? old_hash[1] : 0;
    for (uint32_t index = 1; index < symbol_count; index++)
        if (symbol_is_export_of(&table, index, name))
            return &table.symbols[index];
    return NULL;
}

static struct {
    const ElfW(Sym) * symbol;
    ElfW(Sym) original;
} redirected_symbols[SCI_MAX_REDIRECTED_SYMBOLS];
static _Atomic size_t redirected_symbol_count;

void sci_redirect_symbol(const ElfW(Sym) * symbol, uintptr_t value)
{
    size_t count = redirected_symbol_count;
    redirected_symbols[count].symbol = symbol;
    redirected_symbols[count].original = *symbol;
    redirected_symbol_count = count + 1;
    *(_Atomic ElfW(Addr) *)(uintptr_t)&symbol->st_value = value;
}

const ElfW(Sym) * sci_exported_symbol(const struct link_map *object, const char *name)
{
    const ElfW(Sym) *symbol = search_exports(object, name);
    for (size_t i = 0; symbol && i < redirected_symbol_count; i++)
        if (redirected_symbols[i].symbol == symbol)
            return &redirected_symbols[i].original;
    return symbol;
}

/* The second word of either hash table bounds the imports: DT_GNU_HASH leaves them out, and puts
 * them first. It does hash a function whose address is taken by code that is not PIC. */
bool sci_imports_symbol(const struct link_map *object, const char *name)
{
    const ElfW(Sym) *symbols = sci_dynamic_table(object, DT_SYMTAB);
    const char *names = sci_dynamic_table(object, DT_STRTAB);
    const uint32_t *hash = sci_dynamic_table(object, DT_HASH);
    hash = hash ? hash : sci_dynamic_table(object, DT_GNU_HASH);
    for (uint32_t index = 1; symbols && names && hash && index < hash[1]; index++)
        if (symbols[index].st_shndx == SHN_UNDEF &&
            symbol_names_match(names + symbols[index].st_name, name))
            return true;
    return false;
}

uintptr_t sci_start_symbol(const char *name, size_t *size_bytes)
{
    const struct r_debug *loader = sci_loader_debug_record();
    if (!loader)
        return 0;
    const struct link_map *last = sci_last_start_object(loader);
    for (const struct link_map *object = loader->r_map;; object = object->l_next) {
        const ElfW(Sym) *symbol = sci_exported_symbol(object, name);
        if (symbol) {
            *size_bytes = symbol->st_size;
            return object->l_addr + symbol->st_value;
        }
        if (object == last)
            return 0;
    }
}

/* Makes up enough of a list entry for the functions above. */
static struct link_map object_with_segments(uintptr_t bias, const ElfW(Phdr) * segments,
                                            size_t count)
{
    struct link_map object = {.l_addr = bias};
    for (size_t i = 0; i < count; i++)
        if (segments[i].p_type == PT_DYNAMIC)
            object.l_ld = (ElfW(Dyn) *)(bias + segments[i].p_vaddr);
    return object;
}

/* The loader leaves its record's address in the program's DT_DEBUG entry. */
static const struct r_debug *debug_record_from_program(void)
{
    const ElfW(Phdr) *segments = (const ElfW(Phdr) *)sci_auxiliary_value(AT_PHDR);
    /* ELF puts PT_PHDR before the other segments. Only static programs lack it. */
    if (!segments || segments[0].p_type != PT_PHDR)
        return NULL;
    struct link_map program = object_with_segments((uintptr_t)segments - segments[0].p_vaddr,
                                                   segments, sci_auxiliary_value(AT_PHNUM));
    const ElfW(Dyn) *entry = sci_dynamic_entry(&program, DT_DEBUG);
    return entry ? (const struct r_debug *)entry->d_un.d_ptr : NULL;
}

/* A program whose dynamic section is read-only has no such entry. glibc's loader exports the record
 * itself, and musl's a pointer to it. */
static const struct r_debug *debug_record_from_loader(void)
{
    uintptr_t base = sci_auxiliary_value(AT_BASE);
    if (!base)
        return NULL;
    const ElfW(Ehdr) *header = (const ElfW(Ehdr) *)base;
    struct link_map loader =
        object_with_segments(base, (const ElfW(Phdr) *)(base + header->e_phoff), header->e_phnum);
    const ElfW(Sym) *symbol = sci_exported_symbol(&loader, "_r_debug");
    if (symbol)
        return (const struct r_debug *)(base + symbol->st_value);
    symbol = sci_exported_symbol(&loader, "_dl_debug_addr");
    return symbol ? *(const struct r_debug *const *)(base + symbol->st_value) : NULL;
}

const struct r_debug *sci_loader_debug_record(void)
{
    /* Relaxed: every thread would find the same record, which is older than all threads. */
    static _Atomic(const struct r_debug *) known;
    const struct r_debug *loader = atomic_load_explicit(&known, memory_order_relaxed);
    if (loader)
        return loader;
    loader = debug_record_from_program();
    if (!loader)
        loader = debug_record_from_loader();
    if (!loader || !loader->r_map)
        return NULL;
    atomic_store_explicit(&known, loader, memory_order_relaxed);
    return loader;
}
