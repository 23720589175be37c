/* Prints a double exactly, by doubling or halving its decimal digits once for each power of two. */
#include "base/bytes.h"
#include "output/format.h"
#include "platform/cpu.h"

enum {
    WHOLE_DIGITS = 310, /* The largest double has 309, and the point takes one place. */
    MAX_FRACTION_DIGITS = 64,
    MANTISSA_BITS = 52,
    SPECIAL_EXPONENT = 0x7ff,
    EXPONENT_BIAS = 1023 + MANTISSA_BITS
};

/* The digits from `first` up to `end`. The point is before index WHOLE_DIGITS. */
struct decimal {
    char digits[WHOLE_DIGITS + MAX_FRACTION_DIGITS + 1];
    size_t first, end;
    bool inexact; /* Something was lost beyond `end`. */
};

/* Multiplies the digits before `end` by `factor`, and adds `carry` to the last of them. */
static void scale_decimal(struct decimal *number, size_t end, unsigned factor, unsigned carry)
{
    for (size_t at = end; at-- > number->first;) {
        carry += (unsigned)number->digits[at] * factor;
        number->digits[at] = (char)(carry % 10);
        carry /= 10;
    }
    if (carry)
        number->digits[--number->first] = (char)carry;
}

static void halve_decimal(struct decimal *number)
{
    unsigned rest = 0;
    for (size_t at = number->first; at < number->end; at++) {
        rest = rest * 10 + (unsigned)number->digits[at];
        number->digits[at] = (char)(rest / 2);
        rest %= 2;
    }
    number->inexact |= rest;
    if (number->first < WHOLE_DIGITS - 1 && number->digits[number->first] == 0)
        number->first++;
}

/* Drops the last digit. A tie goes to the even neighbour. */
static void round_decimal(struct decimal *number)
{
    char last = number->digits[--number->end];
    bool odd = number->digits[number->end - 1] & 1;
    scale_decimal(number, number->end, 1, last > 5 || (last == 5 && (number->inexact || odd)));
}

static void fill_decimal(struct decimal *number, uint64_t mantissa, unsigned exponent)
{
    if (exponent > 0)
        mantissa |= UINT64_C(1) << MANTISSA_BITS;
    else
        exponent = 1;
    for (unsigned bit = MANTISSA_BITS + 1; bit-- > 0;)
        scale_decimal(number, WHOLE_DIGITS, 2, mantissa >> bit & 1);
    for (; exponent > EXPONENT_BIAS; exponent--)
        scale_decimal(number, WHOLE_DIGITS, 2, 0);
    for (; exponent < EXPONENT_BIAS; exponent++)
        halve_decimal(number);
    round_decimal(number);
}

void sci_format_float(struct sci_out *out, struct sci_conversion *conversion, va_list *arguments)
{
    uint64_t bits = 0;
    if (SCI_CPU_HAS_FLOAT)
        sci_copy(&bits, &(double){va_arg(*arguments, double)}, sizeof bits);
    uint64_t mantissa = bits & ((UINT64_C(1) << MANTISSA_BITS) - 1);
    unsigned exponent = bits >> MANTISSA_BITS & SPECIAL_EXPONENT;
    const char sign[] = {(char)(bits >> 63 ? '-' : conversion->positive_sign), '\0'};
    if (exponent == SPECIAL_EXPONENT) {
        conversion->zero_padded = false;
        sci_format_field(out, conversion, sign, 0, mantissa ? "nan" : "inf", 3);
        return;
    }
    size_t precision =
        conversion->has_precision ? SCI_MIN(conversion->precision, MAX_FRACTION_DIGITS) : 6;
    struct decimal number = {.first = WHOLE_DIGITS - 1, .end = WHOLE_DIGITS + precision + 1};
    fill_decimal(&number, mantissa, exponent);

    /* The whole part moves one place down, to make room for the point. */
    for (size_t at = number.first; at < number.end; at++)
        number.digits[at - (at < WHOLE_DIGITS)] = (char)('0' + number.digits[at]);
    number.digits[WHOLE_DIGITS - 1] = '.';
    size_t length = number.end - number.first + (precision > 0 || conversion->alternate);
    sci_format_field(out, conversion, sign, 0, number.digits + number.first - 1, length);
}
