/* Puts an answer together from a binary's symbol tables and DWARF. */
#include "symbolize/binary.h"

#include "base/bytes.h"
#include "symbolize/debug_files.h"
#include "symbolize/dwarf/dwarf.h"
#include "symbolize/names.h"
#include "symbolize/symbols.h"

enum binary_file { BINARY_OWN_FILE, BINARY_DEBUG_FILE, BINARY_ALTERNATE_FILE, BINARY_FILE_COUNT };

/* Zeroed, nothing has been read. */
struct binary_contents {
    struct sci_store store;
    bool is_loaded;
    struct sci_elf files[BINARY_FILE_COUNT];
    struct sci_symbols own_symbols, debug_symbols;
    struct sci_dwarf dwarf, alternate_dwarf;
    struct sci_names names;
};

struct sci_binary {
    struct sci_binary_spec spec;
    bool refuses_dwarf; /* It once asked for more than its allowance. */
    struct binary_contents contents;
    struct sci_source_frame frames[SCI_MAX_INLINE_FRAMES];
    struct sci_file_search search;
};

/* Relaxed: it is a setting, and guards nothing. */
static _Atomic size_t symbol_cache_limit;

void sc_symbols_set_limit(size_t max_bytes)
{
    atomic_store_explicit(&symbol_cache_limit, max_bytes, memory_order_relaxed);
}

size_t sci_symbols_limit(void)
{
    size_t limit = atomic_load_explicit(&symbol_cache_limit, memory_order_relaxed);
    return limit ? limit : (size_t)64 << 20;
}

struct sci_binary *sci_binary_create(const struct sci_binary_spec *spec)
{
    struct sci_binary *binary = sci_map(sizeof *binary);
    if (binary) {
        binary->spec = *spec;
        binary->search.store = &binary->contents.store;
        binary->search.root = spec->debug_root ? spec->debug_root : SCI_DEBUG_ROOT;
    }
    return binary;
}

static void close_binary_files(struct binary_contents *contents)
{
    for (size_t i = 0; i < BINARY_FILE_COUNT; i++)
        sci_source_close(&contents->files[i].source);
}

static void unload_binary(struct binary_contents *contents)
{
    close_binary_files(contents);
    sci_dwarf_release(&contents->dwarf);
    sci_dwarf_release(&contents->alternate_dwarf);
    sci_store_release(&contents->store);
    sci_fill(contents, 0, sizeof *contents);
}

void sci_binary_destroy(struct sci_binary *binary)
{
    if (binary)
        unload_binary(&binary->contents);
    sci_unmap(binary, sizeof *binary);
}

static size_t binary_contents_bytes(const struct binary_contents *contents)
{
    return sci_store_mapped_bytes(&contents->store) + sci_dwarf_mapped_bytes(&contents->dwarf) +
           sci_dwarf_mapped_bytes(&contents->alternate_dwarf);
}

size_t sci_binary_mapped_bytes(const struct sci_binary *binary)
{
    return sci_align_up(sizeof *binary, SCI_PAGE_BYTES) + binary_contents_bytes(&binary->contents);
}

static void evict_binary_cache(struct binary_contents *contents)
{
    sci_symbols_forget(&contents->own_symbols);
    sci_symbols_forget(&contents->debug_symbols);
    sci_dwarf_forget(&contents->dwarf);
    sci_dwarf_forget(&contents->alternate_dwarf);
    contents->names = (struct sci_names){0};
    sci_store_evict(&contents->store);
}

void sci_binary_shrink(struct sci_binary *binary, size_t max_bytes)
{
    if (sci_binary_mapped_bytes(binary) > max_bytes)
        evict_binary_cache(&binary->contents);
    if (sci_binary_mapped_bytes(binary) > max_bytes)
        unload_binary(&binary->contents);
}

static void grant_allowance(struct binary_contents *contents)
{
    uint64_t file_bytes = 0;
    for (size_t i = 0; i < BINARY_FILE_COUNT; i++)
        file_bytes += contents->files[i].source.version.size_bytes;
    contents->store.allowance = sci_allowance_for(file_bytes);
    contents->store.max_cache_bytes = sci_symbols_limit();
}

static bool is_wanted_binary(const struct sci_binary_spec *spec, const struct sci_elf *elf)
{
    if (spec->build_id.size)
        return sci_build_ids_match(&spec->build_id, &elf->build_id);
    const struct sci_file_info *wanted = &spec->version, *found = &elf->source.version;
    return wanted->inode && wanted->inode == found->inode && wanted->device == found->device &&
           wanted->size_bytes == found->size_bytes && wanted->modified_ns == found->modified_ns;
}

static void open_own_file(const struct sci_binary_spec *spec, struct sci_store *store,
                          struct sci_elf *own)
{
    if (spec->memory) {
        own->source = (struct sci_source){
            .store = store, .memory = spec->memory, .version.size_bytes = spec->memory_bytes};
        sci_elf_load(own);
    }
    for (size_t i = 0; i < SCI_COUNT(spec->paths) && !own->source.store; i++) {
        if (spec->paths[i] && sci_elf_open(own, store, spec->paths[i]) == SC_OK &&
            !is_wanted_binary(spec, own))
            sci_elf_discard(own);
    }
}

