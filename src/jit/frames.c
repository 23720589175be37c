/* Checks and copies an announced .eh_frame.
 *
 * Its pointers are mostly relative to where it lies, so the bytes cannot just be moved. Each FDE is
 * written again with absolute addresses, behind a CIE of its own. A sorted index leads to the
 * pairs. What only exceptions need is left out. */

#include "base/sort.h"
#include "formats/eh_numbers.h"
#include "jit/jit.h"

/* What a pointer counts from: the high bits of a DW_EH_PE encoding. */
enum {
    JIT_POINTER_BASE = 0xf0,
    JIT_POINTER_ABSOLUTE = 0x00,
    JIT_POINTER_FROM_PC = 0x10,
    JIT_POINTER_FROM_TEXT = 0x20
};

/* Each FDE gets a copy of its CIE, so a long one would cost out of all proportion. */
enum { MAX_JIT_CIE_BYTES = 512 };

struct jit_frame_entry {
    uintptr_t start;
    uint32_t offset, size_bytes; /* Of the pair, within `frames`. */
};

struct jit_cie {
    bool has_augmentation_data;
    uint8_t pointer_encoding;
};

/* The operands of call frame instructions 0 to 0x2f: `n` is one LEB128 number and `N` two, `b` is a
 * block and `B` a number and a block, and a digit counts bytes. DW_CFA_set_loc would not survive
 * the move, so it is as unknown as `?`. */
static const char jit_cfa_operands[] = "0?124NnnnN00Nnnb"
                                       "BNNnNNB?????????"
                                       "?????????????0nN";

static sc_status check_jit_instructions(struct sci_cursor in)
{
    enum { PACKED_SHIFT = 6, PACKED_OFFSET = 2 };
    while (sci_cursor_left(&in) > 0) {
        uint8_t opcode = sci_cursor_byte(&in);
        char operands = opcode >> PACKED_SHIFT == PACKED_OFFSET ? 'n' : '0';
        if (opcode >> PACKED_SHIFT == 0)
            operands = opcode < sizeof jit_cfa_operands - 1 ? jit_cfa_operands[opcode] : '?';
        if (operands == '?')
            return SC_UNSUPPORTED;
        if (operands == 'N' || operands == 'B')
            sci_cursor_long_leb(&in, true);
        uint64_t size =
            operands <= '9' ? (uint64_t)operands - '0' : sci_cursor_long_leb(&in, false);
        if (operands != 'n' && operands != 'N')
            sci_cursor_skip(&in, size);
    }
    return sci_cursor_failed(&in) ? SC_BAD_FORMAT : SC_OK;
}

/* Ends a record with its instructions, padded with DW_CFA_nop. */
static void end_jit_frame_record(struct sci_jit_buffer *out, size_t record,
                                 struct sci_cursor instructions)
{
    sci_jit_emit(out, instructions.at, sci_cursor_left(&instructions));
    sci_jit_emit_number(out, 0, -out->size_bytes % sizeof(uintptr_t));
    sci_jit_end_record(out, record);
}

/* Reads the augmentation, and writes those of its letters that have no data. */
static sc_status copy_jit_augmentation(struct sci_jit_buffer *out, const char *letters,
                                       struct sci_cursor *in, struct jit_cie *cie)
{
    cie->has_augmentation_data = *letters == 'z';
    if (!cie->has_augmentation_data)
        return *letters ? SC_UNSUPPORTED : SC_OK;
    struct sci_cursor data = sci_cursor_block(in);
    while (*++letters) {
        if (*letters == 'S' || *letters == 'B' || *letters == 'G') {
            sci_jit_emit(out, letters, 1);
            continue;
        }
        uint8_t encoding = (uint8_t)sci_cursor_number(&data, 1);
        if (*letters == 'R')
            cie->pointer_encoding = encoding;
        else if (*letters == 'P')
            sci_eh_number(&data, encoding);
        else if (*letters != 'L')
            return SC_UNSUPPORTED;
    }
    return sci_cursor_failed(&data) ? SC_BAD_FORMAT : SC_OK;
}

static sc_status copy_jit_cie(struct sci_jit_buffer *out, struct sci_cursor rest,
                              struct jit_cie *cie)
{
    struct sci_cursor in = sci_cursor_take(&rest, sci_cursor_number(&rest, 4));
    if (sci_cursor_number(&in, 4) != 0)
        return SC_BAD_FORMAT;
    if (sci_cursor_left(&in) > MAX_JIT_CIE_BYTES)
        return SC_LIMIT_REACHED;
    uint64_t version = sci_cursor_number(&in, 1);
    const char *augmentation = sci_cursor_string(&in);
    const uint8_t *factors = in.at;
    sci_cursor_long_leb(&in, false); /* Code alignment. */
    sci_cursor_long_leb(&in, true);  /* Data alignment. */
    sci_cursor_long_leb(&in, false); /* The return address column, a byte below 128. */
    if (sci_cursor_failed(&in) || (version != 1 && version != 3))
        return SC_BAD_FORMAT;
    size_t factor_bytes = (size_t)(in.at - factors);

    size_t record = sci_jit_begin_record(out);
    sci_jit_emit_number(out, version << 32, 5); /* The id, 0, and the version. */
    sci_jit_emit(out, "zR", 2);
    sc_status status = copy_jit_augmentation(out, augmentation, &in, cie);
    if (status != SC_OK)
        return status;
    sci_jit_emit_number(out, 0, 1);
    sci_jit_emit(out, factors, factor_bytes);
    sci_jit_emit(out, (const uint8_t[]){1, JIT_POINTER_ABSOLUTE}, 2);
    end_jit_frame_record(out, record, in);
    return check_jit_instructions(in);
}

