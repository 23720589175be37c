/* Reads types. Each one but a builtin or a bare substitution becomes a substitution itself. */
#include "demangle/parser.h"

/* Qualifiers before a function type are part of it: they qualify its `this`. */
static bool is_function_type_next(const struct cxx_parser *parser)
{
    const char *next = parser->next;
    next += *next == 'r';
    next += *next == 'V';
    next += *next == 'K';
    if (*next == 'D')
        return next[1] == 'o' || next[1] == 'O' || next[1] == 'w' || next[1] == 'x';
    return *next == 'F';
}

/* In `operator T<int>`, arguments that follow the type belong to the operator. */
static bool ends_conversion_type(const struct cxx_parser *parser)
{
    const struct cxx_task *task = parser->task;
    while (task->form == CXX_QUALIFIED_TYPE ||
           (cxx_is_among(task->form, CXX_CONST, CXX_MEMBER_POINTER) &&
            cxx_step_at(task->next_step) == 0))
        task--;
    return task->form == CXX_CONVERSION;
}

/* After a template parameter or a substitution, either of which may name a template. */
static void read_type_arguments(struct cxx_parser *parser)
{
    if (*parser->next != 'I')
        return;
    cxx_form form = cxx_form_of(parser, *cxx_newest(parser));
    bool is_template = form != CXX_PARAMETER && !cxx_is_among(form, CXX_CONST, CXX_VENDOR_TYPE) &&
                       form != CXX_TEMPLATE;
    if (is_template || !ends_conversion_type(parser))
        sci_cxx_start(parser, CXX_TEMPLATE_TYPE, 1);
}

static void read_substituted_type(struct cxx_parser *parser)
{
    const char *start = parser->next;
    cxx_id known = start[1] == 't' ? 0 : sci_cxx_read_substitution(parser);
    if (!known || *parser->next == 'B' ||
        cxx_is_among(cxx_form_of(parser, known), CXX_MODULE, CXX_TOP_MODULE)) {
        parser->next = start; /* It only begins a name. */
        sci_cxx_start(parser, CXX_CLASS, 0);
        return;
    }
    sci_cxx_push(parser, known);
    read_type_arguments(parser);
}

/* After `DF`: `32_`, `32x` or `16b`. */
static void read_sized_float(struct cxx_parser *parser)
{
    const char *start = parser->next;
    sci_cxx_skip_digits(parser);
    if (parser->next == start)
        sci_cxx_refuse(parser);
    if (parser->next == start + 2 && start[0] == '1' && start[1] == '6' &&
        cxx_accept(parser, 'b')) {
        sci_cxx_push_new(parser, CXX_BFLOAT16, 0, 0);
        return;
    }
    bool extended = cxx_accept(parser, 'x');
    sci_cxx_push_new(parser, CXX_SIZED_FLOAT, sci_cxx_text_since(parser, start), 0);
    if (!extended)
        sci_cxx_expect(parser, '_');
}

static bool is_type_qualifier_next(const struct cxx_parser *parser)
{
    const char *next = parser->next;
    return *next == 'K' || *next == 'V' || *next == 'r' || (*next == 'U' && cxx_is_digit(next[1]));
}

static bool is_class_name_next(const struct cxx_parser *parser)
{
    const char *next = parser->next;
    return *next == 'N' || cxx_is_digit(*next) || *next == 'Z' || *next == 'W' || *next == 'L' ||
           (*next == 'U' && cxx_is_lower(next[1]));
}

static void read_cxx_type(struct cxx_parser *parser)
{
    char letter = *parser->next;
    if (letter == 'S') {
        read_substituted_type(parser);
    } else if (is_class_name_next(parser)) {
        sci_cxx_start(parser, CXX_CLASS, 0);
    } else if (letter == 'T' && !cxx_is_lower(parser->next[1])) {
        sci_cxx_push(parser, sci_cxx_read_parameter(parser));
        sci_cxx_remember(parser);
        read_type_arguments(parser);
    } else if (is_function_type_next(parser)) {
        sci_cxx_start(parser, CXX_FUNCTION, 0);
    } else if (is_type_qualifier_next(parser)) {
        sci_cxx_start(parser, CXX_QUALIFIED_TYPE, 0);
    } else if (sci_cxx_accept_pair(parser, "DF")) {
        read_sized_float(parser);
    } else if (!sci_cxx_start_among(parser, cxx_is_lower(letter) ? CXX_VENDOR_TYPE : CXX_POINTER,
                                    CXX_DECIMAL128)) {
        sci_cxx_refuse(parser);
    }
}

/* The innermost task's first value holds its other qualifiers. */
static void read_ref_qualifier(struct cxx_parser *parser)
{
    char letter = *parser->next;
    if (letter != 'R' && letter != 'O')
        return;
    parser->next++;
    cxx_id *qualifiers = &parser->values[parser->task->first_value];
    *qualifiers =
        sci_cxx_make(parser, letter == 'R' ? CXX_LVALUE_THIS : CXX_RVALUE_THIS, *qualifiers, 0);
}

static void read_array_bound(struct cxx_parser *parser)
{
    const char *start = parser->next;
    sci_cxx_skip_digits(parser);
    if (parser->next > start || *start == '_')
        sci_cxx_push(parser, sci_cxx_text_since(parser, start));
    else
        sci_cxx_read_expression_part(parser, GOAL_EXPRESSION);
}

/* A lone `void` means that there are no parameters. */
static void finish_after_last_parameter(struct cxx_parser *parser)
{
    const char *next = parser->next;
    bool is_ref_qualifier = (*next == 'R' || *next == 'O') && next[1] == 'E';
    if (*next != '\0' && *next != 'E' && *next != '.' && *next != 'Q' && !is_ref_qualifier)
        return;
    if (parser->value_count == parser->task->first_value + 1U &&
        cxx_form_of(parser, *cxx_newest(parser)) == CXX_VOID)
        parser->value_count--;
    sci_cxx_finish(parser);
}

void sci_cxx_read_type_part(struct cxx_parser *parser, enum cxx_goal goal)
{
    switch (goal) {
    case GOAL_QUALIFIED_TYPE:
        /* A run of qualifiers makes one substitution. */
        if (is_type_qualifier_next(parser) && !is_function_type_next(parser))
            sci_cxx_start_among(parser, CXX_CONST, CXX_VENDOR_QUALIFIED);
        else
            read_cxx_type(parser);
        break;
    case GOAL_TYPE:
        read_cxx_type(parser);
        break;
    case GOAL_QUALIFIERS:
        if (!sci_cxx_start_among(parser, CXX_CONST_THIS, CXX_TRANSACTION_SAFE))
            sci_cxx_push(parser, 0);
        break;
    case GOAL_REF_QUALIFIER:
        read_ref_qualifier(parser);
        break;
    case GOAL_F:
        sci_cxx_expect(parser, 'F');
        cxx_accept(parser, 'Y'); /* extern "C" */
        break;
    case GOAL_BOUND:
        read_array_bound(parser);
        break;
    default: /* GOAL_UNTIL_LAST_PARAMETER */
        finish_after_last_parameter(parser);
    }
}
