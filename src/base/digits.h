/* Spells numbers, in decimal and in hexadecimal. Nothing here divides more than 32 bits, since a
 * 32-bit CPU would need a library for that. */
#ifndef SCI_BASE_DIGITS_H
#define SCI_BASE_DIGITS_H

#include "base/bytes.h"

/* The two digits of each number below 100. */
extern SCI_HIDDEN const char sci_digit_pairs[];

SCI_INLINE char *sci_spell_pair(char *end, uint32_t value)
{
    return sci_copy(end - 2, &sci_digit_pairs[2 * (size_t)value], 2);
}

/* Writes the digits so that they stop just before `end`, and returns the first. 0 has none. */
char *sci_spell_integer(char *end, uint64_t value);

/* The last step of that, for a caller with many small numbers. But 0 has one digit. */
SCI_INLINE char *sci_spell_uint32(char *end, uint32_t value)
{
    for (; value >= 100; value /= 100)
        end = sci_spell_pair(end, value % 100);
    if (value >= 10)
        return sci_spell_pair(end, value);
    *--end = (char)('0' + value);
    return end;
}

/* Returns how many digits sci_spell_uint32 writes. */
SCI_INLINE size_t sci_count_digits(uint32_t value)
{
    size_t count = 1;
    for (; value >= 100; value /= 100)
        count += 2;
    return count + (value >= 10);
}

/* The text of a number in hexadecimal, which starts with its highest digit. 0 has one. */
struct sci_hex_digits {
    uint64_t first, second; /* Eight characters each, in the order of memory. */
    size_t count;
};

/* Spells 8 digits at once. It spreads the nibbles out to a byte each, the highest first. */
SCI_INLINE uint64_t sci_spell_hex_uint32(uint32_t value, char ten)
{
    _Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the lowest byte must come first");
    const uint64_t ones = UINT64_C(0x0101010101010101), low_bytes = UINT64_C(0x000000ff000000ff),
                   low_nibbles = UINT64_C(0x000f000f000f000f);
    uint64_t digits = value >> 16 | (uint64_t)(value & 0xffff) << 32;
    digits = (digits >> 8 & low_bytes) | (digits & low_bytes) << 16;
    digits = (digits >> 4 & low_nibbles) | (digits & low_nibbles) << 8;
    uint64_t letters = (digits + 6 * ones) >> 4 & ones;
    return digits + '0' * ones + (uint64_t)(ten - '9' - 1) * letters;
}

/* `ten` is 'a' or 'A'. */
SCI_INLINE struct sci_hex_digits sci_spell_hex(uint64_t value, char ten)
{
    unsigned zero_count = (unsigned)__builtin_clzll(value | 1) / 4;
    value <<= 4 * zero_count;
    return (struct sci_hex_digits){sci_spell_hex_uint32((uint32_t)(value >> 32), ten),
                                   sci_spell_hex_uint32((uint32_t)value, ten), 16 - zero_count};
}

/* Needs room for 16 digits. Returns the end of those that count. */
SCI_INLINE char *sci_put_hex(char *at, struct sci_hex_digits digits)
{
    sci_copy(at, &digits.first, sizeof digits.first);
    sci_copy(at + sizeof digits.first, &digits.second, sizeof digits.second);
    return at + digits.count;
}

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
