#include "output/digits.h"

/* Divides in 32-bit steps, since 32-bit CPUs need a library for more. Returns the remainder. */
static uint32_t take_digit(uint64_t *value, uint32_t base)
{
    uint32_t high = (uint32_t)(*value >> 32), low = (uint32_t)*value;
    if (high == 0) {
        enum { TENTH_SHIFT = 35 }; /* The product gives low / 10 exactly, with no division. */
        *value = base == 10 ? low * UINT64_C(0xcccccccd) >> TENTH_SHIFT : low / base;
        return low - (uint32_t)*value * base;
    }
    uint32_t middle = high % base << 16 | low >> 16;
    low = middle % base << 16 | (low & 0xffff);
    *value = (uint64_t)(high / base) << 32 | middle / base << 16 | low / base;
    return low % base;
}

size_t sci_spell_number(char digits[SCI_MAX_DIGITS], uint64_t value, uint32_t base, char ten)
{
    size_t count = 0;
    while (value) {
        uint32_t digit = take_digit(&value, base);
        digits[SCI_MAX_DIGITS - ++count] =
            (char)(digit < 10 ? '0' + digit : (uint32_t)ten + digit - 10);
    }
    return count;
}

void sci_out_number(struct sci_out *out, const char *prefix, uint64_t value, uint32_t base)
{
    char digits[SCI_MAX_DIGITS];
    digits[SCI_MAX_DIGITS - 1] = '0';
    size_t count = value ? sci_spell_number(digits, value, base, 'a') : 1;
    sci_out_text(out, prefix);
    sci_out_bytes(out, digits + SCI_MAX_DIGITS - count, count);
}
