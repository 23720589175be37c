/* Prints the tree of a C++ name. The text is c++filt's, except under is_llvm(). */
#include "base/assert.h"
#include "demangle/itanium.h"

/* What template parameters stand for at one place in the text. Scopes lie on the stack. */
struct cxx_scope {
    /* Where the arguments were written, and so what parameters within them stand for. */
    const struct cxx_scope *outer;
    cxx_id list; /* The arguments, or a lambda's declarations of its parameters. */
    bool is_lambda;
    uint16_t pack_index; /* The element that a pack stands for, or one of the two below. */
};

/* A pack must not occur outside an expansion. In a fold, it stands for all of its elements. */
enum { CXX_NOT_EXPANDING = UINT16_MAX, CXX_WHOLE_PACK = UINT16_MAX - 1 };
enum { CXX_NO_PACK = -1 };

struct cxx_printer {
    struct sci_attempt *output;
    const struct cxx_node *nodes;
    const struct cxx_scope *scope;
};

static void print_cxx_node(struct cxx_printer *printer, cxx_id id);
static void print_expression(struct cxx_printer *printer, const struct cxx_node *node);

#define CXX_PUT(printer, literal) SCI_PUT((printer)->output, literal)

static inline bool is_llvm(const struct cxx_printer *printer)
{
    return printer->output->spelling == SCI_LLVM_SPELLING;
}

static void put_either(struct cxx_printer *printer, const char *gnu_text, const char *llvm_text)
{
    sci_put_string(printer->output, is_llvm(printer) ? llvm_text : gnu_text);
}

/* Prints a node between two texts. */
static void print_between(struct cxx_printer *printer, const char *before, cxx_id id,
                          const char *after)
{
    sci_put_string(printer->output, before);
    print_cxx_node(printer, id);
    sci_put_string(printer->output, after);
}

/* ---- Template parameters and packs ---- */

/* Returns an item of a list, or 0. */
static cxx_id list_item(struct cxx_printer *printer, cxx_id list, size_t index)
{
    for (; list && index > 0 && sci_take_step(printer->output); index--)
        list = printer->nodes[list].rest;
    return printer->nodes[list].item;
}

/* A lambda's parameters have no arguments in its own signature, and print by name. */
static bool prints_by_name(const struct cxx_printer *printer, const struct cxx_node *param)
{
    if (is_llvm(printer) && param->variant != CXX_UNBOUND)
        return param->variant != CXX_BOUND_TO_ARGUMENTS;
    return printer->scope->is_lambda;
}

static cxx_id list_of_param(const struct cxx_printer *printer, const struct cxx_node *param)
{
    bool is_bound = is_llvm(printer) && param->variant != CXX_UNBOUND;
    return is_bound ? param->param.bound_list : printer->scope->list;
}

/* Returns a parameter's argument, which may be a pack, or 0. */
static cxx_id argument_of(struct cxx_printer *printer, const struct cxx_node *param)
{
    if (param->param.level != 0 || prints_by_name(printer, param))
        return 0;
    return list_item(printer, list_of_param(printer, param), param->param.index);
}

static cxx_id resolve_param(struct cxx_printer *printer, cxx_id id)
{
    while (printer->nodes[id].kind == CXX_TEMPLATE_PARAM &&
           !prints_by_name(printer, &printer->nodes[id])) {
        id = argument_of(printer, &printer->nodes[id]);
        const struct cxx_scope *scope = printer->scope;
        if (printer->nodes[id].kind == CXX_ARGUMENT_PACK && scope->pack_index != CXX_WHOLE_PACK)
            id = list_item(printer, printer->nodes[id].a, scope->pack_index);
        if (!id || !sci_take_step(printer->output)) {
            sci_refuse_name(printer->output);
            return 0;
        }
        printer->scope = scope->outer ? scope->outer : scope;
    }
    return id;
}

/* Follows template parameters to their arguments. That moves the printer to the scope of the
 * result, and the caller must move it back. */
static inline const struct cxx_node *resolve(struct cxx_printer *printer, cxx_id id)
{
    const struct cxx_node *node = &printer->nodes[id];
    return node->kind == CXX_TEMPLATE_PARAM ? &printer->nodes[resolve_param(printer, id)] : node;
}

static void print_in_scope(struct cxx_printer *printer, cxx_id id, const struct cxx_scope *scope)
{
    const struct cxx_scope *before = printer->scope;
    printer->scope = scope;
    print_cxx_node(printer, id);
    printer->scope = before;
}

static void print_pack_element(struct cxx_printer *printer, cxx_id pattern, uint16_t pack_index)
{
    struct cxx_scope scope = *printer->scope;
    scope.pack_index = pack_index;
    print_in_scope(printer, pattern, &scope);
}

static int32_t count_list_items(struct cxx_printer *printer, cxx_id list)
{
    int32_t count = 0;
    for (; list && sci_take_step(printer->output); list = printer->nodes[list].rest)
        count++;
    return count;
}

/* Returns the length of the first pack that expanding `pattern` would expand, or CXX_NO_PACK. */
static int32_t find_pack_length(struct cxx_printer *printer, cxx_id pattern)
{
    const struct cxx_node *node = &printer->nodes[pattern];
    if (!pattern || !sci_may_recurse(printer->output))
        return CXX_NO_PACK;
    if (node->kind == CXX_TEMPLATE_PARAM) {
        const struct cxx_node *argument = &printer->nodes[argument_of(printer, node)];
        return argument->kind == CXX_ARGUMENT_PACK ? count_list_items(printer, argument->a)
                                                   : CXX_NO_PACK;
    }
    /* Leaves have none, and the others have packs of their own. */
    if (node->kind < CXX_LIST || node->kind == CXX_CLOSURE_TYPE || node->kind == CXX_FOLD ||
        node->kind == CXX_PACK_EXPANSION || node->kind == CXX_SIZEOF_PACK)
        return CXX_NO_PACK;
    int32_t length = find_pack_length(printer, node->a);
    if (length != CXX_NO_PACK || node->kind == CXX_ENCODING)
        return length;
    length = find_pack_length(printer, node->b);
    return length != CXX_NO_PACK ? length : find_pack_length(printer, node->c);
}

