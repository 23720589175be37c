/* The public printf calls. */
#include "output/format.h"

sc_status sc_vprintf(sc_writer *writer, const char *format, va_list arguments)
{
    struct sci_out out;
    va_list own;
    va_copy(own, arguments);
    sci_out_begin(&out, writer);
    sci_format(&out, format, &own, sci_format_float);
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

size_t sc_snprintf(char *out, size_t capacity, const char *format, ...)
{
    sc_writer writer = sc_writer_to_buffer(out, capacity);
    struct sci_out ungated = {.writer = &writer};
    va_list arguments;
    va_start(arguments, format);
    sci_format(&ungated, format, &arguments, sci_format_float);
    va_end(arguments);
    sci_out_flush(&ungated);
    return writer.length;
}
