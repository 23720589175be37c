/* Runs the rows of the grammar, and builds a node when one ends. */
#include "demangle/parser.h"

void sci_cxx_refuse(struct cxx_parser *parser)
{
    if (parser->outcome == CXX_UNDERSTOOD)
        parser->outcome = CXX_REFUSED;
}

SCI_INLINE bool parser_has_room(struct cxx_parser *parser, size_t used, size_t capacity)
{
    if (SCI_LIKELY(used < capacity))
        return true;
    parser->outcome = CXX_OUT_OF_ROOM;
    return false;
}

cxx_id sci_cxx_make(struct cxx_parser *parser, cxx_form form, uint16_t first, uint16_t second)
{
    if (!parser_has_room(parser, parser->node_count, parser->node_capacity))
        return 0;
    parser->nodes[parser->node_count] = (struct cxx_node){form, .operands = {first, second}};
    return (cxx_id)parser->node_count++;
}

void sci_cxx_push(struct cxx_parser *parser, cxx_id value)
{
    if (parser_has_room(parser, parser->value_count, parser->stack_capacity))
        parser->values[parser->value_count++] = value;
}

void sci_cxx_push_new(struct cxx_parser *parser, cxx_form form, uint16_t first, uint16_t second)
{
    sci_cxx_push(parser, sci_cxx_make(parser, form, first, second));
}

void sci_cxx_remember(struct cxx_parser *parser)
{
    if (parser_has_room(parser, parser->substitution_count, parser->stack_capacity))
        parser->substitutions[parser->substitution_count++] = *cxx_newest(parser);
}

void sci_cxx_start(struct cxx_parser *parser, cxx_form form, unsigned taken)
{
    if (parser_has_room(parser, (size_t)(parser->task - parser->tasks) + 1, parser->stack_capacity))
        *++parser->task = (struct cxx_task){
            .form = form,
            .next_step = sci_cxx_rows[form].steps,
            .first_value = (uint16_t)(parser->value_count - taken),
            .outer_class_name = parser->class_name,
        };
}

static cxx_id build_cxx_list(struct cxx_parser *parser, const cxx_id *items, size_t count)
{
    cxx_id list = 0;
    while (count > 0)
        list = sci_cxx_make(parser, CXX_LIST, items[--count], list);
    return list;
}

static cxx_id build_cxx_node(struct cxx_parser *parser, cxx_form form, const cxx_id *operands,
                             size_t count)
{
    cxx_id id =
        sci_cxx_make(parser, form, count > 0 ? operands[0] : 0, count > 1 ? operands[1] : 0);
    if (id && count > 2)
        parser->nodes[id].operands[2] = operands[2];
    return id;
}

void sci_cxx_finish(struct cxx_parser *parser)
{
    const struct cxx_task task = *parser->task--;
    if (task.form < CXX_TYPES)
        return;
    const cxx_id *values = &parser->values[task.first_value];
    size_t count = parser->value_count - task.first_value;
    cxx_id id = task.form < CXX_VTABLE ? build_cxx_list(parser, values, count)
                                       : build_cxx_node(parser, task.form, values, count);
    parser->value_count = task.first_value;
    sci_cxx_push(parser, id);
    if (cxx_is_among(task.form, CXX_POINTER, CXX_VENDOR_TYPE))
        sci_cxx_remember(parser);
    else if (task.form == CXX_ARGUMENTS)
        parser->class_name = task.outer_class_name;
}

static void read_cxx_punctuation(struct cxx_parser *parser, enum cxx_goal goal)
{
    switch (goal) {
    case GOAL_E:
    case GOAL_UNDERSCORE:
        sci_cxx_expect(parser, goal == GOAL_E ? 'E' : '_');
        break;
    case GOAL_UNTIL_E:
    case GOAL_UNTIL_UNDERSCORE:
        if (cxx_accept(parser, goal == GOAL_UNTIL_E ? 'E' : '_'))
            sci_cxx_finish(parser);
        break;
    case GOAL_REPEAT:
        parser->task->next_step = sci_cxx_rows[parser->task->form].steps;
        break;
    case GOAL_DROP:
        parser->value_count--;
        break;
    default: /* GOAL_REMEMBER */
        sci_cxx_remember(parser);
    }
}

static void take_cxx_step(struct cxx_parser *parser)
{
    cxx_step step = cxx_step_at(parser->task->next_step);
    parser->task->next_step += sizeof step;
    if (step == 0)
        sci_cxx_finish(parser);
    else if (step < CXX_FORM_COUNT)
        sci_cxx_start(parser, (cxx_form)step, 0);
    else if (step < GOAL_ENCODING)
        read_cxx_punctuation(parser, step);
    else if (step < GOAL_NAME)
        sci_cxx_read_encoding_part(parser, step);
    else if (step < GOAL_TYPE)
        sci_cxx_read_name_part(parser, step);
    else if (step < GOAL_ARGUMENTS)
        sci_cxx_read_type_part(parser, step);
    else if (step < GOAL_EXPRESSION)
        sci_cxx_read_template_part(parser, step);
    else
        sci_cxx_read_expression_part(parser, step);
}

void sci_cxx_parse_with(struct cxx_parser *parser, struct cxx_tree *tree, unsigned habits)
{
    size_t capacity = tree->scratch_bytes / (sizeof(struct cxx_task) + 2 * sizeof(cxx_id));
    cxx_id *ids = tree->scratch;
    struct cxx_task *tasks = (struct cxx_task *)(ids + 2 * capacity);
    *parser = (struct cxx_parser){
        .next = tree->mangled + sizeof "_Z" - 1,
        .mangled = tree->mangled,
        .end = tree->end,
        .nodes = tree->nodes,
        .node_capacity = tree->node_capacity,
        .tasks = tasks,
        .task = tasks,
        .values = ids,
        .substitutions = ids + capacity,
        .stack_capacity = (uint32_t)capacity,
        .habits = habits,
        .first_disputed = UINT32_MAX,
    };
    /* Node 0, and a value and a task under all the others. */
    sci_cxx_push_new(parser, CXX_NONE, 0, 0);
    *tasks = (struct cxx_task){0};
    sci_cxx_start(parser, CXX_MANGLED_NAME, 0);
    while (parser->outcome == CXX_UNDERSTOOD && parser->task > tasks)
        take_cxx_step(parser);
    if (*parser->next != '\0')
        sci_cxx_refuse(parser);
    tree->root = *cxx_newest(parser);
}
