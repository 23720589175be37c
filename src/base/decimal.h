/* Spells numbers in decimal. Nothing here divides more than 32 bits, since a 32-bit CPU would need
 * a library for that. */
#ifndef SCI_BASE_DECIMAL_H
#define SCI_BASE_DECIMAL_H

#include "base/base.h"

/* Writes the digits so that they stop just before `end`, and returns the first. 0 has none. */
char *sci_spell_integer(char *end, uint64_t value);

enum { SCI_MAX_FRACTION_DIGITS = 64, SCI_MAX_WHOLE_DIGITS = 309 };

/* The digits of a double, with no sign. */
struct sci_real_digits {
    char *first, *end;
    char bytes[SCI_MAX_WHOLE_DIGITS + 1 + SCI_MAX_FRACTION_DIGITS];
};

/* Spells the IEEE 754 double with these bits exactly, rounded half to even. The point is always
 * written. Returns false for an infinity or a NaN, which are spelled as words. */
bool sci_spell_real(struct sci_real_digits *digits, uint64_t bits, size_t fraction_digits);

#endif
