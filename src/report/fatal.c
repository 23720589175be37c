/* Gives lock violations and failed checks their names, their stack and their JSON form. */
#include "output/fatal.h"
#include "base/bytes.h"
#include "mutex/violation.h"
#include "report/names.h"
#include "report/report.h"

static void open_fatal_report(struct sci_report *report, struct sci_out *out)
{
    sci_report_open(report, out);
    report->frames.hides_lock_wrappers = true;
}

static void print_place_frame(struct sci_report *report, const sc_frame *frame)
{
    struct sci_out *out = report->out;
    if (frame->function)
        sci_out_escaped(out, frame->function);
    else
        sci_out_format(out, "%p", (void *)report->frames.pc);
    if (frame->file && frame->line) {
        const char *path = sci_short_path(report->frames.options, frame->file);
        sci_out_text(out, ", ");
        sci_out_escaped(out, path == frame->file ? sci_base_name(path) : path);
        sci_out_format(out, ":%u", (unsigned)frame->line);
    } else {
        sci_report_module(report);
    }
}

/* The innermost frame may be a wrapper that takes every lock, so its inlined callers print too. */
void sci_report_call_site(struct sci_out *out, uintptr_t return_address)
{
    struct sci_report report;
    open_fatal_report(&report, out);
    sci_frames_start(&report.frames, (struct sci_stack){.pcs = &return_address, .end = 1});
    for (const char *before = ""; sci_frames_next(&report.frames);
         before = "\n         inlined in ") {
        sci_out_text(out, before);
        print_place_frame(&report, report.frames.frame);
    }
    sci_report_close(&report);
}

/* Prints nothing if the frame of `return_address` is not on this thread's stack. A depot, unlike
 * an array, keeps the marks of interrupted frames, and takes no room on a signal stack. */
static void print_own_frames(struct sci_report *report, const char *heading,
                             uintptr_t return_address)
{
    sc_depot depot = {0};
    struct sci_stack stack = sci_stack_in_depot(&depot, sci_capture_own_stack(&depot));
    while (stack.first < stack.end && sci_stack_pc(&stack, stack.first) != return_address)
        stack.first++;
    if (stack.first < stack.end) {
        sci_out_text(report->out, heading);
        sci_report_stack(report, stack);
    }
    sc_depot_destroy(&depot);
}

void sci_report_own_stack(struct sci_out *out, uintptr_t return_address)
{
    struct sci_report report;
    open_fatal_report(&report, out);
    report.is_json = false; /* The caller's own lines are text. */
    print_own_frames(&report, "  stack:\n", return_address);
    sci_report_close(&report);
}

/* The lower layers' words are escaped already, so only two characters still need care. */
static sc_status write_inside_json_string(void *out, const char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (bytes[i] == '"' || bytes[i] == '\\')
            sci_out_text(out, "\\");
        sci_out_bytes(out, &bytes[i], 1);
    }
    return SC_OK;
}

/* Not inlined, so that its buffer is gone before any frame is named. */
SCI_NOINLINE static void print_violation_words_json(struct sci_out *out,
                                                    const sc_lock_violation *violation)
{
    static const char *const keys[] = {[SCI_VIOLATION_TITLE] = "violation",
                                       [SCI_VIOLATION_RULE] = "rule",
                                       [SCI_VIOLATION_FIX] = "fix"};
    sc_writer quoting = sc_writer_to_callback(write_inside_json_string, out);
    struct sci_out words;
    sci_out_open(&words, &quoting);
    sci_out_text(out, "{\"thread\":\"");
    sci_out_own_thread(&words);
    sci_out_flush(&words);
    for (enum sci_violation_part part = 0; part < SCI_COUNT(keys); part++) {
        sci_out_format(out, "\",\"%s\":\"", keys[part]);
        sci_print_violation_part(&words, violation, part);
        sci_out_flush(&words);
    }
    sci_out_format(out, "\",\"kind\":%u", (unsigned)violation->kind);
}

static void print_lock_use_json(struct sci_report *report, const char *before,
                                const sc_lock_use *use, sc_violation_kind kind)
{
    struct sci_out *out = report->out;
    sci_out_text(out, before);
    /* A part of a cycle may be a lock of the library's, which has only a name. */
    if (!use->mutex && kind != SC_VIOLATION_CYCLE) {
        sci_out_text(out, "null");
        return;
    }
    if (use->mutex)
        sci_out_format(out, "{\"mutex\":\"%p\"", (const void *)use->mutex);
    else
        sci_out_text(out, "{\"mutex\":null");
    sci_json_member(out, "type", use->name);
    sci_out_format(out, ",\"read\":%s,\"at\":", use->shared ? "true" : "false");
    sci_report_stack(report, (struct sci_stack){.pcs = &use->place, .end = use->place != 0});
    sci_out_text(out, "}");
}

bool sci_report_violation_json(struct sci_out *out, const sc_lock_violation *violation)
{
    if (!sci_report_options(out->writer)->json)
        return false;
    struct sci_report report;
    open_fatal_report(&report, out);
    report.is_json = true; /* Even if another thread has just changed the options. */
    print_violation_words_json(out, violation);
    print_lock_use_json(&report, ",\"wants\":", &violation->wanted, violation->kind);
    print_lock_use_json(&report, ",\"conflict\":", &violation->conflict, violation->kind);
    sci_out_text(out, ",\"holds\":[");
    for (size_t index = 0; index < violation->held_count; index++)
        print_lock_use_json(&report, index ? "," : "", &violation->held[index], violation->kind);
    sci_out_text(out, "]");
    print_own_frames(&report, ",\"stack\":", violation->wanted.place);
    sci_out_text(out, "}\n");
    sci_report_close(&report);
    return true;
}
