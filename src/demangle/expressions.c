/* Reads expressions and literals, which occur in template arguments, array bounds and decltype. */
#include "demangle/parser.h"

/* Whether a template parameter or a decltype follows the `N` that is next. */
static bool is_dependent_scope_next(struct cxx_parser *parser)
{
    const char *start = parser->next++;
    bool is_dependent = start[1] == 'T' || start[1] == 'D';
    if (start[1] == 'S') {
        cxx_form form = cxx_form_of(parser, sci_cxx_read_substitution(parser));
        is_dependent =
            form == CXX_PARAMETER || form == CXX_DECLTYPE || form == CXX_DECLTYPE_OF_NAME;
    }
    parser->next = start;
    return is_dependent;
}

/* After `sr`. */
static void read_unresolved_name(struct cxx_parser *parser)
{
    cxx_form form = CXX_SCOPED_ID;
    if (cxx_is_digit(*parser->next) && !sci_cxx_assumes(parser, CXX_SCOPE_IS_TYPE)) {
        form = CXX_LEVELED_ID;
    } else if (*parser->next == 'N' && is_dependent_scope_next(parser)) {
        form = CXX_DEPENDENT_ID;
        parser->next++;
    }
    sci_cxx_start(parser, form, 0);
}

static void read_qualifier_level(struct cxx_parser *parser)
{
    struct cxx_task *task = parser->task;
    if (task->form == CXX_DEPENDENT_ID && task->has_level)
        sci_cxx_remember_unless(parser, CXX_FORGETS_LEVELS);
    task->has_level = true;
    if (cxx_accept(parser, 'E'))
        return;
    cxx_come_back(parser);
    if (cxx_accept(parser, 'I'))
        sci_cxx_start(parser, CXX_TEMPLATE, 1);
    else
        sci_cxx_read_name_part(parser, GOAL_MEMBER);
}

static void read_operation(struct cxx_parser *parser)
{
    cxx_id symbol = sci_cxx_read_operator(parser);
    unsigned count = sci_cxx_operators[parser->nodes[symbol].leaf.number].operand_count;
    sci_cxx_start(parser, count == 1 ? CXX_UNARY : CXX_BINARY, 0);
    sci_cxx_push(parser, symbol);
}

static void read_cxx_expression(struct cxx_parser *parser)
{
    const char *next = parser->next;
    if (cxx_accept(parser, 'L')) {
        bool is_name = sci_cxx_accept_pair(parser, "_Z") || cxx_accept(parser, 'Z');
        sci_cxx_start(parser, is_name ? CXX_EXTERNAL_NAME : CXX_LITERAL, 0);
    } else if (next[0] == 'T') {
        sci_cxx_push(parser, sci_cxx_read_parameter(parser));
        sci_cxx_read_template_part(parser, GOAL_ARGUMENTS);
    } else if (sci_cxx_accept_pair(parser, "sr")) {
        read_unresolved_name(parser);
    } else if (cxx_is_digit(next[0]) || (next[0] == 'o' && next[1] == 'n')) {
        sci_cxx_start(parser, CXX_SIMPLE_ID, 0);
    } else if (next[0] == 'f' && next[1] == 'L' && cxx_is_digit(next[2])) {
        /* A parameter of an enclosing declarator. With a letter, `fL` is a fold. */
        parser->next += 2;
        sci_cxx_skip_digits(parser);
        sci_cxx_expect(parser, 'p');
        sci_cxx_start(parser, CXX_FUNCTION_PARAMETER, 0);
    } else if (!sci_cxx_start_among(parser, CXX_CALL, CXX_VENDOR_EXPRESSION)) {
        read_operation(parser);
    }
}

static cxx_form form_of_literal(cxx_form type, const char *value, size_t length)
{
    if (length == 0)
        return type == CXX_NULLPTR || type == CXX_ARRAY ? CXX_EMPTY_LITERAL : CXX_NONE;
    if (cxx_is_among(type, CXX_INT, CXX_UNSIGNED_LONG_LONG))
        return (cxx_form)(type - CXX_INT + CXX_INT_LITERAL);
    if (cxx_is_among(type, CXX_FLOAT, CXX_HALF) || type == CXX_SIZED_FLOAT || type == CXX_BFLOAT16)
        return CXX_FLOAT_LITERAL;
    if (type == CXX_BOOL && length == 1 && (*value == '0' || *value == '1'))
        return *value == '1' ? CXX_TRUE : CXX_FALSE;
    return CXX_LITERAL;
}

/* After a literal's type, which decides the form that the literal takes. */
static void read_literal_value(struct cxx_parser *parser)
{
    const char *start = parser->next;
    bool is_negative = cxx_accept(parser, 'n');
    const char *digits = parser->next;
    while (cxx_is_digit(*parser->next) || (*parser->next >= 'a' && *parser->next <= 'f') ||
           *parser->next == '_')
        parser->next++;
    cxx_form type = cxx_form_of(parser, *cxx_newest(parser));
    cxx_form form = form_of_literal(type, start, (size_t)(parser->next - start));
    if (form == CXX_NONE || (is_negative && parser->next == digits))
        sci_cxx_refuse(parser);
    parser->task->form = form;
    sci_cxx_push(parser, sci_cxx_text_since(parser, digits));
    if (is_negative)
        cxx_wrap(parser, CXX_NEGATIVE, 0);
}

/* What ends a new-expression: nothing, or arguments in parentheses or in braces. */
static void read_new_initializer(struct cxx_parser *parser)
{
    if (sci_cxx_accept_pair(parser, "pi"))
        sci_cxx_start(parser, CXX_PARENTHESIZED, 0);
    else if (!sci_cxx_start_among(parser, CXX_BRACES, CXX_BRACES))
        sci_cxx_expect(parser, 'E');
}

void sci_cxx_read_expression_part(struct cxx_parser *parser, enum cxx_goal goal)
{
    switch (goal) {
    case GOAL_EXPRESSION:
        read_cxx_expression(parser);
        break;
    case GOAL_OPERATOR:
        sci_cxx_push(parser, sci_cxx_read_operator(parser));
        break;
    case GOAL_VALUE:
        read_literal_value(parser);
        break;
    case GOAL_LEVELS:
        read_qualifier_level(parser);
        break;
    case GOAL_FUNCTION_PARAMETER:
        cxx_accept(parser, 'r');
        cxx_accept(parser, 'V');
        cxx_accept(parser, 'K');
        sci_cxx_read_name_part(parser, GOAL_ORDINAL);
        break;
    case GOAL_CAST_OPERAND:
        if (cxx_accept(parser, '_'))
            sci_cxx_start(parser, CXX_PARENTHESIZED, 0);
        else
            read_cxx_expression(parser);
        break;
    case GOAL_PLACEMENT:
        if (cxx_accept(parser, '_'))
            sci_cxx_push(parser, 0);
        else
            sci_cxx_start(parser, CXX_PLACEMENT, 0);
        break;
    case GOAL_INITIALIZER:
        read_new_initializer(parser);
        break;
    case GOAL_DESIGNATED:
        if (!sci_cxx_start_among(parser, CXX_FIELD_DESIGNATOR, CXX_RANGE_DESIGNATOR))
            sci_cxx_start(parser, CXX_ASSIGNED, 0);
        break;
    default: /* GOAL_DESTROYED */
        if (cxx_is_digit(*parser->next))
            sci_cxx_start(parser, CXX_SIMPLE_ID, 0);
        else
            sci_cxx_read_type_part(parser, GOAL_TYPE);
    }
}
