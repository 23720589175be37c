/* Reads names: nested and unscoped ones, and the unqualified names that they are made of. */
#include "demangle/parser.h"

static bool is_cxx_module(const struct cxx_parser *parser, cxx_id id)
{
    return cxx_is_among(cxx_form_of(parser, id), CXX_MODULE, CXX_TOP_MODULE);
}

/* Extends the newest value, a module or NONE, with each `W` part. */
static void read_module_parts(struct cxx_parser *parser)
{
    while (cxx_accept(parser, 'W')) {
        cxx_form form = cxx_accept(parser, 'P') ? CXX_PARTITION : CXX_MODULE;
        cxx_id part = sci_cxx_read_identifier(parser);
        if (*cxx_newest(parser))
            cxx_wrap(parser, form, part);
        else
            *cxx_newest(parser) = sci_cxx_make(parser, CXX_TOP_MODULE, part, 0);
        sci_cxx_remember(parser);
    }
}

static void read_name_in_module(struct cxx_parser *parser, cxx_id module)
{
    sci_cxx_start(parser, CXX_TAGS_AFTER, 0);
    sci_cxx_start(parser, CXX_IN_MODULE, 0);
    sci_cxx_push(parser, module);
    read_module_parts(parser);
}

static void read_abi_tags(struct cxx_parser *parser)
{
    while (cxx_accept(parser, 'B'))
        cxx_wrap(parser, CXX_ABI_TAG, sci_cxx_read_identifier(parser));
}

static void read_source_name(struct cxx_parser *parser)
{
    parser->class_name = sci_cxx_read_identifier(parser);
    sci_cxx_push(parser, parser->class_name);
}

static void read_operator_name(struct cxx_parser *parser)
{
    if (parser->next[0] == 'v' && cxx_is_digit(parser->next[1])) { /* A vendor's own. */
        parser->next += 2;
        sci_cxx_push_new(parser, CXX_OPERATOR_WORD, sci_cxx_read_identifier(parser), 0);
        return;
    }
    cxx_id symbol = sci_cxx_read_operator(parser);
    bool is_word = cxx_is_lower(sci_cxx_operators[parser->nodes[symbol].leaf.number].symbol[0]);
    sci_cxx_push_new(parser, is_word ? CXX_OPERATOR_WORD : CXX_OPERATOR_NAME, symbol, 0);
}

/* The prefix may be a substitution, so the last identifier that was read need not be its name. A
 * class with no name keeps that identifier, as it does in c++filt. */
static void find_class_name(struct cxx_parser *parser, cxx_id prefix)
{
    for (unsigned passed = 0; passed < CXX_MAX_WRAPPERS; passed++) {
        const struct cxx_node *node = &parser->nodes[prefix];
        if (node->form == CXX_MEMBER || node->form == CXX_LOCAL || node->form == CXX_IN_MODULE)
            prefix = node->operands[1];
        else if (node->form == CXX_TEMPLATE || node->form == CXX_ABI_TAG ||
                 cxx_is_among(node->form, CXX_STD_ALLOCATOR, CXX_STD_IOSTREAM))
            prefix = node->operands[0];
        else
            break;
    }
    cxx_form form = cxx_form_of(parser, prefix);
    if (form == CXX_TEXT || cxx_is_among(form, CXX_ALLOCATOR, CXX_IOSTREAM))
        parser->class_name = prefix;
    else if ((form != CXX_LAMBDA && form != CXX_UNNAMED_TYPE) || !parser->class_name)
        sci_cxx_refuse(parser);
}

/* The digit tells the variants apart (complete, base, deleting), and is not printed. */
static void read_structor(struct cxx_parser *parser, cxx_form form)
{
    if (*parser->next >= '0' && *parser->next <= '5')
        parser->next++;
    else
        sci_cxx_refuse(parser);
    find_class_name(parser, *cxx_newest(parser));
    sci_cxx_start(parser, form, 0);
}

static void read_untagged_name(struct cxx_parser *parser)
{
    if (cxx_is_digit(*parser->next)) {
        read_source_name(parser);
    } else if (cxx_accept(parser, 'L')) { /* Internal linkage. */
        read_source_name(parser);
        sci_cxx_read_encoding_part(parser, GOAL_DISCRIMINATOR);
    } else if (cxx_accept(parser, 'C')) {
        read_structor(parser,
                      cxx_accept(parser, 'I') ? CXX_INHERITED_CONSTRUCTOR : CXX_CONSTRUCTOR);
    } else if (sci_cxx_start_among(parser, CXX_CONVERSION, CXX_LAMBDA) ||
               sci_cxx_start_among(parser, CXX_DESTRUCTOR_OF_TYPE, CXX_DESTRUCTOR_OF_TYPE)) {
        return;
    } else if (cxx_accept(parser, 'D')) {
        read_structor(parser, CXX_DESTRUCTOR);
    } else {
        read_operator_name(parser);
    }
}