static SCI_NOINLINE void load_binary(struct sci_binary *binary)
{
    struct binary_contents *contents = &binary->contents;
    struct sci_elf *own = &contents->files[BINARY_OWN_FILE];
    struct sci_elf *debug = &contents->files[BINARY_DEBUG_FILE];
    struct sci_elf *alternate = &contents->files[BINARY_ALTERNATE_FILE];
    open_own_file(&binary->spec, &contents->store, own);
    grant_allowance(contents);
    sci_symbols_load(&contents->own_symbols, own);

    struct sci_elf *with_dwarf = own;
    if (!sci_elf_find(own, "debug_info") &&
        sci_find_debug_file(&binary->search, &binary->spec.build_id, own, debug)) {
        with_dwarf = debug;
        sci_symbols_load(&contents->debug_symbols, debug);
    }
    /* A file that is missing now may be back for the next lookup. */
    contents->is_loaded = with_dwarf->section_count > 0;
    if (!contents->is_loaded || binary->refuses_dwarf)
        return;
    sci_dwarf_load(&contents->dwarf, with_dwarf);
    if (sci_find_alternate_file(&binary->search, with_dwarf, alternate)) {
        sci_dwarf_load(&contents->alternate_dwarf, alternate);
        contents->dwarf.alternate = &contents->alternate_dwarf;
    }
}

static size_t find_dwarf_frames(struct sci_binary *binary, uint64_t address)
{
    struct binary_contents *contents = &binary->contents;
    sc_status earlier_trouble = contents->store.trouble;
    contents->store.trouble = SC_OK;
    while (sci_dwarf_index_towards(&contents->dwarf, address)) {
        if (contents->store.cache.mapped_bytes > contents->store.max_cache_bytes)
            evict_binary_cache(contents);
    }
    if (contents->dwarf.has_strays) {
        struct sci_symbol symbol = sci_symbols_find(
            contents->debug_symbols.is_complete ? &contents->debug_symbols : &contents->own_symbols,
            SCI_CODE_SYMBOL, address);
        contents->dwarf.symbol = (struct sci_span){symbol.address, symbol.address + symbol.size};
    }
    size_t count = sci_dwarf_find(&contents->dwarf, address, binary->frames);
    /* Half a chain would put one function's line beside another's name. */
    if (contents->store.trouble != SC_OK)
        return 0;
    contents->store.trouble = earlier_trouble;
    return count;
}

/* Symbol tables name the outermost frame, because DWARF gives many functions no linkage name. */
static void name_outermost_frame(struct sci_binary *binary, struct sci_answer *answer,
                                 enum sci_symbol_kind kind)
{
    if (answer->frame_count == 0)
        binary->frames[0] = (struct sci_source_frame){0};
    struct sci_source_frame *frame = &binary->frames[SCI_MAX(answer->frame_count, 1) - 1];
    struct sci_symbols *symbols = &binary->contents.own_symbols;
    struct sci_symbol symbol = sci_symbols_find(symbols, kind, answer->module_offset);
    if (!symbol.name && !frame->function) {
        symbols = &binary->contents.debug_symbols;
        symbol = sci_symbols_find(symbols, kind, answer->module_offset);
    }
    if (!symbol.name)
        return;
    if (symbol.size || !frame->function)
        frame->function = symbol.name;
    if (answer->frame_count == 0 && binary->spec.wants_symbol_files && kind == SCI_CODE_SYMBOL &&
        symbols == &binary->contents.own_symbols)
        frame->path[0] = sci_symbols_file_of(symbols, symbol);
    answer->frame_count = SCI_MAX(answer->frame_count, 1);
    answer->symbol_offset = answer->module_offset - symbol.address;
    answer->symbol_size = symbol.size;
}

static SCI_NOINLINE void search_binary(struct sci_binary *binary, struct sci_answer *answer,
                                       unsigned how)
{
    grant_allowance(&binary->contents);
    if (!binary->contents.is_loaded)
        load_binary(binary);
    grant_allowance(&binary->contents);
    bool is_data = how & SC_DATA_ADDRESS;
    answer->frames = binary->frames;
    answer->frame_count = is_data ? 0 : find_dwarf_frames(binary, answer->module_offset);
    answer->symbol_offset = answer->symbol_size = 0;
    name_outermost_frame(binary, answer, is_data ? SCI_DATA_SYMBOL : SCI_CODE_SYMBOL);
}

sc_status sci_binary_name(struct sci_binary *binary, sc_place *place, struct sci_answer *answer,
                          unsigned how)
{
    struct binary_contents *contents = &binary->contents;
    search_binary(binary, answer, how);
    bool is_absurd = contents->store.trouble == SC_LIMIT_REACHED;
    if (is_absurd || contents->store.saw_change) {
        binary->refuses_dwarf |= is_absurd;
        unload_binary(contents);
        search_binary(binary, answer, how);
    }
    close_binary_files(contents);
    for (struct sci_source_frame *frame = binary->frames;
         frame < binary->frames + answer->frame_count; frame++)
        frame->demangled = sci_names_demangle(&contents->names, &contents->store, frame->function);
    sc_status status = sci_place_fill(place, answer);
    sc_status trouble = contents->store.trouble;
    if (trouble != SC_OK || !contents->is_loaded)
        unload_binary(contents);
    if (status == SC_OK && trouble == SC_OK && answer->frame_count == SCI_MAX_INLINE_FRAMES)
        return SC_TRUNCATED;
    return status != SC_OK ? status : trouble == SC_LIMIT_REACHED ? SC_OK : trouble;
}
