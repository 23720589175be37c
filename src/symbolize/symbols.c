/* Searches a symbol table. The first few lookups scan it, and only later ones sort it. */
#include "symbolize/symbols.h"

#include "base/bytes.h"

enum { SYMBOL_UNTYPED = 0, SYMBOL_OBJECT, SYMBOL_FUNCTION, SYMBOL_FILE = 4, SYMBOL_INDIRECT = 10 };
enum { SYMBOL_LOCAL = 0 };
enum { SYMBOLS_PER_READ = 1024, SCANS_BEFORE_SORTING = 32 };

static unsigned type_of_symbol(const struct sci_elf_symbol *symbol)
{
    return symbol->info & 15;
}

static bool symbol_is_local(const struct sci_elf_symbol *symbol)
{
    return symbol->info >> 4 == SYMBOL_LOCAL;
}

void sci_symbols_load(struct sci_symbols *symbols, struct sci_elf *elf)
{
    for (size_t i = 0; i < elf->section_count && !symbols->is_complete; i++) {
        const struct sci_image_section *header = &elf->sections[i];
        if ((header->type != SCI_SHT_SYMTAB && header->type != SCI_SHT_DYNSYM) ||
            header->entry_bytes != sizeof(struct sci_elf_symbol) ||
            header->link >= elf->section_count)
            continue;
        *symbols = (struct sci_symbols){
            .elf = elf,
            .table = sci_elf_contents(elf, header),
            .names = sci_elf_contents(elf, &elf->sections[header->link]),
            .is_complete = header->type == SCI_SHT_SYMTAB,
        };
    }
}

static bool symbol_is_of_kind(const struct sci_elf *elf, const struct sci_elf_symbol *symbol,
                              const struct sci_image_section *section, enum sci_symbol_kind kind)
{
    unsigned type = type_of_symbol(symbol);
    if (kind == SCI_DATA_SYMBOL)
        return symbol->size && (type == SYMBOL_OBJECT || type == SYMBOL_UNTYPED);
    /* Arm marks each switch between code and data with a local label, $x or $d. */
    bool is_mark = elf->machine == SCI_EM_AARCH64 && symbol_is_local(symbol) && !symbol->size;
    return section->flags & SCI_SHF_EXECINSTR &&
           (type == SYMBOL_FUNCTION || type == SYMBOL_INDIRECT ||
            (type == SYMBOL_UNTYPED && !is_mark));
}

static bool place_symbol(const struct sci_elf *elf, const struct sci_elf_symbol *symbol,
                         enum sci_symbol_kind kind, struct sci_range *range)
{
    const struct sci_image_section *section = sci_elf_placed(elf, symbol->section);
    if (!section || !symbol_is_of_kind(elf, symbol, section, kind))
        return false;
    uint64_t offset = symbol->value - section->address;
    range->low = symbol->value;
    range->high = range->low + symbol->size;
    return offset < section->size_bytes && symbol->size <= section->size_bytes - offset;
}

/* True if it neither holds `address` nor starts between `from` and it. Wrapping subtraction makes
 * each test one comparison, which nearly always goes the same way. */
static bool symbol_is_far(const struct sci_elf_symbol *symbol, uint64_t from, uint64_t address)
{
    uint64_t distance = address - symbol->value;
    return distance >= symbol->size && distance > address - from;
}

/* A small table is cached for the next scan. A large one only passes through `batch`. */
static bool read_symbol_batch(struct sci_section *table, size_t first, struct sci_elf_symbol *batch)
{
    enum { MAX_CACHED_TABLE_BYTES = 256 * 1024 };
    size_t offset = first * sizeof *batch;
    size_t size = SCI_MIN(table->size - offset, SYMBOLS_PER_READ * sizeof *batch);
    if (table->size > MAX_CACHED_TABLE_BYTES)
        return sci_section_read(table, offset, batch, size);
    struct sci_cursor view = sci_section_view(table, offset, size);
    if (view.at)
        sci_copy(batch, view.at, size);
    return view.at != NULL;
}

