/* Parses a C++ name by recursive descent. Each function bears the name of the ABI's production that
 * it reads, and returns its node. Where a comment says "after", the caller has read that code. */
#include "demangle/itanium.h"

static cxx_id parse_encoding(struct cxx_parser *parser);
static cxx_id parse_name(struct cxx_parser *parser);
static cxx_id parse_type(struct cxx_parser *parser);
static cxx_id parse_template_arg(struct cxx_parser *parser);
static cxx_id parse_template_param_decl(struct cxx_parser *parser);
static cxx_id parse_expression(struct cxx_parser *parser);

/* ---- Nodes and lists ---- */

static inline cxx_id add_cxx_node(struct cxx_parser *parser, struct cxx_node node)
{
    if (SCI_UNLIKELY(parser->node_count == parser->node_capacity)) {
        sci_fail_attempt(parser->input, SCI_OUT_OF_ROOM);
        return 0;
    }
    parser->nodes[parser->node_count] = node;
    return (cxx_id)parser->node_count++;
}

static cxx_id make_variant(struct cxx_parser *parser, enum cxx_kind kind, size_t variant, cxx_id a,
                           cxx_id b, cxx_id c)
{
    return add_cxx_node(parser, (struct cxx_node){(uint8_t)kind, (uint8_t)variant, {{a, b, c}}});
}

static inline cxx_id make_node(struct cxx_parser *parser, enum cxx_kind kind, cxx_id a, cxx_id b)
{
    return add_cxx_node(parser, (struct cxx_node){(uint8_t)kind, 0, {{a, b, 0}}});
}

static cxx_id make_leaf(struct cxx_parser *parser, enum cxx_kind kind, size_t variant)
{
    return make_variant(parser, kind, variant, 0, 0, 0);
}

static cxx_id make_number(struct cxx_parser *parser, enum cxx_kind kind, uint16_t number)
{
    return add_cxx_node(parser, (struct cxx_node){(uint8_t)kind, .number = number});
}

static cxx_id enclose(struct cxx_parser *parser, enum cxx_enclosure enclosure, cxx_id inner)
{
    return make_variant(parser, CXX_ENCLOSED, enclosure, inner, 0, 0);
}

/* Returns a node for what was read since `start`. */
static inline cxx_id text_since(struct cxx_parser *parser, const char *start)
{
    const struct sci_attempt *input = parser->input;
    return add_cxx_node(parser,
                        (struct cxx_node){CXX_TEXT, .text = {(uint16_t)(start - input->name),
                                                             (uint16_t)(input->next - start)}});
}

static inline enum cxx_kind kind_of(const struct cxx_parser *parser, cxx_id id)
{
    return parser->nodes[id].kind;
}

static inline char peek(const struct cxx_parser *parser, size_t distance)
{
    return parser->input->next[distance];
}

static inline bool accept_code(struct cxx_parser *parser, const char *code)
{
    return sci_accept(parser->input, code);
}

static cxx_id refuse_production(struct cxx_parser *parser)
{
    sci_refuse_name(parser->input);
    return 0;
}

/* Returns `id`, once it has read the code that must follow. */
static inline cxx_id followed_by(struct cxx_parser *parser, cxx_id id, const char *code)
{
    sci_expect(parser->input, code);
    return id;
}

struct cxx_list {
    cxx_id first, last;
};

static inline struct cxx_list with_item(struct cxx_parser *parser, struct cxx_list list,
                                        cxx_id item)
{
    cxx_id link = make_node(parser, CXX_LIST, item, 0);
    if (!list.first)
        return (struct cxx_list){link, link};
    parser->nodes[list.last].rest = link;
    return (struct cxx_list){list.first, link ? link : list.last};
}

static cxx_id parse_list(struct cxx_parser *parser, cxx_id (*parse_item)(struct cxx_parser *),
                         const char *closing)
{
    struct cxx_list list = {0};
    while (sci_until(parser->input, closing))
        list = with_item(parser, list, parse_item(parser));
    return list.first;
}

/* ---- Numbers and identifiers ---- */

static void skip_digits(struct cxx_parser *parser)
{
    while (sci_is_digit(peek(parser, 0)))
        parser->input->next++;
}

/* <number> in base 10, or <seq-id> in base 36. It leaves room to add 2 in 16 bits. */
static inline uint16_t parse_number_in_base(struct cxx_parser *parser, uint32_t base)
{
    const char *next = parser->input->next;
    for (uint32_t number = 0; number <= UINT16_MAX - 2; next++) {
        if (sci_is_digit(*next)) {
            number = number * base + (uint32_t)(*next - '0');
        } else if (base > 10 && sci_is_upper(*next)) {
            number = number * base + (uint32_t)(*next - 'A' + 10);
        } else {
            parser->input->next = next;
            return (uint16_t)number;
        }
    }
    return refuse_production(parser);
}

/* Reads `_` as 0, `0_` as 1, and so on. */
static uint16_t parse_index(struct cxx_parser *parser, uint32_t base)
{
    if (accept_code(parser, "_"))
        return 0;
    uint16_t number = parse_number_in_base(parser, base);
    sci_expect(parser->input, "_");
    return (uint16_t)(number + 1);
}

/* The same, counting from 1. */
static cxx_id parse_ordinal(struct cxx_parser *parser, enum cxx_kind kind)
{
    return make_number(parser, kind, (uint16_t)(parse_index(parser, 10) + 1));
}

/* <source-name> ::= <length> <identifier> */
static cxx_id parse_source_name(struct cxx_parser *parser)
{
    static const char anonymous[] = "_GLOBAL__N";
    size_t length = parse_number_in_base(parser, 10);
    const char *start = parser->input->next;
    if (length == 0 || length > (size_t)(parser->input->end - start))
        return refuse_production(parser);
    parser->input->next += length;
    if (*start == '_' && length >= sizeof anonymous - 1 &&
        sci_compare(start, anonymous, sizeof anonymous - 1) == 0)
        return make_leaf(parser, CXX_WORD, CXX_ANONYMOUS_NAMESPACE);
    return text_since(parser, start);
}

/* <discriminator> ::= _ <digit> | __ <number> _
 * It tells apart locals of one name, and is not printed. */
static void skip_discriminator(struct cxx_parser *parser)
{
    if (peek(parser, 0) != '_')
        return;
    if (sci_is_digit(peek(parser, 1))) {
        parser->input->next += 2;
    } else if (peek(parser, 1) == '_' && sci_is_digit(peek(parser, 2))) {
        parser->input->next += 2;
        parse_index(parser, 10);
    }
}

/* ---- Substitutions ---- */

static inline cxx_id add_substitution(struct cxx_parser *parser, cxx_id id)
{
    if (SCI_UNLIKELY(parser->substitution_count == parser->substitution_capacity))
        sci_fail_attempt(parser->input, SCI_OUT_OF_ROOM);
    else
        parser->substitutions[parser->substitution_count++] =
            (struct cxx_substitution){id, peek(parser, 0)};
    return id;
}

