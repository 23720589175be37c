/* Addresses in an .eh_frame that has not been moved. */
#ifndef SCI_FORMATS_EH_NUMBERS_H
#define SCI_FORMATS_EH_NUMBERS_H

#include "formats/eh_frame.h"

static inline uintptr_t sci_eh_address(struct sci_cursor *cursor, uint8_t encoding)
{
    return sci_eh_pointer(&(struct sci_eh_frame){0}, cursor, encoding);
}

#endif
