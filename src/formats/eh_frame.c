/* Reads CIEs, FDEs and .eh_frame_hdr. What only exceptions need is passed over. */
#include "formats/eh_frame.h"

#include "base/bytes.h"

enum { EH_FORMAT_MASK = 0x07, EH_BASE_MASK = 0xf0 };

uintptr_t sci_eh_number(struct sci_cursor *cursor, uint8_t encoding)
{
    bool is_signed = encoding & DW_EH_PE_signed;
    switch (encoding & EH_FORMAT_MASK) {
    case DW_EH_PE_absptr:
        return sci_cursor_integer(cursor, sizeof(uintptr_t), is_signed);
    case DW_EH_PE_uleb128:
        return (uintptr_t)sci_cursor_long_leb(cursor, is_signed);
    case DW_EH_PE_udata2:
        return sci_cursor_integer(cursor, 2, is_signed);
    case DW_EH_PE_udata4:
        return sci_cursor_integer(cursor, 4, is_signed);
    case DW_EH_PE_udata8:
        return sci_cursor_integer(cursor, 8, is_signed);
    default:
        sci_cursor_fail(cursor);
        return 0;
    }
}

static bool eh_base_is_known(const struct sci_eh_frame *frames, uint8_t encoding)
{
    unsigned base = encoding & EH_BASE_MASK;
    return base == DW_EH_PE_absptr || base == DW_EH_PE_pcrel ||
           (base == DW_EH_PE_textrel && frames->text_base);
}

uintptr_t sci_eh_pointer(const struct sci_eh_frame *frames, struct sci_cursor *cursor,
                         uint8_t encoding)
{
    uintptr_t base = frames->is_debug_frame ? frames->displacement : 0;
    if ((encoding & EH_BASE_MASK) == DW_EH_PE_pcrel)
        base = (uintptr_t)cursor->at + frames->displacement;
    else if ((encoding & EH_BASE_MASK) == DW_EH_PE_textrel)
        base = frames->text_base;
    sci_cursor_fail_if(cursor, !eh_base_is_known(frames, encoding));
    return base + sci_eh_number(cursor, encoding);
}

/* What CIEs and FDEs start with. */
struct eh_record {
    struct sci_cursor
        body; /* From after the CIE id or pointer. It has failed if the record is bad. */
    bool is_cie;
    uintptr_t cie; /* An FDE's. */
};

static struct eh_record open_eh_record(const struct sci_eh_frame *frames, uintptr_t address)
{
    struct eh_record record = {0};
    if (!sci_span_holds(frames->bytes, address))
        return record;
    struct sci_cursor rest = sci_cursor_over(address, frames->bytes.end);
    uint8_t offset_bytes;
    record.body = sci_cursor_take(&rest, sci_cursor_length(&rest, &offset_bytes));
    if (frames->is_debug_frame) {
        uint64_t offset = sci_cursor_number(&record.body, offset_bytes);
        record.is_cie = offset == (offset_bytes == 4 ? UINT32_MAX : UINT64_MAX);
        record.cie = frames->bytes.start + (uintptr_t)offset;
    } else {
        uintptr_t field = (uintptr_t)record.body.at;
        uintptr_t distance = (uintptr_t)sci_cursor_number(&record.body, 4);
        record.is_cie = distance == 0;
        record.cie = field - distance;
    }
    return record;
}

/* Each letter after the 'z' stands for a field of `data`, or for a flag. */
static sc_status read_cie_augmentation(const char *letters, struct sci_cursor data,
                                       struct sci_eh_cie *cie)
{
    for (; *letters; letters++) {
        if (*letters == 'R')
            cie->address_encoding = sci_cursor_byte(&data);
        else if (*letters == 'S')
            cie->is_signal_frame = true;
        else if (*letters == 'B')
            cie->uses_b_key = true;
        else if (*letters == 'L')
            sci_cursor_byte(&data);
        else if (*letters == 'P')
            sci_eh_number(&data, sci_cursor_byte(&data));
        else if (*letters != 'G') /* AArch64's tagged stack frames. */
            return SC_UNSUPPORTED;
    }
    return sci_cursor_failed(&data) ? SC_BAD_FORMAT : SC_OK;
}

static sc_status read_eh_cie(const struct sci_eh_frame *frames, uintptr_t address,
                             struct sci_eh_cie *cie)
{
    enum { MAX_AUGMENTATION_LETTERS = 8 };
    *cie = (struct sci_eh_cie){0};
    struct eh_record record = open_eh_record(frames, address);
    struct sci_cursor *in = &record.body;
    uint8_t version = sci_cursor_byte(in);
    const char *letters = (const char *)in->at;
    for (unsigned count = 0; sci_cursor_byte(in) != 0; count++)
        if (count == MAX_AUGMENTATION_LETTERS)
            return SC_UNSUPPORTED;
    if (version == 4)
        sci_cursor_skip(in, 2); /* The sizes of an address and of a segment selector. */
    cie->code_alignment_factor = sci_cursor_leb(in);
    cie->data_alignment_factor = (int64_t)sci_cursor_long_leb(in, true);
    cie->return_address_register = version == 1 ? sci_cursor_byte(in) : sci_cursor_leb(in);
    if (sci_cursor_failed(in) || !record.is_cie || (version != 1 && version != 3 && version != 4))
        return SC_BAD_FORMAT;

