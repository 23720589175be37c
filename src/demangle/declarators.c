/* The rules of C++'s inside-out type syntax, with the spacing that c++filt gives it. */
#include "demangle/printer.h"

static bool is_cxx_reference(cxx_form form)
{
    return form == CXX_LVALUE_REFERENCE || form == CXX_RVALUE_REFERENCE;
}

static bool is_cxx_qualifier(cxx_form form)
{
    return cxx_is_among(form, CXX_CONST, CXX_RESTRICT);
}

/* Returns what a pointer, a reference or a qualifier applies to. */
static struct cxx_view modified_type(struct cxx_printer *printer, struct cxx_view type)
{
    cxx_form form = cxx_viewed_form(printer, type);
    bool is_second = form == CXX_MEMBER_POINTER || form == CXX_VENDOR_QUALIFIED;
    return sci_cxx_resolve(printer, cxx_operand(printer, type, is_second));
}

cxx_form sci_cxx_collapse(struct cxx_printer *printer, struct cxx_view *view)
{
    cxx_form form = cxx_viewed_form(printer, *view);
    if (is_cxx_qualifier(form) && view->outer_qualifiers & 1U << (form - CXX_CONST)) {
        *view = cxx_operand(printer, *view, 0);
        return CXX_NONE;
    }
    while (is_cxx_reference(form) && cxx_may_visit(printer)) {
        struct cxx_view inner = modified_type(printer, *view);
        if (!is_cxx_reference(cxx_viewed_form(printer, inner)))
            break;
        if (form == CXX_RVALUE_REFERENCE)
            form = cxx_viewed_form(printer, inner);
        *view = inner;
    }
    return form;
}

/* Returns FUNCTION or ARRAY if the innermost frame needs parentheses to apply to that, or NONE.
 * A qualifier passes through an array to its elements. */
static cxx_form tighter_declarator(struct cxx_printer *printer, struct cxx_view type)
{
    if (cxx_viewed_form(printer, type) == CXX_FUNCTION)
        return CXX_FUNCTION;
    if (is_cxx_qualifier(printer->frame->form))
        return CXX_NONE;
    while (is_cxx_qualifier(cxx_viewed_form(printer, type)) && cxx_may_visit(printer))
        type = modified_type(printer, type);
    return cxx_viewed_form(printer, type) == CXX_ARRAY ? CXX_ARRAY : CXX_NONE;
}

static bool has_right_part(struct cxx_printer *printer, struct cxx_view type)
{
    while (cxx_is_among(cxx_viewed_form(printer, type), CXX_CONST, CXX_MEMBER_POINTER) &&
           cxx_may_visit(printer))
        type = modified_type(printer, type);
    return cxx_is_among(cxx_viewed_form(printer, type), CXX_FUNCTION, CXX_ARRAY);
}

static void open_declarator(struct cxx_printer *printer, cxx_form inner)
{
    bool is_pointer = cxx_is_among(printer->frame->form, CXX_POINTER, CXX_RVALUE_REFERENCE);
    char last = printer->last_letter;
    if (inner == CXX_ARRAY || (last != ' ' && !(is_pointer && last == '*')))
        sci_cxx_put_letter(printer, ' ');
    sci_cxx_put_letter(printer, '(');
}

void sci_cxx_put_declarator_mark(struct cxx_printer *printer, char mark, struct cxx_view operand)
{
    struct cxx_view type = sci_cxx_resolve(printer, operand);
    if (mark == '_') {
        if (type.id && !has_right_part(printer, type))
            sci_cxx_put_letter(printer, ' ');
        return;
    }
    cxx_form inner = tighter_declarator(printer, type);
    if (inner == CXX_NONE)
        return;
    if (mark == '(')
        open_declarator(printer, inner);
    else
        sci_cxx_put_letter(printer, ')');
}
