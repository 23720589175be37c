/* Buffered text on its way to a writer. One lives on the stack of each printing call. */
#ifndef SCI_OUTPUT_OUT_H
#define SCI_OUTPUT_OUT_H

#include "process/thread.h"

#include <sancommon/writer.h>

enum { SCI_WIDE_OUT_BYTES = 32 << 10 };

struct sci_out {
    sc_writer *writer;
    sc_status status; /* The first failure. Text after it is counted and dropped. */
    bool holds_gate;
    size_t used;
    char *wide; /* Unless NULL, a mapping that takes the place of `bytes`. */
    char bytes[1024];
};

/* Enters the report gate. A NULL writer means stderr. */
void sci_out_begin(struct sci_out *out, sc_writer *writer);
/* The same for a report that ends the process. It gives up on the gate after two seconds, since
 * the gate's owner may be waiting for a lock that this thread holds. */
void sci_out_begin_fatal(struct sci_out *out, sc_writer *writer);
/* Writes what is left, leaves the gate, and returns the first failure. */
sc_status sci_out_end(struct sci_out *out);
void sci_out_flush(struct sci_out *out);
/* For a long text: moves it to a larger buffer until its end, if there is memory for one. */
void sci_out_widen(struct sci_out *out);

/* If the caller holds the report gate, lets through `guest`, a thread that it is about to wait for.
 * That thread's reports then come inside the caller's, as a callback's would. 0 ends the loan. */
void sci_lend_report_gate(sci_thread_serial guest);

void sci_out_bytes(struct sci_out *out, const char *bytes, size_t size);
void sci_out_text(struct sci_out *out, const char *text);
/* False for controls, line separators, and the marks that reorder the text around them. */
bool sci_prints_as_itself(uint32_t code_point);
/* Prints users' text as valid UTF-8 on one line: control and invalid bytes become \xNN. */
void sci_out_escaped(struct sci_out *out, const char *text);
/* Formats as sc_printf does, but for %f, which only the public calls pay for. */
void sci_out_format(struct sci_out *out, const char *format, ...) SC_PRINTF(2, 3);

/* Returns the descriptor that a writer would write to, or SCI_NO_FD. */
sci_fd sci_writer_fd(const sc_writer *writer);
/* Returns a writer like sc_writer_keep_fd's that takes over `fd` instead of duplicating it. */
sc_writer sci_writer_own_fd(sci_fd fd);

#endif
