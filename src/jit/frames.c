/* Checks and copies announced unwind data, and announces it alone.
 *
 * Its pointers are mostly relative to where it lies, so the bytes cannot just be moved. Each FDE
 * and its CIE are written again with absolute addresses, and without what only exceptions need. */
#include "jit/record.h"

/* FDEs that take turns among CIEs each get a copy, so a long one would cost out of proportion. */
enum { MAX_JIT_CIE_BYTES = 512 };

/* Steps over an instruction's operands. Returns false for one that is unknown, and for
 * DW_CFA_set_loc, whose address would not survive the move. */
static bool skip_cfa_operands(struct sci_cursor *in, uint8_t opcode)
{
    enum { PRIMARY_MASK = 0xc0 };
    switch (opcode & PRIMARY_MASK ? opcode & PRIMARY_MASK : opcode) {
    case DW_CFA_advance_loc:
    case DW_CFA_restore:
    case DW_CFA_remember_state:
    case DW_CFA_restore_state:
    case DW_CFA_AARCH64_negate_ra_state:
    case DW_CFA_AARCH64_negate_ra_state_with_pc:
        return true;
    case DW_CFA_advance_loc1:
    case DW_CFA_advance_loc2:
    case DW_CFA_advance_loc4:
        sci_cursor_skip(in, 1U << (opcode - DW_CFA_advance_loc1));
        return true;
    case DW_CFA_offset:
    case DW_CFA_restore_extended:
    case DW_CFA_undefined:
    case DW_CFA_same_value:
    case DW_CFA_def_cfa_register:
    case DW_CFA_def_cfa_offset:
    case DW_CFA_def_cfa_offset_sf:
    case DW_CFA_GNU_args_size:
        sci_cursor_leb(in);
        return true;
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf:
    case DW_CFA_register:
    case DW_CFA_def_cfa:
    case DW_CFA_def_cfa_sf:
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
    case DW_CFA_GNU_negative_offset_extended:
        sci_cursor_leb(in);
        sci_cursor_leb(in);
        return true;
    case DW_CFA_def_cfa_expression:
        sci_cursor_block(in);
        return true;
    case DW_CFA_expression:
    case DW_CFA_val_expression:
        sci_cursor_leb(in);
        sci_cursor_block(in);
        return true;
    default:
        return false;
    }
}

/* Also takes off the padding at their end. */
static sc_status check_cfa_instructions(struct sci_cursor *instructions)
{
    struct sci_cursor in = *instructions;
    const uint8_t *end = in.at;
    while (sci_cursor_left(&in) > 0) {
        uint8_t opcode = sci_cursor_byte(&in);
        if (opcode == DW_CFA_nop)
            continue;
        if (!skip_cfa_operands(&in, opcode))
            return SC_UNSUPPORTED;
        end = in.at;
    }
    if (sci_cursor_failed(&in))
        return SC_BAD_FORMAT;
    instructions->end = end;
    return SC_OK;
}

/* Ends a record with its instructions, padded with DW_CFA_nop. */
static void end_frame_record(struct sci_jit_buffer *out, size_t record,
                             struct sci_cursor instructions)
{
    sci_jit_emit(out, instructions.at, sci_cursor_left(&instructions));
    while (out->array.count % sizeof(uint32_t) != 0 && !out->has_failed)
        sci_jit_emit_number(out, DW_CFA_nop, 1);
    sci_jit_end_record(out, record);
}

/* Returns the offset of the copy. It has no 'R', so its FDEs' addresses are absolute words. */
static size_t copy_jit_cie(struct sci_jit_buffer *out, const struct sci_eh_cie *cie)
{
    enum { CIE_ID = 0, VERSION = 3 };
    size_t record = sci_jit_begin_record(out);
    sci_jit_emit(out, (const uint8_t[]){CIE_ID, 0, 0, 0, VERSION, 'z'}, 6);
    if (cie->is_signal_frame)
        sci_jit_emit_number(out, 'S', 1);
    if (cie->uses_b_key)
        sci_jit_emit_number(out, 'B', 1);
    sci_jit_emit_number(out, '\0', 1);
    sci_jit_emit_leb(out, (int64_t)cie->code_alignment_factor);
    sci_jit_emit_leb(out, cie->data_alignment_factor);
    sci_jit_emit_leb(out, (int64_t)cie->return_address_register);
    sci_jit_emit_leb(out, 0); /* The size of the augmentation data. */
    end_frame_record(out, record, cie->initial_instructions);
    return record;
}

