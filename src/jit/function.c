/* Announces one function from its name, lines and unwind data. */
#include "jit/record.h"

static sc_status emit_jit_name(struct sci_jit_buffer *out, const char *name)
{
    if (!name || !*name)
        return SC_INVALID_ARGUMENT;
    size_t length = sci_string_length_within(name, SC_JIT_MAX_NAME_BYTES);
    if (length == SC_JIT_MAX_NAME_BYTES || out->array.count > SC_JIT_MAX_BYTES)
        return SC_LIMIT_REACHED;
    sci_jit_emit(out, name, length + 1);
    return SC_OK;
}

/* Checks and writes the description. A run of rows with one file shares its name. */
static sc_status describe_jit_function(struct sci_jit_buffer *out, const sc_jit_code *function)
{
    struct sci_jit_row row = {0};
    const char *file = NULL;
    sci_jit_extend(out, function->line_count * sizeof row);
    sc_status status = emit_jit_name(out, function->name);
    for (size_t index = 0; status == SC_OK && index < function->line_count; index++) {
        const sc_jit_line *line = &function->lines[index];
        if (line->offset < row.offset || line->offset >= function->size_bytes)
            return SC_INVALID_ARGUMENT;
        if (!file || (line->file && line->file != file && !sci_string_equals(line->file, file))) {
            file = line->file;
            row.file = (uint32_t)out->array.count;
            status = emit_jit_name(out, file);
        }
        row = (struct sci_jit_row){line->offset, line->line, line->column, row.file};
        sci_jit_patch(out, index * sizeof row, &row, sizeof row);
    }
    return status;
}

static sc_status announce_jit_function(const sc_jit_code *function)
{
    uintptr_t start = (uintptr_t)function->start, eh_frame = (uintptr_t)function->eh_frame;
    struct sci_span span = {start, start + function->size_bytes};
    struct sci_eh_frame frames = {.bytes = {eh_frame, eh_frame + function->eh_frame_bytes},
                                  .text_base = start};
    sc_status status = describe_jit_function(&sci_jit_draft.description, function);
    if (status == SC_OK)
        status = sci_jit_copy_frames(&frames, span);
    if (status != SC_OK)
        return status;
    struct sci_jit_code *code = sci_jit_make_code(SCI_JIT_FUNCTION, function->line_count);
    return code ? sci_jit_finish(code, sci_jit_add_range(code, span)) : SC_NO_MEMORY;
}

sc_status sc_jit_announce(const sc_jit_code *code)
{
    if (!code || !code->start || code->size_bytes == 0 ||
        code->size_bytes > UINTPTR_MAX - (uintptr_t)code->start ||
        (code->line_count > 0 && !code->lines) || !code->eh_frame != !code->eh_frame_bytes)
        return SC_INVALID_ARGUMENT;
    if (code->size_bytes > SC_JIT_MAX_BYTES || code->eh_frame_bytes > SC_JIT_MAX_BYTES ||
        code->line_count > SC_JIT_MAX_BYTES / sizeof *code->lines)
        return SC_LIMIT_REACHED;
    enum sci_lock_result locked = sci_jit_lock();
    if (!sci_lock_was_acquired(locked))
        return SC_REENTERED;
    return sci_jit_unlock(locked, announce_jit_function(code));
}
