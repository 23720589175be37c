/* Searches a symbol table. A lookup scans it, until scans have cost about as much as sorting would.
 * So one stack pays for no sort, and a sorted table that does not stay cached is seldom made. */
#include "symbolize/symbols.h"

#include "base/bytes.h"
#include "symbolize/ranges.h"

enum { SYMBOLS_PER_READ = 2048, SCANS_BEFORE_SORTING = 32 };

struct symbol_table {
    struct sci_elf_object *file;
    struct sci_section *symbols, *names;
    bool is_complete; /* It is .symtab, which has the local symbols too. */

    /* The section that a symbol was last found in, or the segment if the file has no sections. */
    struct sci_span region;
    uint32_t region_index;
    bool region_is_code;
};

static struct symbol_table symbol_table_in(struct sci_elf_object *file, bool is_complete)
{
    return (struct symbol_table){
        .file = file,
        .symbols = &file->sections[is_complete ? SCI_SYMTAB : SCI_DYNSYM],
        .names = &file->sections[is_complete ? SCI_STRTAB : SCI_DYNSTR],
        .is_complete = is_complete,
    };
}

static unsigned type_of_symbol(const struct Elf64_Sym *symbol)
{
    return symbol->st_info & 15;
}

static bool symbol_is_local(const struct Elf64_Sym *symbol)
{
    return symbol->st_info >> 4 == STB_LOCAL;
}

static bool read_symbol(struct symbol_table *table, uint32_t index, struct Elf64_Sym *symbol)
{
    return sci_section_copy(table->symbols, index * sizeof *symbol, symbol, sizeof *symbol);
}

/* Sets the table's region to the one that holds the symbol, if it has an address at run time. */
static bool find_region_of(struct symbol_table *table, const struct Elf64_Sym *symbol)
{
    const struct sci_elf_reader *elf = &table->file->elf;
    if (symbol->st_shndx == SHN_UNDEF || symbol->st_shndx >= SHN_LORESERVE ||
        elf->header.e_type == ET_REL)
        return false;
    if (symbol->st_shndx == table->region_index && sci_span_holds(table->region, symbol->st_value))
        return true;
    struct Elf64_Shdr section;
    struct Elf64_Phdr segment;
    if (elf->section_count) {
        if (!sci_elf_read_sections(elf, symbol->st_shndx, 1, &section) ||
            !(section.sh_flags & SHF_ALLOC))
            return false;
        table->region = (struct sci_span){section.sh_addr, section.sh_addr + section.sh_size};
        table->region_is_code = section.sh_flags & SHF_EXECINSTR;
    } else {
        if (!sci_cache_spend(table->file->cache, elf->header.e_phnum) ||
            !sci_elf_object_segment_at(table->file, symbol->st_value, &segment))
            return false;
        table->region = (struct sci_span){segment.p_vaddr, segment.p_vaddr + segment.p_memsz};
        table->region_is_code = segment.p_flags & PF_X;
    }
    table->region_index = symbol->st_shndx;
    return sci_span_holds(table->region, symbol->st_value);
}

static bool symbol_has_type_for(const struct symbol_table *table, const struct Elf64_Sym *symbol,
                                enum sci_symbol_kind kind)
{
    unsigned type = type_of_symbol(symbol);
    if (kind == SCI_DATA_SYMBOL)
        return symbol->st_size && (type == STT_OBJECT || type == STT_NOTYPE);
    /* Arm marks each switch between code and data with a mapping symbol, $x or $d. */
    bool is_mapping_symbol = table->file->elf.header.e_machine == EM_AARCH64 &&
                             symbol_is_local(symbol) && !symbol->st_size;
    return type == STT_FUNC || type == STT_GNU_IFUNC || (type == STT_NOTYPE && !is_mapping_symbol);
}

static bool symbol_is_of_kind(struct symbol_table *table, const struct Elf64_Sym *symbol,
                              enum sci_symbol_kind kind)
{
    return symbol_has_type_for(table, symbol, kind) && find_region_of(table, symbol) &&
           (kind == SCI_DATA_SYMBOL || table->region_is_code) &&
           symbol->st_size <= table->region.end - symbol->st_value;
}

/* Moves past the symbols that neither hold `address` nor start between `from` and it. Wrapping
 * subtraction makes each test one comparison, which nearly always goes the same way. */
static const uint8_t *skip_far_symbols(const uint8_t *at, const uint8_t *end, uint64_t from,
                                       uint64_t address)
{
    for (struct Elf64_Sym symbol; at < end; at += sizeof symbol) {
        sci_copy(&symbol, at, sizeof symbol);
        uint64_t distance = address - symbol.st_value;
        if (distance < symbol.st_size || distance <= address - from)
            break;
    }
    return at;
}

