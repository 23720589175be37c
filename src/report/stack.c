/* Prints stacks. The text keeps the line shapes that asan_symbolize.py reads. It looks offsets up
 * as they are, so a frame shows the address of its call and not the return address. */
#include "base/digits.h"
#include "base/memory.h"
#include "report/names.h"
#include "report/report.h"

/* An offline tool needs the whole path. */
static const char *shown_module_path(const struct sci_frames *frames)
{
    return frames->options->no_symbols ? frames->place.module
                                       : sci_short_path(frames->options, frames->place.module);
}

/* Says why an address has no module, or returns NULL if there is nothing to say. */
static const char *missing_module_note(const struct sci_frames *frames)
{
    if (frames->is_ambiguous)
        return "address reused by other code";
    if (frames->place.unloaded)
        return "unloaded code";
    if (frames->place.module || frames->place.frame_count > 0 ||
        frames->place_status == SC_UNSUPPORTED)
        return NULL;
    return frames->place_status == SC_NO_MEMORY ? "out of memory" : "unknown module";
}

void sci_report_module(struct sci_report *report)
{
    const sc_place *place = &report->frames.place;
    const char *note = missing_module_note(&report->frames);
    if (note) {
        sci_out_format(report->out, " (<%s>)", note);
    } else if (place->module) {
        sci_out_text(report->out, " (");
        sci_out_escaped(report->out, shown_module_path(&report->frames));
        sci_out_format(report->out, "+0x%llx)", (unsigned long long)place->module_offset);
    }
}

/* Reading a format would be most of the cost of printing a stack. So the numbers that every line
 * has are spelled straight into the buffer. Returns the end of what it wrote. */
SCI_INLINE char *put_marked_number(char *at, char mark, uint32_t value)
{
    *at = mark;
    char *end = at + 1 + sci_count_digits(value);
    sci_spell_uint32(end, value);
    return end;
}

static void print_frame_heading(struct sci_out *out, size_t number, struct sci_hex_digits pc)
{
    char *at = sci_out_reserve(out, sizeof "    #4294967295 0xffffffffffffffff");
    sci_copy(at, "    ", 4);
    at = put_marked_number(at + 4, '#', (uint32_t)number);
    sci_copy(at, " 0x", 3);
    out->at = sci_put_hex(at + 3, pc);
}

static void print_line_and_column(struct sci_out *out, uint32_t line, uint32_t column)
{
    char *at = sci_out_reserve(out, sizeof ":4294967295:4294967295");
    at = put_marked_number(at, ':', line);
    out->at = column ? put_marked_number(at, ':', column) : at;
}

static void print_frame_name(struct sci_out *out, const char *name, size_t plain_bytes)
{
    if (plain_bytes)
        sci_out_bytes(out, name, plain_bytes);
    else
        sci_out_escaped(out, name);
}

static void print_frame_text(struct sci_report *report, size_t number, struct sci_hex_digits pc)
{
    struct sci_out *out = report->out;
    const struct sci_frames *frames = &report->frames;
    const sc_frame *frame = frames->frame;
    print_frame_heading(out, number, pc);
    if (!frame->function && frames->place_status != SC_UNSUPPORTED)
        sci_out_text(out, " ");
    if (frame->function) {
        sci_out_text(out, " in ");
        sci_report_color(report, SCI_COLOR_FUNCTION);
        print_frame_name(out, frame->function, frame->plain_function_bytes);
        sci_report_color(report, SCI_COLOR_PLAIN);
    }
    if (frame->file && frame->line) {
        sci_out_text(out, " ");
        sci_report_color(report, SCI_COLOR_SOURCE);
        const char *path = sci_short_path(frames->options, frame->file);
        print_frame_name(out, path, path == frame->file ? frame->plain_file_bytes : 0);
        print_line_and_column(out, frame->line, frame->column);
        sci_report_color(report, SCI_COLOR_PLAIN);
    } else {
        sci_report_module(report);
        if (!frame->function && frames->place.build_id)
            sci_out_format(out, " (BuildId: %s)", frames->place.build_id);
    }
    sci_out_text(out, "\n");
}

/* Addresses are strings, since many parsers keep only 53 bits of a number. The object is left
 * open, for what may be said of the frames after it. */