/* ---- Lists ---- */

static void print_operand(struct cxx_printer *printer, cxx_id id, enum cxx_precedence loosest);

/* An empty pack prints nothing. LLVM drops its comma, and c++filt only at the list's end. */
static void print_comma_list(struct cxx_printer *printer, cxx_id list)
{
    struct sci_attempt *output = printer->output;
    size_t start = output->length, end_of_last_item = start;
    for (cxx_id link = list; link && !sci_has_failed(output); link = printer->nodes[link].rest) {
        if (is_llvm(printer))
            output->length = end_of_last_item;
        if (is_llvm(printer) ? output->length > start : link != list)
            CXX_PUT(printer, ", ");
        size_t item_start = output->length;
        if (is_llvm(printer))
            print_operand(printer, printer->nodes[link].item, CXX_ASSIGNMENT);
        else
            print_cxx_node(printer, printer->nodes[link].item);
        if (output->length > item_start)
            end_of_last_item = output->length;
    }
    output->length = end_of_last_item;
}

static void print_pack_expansion(struct cxx_printer *printer, cxx_id pattern)
{
    int32_t length = find_pack_length(printer, pattern);
    if (length == CXX_NO_PACK) {
        print_operand(printer, pattern, CXX_COMMA);
        CXX_PUT(printer, "...");
    }
    for (int32_t index = 0; index < length && !sci_has_failed(printer->output); index++) {
        if (index > 0)
            CXX_PUT(printer, ", ");
        print_pack_element(printer, pattern, (uint16_t)index);
    }
}

/* c++filt writes `operator< <int>` and `A<B<int> >`, as C++98 required. */
static void open_template_args(struct cxx_printer *printer)
{
    if (printer->output->last_letter == '<' && !is_llvm(printer))
        CXX_PUT(printer, " ");
    CXX_PUT(printer, "<");
}

static void close_template_args(struct cxx_printer *printer)
{
    if (printer->output->last_letter == '>' && !is_llvm(printer))
        CXX_PUT(printer, " ");
    CXX_PUT(printer, ">");
}

static void print_template_args(struct cxx_printer *printer, cxx_id list)
{
    open_template_args(printer);
    print_comma_list(printer, list);
    close_template_args(printer);
}

/* ---- Types, which have a left side, `void (*`, and a right side, `)(int)` ---- */

static bool is_reference_kind(enum cxx_kind kind)
{
    return kind == CXX_LVALUE_REFERENCE || kind == CXX_RVALUE_REFERENCE;
}

static bool has_two_sides(enum cxx_kind kind)
{
    return kind >= CXX_QUALIFIED_TYPE && kind <= CXX_ARRAY_TYPE;
}

/* Returns the kind of the first type in `id` that is not of a kind from CXX_QUALIFIED_TYPE to
 * `last_skipped`. */
static enum cxx_kind kind_beneath(struct cxx_printer *printer, cxx_id id,
                                  enum cxx_kind last_skipped)
{
    const struct cxx_scope *scope = printer->scope;
    const struct cxx_node *type = resolve(printer, id);
    while (type->kind >= CXX_QUALIFIED_TYPE && type->kind <= last_skipped &&
           sci_take_step(printer->output))
        type = resolve(printer, type->a);
    printer->scope = scope;
    return type->kind;
}

/* Functions and arrays bind tighter than what is built on them, which then needs parentheses.
 * Returns which of the two that is, or CXX_NOTHING. Qualifiers pass on to an array's elements. */
static enum cxx_kind tighter_type(struct cxx_printer *printer, const struct cxx_node *type)
{
    enum cxx_kind inner = printer->nodes[type->a].kind;
    if (inner != CXX_TEMPLATE_PARAM && !has_two_sides(inner))
        return CXX_NOTHING;
    if (kind_beneath(printer, type->a, CXX_NOTHING) == CXX_FUNCTION_TYPE)
        return CXX_FUNCTION_TYPE;
    bool is_array = type->kind != CXX_QUALIFIED_TYPE &&
                    kind_beneath(printer, type->a, CXX_QUALIFIED_TYPE) == CXX_ARRAY_TYPE;
    return is_array ? CXX_ARRAY_TYPE : CXX_NOTHING;
}

static void open_declarator(struct cxx_printer *printer, const struct cxx_node *type)
{
    enum cxx_kind inner = tighter_type(printer, type);
    if (inner == CXX_NOTHING)
        return;
    char last = printer->output->last_letter;
    bool is_pointer = type->kind == CXX_POINTER || is_reference_kind(type->kind);
    if (is_llvm(printer) ? inner == CXX_ARRAY_TYPE && is_pointer
                         : inner == CXX_ARRAY_TYPE || (last != ' ' && !(is_pointer && last == '*')))
        CXX_PUT(printer, " ");
    CXX_PUT(printer, "(");
}

/* A template argument can make a reference to a reference. That is one reference, and an rvalue
 * reference only if all are. Returns the innermost, and moves the printer to its scope. */