/* Records that the quirk matters to this name, and returns whether the dialect has it. */
static bool meet_quirk(struct cxx_parser *parser, enum cxx_quirk quirk)
{
    parser->quirks_met |= quirk;
    return parser->dialect & quirk;
}

static void add_disputed_substitution(struct cxx_parser *parser, cxx_id id, enum cxx_quirk skip)
{
    parser->first_disputed = SCI_MIN(parser->first_disputed, parser->substitution_count);
    if (!meet_quirk(parser, skip))
        add_substitution(parser, id);
}

/* A variable is used only as a lambda's scope. A template has arguments unless it is itself one.
 * Nothing else has arguments, but a name that lacked them at first may still be a template's. */
static bool is_odd_use(const struct cxx_parser *parser, struct cxx_substitution substitution,
                       bool is_argument)
{
    char next_letter = peek(parser, 0);
    if (substitution.next_letter == 'M')
        return next_letter != 'M' && next_letter != 'U';
    if (next_letter != 'I')
        return substitution.next_letter == 'I' && !is_argument;
    enum cxx_kind kind = kind_of(parser, substitution.node);
    return kind == CXX_TEMPLATE || kind >= CXX_QUALIFIED_TYPE;
}

/* <substitution> ::= S_ | S <seq-id> _ | St | Sa | Sb | Ss | Si | So | Sd */
static cxx_id parse_substitution(struct cxx_parser *parser)
{
    bool is_argument = parser->input->next == parser->last_type_argument;
    sci_expect(parser->input, "S");
    if (accept_code(parser, "t"))
        return make_leaf(parser, CXX_WORD, CXX_STD);
    if (sci_is_lower(peek(parser, 0))) {
        char letter = sci_take_letter(parser->input);
        for (size_t i = 0; sci_cxx_abbreviations[i].letter; i++) {
            if (sci_cxx_abbreviations[i].letter == letter)
                return parser->last_source_name = make_leaf(parser, CXX_ABBREVIATION, i);
        }
        return refuse_production(parser);
    }
    uint16_t index = parse_index(parser, 36);
    if (index >= parser->substitution_count)
        return refuse_production(parser);
    if (index >= parser->first_disputed) {
        parser->used_disputed = true;
        parser->oddity_count += is_odd_use(parser, parser->substitutions[index], is_argument);
    }
    return parser->substitutions[index].node;
}

/* ---- Templates ---- */

/* <template-param> ::= T_ | T <number> _ | TL <level> _ [<number>] _ */
static cxx_id parse_template_param(struct cxx_parser *parser)
{
    sci_expect(parser->input, "T");
    uint16_t level = accept_code(parser, "L") ? parse_index(parser, 10) : 0;
    uint16_t index = parse_index(parser, 10);
    return add_cxx_node(parser, (struct cxx_node){CXX_TEMPLATE_PARAM, parser->binding.kind,
                                                  .param = {index, level, parser->binding.list}});
}

static cxx_id parse_constraint(struct cxx_parser *parser, cxx_id (*parse)(struct cxx_parser *))
{
    struct cxx_param_binding outer = parser->binding;
    parser->binding.kind = CXX_IN_CONSTRAINT;
    cxx_id constraint = parse(parser);
    parser->binding = outer;
    return constraint;
}

/* [Q <constraint-expression>] */
static cxx_id parse_requires_clause(struct cxx_parser *parser)
{
    return accept_code(parser, "Q") ? parse_constraint(parser, parse_expression) : 0;
}

/* <template-args> ::= I <template-arg>+ [Q <constraint-expression>] E
 * Returns `name` with its arguments. */
static cxx_id parse_template_args(struct cxx_parser *parser, cxx_id name)
{
    cxx_id last_source_name = parser->last_source_name;
    bool is_in_conversion_type = parser->is_in_conversion_type;
    parser->is_in_conversion_type = false;
    sci_expect(parser->input, "I");
    struct cxx_list arguments = {0};
    while (sci_until(parser->input, "E")) {
        if (peek(parser, 0) == 'Q')
            parse_requires_clause(parser);
        else
            arguments = with_item(parser, arguments, parse_template_arg(parser));
    }
    parser->last_source_name = last_source_name;
    parser->is_in_conversion_type = is_in_conversion_type;
    return make_node(parser, CXX_TEMPLATE, name, arguments.first);
}

static cxx_id parse_any_template_args(struct cxx_parser *parser, cxx_id name)
{
    return peek(parser, 0) == 'I' ? parse_template_args(parser, name) : name;
}

static bool is_template_param_decl_next(const struct cxx_parser *parser)
{
    if (peek(parser, 0) != 'T')
        return false;
    char letter = peek(parser, 1);
    return letter == 'y' || letter == 'k' || letter == 'n' || letter == 't' || letter == 'p';
}

/* <template-param-decl>* [Q <constraint-expression>] */
static cxx_id parse_template_head(struct cxx_parser *parser)
{
    struct cxx_list head = {0};
    while (is_template_param_decl_next(parser))
        head = with_item(parser, head, parse_template_param_decl(parser));
    parse_requires_clause(parser);
    return head.first;
}

/* <template-param-decl> ::= Ty | Tk <concept name> | Tn <type> | Tt <template head> E
 *                       ::= Tp <template-param-decl> */
static cxx_id parse_template_param_decl(struct cxx_parser *parser)
{
    if (!sci_may_recurse(parser->input))
        return 0;
    enum cxx_param_decl decl = CXX_TYPE_DECL;
    cxx_id operand = 0;
    if (accept_code(parser, "Tk")) {
        operand = parse_constraint(parser, parse_name);
    } else if (accept_code(parser, "Tn")) {
        decl = CXX_NON_TYPE_DECL;
        operand = parse_type(parser);
    } else if (accept_code(parser, "Tt")) {
        decl = CXX_TEMPLATE_DECL;
        operand = followed_by(parser, parse_template_head(parser), "E");
    } else if (accept_code(parser, "Tp")) {
        decl = CXX_PACK_DECL;
        operand = parse_template_param_decl(parser);
    } else {
        sci_expect(parser->input, "Ty");
    }
    return make_variant(parser, CXX_PARAM_DECL, decl, operand, 0, 0);
}

/* <template-arg> ::= [<template-param-decl>] (<type> | X <expression> E | <expr-primary>)
 *                ::= J <template-arg>* E, where gcc once wrote I for J */
