/* Reads the parts of a mangled name that have nothing nested in them. */
#include "demangle/parser.h"

static size_t matched_code_length(const char *text, const char *code)
{
    size_t length = 0;
    for (; code[length] != '\0'; length++)
        if (text[length] != code[length])
            return 0;
    return length;
}

cxx_form sci_cxx_find_form(const struct cxx_parser *parser, cxx_form first, cxx_form last)
{
    const char *next = parser->next;
    for (size_t form = first; form <= last; form++) {
        const char *code = sci_cxx_rows[form].code;
        if (code[0] == next[0] && matched_code_length(next, code) > 0)
            return (cxx_form)form;
    }
    return CXX_NONE;
}

bool sci_cxx_start_among(struct cxx_parser *parser, cxx_form first, cxx_form last)
{
    cxx_form form = sci_cxx_find_form(parser, first, last);
    if (form == CXX_NONE)
        return false;
    parser->next += matched_code_length(parser->next, sci_cxx_rows[form].code);
    if (cxx_step_at(sci_cxx_rows[form].steps) == 0)
        sci_cxx_push_new(parser, form, 0, 0);
    else
        sci_cxx_start(parser, form, 0);
    return true;
}

bool sci_cxx_accept_pair(struct cxx_parser *parser, const char pair[2])
{
    if (parser->next[0] != pair[0] || parser->next[1] != pair[1])
        return false;
    parser->next += 2;
    return true;
}

void sci_cxx_expect(struct cxx_parser *parser, char letter)
{
    if (!cxx_accept(parser, letter))
        sci_cxx_refuse(parser);
}

void sci_cxx_skip_digits(struct cxx_parser *parser)
{
    while (cxx_is_digit(*parser->next))
        parser->next++;
}

/* Leaves room to count from 1 twice over in 16 bits. */
static uint16_t read_cxx_number(struct cxx_parser *parser, unsigned base)
{
    for (uint32_t number = 0; number <= UINT16_MAX - 2; parser->next++) {
        char letter = *parser->next;
        if (cxx_is_digit(letter))
            number = number * base + (uint32_t)(letter - '0');
        else if (base > 10 && letter >= 'A' && letter <= 'Z')
            number = number * base + (uint32_t)(letter - 'A' + 10);
        else
            return (uint16_t)number;
    }
    sci_cxx_refuse(parser);
    return 0;
}

uint16_t sci_cxx_read_index(struct cxx_parser *parser, unsigned base)
{
    if (cxx_accept(parser, '_'))
        return 0;
    uint16_t number = read_cxx_number(parser, base);
    sci_cxx_expect(parser, '_');
    return (uint16_t)(number + 1);
}

cxx_id sci_cxx_text_since(struct cxx_parser *parser, const char *start)
{
    return sci_cxx_make(parser, CXX_TEXT, (uint16_t)(start - parser->mangled),
                        (uint16_t)(parser->next - start));
}

cxx_id sci_cxx_read_identifier(struct cxx_parser *parser)
{
    size_t length = read_cxx_number(parser, 10);
    const char *start = parser->next;
    if (length == 0 || length > (size_t)(parser->end - start)) {
        sci_cxx_refuse(parser);
        return 0;
    }
    parser->next += length;
    if (start[0] == '_' && length >= 10 && matched_code_length(start, "_GLOBAL__N") > 0)
        return sci_cxx_make(parser, CXX_ANONYMOUS_NAMESPACE, 0, 0);
    return sci_cxx_text_since(parser, start);
}

cxx_id sci_cxx_read_operator(struct cxx_parser *parser)
{
    for (uint16_t index = 0; sci_cxx_operators[index].code[0] != '\0'; index++)
        if (sci_cxx_accept_pair(parser, sci_cxx_operators[index].code))
            return sci_cxx_make(parser, CXX_OPERATOR, index, 0);
    sci_cxx_refuse(parser);
    return 0;
}

static cxx_id read_std_abbreviation(struct cxx_parser *parser)
{
    cxx_form form = sci_cxx_find_form(parser, CXX_STD, CXX_STD_IOSTREAM);
    if (form == CXX_NONE) {
        sci_cxx_refuse(parser);
        return 0;
    }
    parser->next += 2;
    if (form == CXX_STD)
        return sci_cxx_make(parser, form, 0, 0);
    cxx_form name = (cxx_form)(form - CXX_STD_ALLOCATOR + CXX_ALLOCATOR);
    parser->class_name = sci_cxx_make(parser, name, 0, 0);
    return sci_cxx_make(parser, form, parser->class_name, 0);
}

cxx_id sci_cxx_read_substitution(struct cxx_parser *parser)
{
    if (cxx_is_lower(parser->next[1]))
        return read_std_abbreviation(parser);
    parser->next++;
    uint16_t index = sci_cxx_read_index(parser, 36);
    parser->used_disputed |= index >= parser->first_disputed;
    if (index < parser->substitution_count)
        return parser->substitutions[index];
    sci_cxx_refuse(parser);
    return 0;
}

cxx_id sci_cxx_read_parameter(struct cxx_parser *parser)
{
    parser->next++;
    uint16_t level = cxx_accept(parser, 'L') ? sci_cxx_read_index(parser, 10) : 0;
    return sci_cxx_make(parser, CXX_PARAMETER, sci_cxx_read_index(parser, 10), level);
}
