/* Spells integers, apart from printf, which a small program then need not link. */
#ifndef SCI_OUTPUT_DIGITS_H
#define SCI_OUTPUT_DIGITS_H

#include "output/out.h"

enum { SCI_MAX_DIGITS = 22 }; /* 64 bits in octal. */

/* Fills `digits` from its end and returns their count. 0 has none. `ten` is 'a' or 'A'. */
size_t sci_spell_number(char digits[SCI_MAX_DIGITS], uint64_t value, uint32_t base, char ten);

/* Prints `prefix` and then the number. */
void sci_out_number(struct sci_out *out, const char *prefix, uint64_t value, uint32_t base);

#endif
