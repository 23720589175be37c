/* Finds what template parameters and packs stand for. */
#include "demangle/printer.h"

cxx_id sci_cxx_item(struct cxx_printer *printer, cxx_id list, unsigned index)
{
    for (; list && index > 0; index--, printer->visit_count++)
        list = printer->nodes[list].list.rest;
    return printer->nodes[list].list.item;
}

static bool is_lambda_scope(const struct cxx_printer *printer, uint16_t scope)
{
    return printer->frames[scope].form == CXX_LAMBDA;
}

/* An ENCODING and a TEMPLATE both have their arguments as operand 1. Returns 0 if there is none. */
static cxx_id argument_of_parameter(struct cxx_printer *printer, struct cxx_view parameter)
{
    const struct cxx_node *node = &printer->nodes[parameter.id];
    if (node->leaf.level != 0 || is_lambda_scope(printer, parameter.scope))
        return 0;
    cxx_id owner = printer->frames[parameter.scope].view.id;
    return sci_cxx_item(printer, printer->nodes[owner].operands[1], node->leaf.number);
}

struct cxx_view sci_cxx_resolve(struct cxx_printer *printer, struct cxx_view view)
{
    while (cxx_viewed_form(printer, view) == CXX_PARAMETER &&
           !is_lambda_scope(printer, view.scope)) {
        view.id = argument_of_parameter(printer, view);
        if (cxx_viewed_form(printer, view) == CXX_PACK && view.pack_index != CXX_WHOLE_PACK)
            view.id = sci_cxx_item(printer, printer->nodes[view.id].operands[0], view.pack_index);
        if (!view.id && printer->outcome == CXX_UNDERSTOOD)
            printer->outcome = CXX_REFUSED;
        /* An argument is written outside the template that it is given to. */
        const struct cxx_view *owner = &printer->frames[view.scope].view;
        view.scope = owner->scope;
        view.pack_index = owner->pack_index;
        printer->visit_count++;
    }
    return view;
}

/* The operands that can hold a pack which an expansion around this node would expand. */
static unsigned searched_operand_count(cxx_form form)
{
    if (form <= CXX_PARAMETER || form == CXX_LAMBDA || form == CXX_EXPANSION ||
        form == CXX_EXPRESSION_EXPANSION || form == CXX_SIZEOF_PACK ||
        cxx_is_among(form, CXX_LEFT_FOLD, CXX_RIGHT_FOLD_TO))
        return 0;
    return form == CXX_ENCODING ? 1 : 3;
}

static int32_t cxx_list_length(struct cxx_printer *printer, cxx_id list)
{
    int32_t length = 0;
    for (; list; list = printer->nodes[list].list.rest, printer->visit_count++)
        length++;
    return length;
}

/* The nodes still to search wait in the unused frames. */
int32_t sci_cxx_pack_length(struct cxx_printer *printer, struct cxx_view pattern)
{
    struct cxx_frame *waiting = printer->frame;
    while (cxx_may_visit(printer)) {
        const struct cxx_node *node = &printer->nodes[pattern.id];
        if (node->form == CXX_PARAMETER) {
            const struct cxx_node *argument =
                &printer->nodes[argument_of_parameter(printer, pattern)];
            if (argument->form == CXX_PACK)
                return cxx_list_length(printer, argument->operands[0]);
        }
        for (unsigned index = searched_operand_count(node->form); index-- > 0;) {
            if (waiting == printer->last_frame)
                printer->outcome = CXX_OUT_OF_ROOM;
            else if (node->operands[index])
                (++waiting)->view.id = node->operands[index];
        }
        if (waiting == printer->frame)
            break;
        pattern.id = (waiting--)->view.id;
    }
    return CXX_NO_PACK;
}

/* The type of `operator T<int>` refers to the arguments that follow it. */
static uint16_t scope_of_conversion(const struct cxx_printer *printer)
{
    const struct cxx_frame *frame = printer->frame, *outer = frame - 1;
    while (outer->form == CXX_ABI_TAG || outer->form == CXX_IN_MODULE)
        frame = outer--;
    if (outer->form == CXX_MEMBER && printer->nodes[outer->view.id].operands[1] == frame->view.id)
        outer--;
    return outer->form == CXX_TEMPLATE ? (uint16_t)(outer - printer->frames) : frame->view.scope;
}

struct cxx_view sci_cxx_enter_operand(const struct cxx_printer *printer, unsigned index)
{
    const struct cxx_frame *frame = printer->frame;
    const struct cxx_node *node = &printer->nodes[frame->view.id];
    struct cxx_view view = {node->operands[index], frame->view.scope, frame->view.pack_index,
                            CXX_WHOLE, 0};
    cxx_form form = frame->form;
    if (form == CXX_LAMBDA || (form == CXX_ENCODING && index == 2 && node->operands[1])) {
        view.scope = (uint16_t)(frame - printer->frames);
        view.pack_index = CXX_NOT_EXPANDING;
    } else if (form == CXX_CONVERSION) {
        view.scope = scope_of_conversion(printer);
    } else if (cxx_is_among(form, CXX_CONST, CXX_RESTRICT)) {
        view.outer_qualifiers = (uint8_t)(frame->view.outer_qualifiers | 1U << (form - CXX_CONST));
    } else if (form == CXX_ARRAY && index == 1) {
        view.outer_qualifiers = frame->view.outer_qualifiers;
    } else if (cxx_is_among(form, CXX_LEFT_FOLD, CXX_RIGHT_FOLD_TO)) {
        view.pack_index = CXX_WHOLE_PACK;
    }
    return view;
}
