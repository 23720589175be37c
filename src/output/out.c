/* Buffers text for a writer, and escapes users' text. */
#include "output/out.h"

#include "base/utf8.h"

/* The larger buffer that sci_out_widen lends to a long text. Mapping one for each text would cost
 * more than the writes that it saves. Only a text that holds the gate may use it, and the flag
 * keeps out a second text that the same thread starts meanwhile, as in a signal handler. */
static char wide_out_buffer[32 << 10];
static _Atomic uint32_t wide_out_is_taken;

void sci_out_open(struct sci_out *out, sc_writer *writer)
{
    static sc_writer standard_error;
    out->writer = writer ? writer : &standard_error;
    out->status = SC_OK;
    out->holds_gate = false;
    out->is_wide = false;
    sci_out_use_buffer(out, out->bytes, sizeof out->bytes);
}

void sci_out_begin(struct sci_out *out, sc_writer *writer)
{
    sci_out_open(out, writer);
    out->holds_gate =
        !sci_writer_is_buffer(out->writer) && sci_enter_report_gate(SCI_REPORT_ORDINARY);
}

void sci_out_begin_fatal(struct sci_out *out, sc_writer *writer)
{
    sci_out_open(out, writer);
    out->holds_gate = !sci_writer_is_buffer(out->writer) && sci_enter_report_gate(SCI_REPORT_FATAL);
}

void sci_out_flush(struct sci_out *out)
{
    sc_writer *writer = out->writer;
    size_t size = (size_t)(out->at - out->start);
    if (size > 0 && out->status == SC_OK)
        out->status = writer->write ? writer->write(writer, out->start, size)
                                    : sci_os_write(SCI_STDERR, out->start, size);
    writer->length += size;
    out->at = out->start;
    /* The buffer may be sc_snprintf's, whose text must stay as it is. */
    if (out->status != SC_OK)
        sci_out_use_buffer(out, out->bytes, sizeof out->bytes);
}

sc_status sci_out_end(struct sci_out *out)
{
    sci_out_flush(out);
    if (out->is_wide)
        atomic_store(&wide_out_is_taken, false);
    if (out->holds_gate)
        sci_leave_report_gate();
    return out->status;
}

void sci_out_widen(struct sci_out *out)
{
    if (!out->holds_gate || atomic_exchange(&wide_out_is_taken, true))
        return;
    out->is_wide = true;
    size_t size = (size_t)(out->at - out->start);
    sci_out_use_buffer(out, wide_out_buffer, sizeof wide_out_buffer);
    sci_out_bytes(out, out->bytes, size);
}

void sci_out_spill(struct sci_out *out, const char *bytes, size_t size)
{
    for (size_t room; size > (room = sci_out_room(out)); bytes += room, size -= room) {
        sci_copy(out->at, bytes, room);
        out->at += room;
        sci_out_flush(out);
    }
    sci_copy(out->at, bytes, size);
    out->at += size;
}

bool sci_prints_as_itself(uint32_t code_point)
{
    bool is_control = code_point < 0x20 || (code_point >= 0x7f && code_point <= 0x9f);
    bool breaks_line = code_point == 0x2028 || code_point == 0x2029;
    /* Those with Unicode's Bidi_Control property. */
    bool reorders_text = code_point == 0x61c || code_point == 0x200e || code_point == 0x200f ||
                         (code_point >= 0x202a && code_point <= 0x202e) ||
                         (code_point >= 0x2066 && code_point <= 0x2069);
    return !is_control && !breaks_line && !reorders_text;
}

void sci_out_escaped(struct sci_out *out, const char *text)
{
    while (*text) {
        const char *start = text;
        text += sci_count_printable_ascii(text);
        uint32_t code_point;
        for (size_t length; *text && (length = sci_utf8_decode(text, &code_point)) &&
                            sci_prints_as_itself(code_point);)
            text += length;
        sci_out_bytes(out, start, (size_t)(text - start));
        uint8_t byte = (uint8_t)*text;
        if (!byte)
            return;
        sci_out_format(out, "\\x%02x", byte);
        text++;
    }
}
