/* Names addresses from an ELF symbol table. */
#ifndef SCI_SYMBOLIZE_SYMBOLS_H
#define SCI_SYMBOLIZE_SYMBOLS_H

#include "symbolize/elf.h"
#include "symbolize/ranges.h"

enum sci_symbol_kind { SCI_CODE_SYMBOL, SCI_DATA_SYMBOL, SCI_SYMBOL_KIND_COUNT };

/* Zeroed, it names nothing. */
struct sci_symbols {
    struct sci_elf *elf;
    struct sci_section table, names;
    bool is_complete; /* It is .symtab, which has the local symbols too. */
    uint32_t scan_count;
    /* In the cache, and only once scanning has cost about as much as sorting would. */
    struct sci_ranges sorted[SCI_SYMBOL_KIND_COUNT];
};

struct sci_symbol {
    const char *name; /* NULL if there is no symbol. */
    uint64_t address, size;
    uint32_t index;
};

void sci_symbols_load(struct sci_symbols *symbols, struct sci_elf *elf);
struct sci_symbol sci_symbols_find(struct sci_symbols *symbols, enum sci_symbol_kind kind,
                                   uint64_t address);
/* Returns the name of the source file that a local symbol came from, or NULL. */
const char *sci_symbols_file_of(struct sci_symbols *symbols, struct sci_symbol local);
/* Call this when the cache is evicted. */
void sci_symbols_forget(struct sci_symbols *symbols);

#endif
