/* Prints a registry's threads: all of them, grouped by creation stack, or one and its ancestors.
 * It works from copies of the records, so a writer's callback may change the registry. */
#include "base/memory.h"
#include "report/threads.h"

/* About as many threads as take a few writes from the usual buffer. */
enum { LONG_HISTORY_THREADS = 128 };

/* Each group is a list of places in a snapshot, oldest first. A link is a place plus one. */
struct history_groups {
    uint32_t *next;  /* For each thread: the next in its group, or 0. */
    uint32_t *first; /* A hash table by stack id: the first thread of each group, or 0. */
    unsigned first_bits;
    size_t mapped_bytes;
};

static uint32_t *find_history_group(const struct history_groups *groups,
                                    const struct sci_thread_snapshot *snapshot, sc_stack_id stack)
{
    uint32_t slot = sci_hash_index(stack, groups->first_bits);
    while (groups->first[slot] && snapshot->threads[groups->first[slot] - 1]->stack != stack)
        slot = (slot + 1) & (UINT32_MAX >> (32 - groups->first_bits));
    return &groups->first[slot];
}

static bool link_history_groups(struct history_groups *groups,
                                const struct sci_thread_snapshot *snapshot)
{
    groups->first_bits = 1;
    while (snapshot->count >> (groups->first_bits - 1)) /* Until the table is under half full. */
        groups->first_bits++;
    groups->mapped_bytes = (snapshot->count + ((size_t)1 << groups->first_bits)) * sizeof(uint32_t);
    groups->next = sci_map(groups->mapped_bytes);
    if (!groups->next)
        return false;
    groups->first = groups->next + snapshot->count;
    for (uint32_t link = (uint32_t)snapshot->count; link > 0; link--) {
        uint32_t *first = find_history_group(groups, snapshot, snapshot->threads[link - 1]->stack);
        groups->next[link - 1] = *first;
        *first = link;
    }
    return true;
}

/* Returns false, with nothing printed, if there is no memory. */
static bool print_grouped_history(struct sci_thread_report *threads,
                                  const struct sci_thread_snapshot *snapshot)
{
    struct history_groups groups;
    if (!link_history_groups(&groups, snapshot))
        return false;
    if (snapshot->count >= LONG_HISTORY_THREADS)
        sci_out_widen(&threads->out);
    for (size_t place = 0; place < snapshot->count; place++) {
        sc_stack_id stack = snapshot->threads[place]->stack;
        uint32_t link = *find_history_group(&groups, snapshot, stack);
        if (link != place + 1)
            continue;
        for (; link; link = groups.next[link - 1]) {
            const struct sci_thread_summary *thread = snapshot->threads[link - 1];
            sci_report_thread(threads, thread, sci_thread_snapshot_find(snapshot, thread->parent));
        }
        sci_report_end_group(threads, stack);
    }
    sci_unmap(groups.next, groups.mapped_bytes);
    return true;
}

/* Prints a thread as a group of its own, and replaces it with its parent if that is on record. */
static bool print_thread_and_climb(struct sci_thread_report *threads, sc_registry *registry,
                                   sc_thread_info *thread)
{
    sc_thread_info parent = {0};
    bool has_parent = sc_registry_get(registry, thread->parent, &parent) == SC_OK;
    struct sci_thread_summary child = sci_thread_summarize(thread);
    struct sci_thread_summary creator = sci_thread_summarize(&parent);
    sci_report_thread(threads, &child, has_parent ? &creator : NULL);
    sci_report_end_group(threads, thread->stack);
    if (has_parent)
        *thread = parent;
    return has_parent;
}

/* Needs no memory. The count bounds the walk, in case the writer's callback adds threads. */
static sc_status print_ungrouped_history(struct sci_thread_report *threads, sc_registry *registry)
{
    sc_thread_counts counts = sc_registry_counts(registry);
    sc_thread_info thread;
    size_t cursor = 0;
    for (uint64_t left = counts.total; left && sc_registry_next(registry, &cursor, &thread); left--)
        print_thread_and_climb(threads, registry, &thread);
    threads->report.status = SC_NO_MEMORY;
    return sci_thread_report_end(threads, counts.dropped,
                                 "out of memory: threads are not sorted or grouped");
}

sc_status sc_print_thread_history(sc_writer *writer, sc_registry *registry, sc_depot *depot)
{
    if (!registry)
        return SC_INVALID_ARGUMENT;
    struct sci_thread_report threads;
    struct sci_thread_snapshot snapshot;
    sci_thread_report_begin(&threads, writer, depot);
    bool is_grouped = sci_thread_snapshot_take(&snapshot, registry) == SC_OK &&
                      print_grouped_history(&threads, &snapshot);
    uint64_t dropped = snapshot.dropped;
    sci_thread_snapshot_release(&snapshot);
    return is_grouped ? sci_thread_report_end(&threads, dropped, NULL)
                      : print_ungrouped_history(&threads, registry);
}

sc_status sc_print_thread_ancestry(sc_writer *writer, sc_registry *registry, sc_depot *depot,
                                   sc_thread_id id)
{
    if (!registry)
        return SC_INVALID_ARGUMENT;
    struct sci_thread_report threads;
    sc_thread_info thread;
    sci_thread_report_begin(&threads, writer, depot);
    sc_status found = threads.report.status = sc_registry_get(registry, id, &thread);
    /* A parent is older than its child, so this ends. */
    while (found == SC_OK && print_thread_and_climb(&threads, registry, &thread))
        continue;
    bool was_dropped = found == SC_STALE_THREAD;
    return sci_thread_report_end(&threads, was_dropped,
                                 found == SC_OK || was_dropped ? NULL : "unknown thread");
}
