/* Reads template arguments, declarations of template parameters, and constraints. Constraints, and
 * the declarations that may precede arguments, are read for their substitutions and then dropped.
 */
#include "demangle/parser.h"

static bool is_declaration_next(const struct cxx_parser *parser)
{
    return *parser->next == 'T' &&
           sci_cxx_find_form(parser, CXX_TYPE_DECLARATION, CXX_PACK_DECLARATION) != CXX_NONE;
}

static void read_template_argument(struct cxx_parser *parser)
{
    if (*parser->next == 'L')
        sci_cxx_read_expression_part(parser, GOAL_EXPRESSION);
    else if (cxx_accept(parser, 'X'))
        sci_cxx_start(parser, CXX_ENCLOSED_EXPRESSION, 0);
    else if (cxx_accept(parser, 'J') || cxx_accept(parser, 'I')) /* `I` is gcc's older spelling. */
        sci_cxx_start(parser, CXX_PACK, 0);
    else if (is_declaration_next(parser))
        sci_cxx_start(parser, CXX_DECLARED_ARGUMENT, 0);
    else
        sci_cxx_read_type_part(parser, GOAL_TYPE);
}

static void read_requirement(struct cxx_parser *parser)
{
    if (cxx_accept(parser, 'X')) {
        sci_cxx_start(parser, CXX_COMPOUND_REQUIREMENT, 0);
    } else if (cxx_accept(parser, 'T')) {
        sci_cxx_read_type_part(parser, GOAL_TYPE);
    } else {
        sci_cxx_expect(parser, 'Q');
        sci_cxx_read_expression_part(parser, GOAL_EXPRESSION);
    }
}

/* A declaration in a lambda's head declares the parameter with its own place in the list. */
static void push_declared_parameter(struct cxx_parser *parser)
{
    const struct cxx_task *declaration = parser->task, *head = declaration - 1;
    uint16_t index = (uint16_t)(declaration->first_value - head->first_value);
    sci_cxx_push_new(parser, CXX_PARAMETER, index, 0);
}

void sci_cxx_read_template_part(struct cxx_parser *parser, enum cxx_goal goal)
{
    switch (goal) {
    case GOAL_ARGUMENTS:
    case GOAL_REMEMBERED_ARGUMENTS:
        if (!cxx_accept(parser, 'I'))
            break;
        if (goal == GOAL_REMEMBERED_ARGUMENTS)
            sci_cxx_remember(parser);
        sci_cxx_start(parser, CXX_TEMPLATE, 1);
        break;
    case GOAL_ARGUMENT:
        read_template_argument(parser);
        break;
    case GOAL_LAMBDA_HEAD:
        if (is_declaration_next(parser))
            sci_cxx_start(parser, CXX_TEMPLATE_HEAD, 0);
        else
            sci_cxx_push(parser, 0);
        break;
    case GOAL_DECLARATION:
        if (!sci_cxx_start_among(parser, CXX_TYPE_DECLARATION, CXX_PACK_DECLARATION))
            sci_cxx_refuse(parser);
        break;
    case GOAL_UNTIL_NO_DECLARATION:
        if (!is_declaration_next(parser))
            sci_cxx_finish(parser);
        break;
    case GOAL_DECLARED_PARAMETER:
        push_declared_parameter(parser);
        break;
    case GOAL_CONSTRAINT:
        if (cxx_accept(parser, 'Q'))
            sci_cxx_start(parser, CXX_CONSTRAINT, 0);
        break;
    case GOAL_REQUIREMENT:
        read_requirement(parser);
        break;
    default:                     /* GOAL_RESULT_CONSTRAINT */
        cxx_accept(parser, 'N'); /* noexcept */
        if (cxx_accept(parser, 'R'))
            sci_cxx_read_name_part(parser, GOAL_NAME);
    }
}