static cxx_id parse_template_arg(struct cxx_parser *parser)
{
    while (is_template_param_decl_next(parser))
        parse_template_param_decl(parser);
    if (peek(parser, 0) == 'L')
        return parse_expression(parser);
    if (accept_code(parser, "X"))
        return followed_by(parser, parse_expression(parser), "E");
    if (!accept_code(parser, "J") && !accept_code(parser, "I")) {
        parser->last_type_argument = parser->input->next;
        return parse_type(parser);
    }
    if (!sci_may_recurse(parser->input))
        return 0;
    return make_node(parser, CXX_ARGUMENT_PACK, parse_list(parser, parse_template_arg, "E"), 0);
}

/* ---- Unqualified names ---- */

/* <type>+, up to whatever may follow a function's parameters. A lone `v` means none. */
static cxx_id parse_parameter_types(struct cxx_parser *parser)
{
    struct cxx_list types = {0};
    for (bool is_last = false; !is_last;) {
        types = with_item(parser, types, parse_type(parser));
        char next = peek(parser, 0);
        is_last = next == '\0' || next == 'E' || next == '.' || next == 'Q' ||
                  ((next == 'R' || next == 'O') && peek(parser, 1) == 'E');
    }
    const struct cxx_node *first = &parser->nodes[parser->nodes[types.first].item];
    bool is_void = first->kind == CXX_BUILTIN_TYPE && first->variant == CXX_BUILTIN('v');
    return is_void && types.first == types.last ? 0 : types.first;
}

/* After Ul: <lambda-sig> E [<number>] _ */
static cxx_id parse_closure_type_name(struct cxx_parser *parser)
{
    struct cxx_param_binding outer = parser->binding;
    parser->binding = (struct cxx_param_binding){CXX_BOUND_TO_LAMBDA, 0};
    cxx_id head = parser->binding.list = parse_template_head(parser);
    cxx_id parameters = parse_parameter_types(parser);
    parse_requires_clause(parser);
    parser->binding = outer;
    sci_expect(parser->input, "E");
    cxx_id ordinal = parse_ordinal(parser, CXX_NUMBER);
    return make_variant(parser, CXX_CLOSURE_TYPE, 0, head, parameters, ordinal);
}

/* Returns the index of the operator whose code it has read. */
static size_t parse_operator_code(struct cxx_parser *parser)
{
    for (size_t i = 0; sci_cxx_operators[i].code[0]; i++) {
        if (sci_cxx_operators[i].code[0] == peek(parser, 0) &&
            accept_code(parser, sci_cxx_operators[i].code))
            return i;
    }
    return refuse_production(parser);
}

/* <operator-name> ::= <two letters> | cv <type> | li <source-name> | v <digit> <source-name> */
static cxx_id parse_operator_name(struct cxx_parser *parser)
{
    if (accept_code(parser, "cv")) {
        struct cxx_param_binding outer = parser->binding;
        bool was_in_conversion_type = parser->is_in_conversion_type;
        parser->binding.kind = CXX_UNBOUND;
        parser->is_in_conversion_type = true;
        cxx_id type = parse_type(parser);
        parser->is_in_conversion_type = was_in_conversion_type;
        parser->binding = outer;
        return make_node(parser, CXX_CONVERSION_OPERATOR, type, 0);
    }
    if (accept_code(parser, "li"))
        return make_node(parser, CXX_LITERAL_OPERATOR, parse_source_name(parser), 0);
    if (peek(parser, 0) == 'v' && sci_is_digit(peek(parser, 1))) {
        parser->input->next += 2; /* A vendor's operator prints as a conversion does. */
        return make_node(parser, CXX_CONVERSION_OPERATOR, parse_source_name(parser), 0);
    }
    return make_leaf(parser, CXX_OPERATOR_NAME, parse_operator_code(parser));
}

/* Returns the last <unqualified-name> in `name`, less its arguments, tags and module. */
static cxx_id last_component(struct cxx_parser *parser, cxx_id name)
{
    while (sci_take_step(parser->input)) {
        enum cxx_kind kind = kind_of(parser, name);
        if (kind == CXX_NESTED_NAME || kind == CXX_LOCAL_NAME || kind == CXX_IN_MODULE)
            name = parser->nodes[name].b;
        else if (kind == CXX_TEMPLATE || kind == CXX_ABI_TAG)
            name = parser->nodes[name].a;
        else
            break;
    }
    return name;
}

/* <ctor-dtor-name> ::= C <digit> | CI <digit> <base class type> | D <digit>
 * The digit tells the variants apart (complete, base, deleting), and is not printed. */
static cxx_id parse_ctor_dtor_name(struct cxx_parser *parser, cxx_id scope)
{
    bool is_destructor = sci_take_letter(parser->input) == 'D';
    bool is_inherited = !is_destructor && accept_code(parser, "I");
    char digit = sci_take_letter(parser->input);
    if (digit < '0' || digit > '5')
        return refuse_production(parser);
    /* c++filt prints the last identifier that it read. That is the base class of an inherited
     * constructor, and has nothing to do with a class that has no name. */
    cxx_id own_name = last_component(parser, scope);
    enum cxx_kind kind = kind_of(parser, own_name);
    if (kind == CXX_TEXT || kind == CXX_ABBREVIATION)
        parser->last_source_name = own_name;
    else if ((kind == CXX_CLOSURE_TYPE || kind == CXX_UNNAMED_TYPE) && parser->last_source_name)
        own_name = 0;
    else
        return refuse_production(parser);
    if (is_inherited)
        parse_type(parser);
    return make_variant(parser, CXX_CONSTRUCTOR, is_destructor, parser->last_source_name, own_name,
                        0);
}

/* <module-name> ::= [<module-name>] W [P] <source-name>. It may be absent. */
static cxx_id parse_module_name(struct cxx_parser *parser, cxx_id module)
{
    while (accept_code(parser, "W")) {
        bool is_partition = accept_code(parser, "P");
        module =
            make_variant(parser, CXX_MODULE, is_partition, module, parse_source_name(parser), 0);
        add_substitution(parser, module);
    }
    return module;
}

/* <abi-tags> ::= (B <source-name>)* */
static inline cxx_id parse_abi_tags(struct cxx_parser *parser, cxx_id name)
{
    while (accept_code(parser, "B"))
        name = make_node(parser, CXX_ABI_TAG, name, parse_source_name(parser));
    return name;
}

static cxx_id parse_destructor_name(struct cxx_parser *parser);

