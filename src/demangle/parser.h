/* The parser: a stack of tasks, each part of the way along a row of the grammar, and a stack of
 * the values that they have read. The code for a goal never calls for a nested part and waits.
 * It pushes a value, or starts a task that will. After a failure every operation stays harmless,
 * and the parser stops before the next step. */
#ifndef SCI_DEMANGLE_PARSER_H
#define SCI_DEMANGLE_PARSER_H

#include "demangle/tree.h"

/* How many tags and scopes a search for a name's last part may pass. Without a limit, many uses of
 * one long substitution would take quadratic time. */
enum { CXX_MAX_WRAPPERS = 64 };

/* Where compilers mangle differently and the name does not say which one did: see habits.c. */
enum cxx_habit {
    /* `sr1A1B` is all of A::B for gcc, where for clang it begins A::B::. */
    CXX_SCOPE_IS_TYPE = 1,
    /* gcc before 13 makes no substitution for a variable whose initializer holds a lambda. */
    CXX_FORGETS_VARIABLES = 2,
    /* clang makes none for T::A in the expression T::A::b. */
    CXX_FORGETS_LEVELS = 4,
};

struct cxx_task {
    cxx_form form;
    union {
        bool prefix_is_known; /* NESTED_NAME: the name so far is a substitution already. */
        bool has_level;       /* DEPENDENT_ID: the name so far is more than its first type. */
    };
    uint16_t next_step;
    uint16_t first_value;
    cxx_id outer_class_name; /* The parser's class_name when the task started. */
};

struct cxx_parser {
    const char *next; /* Never moves past the terminator. */
    const char *mangled, *end;
    struct cxx_node *nodes;
    struct cxx_task *tasks, *task; /* The first and the innermost. */
    cxx_id *values, *substitutions;
    uint32_t node_count, node_capacity;
    uint32_t value_count, substitution_count, stack_capacity;
    enum cxx_outcome outcome;
    cxx_id class_name;                  /* What a constructor here would be called. */
    unsigned habits, habits_that_apply; /* Sets of enum cxx_habit. */
    uint32_t first_disputed; /* From here on, the numbers of substitutions depend on the habits. */
    bool used_disputed;
};

/* Parses the whole name as if a compiler with these habits had mangled it. */
void sci_cxx_parse_with(struct cxx_parser *parser, struct cxx_tree *tree, unsigned habits);
void sci_cxx_refuse(struct cxx_parser *parser);
/* Returns a new node, or 0 if there is no room. */
cxx_id sci_cxx_make(struct cxx_parser *parser, cxx_form form, uint16_t first, uint16_t second);
void sci_cxx_push(struct cxx_parser *parser, cxx_id value);
void sci_cxx_push_new(struct cxx_parser *parser, cxx_form form, uint16_t first, uint16_t second);
/* Makes the newest value the next substitution. */
void sci_cxx_remember(struct cxx_parser *parser);
/* Starts a task whose first operands are the newest `taken` values. */
void sci_cxx_start(struct cxx_parser *parser, cxx_form form, unsigned taken);
/* Ends the innermost task, whatever is left of its row. */
void sci_cxx_finish(struct cxx_parser *parser);

/* habits.c */

/* Notes that the habit matters to this name, and returns whether it is assumed. */
bool sci_cxx_assumes(struct cxx_parser *parser, enum cxx_habit habit);
/* Remembers the newest value, unless the habit of forgetting it is assumed. */
void sci_cxx_remember_unless(struct cxx_parser *parser, enum cxx_habit habit);
/* At the end of an ENCODING: refuses a lambda's operator() that has other parameters than it. */
void sci_cxx_check_lambda_call(struct cxx_parser *parser);

/* tokens.c */

/* Returns the first form from `first` to `last` whose code comes next, or NONE. */
cxx_form sci_cxx_find_form(const struct cxx_parser *parser, cxx_form first, cxx_form last);
/* Likewise, but also reads the code and starts the form. Returns whether there was one. */
bool sci_cxx_start_among(struct cxx_parser *parser, cxx_form first, cxx_form last);
bool sci_cxx_accept_pair(struct cxx_parser *parser, const char pair[2]);
void sci_cxx_expect(struct cxx_parser *parser, char letter);
void sci_cxx_skip_digits(struct cxx_parser *parser);
/* Reads `_` as 0, `0_` as 1 and so on. The base is 10 or 36. */
uint16_t sci_cxx_read_index(struct cxx_parser *parser, unsigned base);
/* Returns a node for what was read since `start`. */
cxx_id sci_cxx_text_since(struct cxx_parser *parser, const char *start);
cxx_id sci_cxx_read_identifier(struct cxx_parser *parser);
cxx_id sci_cxx_read_operator(struct cxx_parser *parser);
/* These two start at the `S` or the `T`. */
cxx_id sci_cxx_read_substitution(struct cxx_parser *parser);
cxx_id sci_cxx_read_parameter(struct cxx_parser *parser);

/* The goals of each file. */
void sci_cxx_read_encoding_part(struct cxx_parser *parser, enum cxx_goal goal);
void sci_cxx_read_name_part(struct cxx_parser *parser, enum cxx_goal goal);
void sci_cxx_read_type_part(struct cxx_parser *parser, enum cxx_goal goal);
void sci_cxx_read_template_part(struct cxx_parser *parser, enum cxx_goal goal);
void sci_cxx_read_expression_part(struct cxx_parser *parser, enum cxx_goal goal);

SCI_INLINE bool cxx_is_digit(char letter)
{
    return letter >= '0' && letter <= '9';
}

SCI_INLINE bool cxx_is_lower(char letter)
{
    return letter >= 'a' && letter <= 'z';
}

SCI_INLINE bool cxx_accept(struct cxx_parser *parser, char letter)
{
    if (*parser->next != letter)
        return false;
    parser->next++;
    return true;
}

SCI_INLINE cxx_id *cxx_newest(const struct cxx_parser *parser)
{
    return &parser->values[parser->value_count - 1];
}

SCI_INLINE cxx_form cxx_form_of(const struct cxx_parser *parser, cxx_id id)
{
    return parser->nodes[id].form;
}

/* Replaces the newest value with a node that has it as the first operand. */
SCI_INLINE void cxx_wrap(struct cxx_parser *parser, cxx_form form, cxx_id second)
{
    *cxx_newest(parser) = sci_cxx_make(parser, form, *cxx_newest(parser), second);
}

/* Makes the current goal run again, after any task that it starts from here on. */
SCI_INLINE void cxx_come_back(struct cxx_parser *parser)
{
    parser->task->next_step = (uint16_t)(parser->task->next_step - sizeof(cxx_step));
}

#endif