static void read_unqualified_name(struct cxx_parser *parser)
{
    if (cxx_is_digit(*parser->next)) {
        read_source_name(parser);
        read_abi_tags(parser);
    } else if (*parser->next == 'W') {
        read_name_in_module(parser, 0);
    } else if (*parser->next == 'S') {
        cxx_id module = sci_cxx_read_substitution(parser);
        if (!is_cxx_module(parser, module))
            sci_cxx_refuse(parser);
        read_name_in_module(parser, module);
    } else {
        sci_cxx_accept_pair(parser, "on"); /* Marks an operator in an expression. */
        sci_cxx_start(parser, CXX_TAGS_AFTER, 0);
        read_untagged_name(parser);
    }
}

/* Reads a name inside the newest value. */
static void read_member(struct cxx_parser *parser)
{
    if (!cxx_is_digit(*parser->next)) {
        sci_cxx_start(parser, CXX_MEMBER, 1);
        return;
    }
    /* By far the most common case needs no task. */
    cxx_id name = parser->class_name = sci_cxx_read_identifier(parser);
    while (cxx_accept(parser, 'B'))
        name = sci_cxx_make(parser, CXX_ABI_TAG, name, sci_cxx_read_identifier(parser));
    cxx_wrap(parser, CXX_MEMBER, name);
}

/* Reads what an `S` begins. Returns true if that is a substitution alone, and not a new name. */
static bool read_substituted_name(struct cxx_parser *parser)
{
    cxx_id known = sci_cxx_read_substitution(parser);
    if (is_cxx_module(parser, known)) {
        read_name_in_module(parser, known);
        return false;
    }
    sci_cxx_push(parser, known);
    if (cxx_form_of(parser, known) == CXX_STD) {
        read_member(parser);
        return false;
    }
    if (*parser->next != 'B')
        return true;
    read_abi_tags(parser);
    return false;
}

static void read_first_prefix(struct cxx_parser *parser)
{
    struct cxx_task *nested = parser->task;
    if (*parser->next == 'S')
        nested->prefix_is_known = read_substituted_name(parser);
    else if (*parser->next == 'T')
        sci_cxx_push(parser, sci_cxx_read_parameter(parser));
    else if (sci_cxx_start_among(parser, CXX_DECLTYPE, CXX_DECLTYPE_OF_NAME))
        nested->prefix_is_known = true;
    else
        read_unqualified_name(parser);
}

/* Leaves one value in place of the qualifiers and the name. */
static void end_nested_name(struct cxx_parser *parser)
{
    cxx_id name = parser->values[--parser->value_count];
    cxx_id qualifiers = *cxx_newest(parser);
    *cxx_newest(parser) =
        qualifiers ? sci_cxx_make(parser, CXX_QUALIFIED_METHOD, name, qualifiers) : name;
}

/* Every prefix is a substitution, but the whole name is not. */
static void read_next_prefix(struct cxx_parser *parser)
{
    bool is_known = parser->task->prefix_is_known;
    if (!is_known && cxx_accept(parser, 'E')) {
        end_nested_name(parser);
        return;
    }
    bool is_variable = cxx_accept(parser, 'M'); /* Its initializer holds a lambda. */
    if (!is_known && is_variable)
        sci_cxx_remember_unless(parser, CXX_FORGETS_VARIABLES);
    else if (!is_known)
        sci_cxx_remember(parser);
    parser->task->prefix_is_known = false;
    cxx_come_back(parser);
    if (cxx_accept(parser, 'I'))
        sci_cxx_start(parser, CXX_TEMPLATE, 1);
    else
        read_member(parser);
}

static void read_unscoped_name(struct cxx_parser *parser)
{
    if (*parser->next != 'S') {
        read_unqualified_name(parser);
    } else if (read_substituted_name(parser)) {
        /* Known already, so it must not be remembered again before its arguments. */
        sci_cxx_finish(parser);
        sci_cxx_expect(parser, 'I');
        sci_cxx_start(parser, CXX_TEMPLATE, 1);
    }
}

void sci_cxx_read_name_part(struct cxx_parser *parser, enum cxx_goal goal)
{
    switch (goal) {
    case GOAL_NAME:
        if (cxx_accept(parser, 'N'))
            sci_cxx_start(parser, CXX_NESTED_NAME, 0);
        else
            sci_cxx_start(parser, cxx_accept(parser, 'Z') ? CXX_LOCAL : CXX_UNSCOPED_NAME, 0);
        break;
    case GOAL_UNSCOPED:
        read_unscoped_name(parser);
        break;
    case GOAL_FIRST_PREFIX:
        read_first_prefix(parser);
        break;
    case GOAL_PREFIX:
        read_next_prefix(parser);
        break;
    case GOAL_MEMBER:
        read_member(parser);
        break;
    case GOAL_UNQUALIFIED:
        read_unqualified_name(parser);
        break;
    case GOAL_UNTAGGED:
        read_untagged_name(parser);
        break;
    case GOAL_ABI_TAGS:
        read_abi_tags(parser);
        break;
    case GOAL_IDENTIFIER:
        read_source_name(parser);
        break;
    case GOAL_CLASS_NAME:
        sci_cxx_push(parser, parser->class_name);
        break;
    case GOAL_MODULE:
        if (*parser->next != 'W')
            sci_cxx_refuse(parser);
        sci_cxx_push(parser, 0);
        read_module_parts(parser);
        break;
    default: /* GOAL_ORDINAL */
        sci_cxx_push_new(parser, CXX_NUMBER, (uint16_t)(sci_cxx_read_index(parser, 10) + 1), 0);
    }
}