/* An <unqualified-name> less its module and tags. `scope` is the prefix before it, if any. */
static cxx_id parse_bare_name(struct cxx_parser *parser, cxx_id scope)
{
    if (!sci_may_recurse(parser->input))
        return 0;
    bool has_internal_linkage = accept_code(parser, "L");
    if (has_internal_linkage || sci_is_digit(peek(parser, 0))) {
        parser->last_source_name = parse_source_name(parser);
        if (has_internal_linkage)
            skip_discriminator(parser);
        return parser->last_source_name;
    }
    if (accept_code(parser, "Ul"))
        return parse_closure_type_name(parser);
    if (accept_code(parser, "Ut"))
        return make_variant(parser, CXX_UNNAMED_TYPE, 0, 0, 0, parse_ordinal(parser, CXX_NUMBER));
    if (accept_code(parser, "DC"))
        return make_node(parser, CXX_STRUCTURED_BINDING, parse_list(parser, parse_source_name, "E"),
                         0);
    if (peek(parser, 0) == 'C' || peek(parser, 0) == 'D')
        return parse_ctor_dtor_name(parser, scope);
    if (accept_code(parser, "F"))
        return make_node(parser, CXX_FRIEND, parse_bare_name(parser, scope), 0);
    /* These two occur in expressions, as <base-unresolved-name>. */
    if (accept_code(parser, "dn"))
        return parse_destructor_name(parser);
    accept_code(parser, "on");
    return parse_operator_name(parser);
}

/* <unqualified-name> ::= [<module-name>] [F] [L] <source-name> [<abi-tags>], or in place of the
 * source name an <operator-name>, <ctor-dtor-name>, <unnamed-type-name> or structured binding.
 * Returns it within `scope`, if there is one. The caller may have read `module` already. */
static cxx_id parse_unqualified_name(struct cxx_parser *parser, cxx_id scope, cxx_id module)
{
    cxx_id name;
    if (!module && sci_is_digit(peek(parser, 0))) {
        name = parser->last_source_name = parse_source_name(parser);
    } else {
        if (!module && peek(parser, 0) == 'S') {
            module = parse_substitution(parser);
            if (kind_of(parser, module) != CXX_MODULE)
                return refuse_production(parser);
        }
        module = parse_module_name(parser, module);
        name = parse_bare_name(parser, scope);
        if (module)
            name = make_node(parser, CXX_IN_MODULE, module, name);
    }
    name = parse_abi_tags(parser, name);
    return scope ? make_node(parser, CXX_NESTED_NAME, scope, name) : name;
}

/* ---- Names ---- */

/* <CV-qualifiers> ::= [r] [V] [K] */
static uint8_t parse_cv_qualifiers(struct cxx_parser *parser)
{
    uint8_t qualifiers = accept_code(parser, "r") ? CXX_RESTRICT : 0;
    qualifiers |= accept_code(parser, "V") ? CXX_VOLATILE : 0;
    return qualifiers | (accept_code(parser, "K") ? CXX_CONST : 0);
}

/* [<ref-qualifier>] */
static uint8_t parse_ref_qualifier(struct cxx_parser *parser)
{
    return accept_code(parser, "R")   ? CXX_LVALUE_THIS
           : accept_code(parser, "O") ? CXX_RVALUE_THIS
                                      : 0;
}

/* <decltype> ::= Dt <expression> E | DT <expression> E */
static cxx_id parse_decltype(struct cxx_parser *parser)
{
    if (!accept_code(parser, "Dt"))
        sci_expect(parser->input, "DT");
    return enclose(parser, CXX_DECLTYPE, followed_by(parser, parse_expression(parser), "E"));
}

/* The first component of a name, and whether it is a substitution already. */
struct cxx_name_start {
    cxx_id name;
    bool is_substitution;
};

/* <unscoped-name> ::= [St] <unqualified-name>, or else a <substitution> */
static struct cxx_name_start parse_unscoped_name(struct cxx_parser *parser)
{
    if (peek(parser, 0) != 'S')
        return (struct cxx_name_start){parse_unqualified_name(parser, 0, 0), false};
    bool is_std = peek(parser, 1) == 't';
    cxx_id known = parse_substitution(parser);
    if (is_std)
        return (struct cxx_name_start){parse_unqualified_name(parser, known, 0), false};
    if (kind_of(parser, known) == CXX_MODULE)
        return (struct cxx_name_start){parse_unqualified_name(parser, 0, known), false};
    cxx_id tagged = parse_abi_tags(parser, known);
    return (struct cxx_name_start){tagged, tagged == known};
}

/* After N: ([<CV-qualifiers>] [<ref-qualifier>] | H) <prefix> <unqualified-name> E
 * <prefix> ::= <prefix> <unqualified-name> [M] | <template-prefix> <template-args> [M]
 *          ::= <template-param> | <decltype> | <substitution>
 * Each prefix is a substitution, but the whole name is not. */
static cxx_id parse_nested_name(struct cxx_parser *parser)
{
    uint8_t qualifiers = CXX_EXPLICIT_THIS;
    if (!accept_code(parser, "H")) {
        qualifiers = parse_cv_qualifiers(parser);
        qualifiers |= parse_ref_qualifier(parser);
    }
    struct cxx_name_start prefix = {0};
    if (peek(parser, 0) == 'T')
        prefix.name = parse_template_param(parser);
    else if (peek(parser, 0) == 'D' && (peek(parser, 1) == 't' || peek(parser, 1) == 'T'))
        prefix.name = parse_decltype(parser);
    else
        prefix = parse_unscoped_name(parser);
    do {
        if (!prefix.is_substitution) {
            if (accept_code(parser, "E"))
                break;
            /* M marks a variable whose initializer holds a lambda. */
            if (peek(parser, 0) == 'M')
                add_disputed_substitution(parser, prefix.name, CXX_SKIPS_VARIABLES);
            else
                add_substitution(parser, prefix.name);
        }
        accept_code(parser, "M");
        prefix.name = peek(parser, 0) == 'I' ? parse_template_args(parser, prefix.name)
                                             : parse_unqualified_name(parser, prefix.name, 0);
        prefix.is_substitution = false;
    } while (!sci_has_failed(parser->input));
    parser->name_qualifiers = qualifiers;
    return prefix.name;
}

/* After Z: <function encoding> E (<entity name> | s | d [<number>] _ <entity name>)
 *          [<discriminator>] */
static cxx_id parse_local_name(struct cxx_parser *parser)
{
    cxx_id function = followed_by(parser, parse_encoding(parser), "E"), entity;
    if (accept_code(parser, "s")) {
        entity = make_leaf(parser, CXX_WORD, CXX_STRING_LITERAL);
    } else if (accept_code(parser, "d")) {
        cxx_id ordinal = parse_ordinal(parser, CXX_NUMBER);
        entity = make_node(parser, CXX_DEFAULT_ARGUMENT, ordinal, parse_name(parser));
    } else {
        entity = parse_name(parser);
    }
    skip_discriminator(parser);
    return make_node(parser, CXX_LOCAL_NAME, function, entity);
}

/* <name> ::= <nested-name> | <local-name> | <unscoped-name>
 *        ::= <unscoped-template-name> <template-args> */
static cxx_id parse_name(struct cxx_parser *parser)
{
    if (accept_code(parser, "N"))
        return parse_nested_name(parser);
    if (accept_code(parser, "Z"))
        return parse_local_name(parser);
    struct cxx_name_start start = parse_unscoped_name(parser);
    if (start.is_substitution)
        start.name = parse_template_args(parser, start.name);
    else if (peek(parser, 0) == 'I')
        start.name = parse_template_args(parser, add_substitution(parser, start.name));
    parser->name_qualifiers = 0;
    return start.name;
}