/* Adds the ranges of all symbols of a kind, or of only those that matter to `*only_address`: those
 * that hold it, and the nearest before it. A range's value is its symbol's index. */
static bool collect_symbols(struct symbol_table *table, enum sci_symbol_kind kind,
                            const uint64_t *only_address)
{
    struct sci_cache *cache = table->file->cache;
    struct sci_range nearest = {0};
    struct Elf64_Sym symbol;
    size_t count = table->symbols->size / sizeof symbol;
    sci_table_begin(cache);
    for (size_t first = 0; first < count; first += SYMBOLS_PER_READ) {
        struct sci_cursor batch =
            sci_section_stream(table->symbols, first * sizeof symbol,
                               SCI_MIN(count - first, SYMBOLS_PER_READ) * sizeof symbol);
        if (sci_cursor_failed(&batch))
            return false;
        for (const uint8_t *at = batch.at; at < batch.end; at += sizeof symbol) {
            if (only_address)
                at = skip_far_symbols(at, batch.end, nearest.low, *only_address);
            if (at == batch.end)
                break;
            sci_copy(&symbol, at, sizeof symbol);
            if (!symbol_is_of_kind(table, &symbol, kind))
                continue;
            uint32_t index = (uint32_t)(first + (size_t)(at - batch.at) / sizeof symbol);
            uint64_t low = symbol.st_value, high = low + symbol.st_size;
            if (!only_address || (low <= *only_address && *only_address < high)) {
                if (!sci_table_add_range(cache, low, high, index))
                    return false;
            } else if (low <= *only_address) {
                nearest = (struct sci_range){.low = low, .high = high, .value = index};
            }
        }
    }
    return !nearest.value || sci_table_add_range(cache, nearest.low, nearest.high, nearest.value);
}

/* Returns a table that has all the symbols that matter to `address`, or NULL. */
static const struct sci_range_table *symbols_around(struct symbol_table *table,
                                                    enum sci_symbol_kind kind, uint64_t address)
{
    struct sci_elf_object *file = table->file;
    struct sci_cache_key key = {SCI_CACHED_SYMBOLS, file->serial, kind};
    struct sci_range_table *ranges = sci_cache_find(file->cache, key);
    if (ranges)
        return ranges;
    bool sorts_all = ++file->symbol_scan_count > SCANS_BEFORE_SORTING;
    if (sorts_all)
        file->symbol_scan_count = 0;
    else
        key.kind = SCI_CACHED_TEMPORARY;
    if (!collect_symbols(table, kind, sorts_all ? NULL : &address))
        return NULL;
    ranges = sci_table_take(file->cache, key, sizeof *ranges, 0);
    return sorts_all ? sci_cache_publish(file->cache, ranges) : ranges;
}

/* Of the aliases at the nearest start, the widest wins, and then the last. */
static const struct sci_range *find_sized_symbol(const struct sci_range_table *ranges,
                                                 uint64_t address)
{
    const struct sci_range *best = sci_range_holding(ranges, address);
    for (const struct sci_range *other = best; other && other->low == best->low;
         other = sci_range_outside(other, address)) {
        if (other->high > best->high)
            best = other;
    }
    return best;
}

/* Assembly code may have a label with no size. It reaches to the next symbol in its section, but
 * a table without the local symbols cannot say where that is. */
static const struct sci_range *find_label(struct symbol_table *table,
                                          const struct sci_range_table *ranges, uint64_t address)
{
    const struct sci_range *label = sci_range_before(ranges, address);
    struct Elf64_Sym symbol;
    if (!label || label->high != label->low || !read_symbol(table, label->value, &symbol))
        return NULL;
    bool reaches = table->is_complete && find_region_of(table, &symbol) &&
                   sci_span_holds(table->region, address);
    return reaches || address == label->low ? label : NULL;
}

const char *sci_with_symbol_ending(struct sci_cache *cache, const char *name, const char *ending)
{
    size_t length = 0, ending_length = sci_string_length(ending);
    while (name && name[length] && name[length] != '@')
        length++;
    if (length == 0 || (!name[length] && !ending_length))
        return length ? name : NULL;
    char *copy = sci_cache_take(cache, (struct sci_cache_key){.kind = SCI_CACHED_TEMPORARY},
                                length + ending_length + 1);
    if (copy) {
        sci_copy(copy, name, length);
        sci_copy(copy + length, ending, ending_length);
    }
    return copy;
}