static const struct cxx_node *collapse_references(struct cxx_printer *printer,
                                                  const struct cxx_node *type, bool *is_rvalue)
{
    *is_rvalue = type->kind == CXX_RVALUE_REFERENCE;
    while (is_reference_kind(type->kind) && sci_take_step(printer->output)) {
        const struct cxx_scope *scope = printer->scope;
        const struct cxx_node *inner = resolve(printer, type->a);
        if (!is_reference_kind(inner->kind)) {
            printer->scope = scope;
            break;
        }
        type = inner;
        *is_rvalue &= type->kind == CXX_RVALUE_REFERENCE;
    }
    return type;
}

static void print_qualifiers(struct cxx_printer *printer, unsigned qualifiers)
{
    if (qualifiers & CXX_CONST)
        CXX_PUT(printer, " const");
    if (qualifiers & CXX_VOLATILE)
        CXX_PUT(printer, " volatile");
    if (qualifiers & CXX_RESTRICT)
        CXX_PUT(printer, " restrict");
    if (qualifiers & CXX_LVALUE_THIS)
        CXX_PUT(printer, " &");
    if (qualifiers & CXX_RVALUE_THIS)
        CXX_PUT(printer, " &&");
}

static bool print_left_side(struct cxx_printer *printer, cxx_id id, unsigned outer_qualifiers);

/* The left side of a function: its return type's, and a space unless that ends in a declarator. */
static bool print_return_type(struct cxx_printer *printer, cxx_id type, bool always_spaced)
{
    bool has_right_side = print_left_side(printer, type, 0);
    if (!has_right_side || always_spaced)
        CXX_PUT(printer, " ");
    return has_right_side;
}

/* The left side of a qualified type, a pointer or a reference. */
static bool print_modified_type(struct cxx_printer *printer, const struct cxx_node *type,
                                unsigned outer_qualifiers)
{
    bool is_rvalue;
    type = collapse_references(printer, type, &is_rvalue);
    unsigned qualifiers = type->kind == CXX_QUALIFIED_TYPE ? type->variant : 0;
    bool has_right_side =
        print_left_side(printer, type->a, qualifiers ? qualifiers | outer_qualifiers : 0);
    if (has_right_side)
        open_declarator(printer, type);
    switch (type->kind) {
    case CXX_QUALIFIED_TYPE:
        print_qualifiers(printer, is_llvm(printer) ? qualifiers : qualifiers & ~outer_qualifiers);
        break;
    case CXX_VENDOR_QUALIFIED_TYPE:
        print_between(printer, " ", type->b, "");
        break;
    case CXX_POINTER:
        CXX_PUT(printer, "*");
        break;
    case CXX_POINTER_TO_MEMBER:
        print_between(printer, printer->output->last_letter == '(' ? "" : " ", type->b, "::*");
        break;
    default:
        CXX_PUT(printer, "&");
        if (is_rvalue)
            CXX_PUT(printer, "&");
    }
    return has_right_side;
}

/* Returns true if the type has a right side too. `outer_qualifiers` are about to be printed anyway,
 * so a template argument does not repeat them. */
static bool print_left_side(struct cxx_printer *printer, cxx_id id, unsigned outer_qualifiers)
{
    if (!sci_may_recurse(printer->output))
        return false;
    const struct cxx_scope *scope = printer->scope;
    const struct cxx_node *type = resolve(printer, id);
    bool has_right_side = type->kind == CXX_FUNCTION_TYPE || type->kind == CXX_ARRAY_TYPE;
    if (!has_two_sides(type->kind))
        print_cxx_node(printer, (cxx_id)(type - printer->nodes));
    else if (type->kind == CXX_FUNCTION_TYPE)
        print_return_type(printer, type->a, is_llvm(printer));
    else if (type->kind == CXX_ARRAY_TYPE)
        print_left_side(printer, type->a, outer_qualifiers);
    else
        has_right_side = print_modified_type(printer, type, outer_qualifiers);
    printer->scope = scope;
    return has_right_side;
}

/* A function's parameters, and what follows them. */
static void print_signature(struct cxx_printer *printer, const struct cxx_node *function)
{
    CXX_PUT(printer, "(");
    if (function->variant & CXX_EXPLICIT_THIS)
        CXX_PUT(printer, "this ");
    print_comma_list(printer, function->b);
    CXX_PUT(printer, ")");
    if (function->variant & CXX_TRANSACTION_SAFE)
        put_either(printer, " transaction_safe", "");
    if (function->c && !is_llvm(printer))
        print_between(printer, " ", function->c, "");
    print_qualifiers(printer, function->variant);
    if (function->c && is_llvm(printer))
        print_between(printer, " ", function->c, "");
}

static void print_right_side(struct cxx_printer *printer, cxx_id id)
{
    const struct cxx_scope *scope = printer->scope;
    bool follows_bound = false, is_rvalue;
    for (const struct cxx_node *type = resolve(printer, id);
         has_two_sides(type->kind) && sci_take_step(printer->output);
         type = resolve(printer, type->a)) {
        type = collapse_references(printer, type, &is_rvalue);
        if (type->kind == CXX_FUNCTION_TYPE)
            print_signature(printer, type);
        else if (type->kind == CXX_ARRAY_TYPE)
            print_between(printer, follows_bound ? "[" : " [", type->b, "]");
        else if (tighter_type(printer, type) != CXX_NOTHING)
            CXX_PUT(printer, ")");
        if (type->kind != CXX_QUALIFIED_TYPE)
            follows_bound = type->kind == CXX_ARRAY_TYPE;
    }
    printer->scope = scope;
}