/* Makes a table of all symbols of a kind, or of only those that matter to `*only_address`. */
static struct sci_ranges collect_symbols(struct sci_symbols *symbols, enum sci_symbol_kind kind,
                                         const uint64_t *only_address)
{
    struct sci_store *store = symbols->elf->source.store;
    store->new_ranges.count = store->new_records.count = 0;
    struct sci_elf_symbol *batch =
        sci_store_add(store, &store->new_records, sizeof *batch, SYMBOLS_PER_READ);
    size_t count = symbols->table.size / sizeof *batch;
    struct sci_range nearest = {0}, range;
    for (uint32_t i = 0; batch && i < count; i++) {
        if (i % SYMBOLS_PER_READ == 0 && !read_symbol_batch(&symbols->table, i, batch))
            return (struct sci_ranges){0};
        const struct sci_elf_symbol *symbol = &batch[i % SYMBOLS_PER_READ];
        if ((only_address && symbol_is_far(symbol, nearest.low, *only_address)) ||
            !place_symbol(symbols->elf, symbol, kind, &range))
            continue;
        if (!only_address || (range.low <= *only_address && *only_address < range.high)) {
            if (!sci_ranges_add(store, &store->new_ranges, range.low, range.high, i))
                return (struct sci_ranges){0};
        } else if (range.low <= *only_address) {
            nearest = (struct sci_range){.low = range.low, .high = range.high, .value = i};
        }
    }
    if (nearest.value)
        sci_ranges_add(store, &store->new_ranges, nearest.low, nearest.high, nearest.value);
    return sci_ranges_take(store);
}

static bool read_symbol(struct sci_symbols *symbols, uint32_t index, struct sci_elf_symbol *symbol)
{
    return sci_section_item(&symbols->table, index, symbol, sizeof *symbol);
}

/* Of the aliases at the nearest start, the widest wins, and then the last. */
static const struct sci_range *find_sized_symbol(struct sci_ranges ranges, uint64_t address)
{
    const struct sci_range *best = sci_ranges_find(ranges, address);
    for (const struct sci_range *other = best; other && other->low == best->low;
         other = sci_ranges_find_outer(other, address)) {
        if (other->high > best->high)
            best = other;
    }
    return best;
}

/* Assembly code may have a label with no size. It reaches to the next symbol in its section, but
 * a table without the local symbols cannot say where that is. */
static const struct sci_range *find_label(struct sci_symbols *symbols, struct sci_ranges ranges,
                                          uint64_t address)
{
    const struct sci_range *label = sci_ranges_before(ranges, address);
    struct sci_elf_symbol symbol;
    if (!label || label->high != label->low || !read_symbol(symbols, label->value, &symbol))
        return NULL;
    const struct sci_image_section *section = sci_elf_placed(symbols->elf, symbol.section);
    bool reaches =
        symbols->is_complete && section && address - section->address < section->size_bytes;
    return reaches || address == label->low ? label : NULL;
}

/* Leaves out a version, as in memcpy@@GLIBC_2.14. */
static const char *plain_symbol_name(struct sci_symbols *symbols, uint32_t offset)
{
    const char *name = sci_section_string(&symbols->names, offset);
    size_t length = 0;
    while (name && name[length] && name[length] != '@')
        length++;
    if (length == 0 || !name[length])
        return length ? name : NULL;
    char *plain = sci_store_take(symbols->elf->source.store, length + 1);
    return plain ? sci_copy(plain, name, length) : NULL;
}

struct sci_symbol sci_symbols_find(struct sci_symbols *symbols, enum sci_symbol_kind kind,
                                   uint64_t address)
{
    if (!symbols->table.size)
        return (struct sci_symbol){0};
    struct sci_ranges ranges = symbols->sorted[kind];
    if (!ranges.items && ++symbols->scan_count <= SCANS_BEFORE_SORTING)
        ranges = collect_symbols(symbols, kind, &address);
    else if (!ranges.items)
        ranges = symbols->sorted[kind] = collect_symbols(symbols, kind, NULL);

    const struct sci_range *range = find_sized_symbol(ranges, address);
    if (!range)
        range = find_label(symbols, ranges, address);
    struct sci_elf_symbol symbol;
    if (!range || !read_symbol(symbols, range->value, &symbol))
        return (struct sci_symbol){0};
    return (struct sci_symbol){plain_symbol_name(symbols, symbol.name), range->low, symbol.size,
                               range->value};
}

const char *sci_symbols_file_of(struct sci_symbols *symbols, struct sci_symbol local)
{
    /* A file's symbol comes before its local symbols. */
    struct sci_elf_symbol symbol;
    for (uint32_t i = local.index; read_symbol(symbols, i, &symbol) && symbol_is_local(&symbol);
         i--) {
        if (type_of_symbol(&symbol) == SYMBOL_FILE)
            return sci_section_string(&symbols->names, symbol.name);
    }
    return NULL;
}

void sci_symbols_forget(struct sci_symbols *symbols)
{
    sci_section_forget(&symbols->table);
    sci_section_forget(&symbols->names);
    sci_fill(symbols->sorted, 0, sizeof symbols->sorted);
    symbols->scan_count = 0;
}
