/* Reads the numbers of .eh_frame. A read past the end gives 0 and marks the cursor as failed. */
#ifndef SCI_UNWIND_CURSOR_H
#define SCI_UNWIND_CURSOR_H

#include "base/base.h"

struct sci_cfi_cursor {
    uintptr_t at, end;
    bool failed;
};

/* Takes `size` bytes, and returns a cursor over them. */
struct sci_cfi_cursor sci_cfi_take(struct sci_cfi_cursor *cursor, uint64_t size);

/* `size` is from 1 to 8. */
uint64_t sci_cfi_unsigned(struct sci_cfi_cursor *cursor, size_t size);
int64_t sci_cfi_signed(struct sci_cfi_cursor *cursor, size_t size);
uint64_t sci_cfi_uleb(struct sci_cfi_cursor *cursor);
int64_t sci_cfi_sleb(struct sci_cfi_cursor *cursor);

/* Reads a number in the format that the low four bits of a DW_EH_PE encoding name. */
uintptr_t sci_cfi_number(struct sci_cfi_cursor *cursor, uint8_t encoding);
/* Reads an absolute or pc-relative address. */
uintptr_t sci_cfi_address(struct sci_cfi_cursor *cursor, uint8_t encoding);

static inline uint8_t sci_cfi_byte(struct sci_cfi_cursor *cursor)
{
    if (SCI_LIKELY(cursor->at < cursor->end))
        return *(const uint8_t *)cursor->at++;
    cursor->failed = true;
    return 0;
}

#endif
