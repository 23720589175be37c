/* Prints a tree by following the formats in grammar.h. */
#include "demangle/printer.h"

static struct cxx_frame *push_cxx_frame(struct cxx_printer *printer, struct cxx_view view,
                                        cxx_form form)
{
    if (printer->frame == printer->last_frame)
        printer->outcome = CXX_OUT_OF_ROOM;
    else
        printer->frame++;
    *printer->frame = (struct cxx_frame){view, form, .next_format = sci_cxx_rows[form].format};
    return printer->frame;
}

static void push_list_frame(struct cxx_printer *printer, struct cxx_view view, uint16_t remaining)
{
    struct cxx_frame *frame = push_cxx_frame(printer, view, CXX_LIST);
    frame->printed_count = 0;
    frame->remaining = remaining;
}

static void skip_left_part(struct cxx_frame *frame)
{
    while (*cxx_format_at(frame->next_format++) != '|')
        continue;
}

/* Prints a leaf, or pushes the frame that will print the node. */
static void visit_cxx_node(struct cxx_printer *printer, struct cxx_view view)
{
    cxx_form form = CXX_NONE;
    while (form == CXX_NONE) {
        if (cxx_viewed_form(printer, view) == CXX_PARAMETER)
            view = sci_cxx_resolve(printer, view);
        if (!cxx_may_visit(printer) || !view.id)
            return;
        form = cxx_viewed_form(printer, view);
        if (cxx_is_among(form, CXX_CONST, CXX_ARRAY))
            form = sci_cxx_collapse(printer, &view);
        else if (view.part >= CXX_RIGHT)
            return;
    }
    if ((form == CXX_MEMBER || form == CXX_TEXT) && sci_cxx_put_plain_name(printer, view.id))
        return;
    int32_t length = CXX_NO_PACK;
    if (form == CXX_EXPANSION || form == CXX_EXPRESSION_EXPANSION)
        length = sci_cxx_pack_length(printer, cxx_operand(printer, view, 0));
    if (form <= CXX_PARAMETER)
        sci_cxx_put_leaf(printer, view);
    else if (form == CXX_LIST || length != CXX_NO_PACK)
        push_list_frame(printer, view, form == CXX_LIST ? view.id : (uint16_t)length);
    else if (push_cxx_frame(printer, view, form)->view.part >= CXX_RIGHT)
        skip_left_part(printer->frame);
}

/* Like c++filt, keeps the separators of empty packs unless they end the list. */
static void continue_cxx_list(struct cxx_printer *printer)
{
    struct cxx_frame *frame = printer->frame;
    if (!frame->remaining) {
        if (frame->printed_count > 0)
            printer->pending_commas -= SCI_MIN(printer->pending_commas, frame->printed_count - 1U);
        printer->frame--;
        return;
    }
    struct cxx_view item = sci_cxx_enter_operand(printer, 0);
    if (cxx_viewed_form(printer, frame->view) == CXX_LIST) {
        item.id = printer->nodes[frame->remaining].list.item;
        frame->remaining = printer->nodes[frame->remaining].list.rest;
    } else {
        item.pack_index = frame->printed_count;
        frame->remaining--;
    }
    if (frame->printed_count++ > 0) {
        printer->pending_commas++;
        printer->last_letter = ' ';
    }
    visit_cxx_node(printer, item);
}

/* A function that is called, or a member whose address is taken, prints without its signature. */
static cxx_id without_signature(const struct cxx_printer *printer, cxx_id id)
{
    const struct cxx_node *nodes = printer->nodes, *function = &nodes[id];
    if (function->form != CXX_ENCODING)
        return id;
    cxx_id name = function->operands[0], qualifiers = nodes[function->operands[2]].operands[0];
    cxx_form user = printer->frame->form;
    bool is_plain_member = nodes[name].form == CXX_MEMBER && !qualifiers;
    return user == CXX_CALL || (user == CXX_ADDRESS && is_plain_member) ? name : id;
}

static void visit_subexpression(struct cxx_printer *printer, struct cxx_view operand)
{
    operand.id = without_signature(printer, operand.id);
    cxx_form form = cxx_viewed_form(printer, operand);
    if (form != CXX_TEXT && form != CXX_MEMBER && form != CXX_BRACES && form != CXX_TYPED_BRACES &&
        form != CXX_THIS && form != CXX_FUNCTION_PARAMETER && form != CXX_PARENTHESIZED &&
        form != CXX_AUTO && form != CXX_DECLTYPE_AUTO) {
        sci_cxx_put_letter(printer, '(');
        printer->frame->closes_parenthesis = true;
    }
    visit_cxx_node(printer, operand);
}