static sc_status copy_jit_fde(struct sci_eh_fde *fde)
{
    struct sci_jit_draft *draft = &sci_jit_draft;
    struct sci_jit_buffer *out = &draft->frames;
    sc_status status = check_cfa_instructions(&fde->instructions);
    if (status != SC_OK)
        return status;
    if (out->array.count + sci_cursor_left(&fde->instructions) > SC_JIT_MAX_BYTES)
        return SC_LIMIT_REACHED;
    if (fde->cie.record != draft->last_cie) {
        status = sci_cursor_left(&fde->cie.initial_instructions) > MAX_JIT_CIE_BYTES
                     ? SC_LIMIT_REACHED
                     : check_cfa_instructions(&fde->cie.initial_instructions);
        if (status != SC_OK)
            return status;
        draft->last_cie = fde->cie.record;
        draft->last_cie_offset = copy_jit_cie(out, &fde->cie);
    }
    size_t record = sci_jit_begin_record(out);
    sci_jit_emit_number(out, out->array.count - draft->last_cie_offset, sizeof(uint32_t));
    sci_jit_emit_number(out, fde->code.start, sizeof(uintptr_t));
    sci_jit_emit_number(out, fde->code.end - fde->code.start, sizeof(uintptr_t));
    sci_jit_emit_leb(out, 0); /* The size of the augmentation data. */
    end_frame_record(out, record, fde->instructions);
    struct sci_jit_fde_entry entry = {fde->code.start, record};
    sci_jit_emit(&draft->fde_entries, &entry, sizeof entry);
    return SC_OK;
}

sc_status sci_jit_copy_frames(const struct sci_eh_frame *frames, struct sci_span code)
{
    struct sci_eh_fde fde = {0};
    bool has_own_code = false, has_other_code = false;
    uintptr_t position = frames->bytes.start;
    for (sc_status status; (status = sci_eh_next_fde(frames, &position, &fde)) != SC_NOT_FOUND;) {
        bool is_own = fde.code.start < fde.code.end && sci_spans_overlap(fde.code, code);
        if (status == SC_OK && is_own)
            status = copy_jit_fde(&fde);
        if (status != SC_OK)
            return status;
        has_own_code |= is_own;
        has_other_code |= !is_own;
    }
    return has_other_code && !has_own_code ? SC_BAD_FORMAT : SC_OK;
}

static struct sci_eh_frame copied_frames_of(const struct sci_jit_code *code)
{
    uintptr_t start = (uintptr_t)sci_jit_frames(code);
    return (struct sci_eh_frame){.bytes = {start, start + code->frames_bytes}};
}

bool sci_jit_find_fde(const struct sci_jit_code *code, uintptr_t address,
                      struct sci_eh_frame *frames, struct sci_eh_fde *fde)
{
    const struct sci_jit_fde_entry *entry = sci_jit_fde_entries(code);
    if (code->fde_count == 0)
        return false;
    for (size_t count = code->fde_count; count > 1; count -= count / 2)
        if (entry[count / 2].code_start <= address)
            entry += count / 2;
    *frames = copied_frames_of(code);
    fde->cie.record = 0;
    return sci_eh_read_fde(frames, frames->bytes.start + entry->offset, fde) == SC_OK &&
           sci_span_holds(fde->code, address);
}

/* ---- Unwind data alone ---- */

/* libgcc's __register_frame takes a whole section, and LLVM's a single FDE. Neither gets a size. */
static sc_status copy_registered_frames(uintptr_t first)
{
    const struct sci_eh_frame anywhere = {.bytes = {0, UINTPTR_MAX}};
    struct sci_eh_fde fde = {0};
    uintptr_t position = first;
    for (sc_status status;
         (status = sci_eh_next_fde(&anywhere, &position, &fde)) != SC_NOT_FOUND;) {
        /* A linker leaves the FDEs of dropped functions at address 0. */
        if (status == SC_OK && fde.code.start &&
            fde.code.end - fde.code.start - 1 < SC_JIT_MAX_BYTES)
            copy_jit_fde(&fde);
        if (position - first > SC_JIT_MAX_BYTES)
            return SC_LIMIT_REACHED;
        if (fde.record == first)
            break;
    }
    return SC_OK;
}

static sc_status announce_jit_frames(uintptr_t pointer)
{
    sc_status status = copy_registered_frames(pointer);
    if (status != SC_OK)
        return status;
    sci_jit_emit(&sci_jit_draft.description, &pointer, sizeof pointer);
    struct sci_jit_code *code = sci_jit_make_code(SCI_JIT_FRAMES, 0);
    if (!code)
        return SC_NO_MEMORY;
    status = sci_jit_add_range(code, (struct sci_span){pointer, pointer + 1});
    struct sci_eh_frame frames = copied_frames_of(code);
    struct sci_eh_fde fde = {0};
    uintptr_t position = frames.bytes.start;
    while (status == SC_OK && sci_eh_next_fde(&frames, &position, &fde) == SC_OK)
        status = sci_jit_add_range(code, fde.code);
    return sci_jit_finish(code, status);
}

sc_status sc_jit_announce_frames(const void *eh_frame)
{
    if (!eh_frame)
        return SC_INVALID_ARGUMENT;
    enum sci_lock_result locked = sci_jit_lock();
    if (!sci_lock_was_acquired(locked))
        return SC_REENTERED;
    return sci_jit_unlock(locked, announce_jit_frames((uintptr_t)eh_frame));
}
