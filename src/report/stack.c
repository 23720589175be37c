/* Prints stacks. The text keeps the line shapes that asan_symbolize.py reads. It looks offsets up
 * as they are, so a frame shows the address of its call and not the return address. */
#include "report/json.h"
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

static void print_frame_text(struct sci_report *report, const sc_frame *frame, size_t number)
{
    struct sci_out *out = report->out;
    const struct sci_frames *frames = &report->frames;
    sci_out_format(out, "    #%zu %p", number, (void *)frames->pc);
    if (frames->place_status != SC_UNSUPPORTED)
        sci_out_text(out, frame->function ? " in " : " ");
    if (frame->function) {
        sci_report_ink(report, SCI_INK_FUNCTION);
        sci_out_escaped(out, frame->function);
        sci_report_ink(report, SCI_INK_PLAIN);
    }
    if (frame->file && frame->line) {
        sci_out_text(out, " ");
        sci_report_ink(report, SCI_INK_SOURCE);
        sci_out_escaped(out, sci_short_path(frames->options, frame->file));
        sci_out_format(out, ":%u", (unsigned)frame->line);
        if (frame->column)
            sci_out_format(out, ":%u", (unsigned)frame->column);
        sci_report_ink(report, SCI_INK_PLAIN);
    } else {
        sci_report_module(report);
        if (!frame->function && frames->place.build_id)
            sci_out_format(out, " (BuildId: %s)", frames->place.build_id);
    }
    sci_out_text(out, "\n");
}

/* Addresses are strings, since many parsers keep only 53 bits of a number. */
static void print_frame_json(struct sci_report *report, const sc_frame *frame, size_t number)
{
    struct sci_out *out = report->out;
    const struct sci_frames *frames = &report->frames;
    sci_out_format(out, "%s{\"pc\":\"%p\"", number ? "," : "", (void *)frames->pc);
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
    sci_out_text(out, "}");
}

static void print_shown_frames(struct sci_report *report, struct sci_stack stack)
{
    struct sci_frames *frames = &report->frames;
    sci_frames_start(frames, sci_without_start_up(frames, stack));
    for (size_t number = 0; sci_frames_next(frames); number++)
        (report->is_json ? print_frame_json : print_frame_text)(report, frames->frame, number);
}

void sci_report_stack(struct sci_report *report, struct sci_stack stack)
{
    const char *note = stack.is_cut ? "stack cut: outer frames were not kept" : NULL;
    if (stack.end == 0 && stack.id != SC_STACK_NONE) {
        note = "unknown stack";
        report->status = SC_UNKNOWN_STACK;
    }
    if (report->is_json)
        sci_out_text(report->out, "{\"frames\":[");
    print_shown_frames(report, stack);
    if (report->is_json) {
        sci_out_format(report->out, "],\"cut\":%s", stack.is_cut ? "true" : "false");
        sci_json_member(report->out, "note", note);
        sci_out_text(report->out, "}");
    } else if (note || stack.end == 0) {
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
