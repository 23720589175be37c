/* The lines that a thread history and an ancestry share, as text and as JSON. */
#include "report/threads.h"

#include "output/digits.h"
#include "report/json.h"

static const char thread_state_words[][sizeof "finished"] = {
    [SC_THREAD_CREATED] = "created",   [SC_THREAD_RUNNING] = "running",
    [SC_THREAD_FINISHED] = "finished", [SC_THREAD_JOINED] = "joined",
    [SC_THREAD_DETACHED] = "detached",
};

static const char thread_kind_words[][sizeof "regular"] = {
    [SC_THREAD_REGULAR] = "regular", [SC_THREAD_WORKER] = "worker", [SC_THREAD_FIBER] = "fiber"};

void sci_thread_report_begin(struct sci_thread_report *threads, sc_writer *writer, sc_depot *depot)
{
    sci_report_begin(&threads->report, &threads->out, writer);
    threads->depot = depot;
    threads->has_groups = threads->in_group = false;
    if (threads->report.is_json)
        sci_out_text(&threads->out, "{\"groups\":[");
}

/* Prints `T1/4101 (worker)`. Scripts written for LLVM expect the OS id even when it is 0. */
static void print_thread_label(struct sci_report *report, sc_thread_id id,
                               const struct sci_thread_summary *thread)
{
    struct sci_out *out = report->out;
    if (id == SC_THREAD_NONE) {
        sci_out_text(out, "T-1");
        return;
    }
    sci_report_ink(report, SCI_INK_THREAD);
    sci_out_number(out, "T", (uint64_t)sc_thread_number(id), 10);
    sci_report_ink(report, SCI_INK_PLAIN);
    if (!thread) {
        sci_out_text(out, " [dropped]");
        return;
    }
    sci_out_number(out, "/", thread->os_id, 10);
    if (thread->name) {
        sci_out_text(out, " (");
        sci_out_escaped(out, thread->name);
        sci_out_text(out, ")");
    }
}

static void print_thread_text(struct sci_report *report, const struct sci_thread_summary *thread,
                              const struct sci_thread_summary *parent)
{
    static const char line_ends[][sizeof " [not started]\n"] = {
        [SC_THREAD_CREATED] = " [not started]\n", [SC_THREAD_RUNNING] = "\n",
        [SC_THREAD_FINISHED] = " [finished]\n",   [SC_THREAD_JOINED] = " [joined]\n",
        [SC_THREAD_DETACHED] = " [detached]\n",
    };
    sci_out_text(report->out, "Thread ");
    print_thread_label(report, thread->id, thread);
    sci_out_text(report->out, " was created by ");
    print_thread_label(report, thread->parent, parent);
    sci_out_text(report->out, line_ends[thread->state]);
}

static void print_thread_json(struct sci_out *out, const struct sci_thread_summary *thread,
                              const struct sci_thread_summary *parent)
{
    sci_out_number(out, "{\"number\":", (uint64_t)sc_thread_number(thread->id), 10);
    if (thread->os_id)
        sci_out_number(out, ",\"os_id\":", thread->os_id, 10);
    sci_json_member(out, "name", thread->name);
    sci_json_member(out, "state", thread_state_words[thread->state]);
    sci_json_member(out, "kind", thread_kind_words[thread->kind]);
    if (thread->parent != SC_THREAD_NONE)
        sci_out_format(out, ",\"parent\":%lld%s", (long long)sc_thread_number(thread->parent),
                       parent ? "" : ",\"parent_dropped\":true");
    sci_out_text(out, "}");
}

void sci_report_thread(struct sci_thread_report *threads, const struct sci_thread_summary *thread,
                       const struct sci_thread_summary *parent)
{
    struct sci_out *out = &threads->out;
    if (threads->report.is_json) {
        if (threads->has_groups)
            sci_out_text(out, ",");
        if (!threads->in_group)
            sci_out_text(out, "{\"threads\":[");
        print_thread_json(out, thread, parent);
    } else {
        if (threads->has_groups && !threads->in_group)
            sci_out_text(out, "\n");
        print_thread_text(&threads->report, thread, parent);
    }
    threads->has_groups = threads->in_group = true;
}

void sci_report_end_group(struct sci_thread_report *threads, sc_stack_id stack)
{
    if (threads->report.is_json)
        sci_out_text(&threads->out, "],\"stack\":");
    sci_report_stack(&threads->report, sci_stack_in_depot(threads->depot, stack));
    if (threads->report.is_json)
        sci_out_text(&threads->out, "}");
    threads->in_group = false;
}

sc_status sci_thread_report_end(struct sci_thread_report *threads, uint64_t dropped,
                                const char *note)
{
    struct sci_out *out = &threads->out;
    if (threads->report.is_json) {
        sci_out_number(out, "],\"dropped\":", dropped, 10);
        sci_json_member(out, "note", note);
        sci_out_text(out, "}");
    } else {
        if (threads->has_groups && (dropped || note))
            sci_out_text(out, "\n");
        if (dropped)
            sci_out_format(out, "<%llu ended thread%s dropped>\n", (unsigned long long)dropped,
                           dropped == 1 ? "" : "s");
        if (note)
            sci_out_format(out, "<%s>\n", note);
    }
    return sci_report_end(&threads->report);
}
