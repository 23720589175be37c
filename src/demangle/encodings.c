/* Reads whole entities: functions, data, special names, and what is local to a function. */
#include "demangle/parser.h"

/* Returns the place that holds the entity's own name, inside any enclosing functions. */
static cxx_id *innermost_entity(const struct cxx_parser *parser, cxx_id *name)
{
    while (cxx_form_of(parser, *name) == CXX_LOCAL ||
           cxx_form_of(parser, *name) == CXX_DEFAULT_ARGUMENT)
        name = &parser->nodes[*name].operands[1];
    return name;
}

/* Only templates have one, and not their constructors, destructors or conversions. */
static bool has_return_type(struct cxx_parser *parser, cxx_id name)
{
    const struct cxx_node *node = &parser->nodes[*innermost_entity(parser, &name)];
    if (node->form != CXX_TEMPLATE)
        return false;
    node = &parser->nodes[node->operands[0]];
    for (unsigned passed = 0;
         node->form == CXX_MEMBER || node->form == CXX_IN_MODULE || node->form == CXX_ABI_TAG;
         passed++) {
        if (passed == CXX_MAX_WRAPPERS)
            sci_cxx_refuse(parser);
        node = &parser->nodes[node->operands[node->form != CXX_ABI_TAG]];
    }
    return node->form != CXX_CONVERSION &&
           !cxx_is_among(node->form, CXX_CONSTRUCTOR, CXX_DESTRUCTOR);
}

/* After a name. An ENCODING has the name, its template arguments and a SIGNATURE, which takes over
 * the qualifiers that were mangled into the name. */
static void read_signature(struct cxx_parser *parser)
{
    char letter = *parser->next;
    if (letter == '\0' || letter == 'E' || letter == '.')
        return;
    cxx_id *name = innermost_entity(parser, cxx_newest(parser));
    cxx_id qualifiers = 0;
    if (cxx_form_of(parser, *name) == CXX_QUALIFIED_METHOD) {
        qualifiers = parser->nodes[*name].operands[1];
        *name = parser->nodes[*name].operands[0];
    }
    const struct cxx_node *node = &parser->nodes[*name];
    sci_cxx_start(parser, CXX_ENCODING, 1);
    sci_cxx_push(parser, node->form == CXX_TEMPLATE ? node->operands[1] : 0);
    sci_cxx_start(parser, CXX_SIGNATURE, 0);
    sci_cxx_push(parser, qualifiers);
}

static void read_return_type(struct cxx_parser *parser)
{
    const struct cxx_task *encoding = parser->task - 1;
    if (has_return_type(parser, parser->values[encoding->first_value]))
        sci_cxx_read_type_part(parser, GOAL_TYPE);
    else
        sci_cxx_push(parser, 0);
}

/* c++filt leaves out a return type that could be taken for that of something else: in a function
 * that encloses a local name, and in a local function that is only part of the whole name. */
static void end_encoding(struct cxx_parser *parser)
{
    const struct cxx_task *user = parser->task - 2; /* Beyond the NAMED_ENTITY. */
    bool is_local = cxx_form_of(parser, parser->values[parser->task->first_value]) == CXX_LOCAL;
    if (user->form == CXX_LOCAL || (is_local && user->form != CXX_MANGLED_NAME))
        parser->nodes[*cxx_newest(parser)].operands[1] = 0;
    if (parser->habits_that_apply & CXX_FORGETS_VARIABLES)
        sci_cxx_check_lambda_call(parser);
}

static void read_local_entity(struct cxx_parser *parser)
{
    if (cxx_accept(parser, 's'))
        sci_cxx_push_new(parser, CXX_STRING_LITERAL, 0, 0);
    else if (cxx_accept(parser, 'd'))
        sci_cxx_start(parser, CXX_DEFAULT_ARGUMENT, 0);
    else
        sci_cxx_read_name_part(parser, GOAL_NAME);
}

/* `_1` or `__12_` tells apart locals of one name. It is not printed. */
static void skip_discriminator(struct cxx_parser *parser)
{
    const char *next = parser->next;
    if (next[0] == '_' && cxx_is_digit(next[1])) {
        parser->next += 2;
    } else if (next[0] == '_' && next[1] == '_' && cxx_is_digit(next[2])) {
        parser->next += 2;
        sci_cxx_read_index(parser, 10);
    }
}

static bool is_clone_letter(char letter)
{
    return cxx_is_lower(letter) || cxx_is_digit(letter) || letter == '_';
}

/* An optimizer's suffixes, such as `.isra.0.cold`: each is a word and any numbers after it. */
static void read_clones(struct cxx_parser *parser)
{
    while (parser->next[0] == '.' && is_clone_letter(parser->next[1])) {
        const char *start = parser->next++;
        while (is_clone_letter(*parser->next))
            parser->next++;
        while (parser->next[0] == '.' && cxx_is_digit(parser->next[1])) {
            parser->next++;
            sci_cxx_skip_digits(parser);
        }
        cxx_wrap(parser, CXX_CLONE, sci_cxx_text_since(parser, start));
    }
}

static void skip_thunk_offset(struct cxx_parser *parser)
{
    cxx_accept(parser, 'n');
    sci_cxx_skip_digits(parser);
    sci_cxx_expect(parser, '_');
}

void sci_cxx_read_encoding_part(struct cxx_parser *parser, enum cxx_goal goal)
{
    switch (goal) {
    case GOAL_ENCODING:
        if ((*parser->next != 'T' && *parser->next != 'G') ||
            !sci_cxx_start_among(parser, CXX_VTABLE, CXX_NON_TRANSACTION))
            sci_cxx_start(parser, CXX_NAMED_ENTITY, 0);
        break;
    case GOAL_SIGNATURE:
        read_signature(parser);
        break;
    case GOAL_RETURN_TYPE:
        read_return_type(parser);
        break;
    case GOAL_CLONES:
        read_clones(parser);
        break;
    case GOAL_CALL_OFFSET:
        if (cxx_accept(parser, 'v'))
            skip_thunk_offset(parser);
        else
            sci_cxx_expect(parser, 'h');
        skip_thunk_offset(parser);
        break;
    case GOAL_OFFSET:
        skip_thunk_offset(parser);
        break;
    case GOAL_SEQUENCE_NUMBER:
        sci_cxx_push_new(parser, CXX_NUMBER, sci_cxx_read_index(parser, 36), 0);
        break;
    case GOAL_LOCAL_ENTITY:
        read_local_entity(parser);
        break;
    case GOAL_END_ENCODING:
        end_encoding(parser);
        break;
    default: /* GOAL_DISCRIMINATOR */
        skip_discriminator(parser);
    }
}