static void print_frame_json(struct sci_report *report, size_t number)
{
    struct sci_out *out = report->out;
    const struct sci_frames *frames = &report->frames;
    const sc_frame *frame = frames->frame;
    sci_out_format(out, "%s{\"pc\":\"%p\"", number ? "}," : "", (void *)frames->pc);
    sci_json_member(out, "function", frame->function);
    sci_json_member(out, "file", sci_short_path(frames->options, frame->file));
    if (frame->line)
        sci_out_format(out, ",\"line\":%u", (unsigned)frame->line);
    if (frame->column)
        sci_out_format(out, ",\"column\":%u", (unsigned)frame->column);
    if (frame->inlined)
        sci_out_text(out, ",\"inlined\":true");
    sci_json_member(out, "module", shown_module_path(frames));
    if (frames->place.module)
        sci_out_format(out, ",\"offset\":\"0x%llx\"",
                       (unsigned long long)frames->place.module_offset);
    sci_json_member(out, "build_id", frames->place.build_id);
    sci_json_member(out, "note", missing_module_note(frames));
}

/* Prints the frames of some addresses, numbered from `number`. Returns the next number. */
static size_t print_addresses(struct sci_report *report, size_t first, size_t end, size_t number)
{
    for (size_t index = first; index < end; index++) {
        sci_frames_seek(&report->frames, index);
        struct sci_hex_digits pc = sci_spell_hex(report->frames.pc, 'a');
        do {
            if (report->is_json)
                print_frame_json(report, number++);
            else
                print_frame_text(report, number++, pc);
        } while (sci_frames_next_at_address(&report->frames));
    }
    return number;
}

/* ---- Runaway recursion ----
 *
 * An array can hold all of a stack that overflowed, with the frames that began it at the far end.
 * So a cycle of addresses that repeats for long prints once. Recursion that has no such cycle is
 * shown by its two ends. A stored stack is folded only if it was too deep to keep whole. */
enum {
    MAX_CYCLE_LENGTH = 64,
    MIN_FOLDED_ADDRESSES = 64,
    MIN_FOLDED_REPEATS = 3,
    OUTER_ADDRESSES_SHOWN = SC_STACK_MAX_DEPTH / 4,
    INNER_ADDRESSES_SHOWN = SC_STACK_MAX_DEPTH - OUTER_ADDRESSES_SHOWN
};

/* Some addresses, and how many more times they follow themselves. */
struct address_cycle {
    size_t length, repeats;
};

/* Returns the shortest cycle at the start of `pcs` that is worth folding, or just one address. */
static struct address_cycle find_address_cycle(const uintptr_t *pcs, size_t count)
{
    for (size_t length = 1; length <= MAX_CYCLE_LENGTH && count > MIN_FOLDED_ADDRESSES; length++) {
        size_t end = length;
        while (end < count && pcs[end] == pcs[end - length])
            end++;
        size_t repeats = end / length - 1;
        if (repeats >= MIN_FOLDED_REPEATS && repeats * length >= MIN_FOLDED_ADDRESSES)
            return (struct address_cycle){length, repeats};
    }
    return (struct address_cycle){.length = 1};
}

static void print_repeats(struct sci_report *report, size_t first, size_t count, size_t repeats)
{
    if (report->is_json)
        sci_out_format(report->out, ",\"repeat\":{\"frames\":%zu,\"times\":%zu}", count, repeats);
    else if (count == 1)
        sci_out_format(report->out, "    <frame #%zu repeats %zu more times>\n", first, repeats);
    else
        sci_out_format(report->out, "    <frames #%zu to #%zu repeat %zu more times>\n", first,
                       first + count - 1, repeats);
}

static void print_omission(struct sci_report *report, size_t count)
{
    if (report->is_json)
        sci_out_format(report->out, ",\"omitted_callers\":%zu", count);
    else
        sci_out_format(report->out, "    <%zu frames left out>\n", count);
}

/* `pcs` holds all of the stack's addresses. */
static void print_folded_addresses(struct sci_report *report, const uintptr_t *pcs)
{
    const struct sci_stack *stack = &report->frames.stack;
    /* The first address may be exact, or have hidden frames, so it is in no cycle. */
    size_t number = print_addresses(report, stack->first, stack->first + 1, 0);
    for (size_t index = stack->first + 1, shown = 1; index < stack->end;) {
        if (shown >= INNER_ADDRESSES_SHOWN && stack->end - index > OUTER_ADDRESSES_SHOWN) {
            size_t count = stack->end - index - OUTER_ADDRESSES_SHOWN;
            print_omission(report, count);
            index += count;
            number += count;
        }
        struct address_cycle cycle = find_address_cycle(pcs + index, stack->end - index);
        size_t frame_count = print_addresses(report, index, index + cycle.length, number) - number;
        if (cycle.repeats > 0)
            print_repeats(report, number, frame_count, cycle.repeats);
        index += cycle.length * (1 + cycle.repeats);
        number += frame_count * (1 + cycle.repeats);
        shown += cycle.length;
    }
}