/* ---- Names ---- */

enum encoding_place { WHOLE_NAME, PART_OF_NAME, AROUND_LOCAL_NAME };

/* c++filt leaves out a return type that could be taken for that of something else: in a function
 * around a local name, and in a local function that is only a part of the whole name. */
static void print_encoding(struct cxx_printer *printer, cxx_id id, enum encoding_place place)
{
    const struct cxx_node *encoding = &printer->nodes[id];
    if (encoding->kind != CXX_ENCODING) {
        print_cxx_node(printer, id);
        return;
    }
    const struct cxx_node *function = &printer->nodes[encoding->b];
    const struct cxx_node *entity = &printer->nodes[cxx_local_entity(printer->nodes, encoding->a)];
    bool is_local = printer->nodes[encoding->a].kind == CXX_LOCAL_NAME;
    bool shows_return_type = function->a && (is_llvm(printer) || place == WHOLE_NAME ||
                                             (place == PART_OF_NAME && !is_local));
    const struct cxx_scope *outer = printer->scope;
    struct cxx_scope own = {outer, entity->b, .pack_index = CXX_NOT_EXPANDING};
    if (entity->kind == CXX_TEMPLATE)
        printer->scope = &own;
    bool has_right_side = shows_return_type && print_return_type(printer, function->a, false);
    print_in_scope(printer, encoding->a, outer);
    print_signature(printer, function);
    if (has_right_side)
        print_right_side(printer, function->a);
    if (encoding->c && is_llvm(printer))
        print_between(printer, " requires ", encoding->c, "");
    printer->scope = outer;
}

static void print_abbreviation(struct cxx_printer *printer, const struct cxx_node *node,
                               bool is_spelled_out)
{
    const struct cxx_abbreviation *abbreviation = &sci_cxx_abbreviations[node->variant];
    CXX_PUT(printer, "std::");
    sci_put_string(printer->output,
                   is_spelled_out ? abbreviation->class_name : abbreviation->typedef_name);
    if (is_spelled_out && abbreviation->arguments[0]) {
        sci_put_string(printer->output, abbreviation->arguments);
        close_template_args(printer);
    }
}

static void print_cxx_text(struct cxx_printer *printer, const struct cxx_node *node)
{
    sci_put_bytes(printer->output, printer->output->name + node->text.offset, node->text.length);
}

/* Most parts of a name are plain identifiers, which need no recursion. */
static inline void print_component(struct cxx_printer *printer, cxx_id id)
{
    if (printer->nodes[id].kind == CXX_TEXT)
        print_cxx_text(printer, &printer->nodes[id]);
    else
        print_cxx_node(printer, id);
}

static void print_nested_name(struct cxx_printer *printer, const struct cxx_node *node)
{
    const struct cxx_node *scope = &printer->nodes[node->a];
    if (scope->kind == CXX_ABBREVIATION && printer->nodes[node->b].kind == CXX_CONSTRUCTOR)
        print_abbreviation(printer, scope, true);
    else
        print_component(printer, node->a);
    CXX_PUT(printer, "::");
    print_component(printer, node->b);
}

static void print_constructor(struct cxx_printer *printer, const struct cxx_node *node)
{
    cxx_id name = is_llvm(printer) ? node->b : node->a;
    if (node->variant)
        CXX_PUT(printer, "~");
    if (printer->nodes[name].kind == CXX_ABBREVIATION)
        sci_put_string(printer->output,
                       sci_cxx_abbreviations[printer->nodes[name].variant].class_name);
    else
        print_cxx_node(printer, name);
}

static void print_conversion_operator(struct cxx_printer *printer, const struct cxx_node *node)
{
    struct cxx_scope own = {printer->scope, node->b, .pack_index = CXX_NOT_EXPANDING};
    CXX_PUT(printer, "operator ");
    print_in_scope(printer, node->a, node->b ? &own : printer->scope);
}

/* LLVM gives the first of a series no number, and the second 0. */
static void put_llvm_ordinal(struct cxx_printer *printer, size_t ordinal)
{
    if (ordinal > 1)
        sci_put_decimal(printer->output, ordinal - 2);
}

static enum cxx_param_decl declared_kind(const struct cxx_printer *printer, cxx_id id)
{
    const struct cxx_node *decl = &printer->nodes[id];
    return decl->variant == CXX_PACK_DECL ? printer->nodes[decl->a].variant : decl->variant;
}

/* The names of a lambda's template parameters are not mangled, so they go by kind and number. */
static void print_lambda_param(struct cxx_printer *printer, cxx_id head, size_t index)
{
    cxx_id decl = list_item(printer, head, index);
    if (!decl) {
        put_either(printer, "auto:", "auto");
        if (!is_llvm(printer))
            sci_put_decimal(printer->output, index + 1);
        return;
    }
    enum cxx_param_decl kind = declared_kind(printer, decl);
    sci_put_string(printer->output, kind == CXX_NON_TYPE_DECL   ? "$N"
                                    : kind == CXX_TEMPLATE_DECL ? "$TT"
                                                                : "$T");
    if (!is_llvm(printer)) {
        sci_put_decimal(printer->output, index);
        return;
    }
    size_t ordinal = 0;
    for (size_t i = 0; i <= index; i++, head = printer->nodes[head].rest)
        ordinal += declared_kind(printer, printer->nodes[head].item) == kind;
    put_llvm_ordinal(printer, ordinal);
}

