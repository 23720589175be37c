/* Writes the printer's text, and the nodes that have no format. */
#include "base/bytes.h"
#include "symbolize/demangle/printer.h"

static void append_demangled(struct cxx_output *output, const char *text, size_t length)
{
    if (output->length < output->capacity)
        sci_copy(output->text + output->length, text,
                 SCI_MIN(length, output->capacity - output->length));
    output->length += length;
}

void sci_cxx_put(struct cxx_printer *printer, const char *text, size_t length)
{
    if (length == 0)
        return;
    for (; printer->pending_commas > 0; printer->pending_commas--)
        append_demangled(&printer->output, ", ", 2);
    append_demangled(&printer->output, text, length);
    printer->last_letter = text[length - 1];
    if (printer->output.length > CXX_MAX_OUTPUT_BYTES)
        printer->outcome = CXX_REFUSED;
}

void sci_cxx_put_letter(struct cxx_printer *printer, char letter)
{
    sci_cxx_put(printer, &letter, 1);
}

void sci_cxx_put_string(struct cxx_printer *printer, const char *text)
{
    sci_cxx_put(printer, text, sci_string_length(text));
}

void sci_cxx_put_number(struct cxx_printer *printer, uint32_t number)
{
    char digits[10];
    size_t start = sizeof digits;
    do {
        digits[--start] = (char)('0' + number % 10);
        number /= 10;
    } while (number > 0);
    sci_cxx_put(printer, digits + start, sizeof digits - start);
}

/* Their names are not mangled, so they go by kind and number: `$T0`, `$N1`, `auto:1`. */
static void put_lambda_parameter(struct cxx_printer *printer, struct cxx_view parameter)
{
    const struct cxx_node *nodes = printer->nodes;
    uint16_t index = nodes[parameter.id].leaf.number;
    cxx_id head = nodes[printer->frames[parameter.scope].view.id].operands[0];
    cxx_id named = sci_cxx_item(printer, nodes[head].operands[0], index);
    const struct cxx_node *declaration = &nodes[nodes[named].operands[0]];
    if (declaration->form == CXX_PACK_DECLARATION)
        declaration = &nodes[declaration->operands[0]];
    if (nodes[parameter.id].leaf.level != 0)
        printer->outcome = CXX_REFUSED;
    sci_cxx_put_string(printer, !named                                          ? "auto:"
                                : declaration->form == CXX_VALUE_DECLARATION    ? "$N"
                                : declaration->form == CXX_TEMPLATE_DECLARATION ? "$TT"
                                                                                : "$T");
    sci_cxx_put_number(printer, named ? index : index + 1U);
}

void sci_cxx_put_leaf(struct cxx_printer *printer, struct cxx_view view)
{
    const struct cxx_node *node = &printer->nodes[view.id];
    if (node->form == CXX_TEXT)
        sci_cxx_put(printer, printer->mangled + node->text.offset, node->text.length);
    else if (node->form == CXX_NUMBER)
        sci_cxx_put_number(printer, node->leaf.number);
    else if (node->form == CXX_OPERATOR)
        sci_cxx_put_string(printer, sci_cxx_operators[node->leaf.number].symbol);
    else if (node->form == CXX_PARAMETER)
        put_lambda_parameter(printer, view);
}
