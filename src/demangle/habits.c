/* Decides between the ways in which compilers mangle the same thing.
 *
 * One substitution more or fewer shifts the number of every later one, and the name may still
 * parse, with wrong types in it. So a name that uses a disputed number is read in each way, and is
 * understood only if exactly one of them makes sense. */
#include "demangle/parser.h"

bool sci_cxx_assumes(struct cxx_parser *parser, enum cxx_habit habit)
{
    parser->habits_that_apply |= habit;
    return parser->habits & habit;
}

void sci_cxx_remember_unless(struct cxx_parser *parser, enum cxx_habit habit)
{
    parser->first_disputed = SCI_MIN(parser->first_disputed, parser->substitution_count);
    if (!sci_cxx_assumes(parser, habit))
        sci_cxx_remember(parser);
}

/* Returns the lambda whose operator() has this name, or 0. */
static cxx_id lambda_of_call(const struct cxx_node *nodes, cxx_id name)
{
    if (nodes[name].form == CXX_TEMPLATE)
        name = nodes[name].operands[0];
    if (nodes[name].form != CXX_MEMBER)
        return 0;
    const struct cxx_node *closure = &nodes[nodes[name].operands[0]];
    bool is_call = nodes[nodes[name].operands[1]].form == CXX_OPERATOR_NAME;
    return is_call && closure->form == CXX_MEMBER && nodes[closure->operands[1]].form == CXX_LAMBDA
               ? closure->operands[1]
               : 0;
}

void sci_cxx_check_lambda_call(struct cxx_parser *parser)
{
    const struct cxx_node *nodes = parser->nodes;
    cxx_id name = parser->values[parser->task->first_value], lambda = lambda_of_call(nodes, name);
    cxx_id declared = nodes[lambda].operands[1], taken = nodes[*cxx_newest(parser)].operands[2];
    for (; declared; declared = nodes[declared].list.rest, taken = nodes[taken].list.rest) {
        /* A type that is older than the name came from a substitution. */
        cxx_id type = nodes[taken].list.item;
        if (type <= name && type != nodes[declared].list.item)
            sci_cxx_refuse(parser);
    }
}

enum cxx_outcome sci_cxx_parse(struct cxx_tree *tree)
{
    /* Each is the set of habits of some compiler. The first is how c++filt reads a name. */
    static const uint8_t readings[] = {0, CXX_SCOPE_IS_TYPE, CXX_FORGETS_VARIABLES,
                                       CXX_SCOPE_IS_TYPE | CXX_FORGETS_VARIABLES,
                                       CXX_FORGETS_LEVELS};
    struct cxx_parser parser;
    unsigned sound_count = 0, sound_habits = 0;
    for (size_t index = 0; index < SCI_COUNT(readings); index++) {
        sci_cxx_parse_with(&parser, tree, readings[index]);
        bool is_sound = parser.outcome == CXX_UNDERSTOOD;
        if (parser.outcome == CXX_OUT_OF_ROOM || !parser.habits_that_apply ||
            (is_sound && !parser.used_disputed))
            return parser.outcome;
        if (is_sound && (parser.habits & ~parser.habits_that_apply) == 0) {
            sound_count++;
            sound_habits = parser.habits;
        }
    }
    if (sound_count != 1)
        return CXX_REFUSED;
    sci_cxx_parse_with(&parser, tree, sound_habits);
    return parser.outcome;
}