/* ---- Whole stacks ---- */

static void print_shown_addresses(struct sci_report *report)
{
    const struct sci_stack *stack = &report->frames.stack;
    bool may_fold = !report->frames.options->all_frames;
    size_t size_bytes = stack->end * sizeof(uintptr_t);
    uintptr_t *copy =
        may_fold && stack->depot && sci_stack_is_too_deep(stack) ? sci_map(size_bytes) : NULL;
    if (copy)
        sc_depot_get(stack->depot, stack->id, copy, stack->end);
    const uintptr_t *pcs = copy ? copy : stack->pcs;
    if (may_fold && pcs)
        print_folded_addresses(report, pcs);
    else
        print_addresses(report, stack->first, stack->end, 0);
    sci_unmap(copy, size_bytes);
}

/* Returns what the reader must know besides the frames, or NULL. */
static const char *note_on_stack(const struct sci_stack *stack)
{
    if (stack->end == 0 && stack->id != SC_STACK_NONE)
        return "unknown stack";
    if (!stack->is_cut)
        return NULL;
    return sci_stack_is_too_deep(stack) ? "stack cut: outer frames were not kept"
                                        : "stack cut: the next caller could not be found";
}

void sci_report_stack(struct sci_report *report, struct sci_stack whole)
{
    struct sci_frames *frames = &report->frames;
    const struct sci_stack *stack = &frames->stack;
    sc_place storage = {0};
    if (!frames->options->no_symbols)
        sci_name_stack(&whole, &storage);
    sci_frames_start(frames, sci_without_start_up(frames, whole));
    if (stack->end == 0 && stack->id != SC_STACK_NONE)
        report->status = SC_UNKNOWN_STACK;

    if (report->is_json)
        sci_out_text(report->out, "{\"frames\":[");
    bool has_frames = stack->first < stack->end;
    if (has_frames)
        print_shown_addresses(report);
    sci_release_names(&storage);

    const char *note = note_on_stack(stack);
    if (report->is_json) {
        sci_out_format(report->out, "%s],\"cut\":%s", has_frames ? "}" : "",
                       stack->is_cut ? "true" : "false");
        sci_json_member(report->out, "note", note);
        sci_out_text(report->out, "}");
    } else if (note || !has_frames) {
        sci_out_format(report->out, "    <%s>\n", note ? note : "empty stack");
    }
}

static sc_status print_whole_stack(sc_writer *writer, struct sci_stack stack)
{
    struct sci_out out;
    struct sci_report report;
    sci_report_begin(&report, &out, writer);
    sci_report_stack(&report, stack);
    return sci_report_end(&report);
}

sc_status sc_print_stack(sc_writer *writer, sc_depot *depot, sc_stack_id id)
{
    return print_whole_stack(writer, sci_stack_in_depot(depot, id));
}

sc_status sc_print_pcs(sc_writer *writer, const uintptr_t *pcs, size_t count, bool first_is_exact)
{
    if (!pcs && count > 0)
        return SC_INVALID_ARGUMENT;
    return print_whole_stack(
        writer, (struct sci_stack){.pcs = pcs, .first_is_exact = first_is_exact, .end = count});
}

sc_status sc_visit_frames(sc_depot *depot, sc_stack_id id, const sc_report_options *options,
                          sc_frame_visitor *visit, void *context)
{
    struct sci_stack stack = sci_stack_in_depot(depot, id);
    if (stack.end == 0 && id != SC_STACK_NONE)
        return SC_UNKNOWN_STACK;
    struct sci_frames frames = {.options = options ? options : sci_report_options(NULL)};
    sci_frames_start(&frames, sci_without_start_up(&frames, stack));
    while (sci_frames_next(&frames) && visit(context, frames.pc, frames.frame, &frames.place))
        continue;
    sci_frames_release(&frames);
    return frames.failure;
}
