/* Buffered text on its way to a writer. One lives on the stack of each printing call. */
#ifndef SCI_OUTPUT_OUT_H
#define SCI_OUTPUT_OUT_H

#include "base/bytes.h"
#include "output/gate.h"

#include <sancommon/writer.h>

struct sci_out {
    sc_writer *writer;
    sc_status status; /* The first failure. Text after it is counted and dropped. */
    bool holds_gate, is_wide;
    char *start, *at, *end; /* The buffer in use, which is filled up to `at`. */
    char bytes[1024];
};

/* Starts a text without the report gate. A NULL writer means stderr. */
void sci_out_open(struct sci_out *out, sc_writer *writer);
/* The same, but enters the gate, unless the writer is a buffer, which no other thread sees. */
void sci_out_begin(struct sci_out *out, sc_writer *writer);
/* The same for a report that ends the process. It gives up on the gate after two seconds, since
 * the gate's owner may be waiting for a lock that this thread holds. */
void sci_out_begin_fatal(struct sci_out *out, sc_writer *writer);
/* Writes what is left, leaves the gate, and returns the first failure. */
sc_status sci_out_end(struct sci_out *out);
void sci_out_flush(struct sci_out *out);
/* For a long text: moves it to a larger buffer until its end, if that one is free. */
void sci_out_widen(struct sci_out *out);

static inline void sci_out_use_buffer(struct sci_out *out, char *buffer, size_t capacity)
{
    out->start = out->at = buffer;
    out->end = buffer + capacity;
}

static inline size_t sci_out_room(const struct sci_out *out)
{
    return (size_t)(out->end - out->at);
}

/* Returns where up to `size` bytes, at most 1,024, may be written. The caller then moves `at`. */
static inline char *sci_out_reserve(struct sci_out *out, size_t size)
{
    if (SCI_UNLIKELY(size > sci_out_room(out)))
        sci_out_flush(out);
    return out->at;
}

/* The part of sci_out_bytes that flushes. */
void sci_out_spill(struct sci_out *out, const char *bytes, size_t size);

static inline void sci_out_bytes(struct sci_out *out, const char *bytes, size_t size)
{
    if (SCI_UNLIKELY(size > sci_out_room(out))) {
        sci_out_spill(out, bytes, size);
    } else if (size > 0) {
        char *to = out->at;
        out->at += size;
        sci_copy(to, bytes, size);
    }
}

static inline void sci_out_text(struct sci_out *out, const char *text)
{
    sci_out_bytes(out, text, sci_string_length(text));
}

/* False for controls, line separators, and the marks that reorder the text around them. */
bool sci_prints_as_itself(uint32_t code_point);
/* Prints users' text as valid UTF-8 on one line: control and invalid bytes become \xNN. */
void sci_out_escaped(struct sci_out *out, const char *text);
/* Formats as sc_printf does. */
void sci_out_format(struct sci_out *out, const char *format, ...) SC_PRINTF(2, 3);

bool sci_writer_is_buffer(const sc_writer *writer);
/* Returns the descriptor that a writer would write to, or SCI_NO_FD. */
sci_fd sci_writer_fd(const sc_writer *writer);
/* Returns a writer like sc_writer_keep_fd's that takes over `fd` instead of duplicating it. */
sc_writer sci_writer_own_fd(sci_fd fd);

#endif