struct sci_symbol sci_symbol_at(struct sci_elf_object *file, enum sci_symbol_kind kind,
                                uint64_t address)
{
    if (!file)
        return (struct sci_symbol){0};
    struct symbol_table table = symbol_table_in(file, file->sections[SCI_SYMTAB].size > 0);
    const struct sci_range_table *ranges =
        table.symbols->size ? symbols_around(&table, kind, address) : NULL;
    if (!ranges)
        return (struct sci_symbol){0};
    const struct sci_range *range = find_sized_symbol(ranges, address);
    if (!range)
        range = find_label(&table, ranges, address);
    struct Elf64_Sym symbol;
    if (!range || !read_symbol(&table, range->value, &symbol))
        return (struct sci_symbol){0};
    const char *name = sci_section_string(table.names, symbol.st_name);
    return (struct sci_symbol){sci_with_symbol_ending(file->cache, name, ""), range->low,
                               symbol.st_size, range->value};
}

const char *sci_source_file_of_symbol(struct sci_elf_object *file, struct sci_symbol local)
{
    struct symbol_table table = symbol_table_in(file, true);
    struct Elf64_Sym symbol;
    /* A file's symbol comes before its local symbols. */
    for (uint32_t index = local.index;
         read_symbol(&table, index, &symbol) && symbol_is_local(&symbol); index--) {
        if (type_of_symbol(&symbol) == STT_FILE)
            return sci_section_string(table.names, symbol.st_name);
    }
    return NULL;
}

/* ---- The procedure linkage table ----
 * A stub has no symbol. It jumps through a slot of the global offset table, and the relocation of
 * that slot names its target. Linkers lay stubs out in many ways, so the jump is decoded. */

struct plt_stub {
    uint64_t address, size; /* The size is 0 if there is no stub. */
    uint64_t slot;
};

static bool skip_code_bytes(struct sci_cursor *code, const char *bytes, size_t size)
{
    bool matches = sci_cursor_left(code) >= size && sci_compare(code->at, bytes, size) == 0;
    if (matches)
        sci_cursor_skip(code, size);
    return matches;
}

/* Knows: [endbr64] [mov $index, %r11d] [bnd] jmp *slot(%rip). */
static struct plt_stub x86_64_stub_from(struct sci_elf_object *file, uint64_t start)
{
    enum { STUB_BYTES = 16, SHORT_STUB_BYTES = 8 };
    struct sci_section contents = sci_elf_object_contents_at(file, start, STUB_BYTES);
    struct sci_cursor code = sci_section_view(&contents, 0, STUB_BYTES);
    const uint8_t *first = code.at;
    skip_code_bytes(&code, "\xf3\x0f\x1e\xfa", 4);
    if (skip_code_bytes(&code, "\x41\xbb", 2))
        sci_cursor_skip(&code, 4);
    skip_code_bytes(&code, "\xf2", 1);
    if (!skip_code_bytes(&code, "\xff\x25", 2))
        return (struct plt_stub){0};
    uint64_t displacement = sci_cursor_integer(&code, 4, true);
    if (sci_cursor_failed(&code))
        return (struct plt_stub){0};
    uint64_t length = (uint64_t)(code.at - first);
    /* Where there is nothing to bind lazily, only a nop or traps follow, to eight bytes. */
    bool is_short = length < SHORT_STUB_BYTES &&
                    (skip_code_bytes(&code, "\x66\x90", 2) || skip_code_bytes(&code, "\x90", 1) ||
                     skip_code_bytes(&code, "\xcc\xcc", 2));
    return (struct plt_stub){start, is_short ? SHORT_STUB_BYTES : STUB_BYTES,
                             start + length + displacement};
}

static struct plt_stub x86_64_stub_at(struct sci_elf_object *file, uint64_t address)
{
    struct plt_stub stub = x86_64_stub_from(file, address & ~UINT64_C(7));
    return stub.size ? stub : x86_64_stub_from(file, address & ~UINT64_C(15));
}

/* Knows: [bti c] adrp x16, page; ldr x17, [x16, offset]; add x16, x16, offset; [autia1716] br x17
 */
