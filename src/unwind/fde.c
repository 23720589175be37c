/* Finds and reads the FDE that covers an address, as the Linux Standard Base lays it out. */
#include "base/bytes.h"
#include "unwind/eh_frame.h"

/* Takes the next CIE or FDE, without its length. The result has failed at the terminator. */
static struct sci_cursor take_frame_entry(struct sci_cursor *frames)
{
    uint8_t offset_bytes;
    uint64_t length = sci_cursor_length(frames, &offset_bytes);
    sci_cursor_fail_if(frames, length == 0);
    return sci_cursor_take(frames, length);
}

static struct sci_cursor frame_entry_at(const struct sci_unwind_tables *tables, uintptr_t address)
{
    if (!sci_span_holds(tables->frames, address))
        return (struct sci_cursor){0};
    struct sci_cursor frames = sci_cursor_over(address, tables->frames.end);
    return take_frame_entry(&frames);
}

/* Each letter after the 'z' stands for a field of `data`. */
static bool read_augmentation(struct sci_cursor letters, struct sci_cursor data,
                              struct sci_fde *fde)
{
    for (uint8_t letter; (letter = sci_cursor_byte(&letters)) != 0;) {
        if (letter == 'R')
            fde->address_encoding = sci_cursor_byte(&data);
        else if (letter == 'S')
            fde->is_signal_frame = true;
        else if (letter == 'L')
            sci_cursor_byte(&data);
        else if (letter == 'P')
            sci_eh_number(&data, sci_cursor_byte(&data));
        else if (letter != 'B' && letter != 'G') /* Arm's signing key and tagged frames. */
            return false;
    }
    return !sci_cursor_failed(&data);
}

static bool read_cie(struct sci_cursor cie, struct sci_fde *fde)
{
    enum { MAX_LETTERS = 8 };
    *fde = (struct sci_fde){0};
    bool is_cie = sci_cursor_number(&cie, sizeof(uint32_t)) == 0;
    uint8_t version = sci_cursor_byte(&cie);
    struct sci_cursor letters = cie;
    while (sci_cursor_byte(&cie) != 0)
        if (cie.at - letters.at > MAX_LETTERS)
            return false;
    if (version == 4)
        sci_cursor_take(&cie, 2); /* The sizes of an address and of a segment selector. */
    fde->code_factor = sci_cursor_long_leb(&cie, false);
    fde->data_factor = (int64_t)sci_cursor_long_leb(&cie, true);
    uint64_t return_register =
        version == 1 ? sci_cursor_byte(&cie) : sci_cursor_long_leb(&cie, false);
    fde->return_register = (uint8_t)return_register;

    uint8_t first_letter = sci_cursor_byte(&letters);
    fde->has_augmentation = first_letter == 'z';
    if (first_letter != 0 &&
        !(fde->has_augmentation && read_augmentation(letters, sci_cursor_block(&cie), fde)))
        return false;
    fde->shared_program = cie;
    return is_cie && !sci_cursor_failed(&cie) && (version == 1 || version == 3 || version == 4) &&
           return_register < SCI_REGISTER_COUNT;
}

/* *last_cie is the CIE that `fde` already holds, or 0. */
static bool read_fde_if_it_covers(const struct sci_unwind_tables *tables, struct sci_cursor entry,
                                  uintptr_t address, uintptr_t *last_cie, struct sci_fde *fde)
{
    uintptr_t start = (uintptr_t)entry.at;
    uintptr_t cie = start - (uintptr_t)sci_cursor_number(&entry, sizeof(uint32_t));
    if (cie == start)
        return false;
    if (cie != *last_cie)
        *last_cie = read_cie(frame_entry_at(tables, cie), fde) ? cie : 0;
    if (*last_cie == 0)
        return false;
    fde->code.start = sci_eh_address(&entry, fde->address_encoding);
    fde->code.end = fde->code.start + sci_eh_number(&entry, fde->address_encoding);
    if (fde->has_augmentation)
        sci_cursor_block(&entry);
    fde->program = entry;
    return !sci_cursor_failed(&entry) && sci_span_holds(fde->code, address);
}

/* The index is a sorted table of these, each relative to the start of the index. */
struct fde_index_entry {
    int32_t code_offset, fde_offset;
};

static struct fde_index_entry fde_index_entry_at(uintptr_t table, size_t position)
{
    struct fde_index_entry entry;
    sci_copy(&entry, (const void *)(table + position * sizeof entry), sizeof entry);
    return entry;
}

/* Returns the table's length, or 0 if there is none in the format that linkers write. */
static size_t open_fde_index(struct sci_span index, uintptr_t *table)
{
    enum { INDEX_RELATIVE_INT32 = 0x3b };
    struct sci_cursor cursor = sci_cursor_over(index.start, index.end);
    uint8_t version = sci_cursor_byte(&cursor), frames_encoding = sci_cursor_byte(&cursor);
    uint8_t count_encoding = sci_cursor_byte(&cursor), table_encoding = sci_cursor_byte(&cursor);
    sci_eh_number(&cursor, frames_encoding);
    size_t count = sci_eh_number(&cursor, count_encoding);
    *table = (uintptr_t)cursor.at;
    bool is_usable = !sci_cursor_failed(&cursor) && version == 1 &&
                     table_encoding == INDEX_RELATIVE_INT32 &&
                     count <= sci_cursor_left(&cursor) / sizeof(struct fde_index_entry);
    return is_usable ? count : 0;
}

bool sci_find_fde(const struct sci_unwind_tables *tables, uintptr_t address, struct sci_fde *fde)
{
    uintptr_t table, last_cie = 0;
    size_t count = open_fde_index(tables->index, &table);
    if (count == 0) {
        struct sci_cursor frames = sci_cursor_over(tables->frames.start, tables->frames.end);
        while (!sci_cursor_failed(&frames))
            if (read_fde_if_it_covers(tables, take_frame_entry(&frames), address, &last_cie, fde))
                return true;
        return false;
    }
    intptr_t offset = (intptr_t)(address - tables->index.start);
    size_t first = 0;
    for (; count > 1; count -= count / 2)
        if (fde_index_entry_at(table, first + count / 2).code_offset <= offset)
            first += count / 2;
    uintptr_t entry = tables->index.start + (uintptr_t)fde_index_entry_at(table, first).fde_offset;
    return read_fde_if_it_covers(tables, frame_entry_at(tables, entry), address, &last_cie, fde);
}
