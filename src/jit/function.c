/* Announces one function from its name, lines and unwind data. */
#include "base/bytes.h"
#include "jit/jit.h"

static sc_status check_jit_name(const char *name)
{
    if (!name || !*name)
        return SC_INVALID_ARGUMENT;
    bool fits = sci_string_length_within(name, SC_JIT_MAX_NAME_BYTES) < SC_JIT_MAX_NAME_BYTES;
    return fits ? SC_OK : SC_LIMIT_REACHED;
}

/* Checks and writes the description. A run of rows with one file shares its name. */
static sc_status describe_jit_function(struct sci_jit_buffer *out, const sc_jit_code *function)
{
    struct sci_jit_buffer rows = {out->bytes, 0};
    struct sci_jit_row row = {0};
    const char *file = NULL;
    out->size_bytes = function->line_count * sizeof row;
    sci_jit_emit_string(out, function->name);
    for (size_t index = 0; index < function->line_count; index++) {
        const sc_jit_line *line = &function->lines[index];
        if (line->offset < row.offset || line->offset >= function->size_bytes)
            return SC_INVALID_ARGUMENT;
        if (!file || (line->file && line->file != file && !sci_string_equals(line->file, file))) {
            file = line->file;
            sc_status status = check_jit_name(file);
            if (status != SC_OK)
                return status;
            row.file = (uint32_t)out->size_bytes;
            sci_jit_emit_string(out, file);
            if (out->size_bytes > SC_JIT_MAX_BYTES)
                return SC_LIMIT_REACHED;
        }
        row = (struct sci_jit_row){line->offset, line->line, line->column, row.file};
        sci_jit_emit(&rows, &row, sizeof row);
    }
    return SC_OK;
}

static sc_status record_jit_function(struct sci_jit_code *code, const sc_jit_code *function)
{
    sc_status status = describe_jit_function(&code->description, function);
    if (status != SC_OK)
        return status;
    if (!sci_jit_take(&code->description))
        return SC_NO_MEMORY;
    describe_jit_function(&code->description, function);
    code->row_count = (uint32_t)function->line_count;

    uintptr_t start = (uintptr_t)function->start;
    struct sci_jit_frame_source frames = {.bytes = function->eh_frame,
                                          .size_bytes = function->eh_frame_bytes,
                                          .address = (uintptr_t)function->eh_frame,
                                          .code = {start, start + function->size_bytes}};
    status = sci_jit_copy_frames(code, &frames);
    return status == SC_OK ? sci_jit_add_range(code, frames.code) : status;
}

static sc_status announce_jit_function(const void *function, size_t unused)
{
    (void)unused;
    struct sci_jit_code *code = sci_jit_begin();
    return code ? sci_jit_end(code, record_jit_function(code, function)) : SC_NO_MEMORY;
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
    sc_status status = check_jit_name(code->name);
    return status == SC_OK ? sci_jit_make_change(announce_jit_function, code, 0) : status;
}
