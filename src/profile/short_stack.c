/* Prints as much of a stack as fits in a number of bytes, so that a report has a known size. */
#include <sancommon/profile.h>

#include "output/out.h"
#include "report/frames.h"
#include "report/names.h"

/* What is kept for finishing a line, and for the note after it. */
enum { SHORT_STACK_LINE_BYTES = 256, SHORT_STACK_NOTE_BYTES = 64 };

struct short_stack {
    struct sci_out out;
    size_t room_bytes, dropped_lines;
    enum { BETWEEN_LINES, IN_SHOWN_LINE, IN_CUT_LINE, IN_DROPPED_LINE } place;
    bool has_color;
};

static void shorten_stack_letter(struct short_stack *stack, char letter)
{
    if (stack->place == BETWEEN_LINES) {
        bool fits = stack->room_bytes >= SHORT_STACK_LINE_BYTES + SHORT_STACK_NOTE_BYTES;
        stack->place = fits ? IN_SHOWN_LINE : IN_DROPPED_LINE;
        stack->dropped_lines += !fits;
    }
    bool continues_character = ((uint8_t)letter & 0xc0) == 0x80;
    if (stack->place == IN_SHOWN_LINE && stack->room_bytes <= SHORT_STACK_NOTE_BYTES &&
        letter != '\n' && !continues_character) {
        sci_out_text(&stack->out, stack->has_color ? "\033[0m...\n" : "...\n");
        stack->place = IN_CUT_LINE;
    }
    if (stack->place == IN_SHOWN_LINE) {
        sci_out_bytes(&stack->out, &letter, 1);
        stack->room_bytes--;
    }
    if (letter == '\n')
        stack->place = BETWEEN_LINES;
}

static sc_status shorten_stack_text(void *stack, const char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        shorten_stack_letter(stack, bytes[i]);
    return SC_OK;
}

sc_status sc_print_stack_within(sc_writer *writer, sc_depot *depot, sc_stack_id id,
                                size_t max_bytes)
{
    sc_report_options options = *sci_report_options(writer);
    if (options.json)
        return sc_print_stack(writer, depot, id);
    struct short_stack stack = {.room_bytes = max_bytes};
    sci_out_begin(&stack.out, writer);
    if (options.color == SC_COLOR_AUTO && sci_writer_wants_color(stack.out.writer))
        options.color = SC_COLOR_ALWAYS;
    stack.has_color = options.color == SC_COLOR_ALWAYS;
    sc_writer shortener = sc_writer_to_callback(shorten_stack_text, &stack);
    shortener.options = &options;
    sc_status status = sc_print_stack(&shortener, depot, id);
    if (stack.dropped_lines > 0)
        sci_out_format(&stack.out, "    <%zu frames left out>\n", stack.dropped_lines);
    sc_status written = sci_out_end(&stack.out);
    return written != SC_OK ? written : status;
}