/* ---- Types ---- */

/* Qualifiers before a function type are part of it: they qualify its `this`. */
static bool is_function_type_next(const struct cxx_parser *parser)
{
    const char *next = parser->input->next;
    next += *next == 'r';
    next += *next == 'V';
    next += *next == 'K';
    if (*next == 'D')
        return next[1] == 'o' || next[1] == 'O' || next[1] == 'w' || next[1] == 'x';
    return *next == 'F';
}

/* [<exception-spec>] ::= Do | DO <expression> E | Dw <type>+ E */
static cxx_id parse_exception_spec(struct cxx_parser *parser)
{
    if (accept_code(parser, "Do"))
        return make_leaf(parser, CXX_WORD, CXX_NOEXCEPT);
    if (accept_code(parser, "DO"))
        return enclose(parser, CXX_NOEXCEPT_IF, followed_by(parser, parse_expression(parser), "E"));
    if (accept_code(parser, "Dw"))
        return enclose(parser, CXX_THROWS, parse_list(parser, parse_type, "E"));
    return 0;
}

/* <function-type> ::= [<CV-qualifiers>] [<exception-spec>] [Dx] F [Y] <bare-function-type>
 *                     [<ref-qualifier>] E */
static cxx_id parse_function_type(struct cxx_parser *parser)
{
    uint8_t qualifiers = parse_cv_qualifiers(parser);
    cxx_id exception_spec = parse_exception_spec(parser);
    qualifiers |= accept_code(parser, "Dx") ? CXX_TRANSACTION_SAFE : 0;
    sci_expect(parser->input, "F");
    accept_code(parser, "Y"); /* extern "C" */
    cxx_id return_type = parse_type(parser);
    cxx_id parameters = parse_parameter_types(parser);
    qualifiers |= parse_ref_qualifier(parser);
    sci_expect(parser->input, "E");
    return make_variant(parser, CXX_FUNCTION_TYPE, qualifiers, return_type, parameters,
                        exception_spec);
}

/* <simple-id> ::= <source-name> [<template-args>], within `scope` if there is one */
static cxx_id parse_simple_id(struct cxx_parser *parser, cxx_id scope)
{
    return parse_any_template_args(parser, parse_unqualified_name(parser, scope, 0));
}

/* <qualified-type> ::= (U <source-name> [<template-args>])* <CV-qualifiers> <type>
 * The whole run of qualifiers makes one substitution. */
static cxx_id parse_qualified_type(struct cxx_parser *parser)
{
    if (!sci_may_recurse(parser->input))
        return 0;
    if (peek(parser, 0) == 'U' && sci_is_digit(peek(parser, 1))) {
        parser->input->next++;
        cxx_id qualifier = parse_simple_id(parser, 0);
        return make_node(parser, CXX_VENDOR_QUALIFIED_TYPE, parse_qualified_type(parser),
                         qualifier);
    }
    uint8_t qualifiers = is_function_type_next(parser) ? 0 : parse_cv_qualifiers(parser);
    if (!qualifiers)
        return parse_type(parser);
    return make_variant(parser, CXX_QUALIFIED_TYPE, qualifiers, parse_qualified_type(parser), 0, 0);
}

/* ([<number>] | <expression>) _ */
static cxx_id parse_dimension(struct cxx_parser *parser)
{
    const char *start = parser->input->next;
    skip_digits(parser);
    bool is_number = parser->input->next > start || *start == '_';
    return followed_by(parser, is_number ? text_since(parser, start) : parse_expression(parser),
                       "_");
}

/* After A or Dv: <dimension> <element type> */
static cxx_id parse_array_type(struct cxx_parser *parser, enum cxx_kind kind)
{
    cxx_id dimension = parse_dimension(parser);
    return make_node(parser, kind, parse_type(parser), dimension);
}

/* After DF: <number> _ | <number> x | 16b */
static cxx_id parse_sized_float(struct cxx_parser *parser)
{
    if (accept_code(parser, "16b"))
        return make_leaf(parser, CXX_WORD, CXX_BFLOAT16);
    const char *start = parser->input->next;
    if (!sci_is_digit(*start))
        return refuse_production(parser);
    skip_digits(parser);
    bool is_extended = accept_code(parser, "x");
    cxx_id type = enclose(parser, CXX_SIZED_FLOAT, text_since(parser, start));
    return is_extended ? type : followed_by(parser, type, "_");
}

/* Reads the last letter of a <builtin-type>. None of them is a substitution. */
static cxx_id parse_builtin_type(struct cxx_parser *parser, size_t first_index)
{
    char letter = sci_take_letter(parser->input);
    size_t index = first_index + (size_t)(letter - 'a');
    if (!sci_is_lower(letter) || sci_cxx_builtin_types[index].name.length == 0)
        return refuse_production(parser);
    return make_leaf(parser, CXX_BUILTIN_TYPE, index);
}

/* The types whose codes start with D. */
static cxx_id parse_d_type(struct cxx_parser *parser)
{
    if (peek(parser, 1) == 't' || peek(parser, 1) == 'T')
        return add_substitution(parser, parse_decltype(parser));
    if (is_function_type_next(parser))
        return add_substitution(parser, parse_function_type(parser));
    if (accept_code(parser, "Dp"))
        return add_substitution(parser,
                                make_node(parser, CXX_PACK_EXPANSION, parse_type(parser), 0));
    if (accept_code(parser, "Dv_") || accept_code(parser, "Dv"))
        return add_substitution(parser, parse_array_type(parser, CXX_VECTOR_TYPE));
    if (accept_code(parser, "DB"))
        return add_substitution(parser, enclose(parser, CXX_BIT_INT, parse_dimension(parser)));
    if (accept_code(parser, "DU"))
        return add_substitution(parser,
                                enclose(parser, CXX_UNSIGNED_BIT_INT, parse_dimension(parser)));
    if (accept_code(parser, "DF"))
        return parse_sized_float(parser);
    if (accept_code(parser, "Dk"))
        return enclose(parser, CXX_CONSTRAINED_AUTO, parse_name(parser));
    if (accept_code(parser, "DK"))
        return enclose(parser, CXX_CONSTRAINED_DECLTYPE_AUTO, parse_name(parser));
    sci_expect(parser->input, "D");
    return parse_builtin_type(parser, CXX_D_BUILTIN('a'));
}

/* After a template parameter or a substitution, either of which may name a template. */
static cxx_id parse_template_template_args(struct cxx_parser *parser, cxx_id type)
{
    if (peek(parser, 0) != 'I')
        return type;
    enum cxx_kind kind = kind_of(parser, type);
    bool may_be_whole =
        kind == CXX_TEMPLATE_PARAM || kind == CXX_TEMPLATE || kind >= CXX_QUALIFIED_TYPE;
    if (parser->is_in_conversion_type && may_be_whole)
        return type;
    return add_substitution(parser, parse_template_args(parser, type));
}

