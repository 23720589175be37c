/* The printf engine, shared by its integer and floating-point halves. */
#ifndef SCI_OUTPUT_FORMAT_H
#define SCI_OUTPUT_FORMAT_H

#include "output/out.h"

/* A greater width or number precision counts as this, so that no format takes long. */
enum { SCI_MAX_FIELD_WIDTH = 4096 };

struct sci_conversion {
    bool left_aligned, zero_padded, alternate, has_precision;
    char positive_sign; /* '+', ' ' or 0 */
    size_t width, precision;
};

/* Prints the prefix, `zeros` zeros and the body, padded to the conversion's width. */
void sci_format_field(struct sci_out *out, const struct sci_conversion *conversion,
                      const char *prefix, size_t zeros, const char *body, size_t body_length);

/* Takes one double from `arguments` and prints it as %f. */
typedef void sci_float_printer(struct sci_out *out, struct sci_conversion *conversion,
                               va_list *arguments);
sci_float_printer sci_format_float;

/* With no `print_float`, %f counts as an unknown conversion. */
void sci_format(struct sci_out *out, const char *format, va_list *arguments,
                sci_float_printer *print_float);

#endif