static void print_template_param(struct cxx_printer *printer, cxx_id id)
{
    const struct cxx_node *param = &printer->nodes[id];
    if (!prints_by_name(printer, param)) {
        const struct cxx_scope *scope = printer->scope;
        print_cxx_node(printer, resolve_param(printer, id));
        printer->scope = scope;
    } else if (is_llvm(printer) && param->variant == CXX_IN_CONSTRAINT) {
        CXX_PUT(printer, "T"); /* LLVM leaves it as it is mangled. */
        if (param->param.level) {
            CXX_PUT(printer, "L");
            sci_put_decimal(printer->output, param->param.level - 1u);
            CXX_PUT(printer, "_");
        }
        put_llvm_ordinal(printer, param->param.index + 1u);
    } else if (param->param.level == 0) {
        print_lambda_param(printer, list_of_param(printer, param), param->param.index);
    } else {
        sci_refuse_name(printer->output);
    }
}

/* All of a declaration but the parameter's name. */
static void print_param_decl(struct cxx_printer *printer, const struct cxx_node *decl)
{
    if (decl->variant == CXX_TEMPLATE_DECL)
        print_between(printer, "template<", decl->a, is_llvm(printer) ? "> typename" : "> class");
    else if (decl->variant == CXX_PACK_DECL)
        print_between(printer, "", decl->a, is_llvm(printer) ? " ..." : "...");
    else if (decl->a)
        print_cxx_node(printer, decl->a);
    else
        CXX_PUT(printer, "typename");
}

static void print_lambda_signature(struct cxx_printer *printer, const struct cxx_node *closure)
{
    struct cxx_scope own = {printer->scope, closure->a, true, CXX_NOT_EXPANDING};
    printer->scope = &own;
    size_t index = 0;
    for (cxx_id link = closure->a; link && !sci_has_failed(printer->output);
         link = printer->nodes[link].rest, index++) {
        cxx_id decl = printer->nodes[link].item;
        bool is_spaced = !is_llvm(printer) || printer->nodes[decl].variant != CXX_PACK_DECL;
        print_between(printer, index ? ", " : "<", decl, is_spaced ? " " : "");
        print_lambda_param(printer, closure->a, index);
    }
    print_between(printer, closure->a ? ">(" : "(", closure->b, ")");
    printer->scope = own.outer;
}

/* {lambda(int)#2} and {unnamed type#1}, or 'lambda0'(int) and 'unnamed'. */
static void print_unnamed_type(struct cxx_printer *printer, const struct cxx_node *node)
{
    bool is_closure = node->kind == CXX_CLOSURE_TYPE;
    if (is_closure)
        put_either(printer, "{lambda", "'lambda");
    else
        put_either(printer, "{unnamed type", "'unnamed");
    if (is_llvm(printer)) {
        put_llvm_ordinal(printer, printer->nodes[node->c].number);
        CXX_PUT(printer, "'");
    }
    if (is_closure)
        print_lambda_signature(printer, node);
    if (!is_llvm(printer))
        print_between(printer, "#", node->c, "}");
}

static void print_special_name(struct cxx_printer *printer, const struct cxx_node *node)
{
    const struct cxx_special_name *special = &sci_cxx_special_names[node->variant];
    put_either(printer, special->text, special->llvm_text ? special->llvm_text : special->text);
    if (special->operand == CXX_OF_BASE_IN_TYPE)
        print_between(printer, "", node->b, "-in-");
    else if (special->operand == CXX_OF_NUMBERED_NAME && !is_llvm(printer))
        print_between(printer, "", node->b, " for ");
    print_cxx_node(printer, node->a);
}

/* f() [clone .isra.0] [clone .cold], or f() (.isra.0.cold). */
static void print_clones(struct cxx_printer *printer, cxx_id id)
{
    const struct cxx_node *node = &printer->nodes[id];
    if (node->kind != CXX_CLONE) {
        print_encoding(printer, id, WHOLE_NAME);
    } else if (sci_may_recurse(printer->output)) {
        print_clones(printer, node->a);
        if (!is_llvm(printer))
            print_between(printer, " [clone ", node->b, "]");
        else
            print_between(printer, printer->nodes[node->a].kind == CXX_CLONE ? "" : " (", node->b,
                          "");
    }
}

/* ---- Any node ---- */