static struct plt_stub aarch64_stub_from(struct sci_elf_object *file, uint64_t start)
{
    const uint32_t bti_c = 0xd503245f, autia1716 = 0xd503219f, br_x17 = 0xd61f0220;
    const uint32_t adrp_x16 = 0x90000010, adrp_mask = 0x9f00001f;
    const uint32_t ldr_x17 = 0xf9400211, ldr_mask = 0xffc003ff;
    enum { WORD_BYTES = 4, MAX_STUB_BYTES = 6 * WORD_BYTES };
    struct sci_section contents = sci_elf_object_contents_at(file, start, MAX_STUB_BYTES);
    struct sci_cursor code = sci_section_view(&contents, 0, MAX_STUB_BYTES);
    const uint8_t *first = code.at;
    uint64_t adrp = sci_cursor_number(&code, WORD_BYTES), adrp_at = start;
    if (adrp == bti_c) {
        adrp = sci_cursor_number(&code, WORD_BYTES);
        adrp_at += WORD_BYTES;
    }
    uint64_t ldr = sci_cursor_number(&code, WORD_BYTES);
    sci_cursor_skip(&code, WORD_BYTES);
    uint64_t jump = sci_cursor_number(&code, WORD_BYTES);
    if (jump == autia1716)
        jump = sci_cursor_number(&code, WORD_BYTES);
    if ((adrp & adrp_mask) != adrp_x16 || (ldr & ldr_mask) != ldr_x17 || jump != br_x17)
        return (struct plt_stub){0};
    /* adrp holds a signed count of 4 KB pages in 19 + 2 bits, and ldr a count of words in 12. */
    const uint64_t sign = 1 << 20;
    uint64_t pages = (((adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3)) ^ sign) - sign;
    uint64_t slot = ((adrp_at >> 12) + pages) * 4096 + (ldr >> 10 & 0xfff) * sizeof(uint64_t);
    return (struct plt_stub){start, (uint64_t)(code.at - first), slot};
}

static struct plt_stub aarch64_stub_at(struct sci_elf_object *file, uint64_t address)
{
    enum { WORD_BYTES = 4, MAX_WORDS_BEFORE = 5 };
    uint64_t word = address & ~(uint64_t)(WORD_BYTES - 1);
    for (uint64_t before = MAX_WORDS_BEFORE + 1; before-- > 0;) {
        struct plt_stub stub = aarch64_stub_from(file, word - before * WORD_BYTES);
        if (address - stub.address < stub.size)
            return stub;
    }
    return (struct plt_stub){0};
}

static bool find_relocation(struct sci_section *table, uint64_t slot, struct Elf64_Rela *found)
{
    enum { RELOCATIONS_PER_READ = 2048 };
    for (uint64_t at = 0; at < table->size; at += RELOCATIONS_PER_READ * sizeof *found) {
        struct sci_cursor batch =
            sci_section_stream(table, at, RELOCATIONS_PER_READ * sizeof *found);
        for (; sci_cursor_left(&batch) >= sizeof *found; sci_cursor_skip(&batch, sizeof *found)) {
            sci_copy(found, batch.at, sizeof *found);
            if (found->r_offset == slot)
                return true;
        }
    }
    return false;
}

static const char *target_of_relocation(struct sci_elf_object *file, const struct Elf64_Rela *found)
{
    /* An indirect function's relocation has no symbol, but the address of its resolver. */
    if (found->r_sym == 0) {
        struct sci_symbol resolver =
            sci_symbol_at(file, SCI_CODE_SYMBOL, (uint64_t)found->r_addend);
        return resolver.address == (uint64_t)found->r_addend ? resolver.name : NULL;
    }
    struct symbol_table table = symbol_table_in(file, false);
    struct Elf64_Sym symbol;
    return read_symbol(&table, found->r_sym, &symbol)
               ? sci_section_string(table.names, symbol.st_name)
               : NULL;
}

struct sci_symbol sci_plt_stub_at(struct sci_elf_object *file, uint64_t address)
{
    if (!file || !sci_span_holds(file->plt, address))
        return (struct sci_symbol){0};
    struct plt_stub stub = {0};
    if (file->elf.header.e_machine == EM_X86_64)
        stub = x86_64_stub_at(file, address);
    else if (file->elf.header.e_machine == EM_AARCH64)
        stub = aarch64_stub_at(file, address);
    /* Ordinary code jumps through the slots of .rela.dyn too. So that table is known only to a
     * file with sections, where `plt` holds nothing but stubs. */
    struct Elf64_Rela found;
    if (address - stub.address >= stub.size ||
        !(find_relocation(&file->sections[SCI_RELA_PLT], stub.slot, &found) ||
          find_relocation(&file->sections[SCI_RELA_DYN], stub.slot, &found)))
        return (struct sci_symbol){0};
    const char *name =
        sci_with_symbol_ending(file->cache, target_of_relocation(file, &found), SCI_STUB_ENDING);
    return (struct sci_symbol){.name = name, .address = stub.address, .size = stub.size};
}
