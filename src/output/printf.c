/* The library's printf. A conversion is parsed, spelled as a field, and then padded to its width.
 */
#include "base/digits.h"
#include "output/out.h"
#include "platform/cpu.h"

/* A greater width or number precision counts as this, so that no format takes long. */
enum { MAX_FIELD_WIDTH = 4096, MAX_INTEGER_DIGITS = 22 /* 64 bits in octal. */ };

/* What stands between a '%' and its letter. */
struct conversion {
    bool left_aligned, zero_padded, alternate, has_precision;
    char positive_sign; /* '+', ' ' or 0 */
    size_t width, precision;
};

/* A conversion's text, before it is padded to its width. */
struct field {
    char prefix[2]; /* A sign, or 0x. */
    size_t prefix_length, zeros;
    const char *body;
    size_t body_length;
};

static inline void print_character(struct sci_out *out, char character)
{
    sci_out_bytes(out, &character, 1);
}

static inline void repeat_character(struct sci_out *out, char character, size_t count)
{
    while (count-- > 0)
        print_character(out, character);
}

SCI_INLINE void print_field(struct sci_out *out, const struct conversion *conversion,
                            struct field field)
{
    size_t length = field.prefix_length + field.zeros + field.body_length;
    size_t padding = conversion->width > length ? conversion->width - length : 0;
    size_t after = conversion->left_aligned ? padding : 0;
    size_t inside = conversion->zero_padded ? padding - after : 0;
    repeat_character(out, ' ', padding - after - inside);
    for (size_t at = 0; at < field.prefix_length; at++)
        print_character(out, field.prefix[at]);
    repeat_character(out, '0', field.zeros + inside);
    sci_out_bytes(out, field.body, field.body_length);
    repeat_character(out, ' ', after);
}

static inline void set_sign(struct field *field, const struct conversion *conversion,
                            bool is_negative)
{
    field->prefix[0] = (char)(is_negative ? '-' : conversion->positive_sign);
    field->prefix_length = field->prefix[0] != 0;
}

/* Like sci_spell_integer. */
static inline char *spell_octal(char *end, uint64_t value)
{
    for (; value; value >>= 3)
        *--end = (char)('0' + (value & 7));
    return end;
}

SCI_INLINE void print_integer(struct sci_out *out, struct conversion *conversion, char letter,
                              uint64_t value)
{
    char digits[MAX_INTEGER_DIGITS], *end = digits + sizeof digits;
    struct field field = {.prefix = {'0', letter == 'X' ? 'X' : 'x'}};
    if (letter == 'd' || letter == 'i') {
        set_sign(&field, conversion, value >> 63);
        field.body = sci_spell_integer(end, value >> 63 ? -value : value);
    } else if (letter == 'u') {
        field.body = sci_spell_integer(end, value);
    } else if (letter == 'o') {
        field.body = spell_octal(end, value);
        field.zeros = conversion->alternate;
    } else {
        field.body = digits;
        end = value ? sci_put_hex(digits, sci_spell_hex(value, letter == 'X' ? 'A' : 'a')) : digits;
        field.prefix_length = letter == 'p' || (conversion->alternate && value) ? 2 : 0;
    }
    field.body_length = (size_t)(end - field.body);
    size_t least = conversion->has_precision ? SCI_MIN(conversion->precision, MAX_FIELD_WIDTH) : 1;
    if (least > field.body_length)
        field.zeros = least - field.body_length;
    conversion->zero_padded &= !conversion->has_precision;
    print_field(out, conversion, field);
}

static inline void print_string(struct sci_out *out, const struct conversion *conversion,
                                const char *text)
{
    struct field field = {.body = text ? text : "(null)"};
    field.body_length = sci_string_length_within(
        field.body, conversion->has_precision ? conversion->precision : SIZE_MAX);
    print_field(out, conversion, field);
}

/* Not inlined, so that only a format with %f has its digits on the stack. */
SCI_NOINLINE static void print_real(struct sci_out *out, struct conversion conversion,
                                    va_list *arguments)
{
    uint64_t bits = 0;
    if (SCI_CPU_HAS_FLOAT)
        sci_copy(&bits, &(double){va_arg(*arguments, double)}, sizeof bits);
    size_t precision =
        conversion.has_precision ? SCI_MIN(conversion.precision, SCI_MAX_FRACTION_DIGITS) : 6;
    struct sci_real_digits digits;
    bool is_finite = sci_spell_real(&digits, bits, precision);
    bool drops_point = is_finite && precision == 0 && !conversion.alternate;
    struct field field = {.body = digits.first,
                          .body_length = (size_t)(digits.end - digits.first) - drops_point};
    set_sign(&field, &conversion, bits >> 63);
    conversion.zero_padded &= is_finite;
    print_field(out, &conversion, field);
}

static inline bool skip_character(const char **format, char character)
{
    return **format == character && ++*format;
}

/* Reads digits, or takes the argument that a '*' stands for. */
static inline int32_t parse_amount(const char **format, va_list *arguments)
{
    if (skip_character(format, '*'))
        return va_arg(*arguments, int);
    int32_t amount = 0;
    for (; **format >= '0' && **format <= '9'; ++*format)
        amount = amount < INT32_MAX / 10 ? amount * 10 + (**format - '0') : INT32_MAX;
    return amount;
}

