/* Buffers text for a writer, and keeps the report gate. The gate guards no data, so a fork need
 * not take it: a child that finds it held by a thread left behind takes it over. */
#include "output/out.h"

#include "base/bytes.h"
#include "base/memory.h"
#include "base/utf8.h"
#include "output/digits.h"
#include "process/lock.h"

enum { FATAL_PATIENCE_MS = 2000, GATE_LOAN_POLL_MS = 16 };

static struct sci_lock report_gate;
/* The owner's entries beyond its first. Only the owner touches it. */
static uint32_t report_reentries;
static _Atomic sci_thread_serial report_guest; /* See sci_lend_report_gate. */

static bool is_calling_thread(sci_thread_serial serial)
{
    struct sci_thread *self = sci_thread_self();
    return self && self->serial == serial;
}

void sci_lend_report_gate(sci_thread_serial guest)
{
    if (is_calling_thread(report_gate.owner))
        report_guest = guest;
}

static enum sci_lock_result acquire_report_gate(uint32_t timeout_ms)
{
    if (timeout_ms != SCI_FOREVER)
        return sci_lock_acquire_within(&report_gate, timeout_ms);
    enum sci_lock_result result;
    do
        result = sci_lock_acquire_within(&report_gate,
                                         is_calling_thread(report_guest) ? 0 : GATE_LOAN_POLL_MS);
    while (result == SCI_LOCK_TIMED_OUT && !is_calling_thread(report_guest));
    return result;
}

/* Returns false if the caller is to go on without the gate. */
static bool enter_report_gate(uint32_t timeout_ms)
{
    enum sci_lock_result result = acquire_report_gate(timeout_ms);
    if (result == SCI_LOCK_REENTERED)
        report_reentries++;
    if (result == SCI_LOCK_ORPHANED) {
        report_reentries = 0;
        report_guest = 0;
    }
    return result != SCI_LOCK_TIMED_OUT;
}

static void leave_report_gate(void)
{
    if (report_reentries > 0)
        report_reentries--;
    else
        sci_lock_release(&report_gate, SCI_LOCK_TAKEN);
}

void sc_report_begin(void)
{
    enter_report_gate(SCI_FOREVER);
}

void sc_report_end(void)
{
    /* Entering once more shows that this thread is the owner. */
    if (!enter_report_gate(0))
        return;
    if (report_reentries > 0)
        report_reentries--;
    leave_report_gate();
}

static void begin_out(struct sci_out *out, sc_writer *writer, uint32_t timeout_ms)
{
    static sc_writer standard_error;
    out->writer = writer ? writer : &standard_error;
    out->status = SC_OK;
    out->used = 0;
    out->wide = NULL;
    out->holds_gate = enter_report_gate(timeout_ms);
}

void sci_out_begin(struct sci_out *out, sc_writer *writer)
{
    begin_out(out, writer, SCI_FOREVER);
}

void sci_out_begin_fatal(struct sci_out *out, sc_writer *writer)
{
    begin_out(out, writer, FATAL_PATIENCE_MS);
}

static char *out_buffer(struct sci_out *out)
{
    return out->wide ? out->wide : out->bytes;
}

static size_t out_room(const struct sci_out *out)
{
    return (out->wide ? SCI_WIDE_OUT_BYTES : sizeof out->bytes) - out->used;
}

void sci_out_flush(struct sci_out *out)
{
    sc_writer *writer = out->writer;
    if (out->used > 0 && out->status == SC_OK)
        out->status = writer->write ? writer->write(writer, out_buffer(out), out->used)
                                    : sci_os_write(SCI_STDERR, out_buffer(out), out->used);
    writer->length += out->used;
    out->used = 0;
}

sc_status sci_out_end(struct sci_out *out)
{
    sci_out_flush(out);
    sci_unmap(out->wide, SCI_WIDE_OUT_BYTES);
    if (out->holds_gate)
        leave_report_gate();
    return out->status;
}

/* Most pieces are a few bytes, for which a loop is several times as fast as a block copy. */
SCI_INLINE void copy_to_out(struct sci_out *out, const char *bytes, size_t size, bool is_terminated)
{
    for (;;) {
        char *to = out_buffer(out) + out->used;
        size_t count = 0, limit = SCI_MIN(size, out_room(out));
        for (; count < limit && !(is_terminated && !bytes[count]); count++)
            to[count] = bytes[count];
        out->used += count;
        if (count == size || (is_terminated && !bytes[count]))
            return;
        sci_out_flush(out);
        bytes += count;
        size -= count;
    }
}

void sci_out_bytes(struct sci_out *out, const char *bytes, size_t size)
{
    copy_to_out(out, bytes, size, false);
}

void sci_out_text(struct sci_out *out, const char *text)
{
    copy_to_out(out, text, SIZE_MAX, true);
}

bool sci_prints_as_itself(uint32_t code_point)
{
    return code_point >= 0x20 && !(code_point >= 0x7f && code_point <= 0x9f) &&
           code_point != 0x61c && code_point != 0x200e && code_point != 0x200f &&
           !(code_point >= 0x2028 && code_point <= 0x202e) &&
           !(code_point >= 0x2066 && code_point <= 0x2069);
}

void sci_out_escaped(struct sci_out *out, const char *text)
{
    while (*text) {
        const char *start = text;
        while (*text >= ' ' && *text <= '~')
            text++;
        uint32_t code_point;
        for (size_t length;
             (length = sci_utf8_decode(text, &code_point)) && sci_prints_as_itself(code_point);)
            text += length;
        sci_out_bytes(out, start, (size_t)(text - start));
        uint8_t byte = (uint8_t)*text;
        if (!byte)
            return;
        sci_out_number(out, byte < 0x10 ? "\\x0" : "\\x", byte, 16);
        text++;
    }
}

void sci_out_widen(struct sci_out *out)
{
    if (!out->wide && (out->wide = sci_map(SCI_WIDE_OUT_BYTES)))
        sci_copy(out->wide, out->bytes, out->used);
}