/* The types whose codes start with S. */
static cxx_id parse_substituted_type(struct cxx_parser *parser)
{
    const char *start = parser->input->next;
    if (start[1] != 't') {
        cxx_id known = parse_substitution(parser);
        if (peek(parser, 0) != 'B' && kind_of(parser, known) != CXX_MODULE)
            return parse_template_template_args(parser, known);
        parser->input->next = start; /* It only begins a name. */
    }
    return add_substitution(parser, parse_name(parser));
}

/* The types whose codes start with T: <class-enum-type> with its keyword, and <template-param>. */
static cxx_id parse_t_type(struct cxx_parser *parser)
{
    if (accept_code(parser, "Ts"))
        return add_substitution(parser, enclose(parser, CXX_STRUCT, parse_name(parser)));
    if (accept_code(parser, "Tu"))
        return add_substitution(parser, enclose(parser, CXX_UNION, parse_name(parser)));
    if (accept_code(parser, "Te"))
        return add_substitution(parser, enclose(parser, CXX_ENUM, parse_name(parser)));
    return parse_template_template_args(parser,
                                        add_substitution(parser, parse_template_param(parser)));
}

/* The types that are one letter and then their operands. */
static cxx_id parse_compound_type(struct cxx_parser *parser)
{
    switch (sci_take_letter(parser->input)) {
    case 'P':
        return make_node(parser, CXX_POINTER, parse_type(parser), 0);
    case 'R':
        return make_node(parser, CXX_LVALUE_REFERENCE, parse_type(parser), 0);
    case 'O':
        return make_node(parser, CXX_RVALUE_REFERENCE, parse_type(parser), 0);
    case 'C':
        return enclose(parser, CXX_COMPLEX, parse_type(parser));
    case 'G':
        return enclose(parser, CXX_IMAGINARY, parse_type(parser));
    case 'A':
        return parse_array_type(parser, CXX_ARRAY_TYPE);
    case 'M': {
        cxx_id class_type = parse_type(parser);
        return make_node(parser, CXX_POINTER_TO_MEMBER, parse_type(parser), class_type);
    }
    case 'u': /* A vendor's own. */
        return parse_simple_id(parser, 0);
    default:
        return refuse_production(parser);
    }
}

/* <type>. Each one but a builtin type or a bare substitution becomes a substitution itself. */
static cxx_id parse_type(struct cxx_parser *parser)
{
    if (!sci_may_recurse(parser->input))
        return 0;
    char letter = peek(parser, 0);
    cxx_id type;
    switch (letter) {
    case 'S':
        return parse_substituted_type(parser);
    case 'T':
        return parse_t_type(parser);
    case 'D':
        return parse_d_type(parser);
    case 'r':
    case 'V':
    case 'K':
    case 'F':
        type = is_function_type_next(parser) ? parse_function_type(parser)
                                             : parse_qualified_type(parser);
        break;
    case 'U':
        type = sci_is_digit(peek(parser, 1)) ? parse_qualified_type(parser) : parse_name(parser);
        break;
    case 'N':
    case 'Z':
    case 'W':
    case 'L':
        type = parse_name(parser);
        break;
    default:
        if (sci_is_lower(letter) && letter != 'u')
            return parse_builtin_type(parser, CXX_BUILTIN('a'));
        type = sci_is_digit(letter) ? parse_name(parser) : parse_compound_type(parser);
    }
    return add_substitution(parser, type);
}

/* ---- Expressions ---- */

/* After dn: <destructor-name> ::= <unresolved-type> | <simple-id> */
static cxx_id parse_destructor_name(struct cxx_parser *parser)
{
    return enclose(parser, CXX_DESTRUCTOR_NAME,
                   sci_is_digit(peek(parser, 0)) ? parse_simple_id(parser, 0) : parse_type(parser));
}

/* Whether an <unresolved-type>, which is a template parameter or a decltype, follows the next N. */
static bool is_unresolved_type_nested(struct cxx_parser *parser)
{
    if (peek(parser, 1) != 'S')
        return peek(parser, 1) == 'T' || peek(parser, 1) == 'D';
    const char *start = parser->input->next++;
    cxx_id known = parse_substitution(parser);
    if (!sci_has_failed(parser->input))
        parser->input->next = start;
    const struct cxx_node *type = &parser->nodes[known];
    return type->kind == CXX_TEMPLATE_PARAM ||
           (type->kind == CXX_ENCLOSED && type->variant == CXX_DECLTYPE);
}

/* <unresolved-qualifier-level>* E */
static cxx_id parse_qualifier_levels(struct cxx_parser *parser, cxx_id scope, bool are_dependent)
{
    while (sci_until(parser->input, "E")) {
        scope = peek(parser, 0) == 'I' ? parse_template_args(parser, scope)
                                       : parse_unqualified_name(parser, scope, 0);
        if (are_dependent)
            add_disputed_substitution(parser, scope, CXX_SKIPS_QUALIFIER_LEVELS);
    }
    return scope;
}

/* After sr: <unresolved-qualifier-level>+ E <base-unresolved-name>
 *         | N <unresolved-type> <unresolved-qualifier-level>+ E <base-unresolved-name>
 *         | <unresolved-type> <base-unresolved-name>, where gcc writes any type */
static cxx_id parse_unresolved_name(struct cxx_parser *parser)
{
    cxx_id scope;
    if (sci_is_digit(peek(parser, 0)) && !meet_quirk(parser, CXX_SCOPE_IS_TYPE))
        scope = parse_qualifier_levels(parser, 0, false);
    else if (peek(parser, 0) == 'N' && is_unresolved_type_nested(parser) &&
             accept_code(parser, "N"))
        scope = parse_qualifier_levels(parser, parse_type(parser), true);
    else
        scope = parse_type(parser);
    return parse_simple_id(parser, scope);
}

/* After L: <type> [n] <value> E | <string or nullptr or closure type> E | _Z <encoding> E */
static cxx_id parse_expr_primary(struct cxx_parser *parser)
{
    if (accept_code(parser, "_Z") || accept_code(parser, "Z"))
        return followed_by(parser, parse_encoding(parser), "E");
    cxx_id type = parse_type(parser), value = 0;
    bool is_negative = accept_code(parser, "n");
    const char *start = parser->input->next, *end = start;
    while (sci_is_digit(*end) || (*end >= 'a' && *end <= 'f') || *end == '_')
        end++;
    parser->input->next = end;
    const struct cxx_node *node = &parser->nodes[type];
    if (end > start)
        value = text_since(parser, start);
    else if (is_negative || (node->kind == CXX_BUILTIN_TYPE && node->variant != CXX_D_BUILTIN('n')))
        return refuse_production(parser);
    return followed_by(parser, make_variant(parser, CXX_LITERAL, is_negative, type, value, 0), "E");
}

