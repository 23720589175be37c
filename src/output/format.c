/* Parses printf formats, and prints integers, pointers and strings. */
#include "output/format.h"

#include "base/bytes.h"
#include "output/digits.h"
#include "platform/cpu.h"

static void repeat_character(struct sci_out *out, char character, size_t count)
{
    while (count-- > 0)
        sci_out_bytes(out, &character, 1);
}

void sci_format_field(struct sci_out *out, const struct sci_conversion *conversion,
                      const char *prefix, size_t zeros, const char *body, size_t body_length)
{
    size_t length = sci_string_length(prefix) + zeros + body_length;
    size_t padding = conversion->width > length ? conversion->width - length : 0;
    size_t after = conversion->left_aligned ? padding : 0;
    size_t inside = conversion->zero_padded ? padding - after : 0;
    repeat_character(out, ' ', padding - after - inside);
    sci_out_text(out, prefix);
    repeat_character(out, '0', zeros + inside);
    sci_out_bytes(out, body, body_length);
    repeat_character(out, ' ', after);
}

static void format_integer(struct sci_out *out, struct sci_conversion *conversion, char letter,
                           uint64_t value)
{
    uint32_t base = letter == 'o' ? 8 : letter == 'x' || letter == 'X' || letter == 'p' ? 16 : 10;
    char prefix[3] = "";
    if (letter == 'd' || letter == 'i') {
        bool negative = value >> 63;
        prefix[0] = (char)(negative ? '-' : conversion->positive_sign);
        value = negative ? -value : value;
    } else if (letter == 'p' || (base == 16 && conversion->alternate && value)) {
        prefix[0] = '0';
        prefix[1] = letter == 'X' ? 'X' : 'x';
    }
    char digits[SCI_MAX_DIGITS];
    size_t count = sci_spell_number(digits, value, base, letter == 'X' ? 'A' : 'a');
    size_t least = 1;
    if (conversion->has_precision) {
        least = SCI_MIN(conversion->precision, SCI_MAX_FIELD_WIDTH);
        conversion->zero_padded = false;
    }
    size_t zeros = least > count ? least - count : base == 8 && conversion->alternate;
    sci_format_field(out, conversion, prefix, zeros, digits + sizeof digits - count, count);
}

static void format_string(struct sci_out *out, struct sci_conversion *conversion, const char *text)
{
    if (!text)
        text = "(null)";
    size_t limit = conversion->has_precision ? conversion->precision : SIZE_MAX;
    sci_format_field(out, conversion, "", 0, text, sci_string_length_within(text, limit));
}

static bool skip_character(const char **format, char character)
{
    return **format == character && ++*format;
}

/* Reads digits, or takes the argument that a '*' stands for. */
static int32_t parse_amount(const char **format, va_list *arguments)
{
    if (skip_character(format, '*'))
        return va_arg(*arguments, int);
    int32_t amount = 0;
    for (; **format >= '0' && **format <= '9'; ++*format)
        amount = amount < INT32_MAX / 10 ? amount * 10 + (**format - '0') : INT32_MAX;
    return amount;
}

static struct sci_conversion parse_conversion(const char **format, va_list *arguments)
{
    struct sci_conversion conversion = {0};
    for (;; ++*format) {
        if (**format == '-')
            conversion.left_aligned = true;
        else if (**format == '0')
            conversion.zero_padded = true;
        else if (**format == '#')
            conversion.alternate = true;
        else if (**format == '+' || **format == ' ')
            conversion.positive_sign = SCI_MAX(conversion.positive_sign, **format); /* + wins */
        else
            break;
    }
    int32_t width = parse_amount(format, arguments);
    conversion.left_aligned |= width < 0;
    uint32_t magnitude = width < 0 ? 0 - (uint32_t)width : (uint32_t)width;
    conversion.width = SCI_MIN(magnitude, SCI_MAX_FIELD_WIDTH);
    if (skip_character(format, '.')) {
        int32_t precision = parse_amount(format, arguments);
        conversion.has_precision = precision >= 0;
        conversion.precision = (uint32_t)precision;
    }
    return conversion;
}

/* Reads a length modifier, and returns the size of the integer that it names. */
static size_t parse_integer_bytes(const char **format)
{
    if (skip_character(format, 'h'))
        return skip_character(format, 'h') ? sizeof(char) : sizeof(short);
    if (skip_character(format, 'l'))
        return skip_character(format, 'l') ? sizeof(long long) : sizeof(long);
    if (skip_character(format, 'z') || skip_character(format, 't'))
        return sizeof(size_t);
    return skip_character(format, 'j') ? sizeof(intmax_t) : sizeof(int);
}

static uint64_t take_integer(va_list *arguments, size_t size_bytes, bool is_signed)
{
    if (size_bytes == sizeof(uint64_t))
        return va_arg(*arguments, uint64_t);
    uint64_t sign = UINT64_C(1) << (8 * size_bytes - 1);
    uint64_t value = va_arg(*arguments, unsigned) & (2 * sign - 1);
    return is_signed ? (value ^ sign) - sign : value;
}

/* Prints the conversion that follows a '%'. Returns where it ends, or NULL if it is unknown. */
static const char *format_conversion(struct sci_out *out, const char *format, va_list *arguments,
                                     sci_float_printer *print_float)
{
    struct sci_conversion conversion = parse_conversion(&format, arguments);
    const char *modifier = format;
    size_t size_bytes = parse_integer_bytes(&format);
    bool plain = format == modifier;
    char letter = *format++;
    bool is_signed = letter == 'd' || letter == 'i';
    if (is_signed || letter == 'u' || letter == 'o' || letter == 'x' || letter == 'X')
        format_integer(out, &conversion, letter, take_integer(arguments, size_bytes, is_signed));
    else if (letter == 'p')
        format_integer(out, &conversion, letter, (uintptr_t)va_arg(*arguments, void *));
    else if (letter == 's' && plain)
        format_string(out, &conversion, va_arg(*arguments, const char *));
    else if (letter == 'c' && plain)
        sci_format_field(out, &conversion, "", 0, &(char){(char)va_arg(*arguments, int)}, 1);
    else if (letter == 'f' && print_float && SCI_CPU_HAS_FLOAT)
        print_float(out, &conversion, arguments);
    else if (letter == '%')
        sci_out_text(out, "%");
    else
        return NULL;
    return format;
}

void sci_format(struct sci_out *out, const char *format, va_list *arguments,
                sci_float_printer *print_float)
{
    while (*format) {
        const char *start = format;
        while (*format && *format != '%')
            format++;
        sci_out_bytes(out, start, (size_t)(format - start));
        if (!*format)
            return;
        const char *rest = format_conversion(out, format + 1, arguments, print_float);
        /* The arguments after one of unknown size cannot be found. */
        if (!rest) {
            sci_out_text(out, format);
            return;
        }
        format = rest;
    }
}

void sci_out_format(struct sci_out *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    sci_format(out, format, &arguments, NULL);
    va_end(arguments);
}