/* `in` holds the FDE from just after its CIE pointer. Returns SC_NOT_FOUND if it is for other
 * code. Otherwise *start gets its first address. */
static sc_status copy_jit_fde(struct sci_jit_buffer *out, const struct sci_jit_frame_source *source,
                              struct sci_cursor in, size_t cie_offset, uintptr_t *start)
{
    struct sci_jit_buffer measure = {0};
    struct sci_cursor cie_bytes = {source->bytes + cie_offset, source->bytes + source->size_bytes};
    struct jit_cie cie = {0};
    sc_status status = copy_jit_cie(&measure, cie_bytes, &cie);
    if (status != SC_OK)
        return status;
    unsigned base = cie.pointer_encoding & JIT_POINTER_BASE;
    if (base > JIT_POINTER_FROM_TEXT)
        return SC_UNSUPPORTED;
    *start = base == JIT_POINTER_FROM_PC     ? source->address + (size_t)(in.at - source->bytes)
             : base == JIT_POINTER_FROM_TEXT ? source->code.start
                                             : 0;
    *start += sci_eh_number(&in, cie.pointer_encoding);
    uintptr_t size = sci_eh_number(&in, cie.pointer_encoding);
    if (cie.has_augmentation_data)
        sci_cursor_block(&in);
    status = size > UINTPTR_MAX - *start ? SC_BAD_FORMAT : check_jit_instructions(in);
    if (status != SC_OK)
        return status;
    if (size == 0 || *start >= source->code.end || *start + size <= source->code.start)
        return SC_NOT_FOUND;

    copy_jit_cie(out, cie_bytes, &cie);
    size_t record = sci_jit_begin_record(out);
    sci_jit_emit_number(out, measure.size_bytes + 4, 4); /* Back to the CIE. */
    sci_jit_emit_number(out, *start, sizeof *start);
    sci_jit_emit_number(out, size, sizeof size);
    sci_jit_emit_number(out, 0, 1); /* No augmentation data. */
    end_jit_frame_record(out, record, in);
    return SC_OK;
}

/* One pass over the records. The first counts the entries, so only the second can place them. */
static sc_status copy_jit_records(struct sci_jit_code *code,
                                  const struct sci_jit_frame_source *source)
{
    struct sci_jit_buffer *out = &code->frames, index = {out->bytes, 0};
    struct sci_cursor rest = {source->bytes, source->bytes + source->size_bytes};
    struct jit_frame_entry entry;
    bool has_other_code = false;
    out->size_bytes = code->frame_count * sizeof entry;
    while (sci_cursor_left(&rest) > 0) {
        uint64_t length = sci_cursor_number(&rest, 4);
        if (length == 0 && !sci_cursor_failed(&rest))
            break;
        struct sci_cursor in = sci_cursor_take(&rest, length);
        size_t offset = (uintptr_t)in.at - (uintptr_t)source->bytes;
        uint64_t cie_distance = sci_cursor_number(&in, 4);
        if (sci_cursor_failed(&in) || cie_distance > offset)
            return SC_BAD_FORMAT;
        if (cie_distance == 0)
            continue;
        entry.offset = (uint32_t)out->size_bytes;
        sc_status status = copy_jit_fde(out, source, in, offset - cie_distance, &entry.start);
        entry.size_bytes = (uint32_t)out->size_bytes - entry.offset;
        if (status == SC_NOT_FOUND)
            has_other_code = true;
        else if (status != SC_OK)
            return status;
        else if (out->size_bytes > SC_JIT_MAX_BYTES)
            return SC_LIMIT_REACHED;
        else
            sci_jit_emit(&index, &entry, sizeof entry);
    }
    code->frame_count = (uint32_t)(index.size_bytes / sizeof entry);
    return has_other_code && code->frame_count == 0 ? SC_BAD_FORMAT : SC_OK;
}

static bool jit_frame_precedes(const void *a, const void *b)
{
    return ((const struct jit_frame_entry *)a)->start < ((const struct jit_frame_entry *)b)->start;
}

sc_status sci_jit_copy_frames(struct sci_jit_code *code, const struct sci_jit_frame_source *source)
{
    sc_status status = source->size_bytes ? copy_jit_records(code, source) : SC_OK;
    if (status != SC_OK || code->frame_count == 0)
        return status;
    code->frames.size_bytes += code->frame_count * sizeof(struct jit_frame_entry);
    if (!sci_jit_take(&code->frames))
        return SC_NO_MEMORY;
    copy_jit_records(code, source);
    sci_sort(code->frames.bytes, code->frame_count, sizeof(struct jit_frame_entry),
             jit_frame_precedes);
    return SC_OK;
}

void sci_jit_emit_frames(struct sci_jit_buffer *out, const struct sci_jit_code *code)
{
    size_t index_bytes = code->frame_count * sizeof(struct jit_frame_entry);
    if (code->frame_count == 0)
        return;
    sci_jit_emit(out, code->frames.bytes + index_bytes, code->frames.size_bytes - index_bytes);
    sci_jit_emit_number(out, 0, 4);
}

bool sci_jit_find_frame(const struct sci_jit_code *code, uintptr_t address,
                        struct sci_unwind_tables *tables)
{
    const struct jit_frame_entry *entry = (const void *)code->frames.bytes;
    if (code->frame_count == 0)
        return false;
    for (size_t count = code->frame_count; count > 1; count -= count / 2)
        if (entry[count / 2].start <= address)
            entry += count / 2;
    uintptr_t pair = (uintptr_t)code->frames.bytes + entry->offset;
    *tables = (struct sci_unwind_tables){.frames = {pair, pair + entry->size_bytes}};
    return true;
}
