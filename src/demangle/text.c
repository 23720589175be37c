/* Writes the printer's text, and the nodes that have no format. */
#include "base/bytes.h"
#include "demangle/printer.h"

/* Copies short text without a call. Two blocks that overlap cover any length between. */
SCI_INLINE void copy_short_text(char *to, const char *from, size_t length)
{
    if (length > 16) {
        sci_copy(to, from, length);
    } else if (length >= 8) {
        sci_copy(to, from, 8);
        sci_copy(to + length - 8, from + length - 8, 8);
    } else if (length >= 4) {
        sci_copy(to, from, 4);
        sci_copy(to + length - 4, from + length - 4, 4);
    } else {
        to[0] = from[0];
        to[length / 2] = from[length / 2];
        to[length - 1] = from[length - 1];
    }
}

SCI_INLINE void append_demangled_letter(struct cxx_output *output, char letter)
{
    size_t length = output->length++;
    if (length < output->capacity)
        output->text[length] = letter;
}

SCI_INLINE void put_pending_commas(struct cxx_printer *printer)
{
    for (; printer->pending_commas > 0; printer->pending_commas--) {
        append_demangled_letter(&printer->output, ',');
        append_demangled_letter(&printer->output, ' ');
    }
}

void sci_cxx_put(struct cxx_printer *printer, const char *text, size_t length)
{
    if (length == 0)
        return;
    put_pending_commas(printer);
    struct cxx_output *output = &printer->output;
    size_t start = output->length;
    output->length += length;
    printer->last_letter = text[length - 1];
    if (start < output->capacity)
        copy_short_text(output->text + start, text, SCI_MIN(length, output->capacity - start));
}

void sci_cxx_put_letter(struct cxx_printer *printer, char letter)
{
    put_pending_commas(printer);
    printer->last_letter = letter;
    append_demangled_letter(&printer->output, letter);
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

bool sci_cxx_put_plain_name(struct cxx_printer *printer, cxx_id id)
{
    const struct cxx_node *nodes = printer->nodes, *node = &nodes[id], *members[8];
    size_t count = 0;
    for (; node->form == CXX_MEMBER; node = &nodes[node->operands[0]]) {
        if (count == SCI_COUNT(members) || nodes[node->operands[1]].form != CXX_TEXT)
            return false;
        members[count++] = &nodes[node->operands[1]];
    }
    if (node->form == CXX_TEXT)
        sci_cxx_put(printer, printer->mangled + node->text.offset, node->text.length);
    else if (node->form == CXX_STD)
        sci_cxx_put(printer, "std", 3);
    else
        return false;
    while (count > 0) {
        node = members[--count];
        append_demangled_letter(&printer->output, ':');
        append_demangled_letter(&printer->output, ':');
        sci_cxx_put(printer, printer->mangled + node->text.offset, node->text.length);
    }
    return true;
}

void sci_cxx_put_leaf(struct cxx_printer *printer, struct cxx_view view)
{
    const struct cxx_node *node = &printer->nodes[view.id];
    if (node->form == CXX_NUMBER)
        sci_cxx_put_number(printer, node->leaf.number);
    else if (node->form == CXX_OPERATOR)
        sci_cxx_put_string(printer, sci_cxx_operators[node->leaf.number].symbol);
    else if (node->form == CXX_PARAMETER)
        put_lambda_parameter(printer, view);
}
