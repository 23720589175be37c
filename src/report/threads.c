/* Prints a registry's threads: all of them, grouped by creation stack, or one and its ancestors.
 * It works from copies of the records, so a writer's callback may change the registry. */
#include "base/hash_table.h"
#include "base/memory.h"
#include "report/report.h"
#include "thread_registry/snapshot.h"

/* ---- Groups of threads, each followed by the stack that created them ---- */

struct thread_report {
    struct sci_out out;
    struct sci_report report;
    sc_depot *depot;
    bool has_groups, in_group;
};

static const char *const thread_state_words[] = {
    [SC_THREAD_CREATED] = "created",   [SC_THREAD_RUNNING] = "running",
    [SC_THREAD_FINISHED] = "finished", [SC_THREAD_JOINED] = "joined",
    [SC_THREAD_DETACHED] = "detached",
};

static const char *const thread_kind_words[] = {
    [SC_THREAD_REGULAR] = "regular", [SC_THREAD_WORKER] = "worker", [SC_THREAD_FIBER] = "fiber"};

static void begin_thread_report(struct thread_report *threads, sc_writer *writer, sc_depot *depot)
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
    sci_report_color(report, SCI_COLOR_THREAD);
    sci_out_format(out, "T%llu", (unsigned long long)sc_thread_number(id));
    sci_report_color(report, SCI_COLOR_PLAIN);
    if (!thread) {
        sci_out_text(out, " [dropped]");
        return;
    }
    sci_out_format(out, "/%llu", (unsigned long long)thread->os_id);
    if (thread->name) {
        sci_out_text(out, " (");
        sci_out_escaped(out, thread->name);
        sci_out_text(out, ")");
    }
}

