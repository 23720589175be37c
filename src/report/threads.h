/* Prints threads in groups, each followed by the stack that created its threads. */
#ifndef SCI_REPORT_THREADS_H
#define SCI_REPORT_THREADS_H

#include "report/report.h"
#include "thread_registry/snapshot.h"

struct sci_thread_report {
    struct sci_out out;
    struct sci_report report;
    sc_depot *depot;
    bool has_groups, in_group;
};

void sci_thread_report_begin(struct sci_thread_report *threads, sc_writer *writer, sc_depot *depot);

/* Adds a thread to the open group, or opens one. `parent` is NULL if it is not on record. */
void sci_report_thread(struct sci_thread_report *threads, const struct sci_thread_summary *thread,
                       const struct sci_thread_summary *parent);
void sci_report_end_group(struct sci_thread_report *threads, sc_stack_id stack);

/* `note`, unless NULL, says what else is missing. */
sc_status sci_thread_report_end(struct sci_thread_report *threads, uint64_t dropped,
                                const char *note);

#endif
