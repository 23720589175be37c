/* What .eh_frame asks of a cursor beyond plain numbers. */
#ifndef SCI_FORMATS_EH_NUMBERS_H
#define SCI_FORMATS_EH_NUMBERS_H

#include "formats/cursor.h"

static inline struct sci_cursor sci_cursor_over(uintptr_t start, uintptr_t end)
{
    return (struct sci_cursor){(const uint8_t *)start, (const uint8_t *)end};
}

static inline void sci_cursor_fail_if(struct sci_cursor *cursor, bool is_bad)
{
    if (is_bad)
        sci_cursor_fail(cursor);
}

/* Steps over `size` bytes, and returns a cursor over them. */
struct sci_cursor sci_cursor_take(struct sci_cursor *cursor, uint64_t size);
/* Does so for as many bytes as a leading LEB128 number says. */
struct sci_cursor sci_cursor_block(struct sci_cursor *cursor);

/* Reads from 1 to 8 bytes, and extends their sign if asked to. */
uintptr_t sci_cursor_integer(struct sci_cursor *cursor, size_t size, bool is_signed);

/* Reads a number in the format that the low four bits of a DW_EH_PE encoding name. */
uintptr_t sci_eh_number(struct sci_cursor *cursor, uint8_t encoding);
/* Reads an absolute or pc-relative address. */
uintptr_t sci_eh_address(struct sci_cursor *cursor, uint8_t encoding);

#endif
