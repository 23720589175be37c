/* Names addresses from ELF's own tables. */
#ifndef SCI_SYMBOLIZE_SYMBOLS_H
#define SCI_SYMBOLIZE_SYMBOLS_H

#include "symbolize/elf_object.h"

enum sci_symbol_kind { SCI_CODE_SYMBOL, SCI_DATA_SYMBOL };

struct sci_symbol {
    const char *name; /* NULL if there is no symbol. It is pinned. */
    uint64_t address, size;
    uint32_t index;
};

/* Searches .symtab, or else .dynsym. `file` may be NULL. */
struct sci_symbol sci_symbol_at(struct sci_elf_object *file, enum sci_symbol_kind kind,
                                uint64_t address);
/* Returns the name of the source file that a local symbol came from, or NULL. */
const char *sci_source_file_of_symbol(struct sci_elf_object *file, struct sci_symbol local);
/* Names a stub in the procedure linkage table, as "name@plt". `file` may be NULL. */
struct sci_symbol sci_plt_stub_at(struct sci_elf_object *file, uint64_t address);

#define SCI_STUB_ENDING "@plt"

/* Returns pinned text, or NULL: `name` with `ending` in the place of any that it has, such as the
 * version in memcpy@@GLIBC_2.14. */
const char *sci_with_symbol_ending(struct sci_cache *cache, const char *name, const char *ending);

#endif