/* Returns the value of `sizeof...`, for a pack or a list of arguments, or CXX_NO_PACK. */
static int32_t count_cxx_elements(struct cxx_printer *printer, struct cxx_view view)
{
    if (printer->frame->form == CXX_SIZEOF_PACK)
        return sci_cxx_pack_length(printer, view);
    int32_t count = 0;
    for (; view.id && cxx_may_visit(printer); view = cxx_operand(printer, view, 1)) {
        struct cxx_view item = cxx_operand(printer, view, 0);
        cxx_form form = cxx_viewed_form(printer, item);
        int32_t length = form == CXX_EXPANSION || form == CXX_EXPRESSION_EXPANSION
                             ? sci_cxx_pack_length(printer, cxx_operand(printer, item, 0))
                             : 1;
        if (length == CXX_NO_PACK)
            return CXX_NO_PACK;
        count += length;
    }
    return count;
}

static void put_pack_size(struct cxx_printer *printer, struct cxx_view operand)
{
    int32_t count = count_cxx_elements(printer, operand);
    if (count != CXX_NO_PACK) {
        sci_cxx_put_number(printer, (uint32_t)count);
        return;
    }
    sci_cxx_put_string(printer, "sizeof...(");
    printer->frame->closes_parenthesis = true;
    visit_cxx_node(printer, operand);
}

static void follow_operand_mark(struct cxx_printer *printer, char mark, unsigned index)
{
    struct cxx_view operand = sci_cxx_enter_operand(printer, index);
    switch (mark) {
    case 'L':
        operand.part = CXX_LEFT;
        break;
    case 'R':
        operand.part = printer->frame->form == CXX_ARRAY ? CXX_INNER_BOUNDS : CXX_RIGHT;
        break;
    case 'P':
        visit_subexpression(printer, operand);
        return;
    case '#':
        put_pack_size(printer, operand);
        return;
    case '(':
    case ')':
    case '_':
        sci_cxx_put_declarator_mark(printer, mark, operand);
        return;
    default:
        break;
    }
    visit_cxx_node(printer, operand);
}

/* Follows the mark after a `%`. */
static void follow_format_mark(struct cxx_printer *printer, const char *mark)
{
    struct cxx_frame *frame = printer->frame;
    switch (*mark) {
    case '0':
    case '1':
    case '2':
        follow_operand_mark(printer, *mark, (unsigned)(*mark - '0'));
        break;
    case '|':
        if (frame->view.part == CXX_LEFT)
            printer->frame--;
        break;
    case '<':
    case '>':
        if (printer->last_letter == *mark)
            sci_cxx_put_letter(printer, ' ');
        sci_cxx_put_letter(printer, *mark);
        break;
    case '~':
    case '[':
        if (*mark == '~' ? printer->last_letter != '(' : frame->view.part != CXX_INNER_BOUNDS)
            sci_cxx_put_letter(printer, ' ');
        break;
    case '!':
        printer->outcome = CXX_REFUSED;
        break;
    default:
        frame->next_format++;
        follow_operand_mark(printer, *mark, (unsigned)(mark[1] - '0'));
    }
}

/* Prints the innermost frame's format up to its next mark, and follows that. */
static void continue_cxx_format(struct cxx_printer *printer)
{
    struct cxx_frame *frame = printer->frame;
    if (frame->closes_parenthesis) {
        frame->closes_parenthesis = false;
        sci_cxx_put_letter(printer, ')');
    }
    const char *text = cxx_format_at(frame->next_format);
    size_t length = 0;
    while (text[length] != '\0' && text[length] != '%')
        length++;
    if (length > 0)
        sci_cxx_put(printer, text, length);
    if (text[length] == '\0') {
        printer->frame--;
        return;
    }
    frame->next_format = (uint16_t)(frame->next_format + length + 2);
    follow_format_mark(printer, &text[length + 1]);
}

enum cxx_outcome sci_cxx_print(const struct cxx_tree *tree, struct cxx_output *output)
{
    struct cxx_frame *frames = tree->scratch;
    struct cxx_printer printer = {
        .mangled = tree->mangled,
        .nodes = tree->nodes,
        .frames = frames,
        .frame = frames,
        .last_frame = frames + tree->scratch_bytes / sizeof *frames - 1,
        .output = {output->text, output->capacity, 0},
    };
    frames[0] = (struct cxx_frame){0}; /* The scope with no arguments. */
    visit_cxx_node(&printer, (struct cxx_view){.id = tree->root, .pack_index = CXX_NOT_EXPANDING});
    while (printer.outcome == CXX_UNDERSTOOD && printer.frame > frames) {
        if (printer.frame->form == CXX_LIST)
            continue_cxx_list(&printer);
        else
            continue_cxx_format(&printer);
        if (printer.output.length > CXX_MAX_OUTPUT_BYTES)
            printer.outcome = CXX_REFUSED;
    }
    output->length = printer.output.length;
    return printer.outcome;
}