/* The kinds that few names have. It is not inlined, which keeps print_cxx_node's frames small. */
static SCI_NOINLINE void print_rare_node(struct cxx_printer *printer, cxx_id id)
{
    const struct cxx_node *node = &printer->nodes[id];
    switch (node->kind) {
    case CXX_NUMBER:
        sci_put_decimal(printer->output, node->number);
        break;
    case CXX_OPERATOR_NAME: {
        const char *symbol = sci_cxx_operators[node->variant].symbol;
        sci_put_string(printer->output, sci_is_lower(symbol[0]) ? "operator " : "operator");
        sci_put_string(printer->output, symbol);
        break;
    }
    case CXX_LOCAL_NAME:
        print_encoding(printer, node->a, AROUND_LOCAL_NAME);
        print_between(printer, "::", node->b, "");
        break;
    case CXX_DEFAULT_ARGUMENT:
        if (!is_llvm(printer))
            print_between(printer, "{default arg#", node->a, "}::");
        print_cxx_node(printer, node->b);
        break;
    case CXX_ABI_TAG:
        print_cxx_node(printer, node->a);
        print_between(printer, "[abi:", node->b, "]");
        break;
    case CXX_MODULE:
        print_cxx_node(printer, node->a);
        print_between(printer, !node->a ? "" : node->variant ? ":" : ".", node->b, "");
        break;
    case CXX_IN_MODULE:
        print_cxx_node(printer, node->b);
        print_between(printer, "@", node->a, "");
        break;
    case CXX_FRIEND:
        print_between(printer, is_llvm(printer) ? "friend " : "", node->a,
                      is_llvm(printer) ? "" : "[friend]");
        break;
    case CXX_CONSTRUCTOR:
        print_constructor(printer, node);
        break;
    case CXX_CONVERSION_OPERATOR:
        print_conversion_operator(printer, node);
        break;
    case CXX_LITERAL_OPERATOR:
        print_between(printer, "operator\"\" ", node->a, "");
        break;
    case CXX_STRUCTURED_BINDING:
        print_between(printer, "[", node->a, "]");
        break;
    case CXX_UNNAMED_TYPE:
    case CXX_CLOSURE_TYPE:
        print_unnamed_type(printer, node);
        break;
    case CXX_PARAM_DECL:
        print_param_decl(printer, node);
        break;
    case CXX_ENCODING:
        print_encoding(printer, id, PART_OF_NAME);
        break;
    case CXX_SPECIAL_NAME:
        print_special_name(printer, node);
        break;
    case CXX_VECTOR_TYPE:
        print_cxx_node(printer, node->a);
        print_between(printer, is_llvm(printer) ? " vector[" : " __vector(", node->b,
                      is_llvm(printer) ? "]" : ")");
        break;
    case CXX_ENCLOSED: {
        struct cxx_enclosure_texts texts = sci_cxx_enclosures[node->variant];
        if (node->variant == CXX_DECLTYPE && is_llvm(printer))
            texts.before = "decltype(";
        else if (node->variant == CXX_COMPLEX && is_llvm(printer))
            texts.after = " complex";
        print_between(printer, texts.before, node->a, texts.after);
        break;
    }
    case CXX_PACK_EXPANSION:
        print_pack_expansion(printer, node->a);
        break;
    default:
        print_expression(printer, node);
    }
}

static void put_fixed_text(struct cxx_printer *printer, struct cxx_text text)
{
    sci_put_bytes(printer->output, text.bytes, text.length);
}

static void print_cxx_node(struct cxx_printer *printer, cxx_id id)
{
    const struct cxx_node *node = &printer->nodes[id];
    if (!sci_may_recurse(printer->output))
        return;
    switch (node->kind) {
    case CXX_NOTHING:
        break;
    case CXX_TEXT:
        print_cxx_text(printer, node);
        break;
    case CXX_WORD:
        put_fixed_text(printer, sci_cxx_words[node->variant]);
        break;
    case CXX_BUILTIN_TYPE:
        if (node->variant == CXX_D_BUILTIN('n') && is_llvm(printer))
            CXX_PUT(printer, "std::nullptr_t");
        else
            put_fixed_text(printer, sci_cxx_builtin_types[node->variant].name);
        break;
    case CXX_ABBREVIATION:
        print_abbreviation(printer, node, !is_llvm(printer));
        break;
    case CXX_TEMPLATE_PARAM:
        print_template_param(printer, id);
        break;
    case CXX_LIST:
        print_comma_list(printer, id);
        break;
    case CXX_ARGUMENT_PACK:
        print_comma_list(printer, node->a);
        break;
    case CXX_NESTED_NAME:
        print_nested_name(printer, node);
        break;
    case CXX_TEMPLATE:
        print_cxx_node(printer, node->a);
        print_template_args(printer, node->b);
        break;
    default:
        if (!has_two_sides(node->kind))
            print_rare_node(printer, id);
        else if (print_left_side(printer, id, 0))
            print_right_side(printer, id);
    }
}

/* ---- Expressions ---- */

/* c++filt puts every other operand in parentheses. LLVM goes by precedence. */
static bool is_plain_operand(const struct cxx_node *node)
{
    if (node->kind == CXX_WORD)
        return node->variant == CXX_THIS;
    if (node->kind == CXX_BUILTIN_TYPE)
        return node->variant == CXX_D_BUILTIN('a') || node->variant == CXX_D_BUILTIN('c');
    return node->kind == CXX_TEXT || node->kind == CXX_NESTED_NAME ||
           node->kind == CXX_BRACED_LIST || node->kind == CXX_FUNCTION_PARAM;
}

static enum cxx_precedence precedence_of(const struct cxx_node *node)
{
    if (node->kind == CXX_OPERATION)
        return sci_cxx_operators[node->variant].precedence;
    return node->kind == CXX_CAST ? CXX_CAST_LEVEL : CXX_PRIMARY;
}

/* Such an operation brings its own parentheses. */
static bool could_end_template_args(const struct cxx_printer *printer, const struct cxx_node *node)
{
    const char *symbol = node->kind == CXX_OPERATION ? sci_cxx_operators[node->variant].symbol : "";
    return sci_string_equals(symbol, ">") || (is_llvm(printer) && sci_string_equals(symbol, ">>"));
}

/* `loosest` is the loosest kind of operand that needs no parentheses here. */
static void print_operand(struct cxx_printer *printer, cxx_id id, enum cxx_precedence loosest)
{
    const struct cxx_node *node = &printer->nodes[id];
    if (is_llvm(printer) ? precedence_of(node) <= loosest || could_end_template_args(printer, node)
                         : is_plain_operand(node))
        print_cxx_node(printer, id);
    else
        print_between(printer, "(", id, ")");
}

/* c++filt prints a function that is called, or a member whose address is taken, by name alone. */
static cxx_id without_signature(const struct cxx_printer *printer, const struct cxx_node *operation)
{
    const struct cxx_node *function = &printer->nodes[operation->a];
    if (function->kind != CXX_ENCODING || is_llvm(printer))
        return operation->a;
    bool is_address = sci_string_equals(sci_cxx_operators[operation->variant].code, "ad");
    bool is_plain_member = printer->nodes[function->a].kind == CXX_NESTED_NAME &&
                           printer->nodes[function->b].variant == 0;
    return operation->variant == CXX_CALL_OPERATOR || (is_address && is_plain_member)
               ? function->a
               : operation->a;
}