    sc_status status = *letters ? SC_UNSUPPORTED : SC_OK;
    cie->has_augmentation_data = *letters == 'z';
    if (cie->has_augmentation_data)
        status = read_cie_augmentation(letters + 1, sci_cursor_block(in), cie);
    if (status != SC_OK)
        return status;
    if (!eh_base_is_known(frames, cie->address_encoding))
        return SC_UNSUPPORTED;
    cie->initial_instructions = *in;
    cie->record = address;
    return SC_OK;
}

static sc_status read_eh_fde(const struct sci_eh_frame *frames, struct eh_record record,
                             struct sci_eh_fde *fde)
{
    struct sci_cursor *in = &record.body;
    if (sci_cursor_failed(in))
        return SC_BAD_FORMAT;
    if (record.is_cie)
        return SC_NOT_FOUND;
    if (!fde->cie.record || fde->cie.record != record.cie) {
        sc_status status = read_eh_cie(frames, record.cie, &fde->cie);
        if (status != SC_OK)
            return status;
    }
    fde->code.start = sci_eh_pointer(frames, in, fde->cie.address_encoding);
    fde->code.end = fde->code.start + sci_eh_number(in, fde->cie.address_encoding);
    if (fde->cie.has_augmentation_data)
        sci_cursor_block(in);
    fde->instructions = *in;
    return sci_cursor_failed(in) || fde->code.end < fde->code.start ? SC_BAD_FORMAT : SC_OK;
}

sc_status sci_eh_read_fde(const struct sci_eh_frame *frames, uintptr_t record,
                          struct sci_eh_fde *fde)
{
    fde->record = record;
    return read_eh_fde(frames, open_eh_record(frames, record), fde);
}

sc_status sci_eh_next_fde(const struct sci_eh_frame *frames, uintptr_t *position,
                          struct sci_eh_fde *fde)
{
    sc_status status = SC_NOT_FOUND;
    while (status == SC_NOT_FOUND && sci_span_holds(frames->bytes, *position)) {
        struct sci_cursor length = sci_cursor_over(*position, frames->bytes.end);
        if (sci_cursor_number(&length, 4) == 0 && !sci_cursor_failed(&length))
            break; /* The terminator. */
        struct eh_record record = open_eh_record(frames, *position);
        fde->record = *position;
        *position = record.body.end ? (uintptr_t)record.body.end : frames->bytes.end;
        status = read_eh_fde(frames, record, fde);
    }
    return status;
}

/* .eh_frame_hdr ends in a sorted table of these. Both count from its start. */
struct eh_index_entry {
    int32_t code_offset, fde_offset;
};

static struct eh_index_entry eh_index_entry_at(const uint8_t *table, size_t position)
{
    struct eh_index_entry entry;
    sci_copy(&entry, table + position * sizeof entry, sizeof entry);
    return entry;
}

/* Returns the table's length, or 0 if there is none in the format that linkers write. */
static size_t open_eh_index(struct sci_span index, const uint8_t **table)
{
    struct sci_cursor in = sci_cursor_over(index.start, index.end);
    uint8_t version = sci_cursor_byte(&in), eh_frame_ptr_enc = sci_cursor_byte(&in);
    uint8_t fde_count_enc = sci_cursor_byte(&in), table_enc = sci_cursor_byte(&in);
    sci_eh_number(&in, eh_frame_ptr_enc);
    size_t count = sci_eh_number(&in, fde_count_enc);
    *table = in.at;
    bool is_usable = !sci_cursor_failed(&in) && version == 1 &&
                     table_enc == (DW_EH_PE_datarel | DW_EH_PE_sdata4) &&
                     count <= sci_cursor_left(&in) / sizeof(struct eh_index_entry);
    return is_usable ? count : 0;
}

bool sci_eh_find_fde(const struct sci_eh_frame *frames, struct sci_span index, uintptr_t address,
                     struct sci_eh_fde *fde)
{
    const uint8_t *table;
    size_t count = open_eh_index(index, &table);
    fde->cie.record = 0;
    if (count == 0) {
        uintptr_t position = frames->bytes.start;
        for (sc_status status; (status = sci_eh_next_fde(frames, &position, fde)) != SC_NOT_FOUND;)
            if (status == SC_OK && sci_span_holds(fde->code, address))
                return true;
        return false;
    }
    intptr_t offset = (intptr_t)(address - index.start);
    size_t first = 0;
    for (; count > 1; count -= count / 2)
        if (eh_index_entry_at(table, first + count / 2).code_offset <= offset)
            first += count / 2;
    uintptr_t record = index.start + (uintptr_t)eh_index_entry_at(table, first).fde_offset;
    /* An empty function has the same address as the next, and lld indexes only the first. */
    while (sci_eh_next_fde(frames, &record, fde) == SC_OK)
        if (fde->code.start != fde->code.end)
            return sci_span_holds(fde->code, address);
    return false;
}

uintptr_t sci_eh_frame_from_index(const uint8_t head[SCI_EH_INDEX_HEAD_BYTES], uintptr_t address)
{
    struct sci_eh_frame copy = {.displacement = address - (uintptr_t)head};
    struct sci_cursor in = {head + 4, head + SCI_EH_INDEX_HEAD_BYTES};
    uint8_t version = head[0], eh_frame_ptr_enc = head[1];
    uintptr_t frames = sci_eh_pointer(&copy, &in, eh_frame_ptr_enc);
    return version == 1 && !sci_cursor_failed(&in) ? frames : 0;
}
