/* Reads the contents of compressed sections, for section.c. */
#ifndef SCI_SYMBOLIZE_EXPANSION_H
#define SCI_SYMBOLIZE_EXPANSION_H

#include "symbolize/elf_object.h"

enum { SCI_SECTION_BLOCK_BYTES = 16 * 1024 };

/* `out` has room for the whole section. */
bool sci_expand_whole_section(struct sci_section *section, uint8_t *out);

/* Returns the bytes of the block at `offset`, or NULL. If `keeps` is set, they are cached and
 * pinned. Otherwise they last until the section is next read. The caller will go on to
 * `wanted_end`, and it is quicker to expand much at once. */
const uint8_t *sci_expand_block(struct sci_section *section, uint64_t offset, uint64_t wanted_end,
                                bool keeps);

#endif