static void print_thread_text(struct sci_report *report, const struct sci_thread_summary *thread,
                              const struct sci_thread_summary *parent)
{
    static const char *const line_ends[] = {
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
    sci_out_format(out, "{\"number\":%llu", (unsigned long long)sc_thread_number(thread->id));
    if (thread->os_id)
        sci_out_format(out, ",\"os_id\":%llu", (unsigned long long)thread->os_id);
    sci_json_member(out, "name", thread->name);
    sci_json_member(out, "state", thread_state_words[thread->state]);
    sci_json_member(out, "kind", thread_kind_words[thread->kind]);
    if (thread->parent != SC_THREAD_NONE)
        sci_out_format(out, ",\"parent\":%lld%s", (long long)sc_thread_number(thread->parent),
                       parent ? "" : ",\"parent_dropped\":true");
    sci_out_text(out, "}");
}

/* Adds a thread to the open group, or opens one. `parent` is NULL if it is not on record. */
static void print_in_group(struct thread_report *threads, const struct sci_thread_summary *thread,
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

static void end_thread_group(struct thread_report *threads, sc_stack_id stack)
{
    if (threads->report.is_json)
        sci_out_text(&threads->out, "],\"stack\":");
    sci_report_stack(&threads->report, sci_stack_in_depot(threads->depot, stack));
    if (threads->report.is_json)
        sci_out_text(&threads->out, "}");
    threads->in_group = false;
}

/* `note`, unless NULL, says what else is missing. */
static sc_status end_thread_report(struct thread_report *threads, uint64_t dropped,
                                   const char *note)
{
    struct sci_out *out = &threads->out;
    if (threads->report.is_json) {
        sci_out_format(out, "],\"dropped\":%llu", (unsigned long long)dropped);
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

/* ---- History and ancestry ---- */

/* Each group is a list of threads, oldest first. A link is a position in the snapshot, plus one. */
struct history_groups {
    struct sci_hash_table first; /* By stack id. */
    uint32_t *next;              /* By position. 0 ends a group. */
};

static bool link_history_groups(struct history_groups *groups,
                                const struct sci_thread_snapshot *snapshot)
{
    for (uint32_t link = (uint32_t)snapshot->count; link > 0; link--) {
        uint64_t *first = sci_hash_table_add(&groups->first, snapshot->threads[link - 1]->stack);
        if (!first)
            return false;
        groups->next[link - 1] = (uint32_t)*first;
        *first = link;
    }
    return true;
}

static void print_history_groups(struct thread_report *threads, const struct history_groups *groups,
                                 const struct sci_thread_snapshot *snapshot)
{
    for (uint32_t first = 1; first <= snapshot->count; first++) {
        sc_stack_id stack = snapshot->threads[first - 1]->stack;
        if (*sci_hash_table_find(&groups->first, stack) != first)
            continue;
        for (uint32_t link = first; link; link = groups->next[link - 1]) {
            const struct sci_thread_summary *thread = snapshot->threads[link - 1];
            print_in_group(threads, thread, sci_thread_snapshot_find(snapshot, thread->parent));
        }
        end_thread_group(threads, stack);
    }
}

/* Returns false, with nothing printed, if there is no memory. */
static bool print_grouped_history(struct thread_report *threads,
                                  const struct sci_thread_snapshot *snapshot)
{
    if (snapshot->count == 0)
        return true;
    struct history_groups groups = {.next = sci_map(snapshot->count * sizeof *groups.next)};
    bool is_linked = groups.next && link_history_groups(&groups, snapshot);
    if (is_linked)
        print_history_groups(threads, &groups, snapshot);
    sci_hash_table_release(&groups.first);
    sci_unmap(groups.next, snapshot->count * sizeof *groups.next);
    return is_linked;
}

/* Prints a thread as a group of its own, and replaces it with its parent if that is on record. */
static bool print_thread_and_climb(struct thread_report *threads, sc_registry *registry,
                                   sc_thread_info *thread)
{
    sc_thread_info parent = {0};
    bool has_parent = sc_registry_get(registry, thread->parent, &parent) == SC_OK;
    struct sci_thread_summary child = sci_thread_summarize(thread);
    struct sci_thread_summary creator = sci_thread_summarize(&parent);
    print_in_group(threads, &child, has_parent ? &creator : NULL);
    end_thread_group(threads, thread->stack);
    if (has_parent)
        *thread = parent;
    return has_parent;
}

/* Needs no memory. The count bounds the walk, in case the writer's callback adds threads. */
static sc_status print_ungrouped_history(struct thread_report *threads, sc_registry *registry)
{
    sc_thread_counts counts = sc_registry_counts(registry);
    sc_thread_info thread;
    size_t cursor = 0;
    for (uint64_t left = counts.total; left && sc_registry_next(registry, &cursor, &thread); left--)
        print_thread_and_climb(threads, registry, &thread);
    threads->report.status = SC_NO_MEMORY;
    return end_thread_report(threads, counts.dropped,
                             "out of memory: threads are not sorted or grouped");
}

sc_status sc_print_thread_history(sc_writer *writer, sc_registry *registry, sc_depot *depot)
{
    if (!registry)
        return SC_INVALID_ARGUMENT;
    struct thread_report threads;
    struct sci_thread_snapshot snapshot;
    begin_thread_report(&threads, writer, depot);
    bool is_grouped = sci_thread_snapshot_take(&snapshot, registry) == SC_OK &&
                      print_grouped_history(&threads, &snapshot);
    uint64_t dropped = snapshot.dropped;
    sci_thread_snapshot_release(&snapshot);
    return is_grouped ? end_thread_report(&threads, dropped, NULL)
                      : print_ungrouped_history(&threads, registry);
}

sc_status sc_print_thread_ancestry(sc_writer *writer, sc_registry *registry, sc_depot *depot,
                                   sc_thread_id id)
{
    if (!registry)
        return SC_INVALID_ARGUMENT;
    struct thread_report threads;
    sc_thread_info thread;
    begin_thread_report(&threads, writer, depot);
    sc_status found = threads.report.status = sc_registry_get(registry, id, &thread);
    /* A parent is older than its child, so this ends. */
    while (found == SC_OK && print_thread_and_climb(&threads, registry, &thread))
        continue;
    bool was_dropped = found == SC_STALE_THREAD;
    return end_thread_report(&threads, was_dropped,
                             found == SC_OK || was_dropped ? NULL : "unknown thread");
}