static void put_infix(struct cxx_printer *printer, const char *symbol)
{
    put_either(printer, "", symbol[0] == ',' ? "" : " ");
    sci_put_string(printer->output, symbol);
    put_either(printer, "", " ");
}

static void print_binary_operation(struct cxx_printer *printer, const struct cxx_node *node)
{
    const struct cxx_operator *form = &sci_cxx_operators[node->variant];
    bool is_enclosed = could_end_template_args(printer, node);
    bool is_assignment = form->precedence == CXX_ASSIGNMENT;
    if (is_enclosed)
        CXX_PUT(printer, "(");
    print_operand(printer, node->a, is_assignment ? CXX_LOGICAL_AND : form->precedence);
    put_infix(printer, form->symbol);
    print_operand(printer, node->b, is_assignment ? form->precedence : form->precedence - 1);
    if (is_enclosed)
        CXX_PUT(printer, ")");
}

static void print_operation(struct cxx_printer *printer, const struct cxx_node *node)
{
    const struct cxx_operator *form = &sci_cxx_operators[node->variant];
    switch (form->syntax) {
    case CXX_PREFIX:
        sci_put_string(printer->output, form->symbol);
        print_operand(printer, without_signature(printer, node), CXX_POSTFIX_LEVEL);
        return;
    case CXX_POSTFIX:
        print_operand(printer, node->a, CXX_POSTFIX_LEVEL);
        sci_put_string(printer->output, form->symbol);
        return;
    case CXX_BINARY:
        print_binary_operation(printer, node);
        return;
    case CXX_MEMBER:
        print_operand(printer, node->a, form->precedence);
        sci_put_string(printer->output, form->symbol);
        print_operand(printer, node->b, form->precedence - 1);
        return;
    case CXX_SUBSCRIPT:
        print_operand(printer, node->a, CXX_PRIMARY);
        print_between(printer, "[", node->b, "]");
        return;
    case CXX_CALL:
        print_operand(printer, without_signature(printer, node), CXX_COMMA);
        print_between(printer, "(", node->b, ")");
        return;
    case CXX_CONDITIONAL:
        print_operand(printer, node->a, CXX_LOGICAL_OR);
        put_infix(printer, "?");
        print_operand(printer, node->b, CXX_COMMA);
        CXX_PUT(printer, " : ");
        print_operand(printer, node->c, CXX_ASSIGNMENT);
        return;
    default:
        sci_put_string(printer->output, form->symbol);
    }
    /* The rest start with their keyword. */
    if (form->syntax == CXX_NAMED_CAST) {
        print_between(printer, "<", node->a, ">");
        print_between(printer, "(", node->b, ")");
    } else if (form->syntax == CXX_NEW) {
        if (node->a)
            print_between(printer, is_llvm(printer) ? "(" : " (", node->a, ")");
        print_between(printer, " ", node->b, "");
        print_cxx_node(printer, node->c);
    } else if (form->syntax == CXX_QUERY || (form->syntax == CXX_MEASURE && is_llvm(printer))) {
        bool is_spaced = is_llvm(printer) || !sci_string_equals(form->code, "nx");
        print_between(printer, is_spaced ? " (" : "(", node->a, ")");
    } else {
        CXX_PUT(printer, " ");
        print_operand(printer, node->a, CXX_COMMA);
    }
}

static enum cxx_literal_style literal_style_of(const struct cxx_node *type)
{
    if (type->kind == CXX_BUILTIN_TYPE)
        return sci_cxx_builtin_types[type->variant].literal_style;
    bool is_float = (type->kind == CXX_WORD && type->variant == CXX_BFLOAT16) ||
                    (type->kind == CXX_ENCLOSED && type->variant == CXX_SIZED_FLOAT);
    return is_float ? CXX_AS_BITS : CXX_AS_CAST;
}

static void print_literal(struct cxx_printer *printer, const struct cxx_node *node)
{
    const struct cxx_node *type = &printer->nodes[node->a], *value = &printer->nodes[node->b];
    enum cxx_literal_style style = literal_style_of(type);
    bool is_negative = node->variant;
    char only_digit =
        value->text.length == 1 && !is_negative ? printer->output->name[value->text.offset] : '\0';
    if (style == CXX_AS_NULLPTR && is_llvm(printer)) {
        CXX_PUT(printer, "nullptr");
    } else if (!node->b) {
        bool is_quoted = is_llvm(printer) && type->kind == CXX_ARRAY_TYPE;
        print_between(printer, is_quoted ? "\"<" : "", node->a, is_quoted ? ">\"" : "");
    } else if (style == CXX_AS_BOOL && (only_digit == '0' || only_digit == '1')) {
        sci_put_string(printer->output, only_digit == '1' ? "true" : "false");
    } else if (style == CXX_WITH_SUFFIX) {
        print_between(printer, is_negative ? "-" : "", node->b,
                      sci_cxx_builtin_types[type->variant].suffix);
    } else {
        print_between(printer, "(", node->a, style == CXX_AS_BITS ? ")[" : ")");
        print_between(printer, is_negative ? "-" : "", node->b, style == CXX_AS_BITS ? "]" : "");
    }
}