/* <braced-expression> ::= <expression> | di <field source-name> <braced-expression>
 *                     ::= dx <index> <braced-expression> | dX <first> <last> <braced-expression> */
static cxx_id parse_braced_expression(struct cxx_parser *parser)
{
    bool is_field = accept_code(parser, "di"), is_range = !is_field && accept_code(parser, "dX");
    if (!is_field && !is_range && !accept_code(parser, "dx"))
        return parse_expression(parser);
    if (!sci_may_recurse(parser->input))
        return 0;
    cxx_id first = is_field ? parse_source_name(parser) : parse_expression(parser);
    cxx_id last = is_range ? parse_expression(parser) : 0;
    return make_variant(parser, CXX_DESIGNATOR, is_field, first, last,
                        parse_braced_expression(parser));
}

/* After il, or tl <type>: <braced-expression>* E */
static cxx_id parse_braced_list(struct cxx_parser *parser, cxx_id type)
{
    return make_node(parser, CXX_BRACED_LIST, type,
                     parse_list(parser, parse_braced_expression, "E"));
}

/* What ends a new-expression: E | pi <expression>* E | il <braced-expression>* E */
static cxx_id parse_initializer(struct cxx_parser *parser)
{
    if (accept_code(parser, "pi"))
        return enclose(parser, CXX_PARENTHESES, parse_list(parser, parse_expression, "E"));
    return accept_code(parser, "il") ? parse_braced_list(parser, 0) : followed_by(parser, 0, "E");
}

/* <operator-name> and the operands that its syntax calls for */
static cxx_id parse_operation(struct cxx_parser *parser)
{
    size_t index = parse_operator_code(parser);
    const struct cxx_operator *form = &sci_cxx_operators[index];
    cxx_id a, b = 0, c = 0;
    if (form->syntax == CXX_NEW)
        a = parse_list(parser, parse_expression, "_");
    else
        a = form->starts_with_type ? parse_type(parser) : parse_expression(parser);
    switch (form->syntax) {
    case CXX_BINARY:
    case CXX_MEMBER:
    case CXX_SUBSCRIPT:
    case CXX_NAMED_CAST:
        b = parse_expression(parser);
        break;
    case CXX_CALL:
        b = parse_list(parser, parse_expression, "E");
        break;
    case CXX_CONDITIONAL:
        b = parse_expression(parser);
        c = parse_expression(parser);
        break;
    case CXX_NEW:
        b = parse_type(parser);
        c = parse_initializer(parser);
        break;
    default:
        break;
    }
    return make_variant(parser, CXX_OPERATION, index, a, b, c);
}

/* After f: <function-param> ::= pT | p <CV-qualifiers> [<number>] _ | L <level> p ... _
 * or a fold: (l | r) <operator-name> <expression> | (L | R) <operator-name> <expression>{2} */
static cxx_id parse_function_param_or_fold(struct cxx_parser *parser)
{
    char letter = sci_take_letter(parser->input);
    if (letter == 'L' && sci_is_digit(peek(parser, 0))) {
        skip_digits(parser);
        sci_expect(parser->input, "p");
        letter = 'p';
    }
    if (letter == 'p') {
        if (accept_code(parser, "T"))
            return make_leaf(parser, CXX_WORD, CXX_THIS);
        parse_cv_qualifiers(parser);
        return parse_ordinal(parser, CXX_FUNCTION_PARAM);
    }
    if (letter != 'l' && letter != 'r' && letter != 'L' && letter != 'R')
        return refuse_production(parser);
    size_t index = parse_operator_code(parser);
    cxx_id left = letter == 'l' ? 0 : parse_expression(parser);
    cxx_id right = letter == 'r' ? 0 : parse_expression(parser);
    return make_variant(parser, CXX_FOLD, index, left, right,
                        letter == 'l' || letter == 'L' ? right : left);
}

/* After cv: <type> <expression> | <type> _ <expression>* E */
static cxx_id parse_cast(struct cxx_parser *parser)
{
    cxx_id type = parse_type(parser);
    bool has_list = accept_code(parser, "_");
    cxx_id operand =
        has_list ? parse_list(parser, parse_expression, "E") : parse_expression(parser);
    return make_variant(parser, CXX_CAST, has_list, type, operand, 0);
}

/* <requirement> ::= X <expression> [N] [R <type-constraint>] | T <type> | Q <constraint> */
static cxx_id parse_requirement(struct cxx_parser *parser)
{
    if (accept_code(parser, "T"))
        return enclose(parser, CXX_TYPE_REQUIREMENT, parse_type(parser));
    if (accept_code(parser, "Q"))
        return enclose(parser, CXX_NESTED_REQUIREMENT, parse_expression(parser));
    sci_expect(parser->input, "X");
    cxx_id expression = parse_expression(parser);
    cxx_id is_noexcept = accept_code(parser, "N") ? make_leaf(parser, CXX_WORD, CXX_NOEXCEPT) : 0;
    cxx_id result = accept_code(parser, "R") ? parse_name(parser) : 0;
    return make_variant(parser, CXX_REQUIREMENT, 0, expression, is_noexcept, result);
}

/* After rq, or rQ <bare-function-type> _: <requirement>+ E */
static cxx_id parse_requires_expression(struct cxx_parser *parser, cxx_id parameters)
{
    return make_node(parser, CXX_REQUIRES, parameters, parse_list(parser, parse_requirement, "E"));
}

/* After u: <source-name> <template-arg>* E, which prints as a call */
static cxx_id parse_vendor_expression(struct cxx_parser *parser)
{
    cxx_id name = parse_source_name(parser);
    return make_variant(parser, CXX_OPERATION, CXX_CALL_OPERATOR, name,
                        parse_list(parser, parse_template_arg, "E"), 0);
}