static inline struct conversion parse_conversion(const char **format, va_list *arguments)
{
    struct conversion conversion = {0};
    if (**format >= 'A') /* No flag, width or precision is a letter. */
        return conversion;
    for (;; ++*format) {
        if (**format == '-')
            conversion.left_aligned = true;
        else if (**format == '0')
            conversion.zero_padded = true;
        else if (**format == '#')
            conversion.alternate = true;
        else if (**format == '+')
            conversion.positive_sign = '+';
        else if (**format == ' ')
            conversion.positive_sign = conversion.positive_sign == '+' ? '+' : ' ';
        else
            break;
    }
    int32_t width = parse_amount(format, arguments);
    conversion.left_aligned |= width < 0;
    uint32_t magnitude = width < 0 ? 0 - (uint32_t)width : (uint32_t)width;
    conversion.width = SCI_MIN(magnitude, MAX_FIELD_WIDTH);
    if (skip_character(format, '.')) {
        int32_t precision = parse_amount(format, arguments);
        conversion.has_precision = precision >= 0;
        conversion.precision = (uint32_t)precision;
    }
    return conversion;
}

/* Reads a length modifier, and returns the size of the integer that it names. */
static inline size_t parse_integer_bytes(const char **format)
{
    if (skip_character(format, 'h'))
        return skip_character(format, 'h') ? sizeof(char) : sizeof(short);
    if (skip_character(format, 'l'))
        return skip_character(format, 'l') ? sizeof(long long) : sizeof(long);
    if (skip_character(format, 'z') || skip_character(format, 't'))
        return sizeof(size_t);
    return skip_character(format, 'j') ? sizeof(intmax_t) : sizeof(int);
}

static inline uint64_t take_integer(va_list *arguments, char letter, size_t size_bytes)
{
    if (letter == 'p')
        return (uintptr_t)va_arg(*arguments, void *);
    if (size_bytes == sizeof(uint64_t))
        return va_arg(*arguments, uint64_t);
    uint64_t sign = UINT64_C(1) << (8 * size_bytes - 1);
    uint64_t value = va_arg(*arguments, unsigned) & (2 * sign - 1);
    return letter == 'd' || letter == 'i' ? (value ^ sign) - sign : value;
}

/* Prints the conversion that follows a '%'. Returns where it ends, or NULL if it is unknown. */
static inline const char *print_conversion(struct sci_out *out, const char *format,
                                           va_list *arguments)
{
    struct conversion conversion = parse_conversion(&format, arguments);
    const char *modifier = format;
    size_t size_bytes = parse_integer_bytes(&format);
    bool has_modifier = format != modifier;
    char letter = *format++;
    if (letter == 'd' || letter == 'u' || letter == 'x' || letter == 'p' || letter == 'i' ||
        letter == 'o' || letter == 'X') {
        print_integer(out, &conversion, letter, take_integer(arguments, letter, size_bytes));
    } else if (letter == 's' && !has_modifier) {
        print_string(out, &conversion, va_arg(*arguments, const char *));
    } else if (letter == 'c' && !has_modifier) {
        char character = (char)va_arg(*arguments, int);
        print_field(out, &conversion, (struct field){.body = &character, .body_length = 1});
    } else if (letter == 'f' && SCI_CPU_HAS_FLOAT) {
        print_real(out, conversion, arguments);
    } else if (letter == '%') {
        print_character(out, '%');
    } else {
        return NULL;
    }
    return format;
}

static void print_format(struct sci_out *out, const char *format, va_list *arguments)
{
    while (*format) {
        if (*format != '%') {
            print_character(out, *format++);
            continue;
        }
        const char *rest = print_conversion(out, format + 1, arguments);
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
    print_format(out, format, &arguments);
    va_end(arguments);
}

sc_status sc_vprintf(sc_writer *writer, const char *format, va_list arguments)
{
    struct sci_out out;
    va_list own;
    va_copy(own, arguments);
    sci_out_begin(&out, writer);
    print_format(&out, format, &own);
    va_end(own);
    return sci_out_end(&out);
}

sc_status sc_printf(sc_writer *writer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    sc_status status = sc_vprintf(writer, format, arguments);
    va_end(arguments);
    return status;
}

static sc_status refuse_text(sc_writer *writer, const char *bytes, size_t size)
{
    (void)writer, (void)bytes, (void)size;
    return SC_TRUNCATED;
}

/* The text is formatted in the caller's buffer. Once that is full, the rest is only counted. */
size_t sc_snprintf(char *out, size_t capacity, const char *format, ...)
{
    sc_writer counter = {.write = refuse_text};
    struct sci_out text;
    sci_out_open(&text, &counter);
    /* A caller that knows the text fits may pass SIZE_MAX. */
    if (capacity > 1)
        sci_out_use_buffer(
            &text, out, SCI_MIN(capacity - 1, SCI_MIN(UINTPTR_MAX - (uintptr_t)out, PTRDIFF_MAX)));
    va_list arguments;
    va_start(arguments, format);
    print_format(&text, format, &arguments);
    va_end(arguments);
    size_t length = counter.length + (size_t)(text.at - text.start);
    if (capacity > 0)
        out[SCI_MIN(length, capacity - 1)] = '\0';
    return length;
}