static void print_fold_operand(struct cxx_printer *printer, const struct cxx_node *fold, cxx_id id)
{
    if (id != fold->c || !is_llvm(printer)) {
        print_operand(printer, id, CXX_CAST_LEVEL);
        return;
    }
    CXX_PUT(printer, "(");
    print_pack_expansion(printer, id);
    CXX_PUT(printer, ")");
}

static void print_fold(struct cxx_printer *printer, const struct cxx_node *node)
{
    const struct cxx_scope *outer = printer->scope;
    struct cxx_scope own = *outer;
    own.pack_index = CXX_WHOLE_PACK;
    printer->scope = &own;
    CXX_PUT(printer, "(");
    if (node->a) {
        print_fold_operand(printer, node, node->a);
        put_infix(printer, sci_cxx_operators[node->variant].symbol);
    }
    CXX_PUT(printer, "...");
    if (node->b) {
        put_infix(printer, sci_cxx_operators[node->variant].symbol);
        print_fold_operand(printer, node, node->b);
    }
    CXX_PUT(printer, ")");
    printer->scope = outer;
}

/* Returns the value of `sizeof...` over a list of arguments, or CXX_NO_PACK if it is not known. */
static int32_t count_expanded_arguments(struct cxx_printer *printer, cxx_id list)
{
    int32_t count = 0;
    for (; list && sci_take_step(printer->output); list = printer->nodes[list].rest) {
        const struct cxx_node *item = &printer->nodes[printer->nodes[list].item];
        int32_t length = item->kind == CXX_PACK_EXPANSION ? find_pack_length(printer, item->a) : 1;
        if (length == CXX_NO_PACK)
            return CXX_NO_PACK;
        count += length;
    }
    return count;
}

static void print_sizeof_pack(struct cxx_printer *printer, const struct cxx_node *node)
{
    int32_t count = node->variant ? count_expanded_arguments(printer, node->a)
                                  : find_pack_length(printer, node->a);
    if (count != CXX_NO_PACK && !is_llvm(printer)) {
        sci_put_decimal(printer->output, (uint32_t)count);
    } else if (count == CXX_NO_PACK || node->variant) {
        print_between(printer, is_llvm(printer) ? "sizeof... (" : "sizeof...(", node->a, ")");
    } else {
        CXX_PUT(printer, "sizeof...(");
        print_pack_expansion(printer, node->a);
        CXX_PUT(printer, ")");
    }
}

static void print_designator(struct cxx_printer *printer, const struct cxx_node *node)
{
    if (node->variant) {
        print_between(printer, ".", node->a, "");
    } else {
        print_between(printer, "[", node->a, node->b ? " ... " : "");
        print_between(printer, "", node->b, "]");
    }
    if (printer->nodes[node->c].kind == CXX_DESIGNATOR) {
        print_cxx_node(printer, node->c);
    } else {
        put_infix(printer, "=");
        print_operand(printer, node->c, CXX_COMMA);
    }
}

/* c++filt has no text for these. They occur in constraints, which only LLVM prints. */
static void print_requires_expression(struct cxx_printer *printer, const struct cxx_node *node)
{
    if (!is_llvm(printer))
        sci_refuse_name(printer->output);
    print_between(printer, node->a ? "requires (" : "requires", node->a, node->a ? ") {" : " {");
    for (cxx_id link = node->b; link && !sci_has_failed(printer->output);
         link = printer->nodes[link].rest)
        print_cxx_node(printer, printer->nodes[link].item);
    CXX_PUT(printer, " }");
}

static void print_requirement(struct cxx_printer *printer, const struct cxx_node *node)
{
    bool is_compound = node->b || node->c;
    print_between(printer, is_compound ? " {" : " ", node->a, is_compound ? "}" : "");
    print_between(printer, node->b ? " " : "", node->b, "");
    print_between(printer, node->c ? " -> " : "", node->c, ";");
}

static void print_expression(struct cxx_printer *printer, const struct cxx_node *node)
{
    switch (node->kind) {
    case CXX_FUNCTION_PARAM:
        put_either(printer, "{parm#", "fp");
        if (is_llvm(printer))
            put_llvm_ordinal(printer, node->number);
        else
            sci_put_decimal(printer->output, node->number);
        put_either(printer, "}", "");
        break;
    case CXX_LITERAL:
        print_literal(printer, node);
        break;
    case CXX_OPERATION:
        print_operation(printer, node);
        break;
    case CXX_FOLD:
        print_fold(printer, node);
        break;
    case CXX_CAST:
        print_between(printer, "(", node->a, ")");
        if (node->variant || is_llvm(printer))
            print_between(printer, "(", node->b, ")");
        else
            print_operand(printer, node->b, CXX_CAST_LEVEL);
        break;
    case CXX_BRACED_LIST:
        print_cxx_node(printer, node->a);
        print_between(printer, "{", node->b, "}");
        break;
    case CXX_DESIGNATOR:
        print_designator(printer, node);
        break;
    case CXX_SIZEOF_PACK:
        print_sizeof_pack(printer, node);
        break;
    case CXX_REQUIRES:
        print_requires_expression(printer, node);
        break;
    default:
        SCI_ASSERT(node->kind == CXX_REQUIREMENT);
        print_requirement(printer, node);
    }
}

void sci_cxx_print(struct sci_attempt *attempt, const struct cxx_node *nodes, cxx_id root)
{
    const struct cxx_scope outermost = {.pack_index = CXX_NOT_EXPANDING};
    struct cxx_printer printer = {.output = attempt, .nodes = nodes, .scope = &outermost};
    print_clones(&printer, root);
    if (nodes[root].kind == CXX_CLONE)
        put_either(&printer, "", ")");
}