/* <expression> */
static cxx_id parse_expression(struct cxx_parser *parser)
{
    if (!sci_may_recurse(parser->input))
        return 0;
    if (accept_code(parser, "L"))
        return parse_expr_primary(parser);
    if (peek(parser, 0) == 'T')
        return parse_any_template_args(parser, parse_template_param(parser));
    if (accept_code(parser, "sr"))
        return parse_unresolved_name(parser);
    if (sci_is_digit(peek(parser, 0)) || (peek(parser, 0) == 'o' && peek(parser, 1) == 'n'))
        return parse_simple_id(parser, 0);
    if (accept_code(parser, "dn"))
        return parse_destructor_name(parser);
    if (accept_code(parser, "gs"))
        return enclose(parser, CXX_GLOBAL_SCOPE, parse_expression(parser));
    if (accept_code(parser, "f"))
        return parse_function_param_or_fold(parser);
    if (accept_code(parser, "cv"))
        return parse_cast(parser);
    if (accept_code(parser, "il"))
        return parse_braced_list(parser, 0);
    if (accept_code(parser, "tl"))
        return parse_braced_list(parser, parse_type(parser));
    if (accept_code(parser, "sp"))
        return make_node(parser, CXX_PACK_EXPANSION, parse_expression(parser), 0);
    if (accept_code(parser, "sZ"))
        return make_node(parser, CXX_SIZEOF_PACK, parse_expression(parser), 0);
    if (accept_code(parser, "sP"))
        return make_variant(parser, CXX_SIZEOF_PACK, true,
                            parse_list(parser, parse_template_arg, "E"), 0, 0);
    if (accept_code(parser, "tr"))
        return make_leaf(parser, CXX_WORD, CXX_THROW);
    if (accept_code(parser, "rq"))
        return parse_requires_expression(parser, 0);
    if (accept_code(parser, "rQ"))
        return parse_requires_expression(parser, parse_list(parser, parse_type, "_"));
    return accept_code(parser, "u") ? parse_vendor_expression(parser) : parse_operation(parser);
}

/* ---- Whole entities ---- */

/* [n] <number> _ */
static void skip_offset(struct cxx_parser *parser)
{
    accept_code(parser, "n");
    skip_digits(parser);
    sci_expect(parser->input, "_");
}

/* <call-offset> ::= h <offset> | v <offset> <virtual offset> */
static void skip_call_offset(struct cxx_parser *parser)
{
    if (accept_code(parser, "v"))
        skip_offset(parser);
    else
        sci_expect(parser->input, "h");
    skip_offset(parser);
}

/* <special-name> */
static cxx_id parse_special_name(struct cxx_parser *parser)
{
    size_t index = 0;
    while (!accept_code(parser, sci_cxx_special_names[index].code))
        index++;
    if (!sci_cxx_special_names[index].text)
        return refuse_production(parser);
    cxx_id subject = 0, detail = 0;
    switch (sci_cxx_special_names[index].operand) {
    case CXX_OF_TYPE:
        subject = parse_type(parser);
        break;
    case CXX_OF_NAME:
        subject = parse_name(parser);
        break;
    case CXX_OF_ENCODING:
        subject = parse_encoding(parser);
        break;
    case CXX_OF_TEMPLATE_ARG:
        subject = parse_template_arg(parser);
        break;
    case CXX_OF_MODULE:
        subject = peek(parser, 0) == 'W' ? parse_module_name(parser, 0) : refuse_production(parser);
        break;
    case CXX_OF_THUNK:
        parser->input->next--; /* The code's last letter starts the <call-offset>. */
        skip_call_offset(parser);
        subject = parse_encoding(parser);
        break;
    case CXX_OF_COVARIANT_THUNK:
        skip_call_offset(parser);
        skip_call_offset(parser);
        subject = parse_encoding(parser);
        break;
    case CXX_OF_BASE_IN_TYPE:
        subject = parse_type(parser);
        skip_offset(parser);
        detail = parse_type(parser);
        break;
    case CXX_OF_NUMBERED_NAME:
        subject = parse_name(parser);
        detail = make_number(parser, CXX_NUMBER, parse_index(parser, 36));
        break;
    }
    return make_variant(parser, CXX_SPECIAL_NAME, index, subject, detail, 0);
}

/* <encoding> ::= <function name> <bare-function-type> [Q <constraint-expression>]
 *            ::= <data name> | <special-name>
 * Only templates have a return type, and not their constructors, destructors or conversions. */
static cxx_id parse_encoding(struct cxx_parser *parser)
{
    if (!sci_may_recurse(parser->input))
        return 0;
    if (peek(parser, 0) == 'T' || peek(parser, 0) == 'G')
        return parse_special_name(parser);
    cxx_id name = parse_name(parser), return_type = 0;
    if (peek(parser, 0) == '\0' || peek(parser, 0) == 'E' || peek(parser, 0) == '.')
        return name;
    uint8_t qualifiers = parser->name_qualifiers;
    struct cxx_param_binding outer = parser->binding;
    const struct cxx_node *entity = &parser->nodes[cxx_local_entity(parser->nodes, name)];
    if (entity->kind == CXX_TEMPLATE) {
        parser->binding = (struct cxx_param_binding){CXX_BOUND_TO_ARGUMENTS, entity->b};
        struct cxx_node *last = &parser->nodes[last_component(parser, entity->a)];
        if (last->kind == CXX_CONVERSION_OPERATOR)
            last->b = entity->b;
        else if (last->kind != CXX_CONSTRUCTOR)
            return_type = parse_type(parser);
    }
    cxx_id parameters = parse_parameter_types(parser);
    cxx_id type = make_variant(parser, CXX_FUNCTION_TYPE, qualifiers, return_type, parameters, 0);
    cxx_id constraint = parse_requires_clause(parser);
    parser->binding = outer;
    return make_variant(parser, CXX_ENCODING, 0, name, type, constraint);
}

static bool is_clone_letter(char letter)
{
    return sci_is_lower(letter) || sci_is_digit(letter) || letter == '_';
}

/* <mangled-name> ::= _Z <encoding> [. <vendor-specific suffix>]
 * Optimizers add suffixes such as `.isra.0.cold`. Each is a word and any numbers after it. */
static cxx_id parse_mangled_name(struct cxx_parser *parser)
{
    sci_expect(parser->input, "_Z");
    cxx_id name = parse_encoding(parser);
    while (peek(parser, 0) == '.' && is_clone_letter(peek(parser, 1))) {
        const char *start = parser->input->next++;
        while (is_clone_letter(peek(parser, 0)))
            parser->input->next++;
        while (peek(parser, 0) == '.' && sci_is_digit(peek(parser, 1))) {
            parser->input->next++;
            skip_digits(parser);
        }
        name = make_node(parser, CXX_CLONE, name, text_since(parser, start));
    }
    return peek(parser, 0) == '\0' ? name : refuse_production(parser);
}

cxx_id sci_cxx_parse(struct cxx_parser *parser, struct sci_attempt *attempt, unsigned dialect)
{
    /* Real names have about one substitution to three nodes. */
    const size_t group_bytes = sizeof(struct cxx_substitution) + 3 * sizeof(struct cxx_node);
    uint32_t groups = (uint32_t)SCI_MIN(attempt->workspace_bytes / group_bytes, UINT16_MAX / 3u);
    struct cxx_substitution *substitutions = attempt->workspace;
    *parser = (struct cxx_parser){
        .input = attempt,
        .substitutions = substitutions,
        .substitution_capacity = groups,
        .nodes = (struct cxx_node *)(substitutions + groups),
        .node_capacity = 3 * groups,
        .dialect = dialect,
        .first_disputed = UINT32_MAX,
    };
    make_leaf(parser, CXX_NOTHING, 0);
    return parse_mangled_name(parser);
}
