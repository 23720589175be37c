/* Spells integers and doubles in decimal.
 *
 * A number of any size is an array of 32-bit limbs, least significant first. Dividing its whole
 * part gives the digits before the point, and multiplying its fraction gives those after. */
#include "base/digits.h"

#include "base/assert.h"
#include "base/bytes.h"

enum { FOUR_DIGITS = 10000 };

/* Returns the remainder. It goes by half limbs, so that each dividend fits in 32 bits. */
static inline uint32_t divide_by_ten_thousand(uint32_t *limbs, size_t count)
{
    uint32_t rest = 0;
    while (count-- > 0) {
        uint32_t high = rest << 16 | limbs[count] >> 16;
        uint32_t low = high % FOUR_DIGITS << 16 | (limbs[count] & 0xffff);
        limbs[count] = high / FOUR_DIGITS << 16 | low / FOUR_DIGITS;
        rest = low % FOUR_DIGITS;
    }
    return rest;
}

const char sci_digit_pairs[] = "00010203040506070809101112131415161718192021222324"
                               "25262728293031323334353637383940414243444546474849"
                               "50515253545556575859606162636465666768697071727374"
                               "75767778798081828384858687888990919293949596979899";

/* As sci_spell_integer, for a number of one or more limbs. It overwrites them. */
SCI_INLINE char *spell_limbs(char *end, uint32_t *limbs, size_t count)
{
    for (; count > 1; count--) {
        while (limbs[count - 1]) {
            uint32_t group = divide_by_ten_thousand(limbs, count);
            end = sci_spell_pair(sci_spell_pair(end, group % 100), group / 100);
        }
    }
    return limbs[0] ? sci_spell_uint32(end, limbs[0]) : end;
}

char *sci_spell_integer(char *end, uint64_t value)
{
    return spell_limbs(end, (uint32_t[]){(uint32_t)value, (uint32_t)(value >> 32)}, 2);
}

enum {
    MANTISSA_BITS = 52,
    SPECIAL_EXPONENT = 0x7ff,
    EXPONENT_BIAS = 1023 + MANTISSA_BITS, /* A double is its mantissa * 2^(exponent - this). */
    FRACTION_LIMBS = 34,                  /* The lowest bit of a double is 2^-1074. */
    WHOLE_LIMBS = 33,  /* The highest is 2^1023, and the mantissa's last limb may lie above it. */
    MANTISSA_LIMBS = 3 /* 53 bits, at any shift. */
};

/* A double in fixed point. Only the limbs from `low` up to `high` are set, and the rest count as 0.
 * They always include one on each side of the point, which is below limbs[FRACTION_LIMBS]. */
struct fixed_point {
    uint32_t limbs[FRACTION_LIMBS + WHOLE_LIMBS];
    size_t low, high;
};

static void load_fixed_point(struct fixed_point *number, uint64_t mantissa, unsigned exponent)
{
    size_t lowest_bit = 32 * FRACTION_LIMBS + SCI_MAX(exponent, 1) - EXPONENT_BIAS;
    size_t first = lowest_bit / 32, shift = lowest_bit % 32;
    number->low = SCI_MIN(first, FRACTION_LIMBS - 1);
    number->high = SCI_MAX(first + MANTISSA_LIMBS, FRACTION_LIMBS + 1);
    for (size_t at = number->low; at < number->high; at++)
        number->limbs[at] = 0;
    if (exponent > 0)
        mantissa |= UINT64_C(1) << MANTISSA_BITS;
    number->limbs[first] = (uint32_t)(mantissa << shift);
    number->limbs[first + 1] = (uint32_t)(mantissa >> (32 - shift));
    number->limbs[first + 2] = (uint32_t)(mantissa >> 32 >> (32 - shift));
}

/* Multiplies the fraction, and returns the whole number that this carries out of it. */
static uint32_t multiply_fraction(struct fixed_point *number, uint32_t factor)
{
    uint64_t carry = 0;
    for (size_t at = number->low; at < FRACTION_LIMBS; at++, carry >>= 32) {
        carry += (uint64_t)number->limbs[at] * factor;
        number->limbs[at] = (uint32_t)carry;
    }
    return (uint32_t)carry;
}

static bool fraction_rounds_up(struct fixed_point *number, bool last_digit_is_odd)
{
    if (multiply_fraction(number, 2) == 0)
        return false;
    for (size_t at = number->low; at < FRACTION_LIMBS; at++)
        if (number->limbs[at])
            return true;
    return last_digit_is_odd;
}

/* A double with a fraction has few whole digits, so there is room for one more. */
static void add_one_to_last_digit(struct sci_real_digits *digits)
{
    for (char *at = digits->end; at-- > digits->first;) {
        if (*at == '.')
            continue;
        if (*at != '9') {
            ++*at;
            return;
        }
        *at = '0';
    }
    *--digits->first = '1';
}

bool sci_spell_real(struct sci_real_digits *digits, uint64_t bits, size_t fraction_digits)
{
    SCI_ASSERT(fraction_digits <= SCI_MAX_FRACTION_DIGITS);
    uint64_t mantissa = bits & ((UINT64_C(1) << MANTISSA_BITS) - 1);
    unsigned exponent = bits >> MANTISSA_BITS & SPECIAL_EXPONENT;
    if (exponent == SPECIAL_EXPONENT) {
        digits->first = sci_copy(digits->bytes, mantissa ? "nan" : "inf", 3);
        digits->end = digits->first + 3;
        return false;
    }
    struct fixed_point number;
    load_fixed_point(&number, mantissa, exponent);
    char *point = digits->bytes + SCI_MAX_WHOLE_DIGITS, *end = point + 1;
    *point = '.';
    digits->first = spell_limbs(point, number.limbs + FRACTION_LIMBS, number.high - FRACTION_LIMBS);
    if (digits->first == point)
        *--digits->first = '0';
    while (end <= point + fraction_digits)
        *end++ = (char)('0' + multiply_fraction(&number, 10));
    digits->end = end;
    char last_digit = fraction_digits ? end[-1] : point[-1];
    if (fraction_rounds_up(&number, (last_digit - '0') % 2))
        add_one_to_last_digit(digits);
    return true;
}
