/* Reads call frame information: .eh_frame and its index, as the Linux Standard Base lays them out,
 * and DWARF's .debug_frame. Each is a list of records. An FDE describes one range of code, and
 * points to a CIE, which holds what several FDEs share.
 *
 * The bytes may be corrupt. Nothing outside them is read, and their size bounds all work. */
#ifndef SCI_FORMATS_EH_FRAME_H
#define SCI_FORMATS_EH_FRAME_H

#include "formats/cursor.h"

/* A pointer's encoding is a format, in its low four bits, and what the value counts from. */
enum {
    DW_EH_PE_absptr = 0x00,
    DW_EH_PE_uleb128 = 0x01,
    DW_EH_PE_udata2 = 0x02,
    DW_EH_PE_udata4 = 0x03,
    DW_EH_PE_udata8 = 0x04,
    DW_EH_PE_signed = 0x08,
    DW_EH_PE_sdata4 = DW_EH_PE_signed | DW_EH_PE_udata4,
    DW_EH_PE_pcrel = 0x10,
    DW_EH_PE_textrel = 0x20,
    DW_EH_PE_datarel = 0x30
};

enum sci_cfa_opcode {
    DW_CFA_nop = 0x00,
    DW_CFA_set_loc = 0x01,
    DW_CFA_advance_loc1 = 0x02,
    DW_CFA_advance_loc2 = 0x03,
    DW_CFA_advance_loc4 = 0x04,
    DW_CFA_offset_extended = 0x05,
    DW_CFA_restore_extended = 0x06,
    DW_CFA_undefined = 0x07,
    DW_CFA_same_value = 0x08,
    DW_CFA_register = 0x09,
    DW_CFA_remember_state = 0x0a,
    DW_CFA_restore_state = 0x0b,
    DW_CFA_def_cfa = 0x0c,
    DW_CFA_def_cfa_register = 0x0d,
    DW_CFA_def_cfa_offset = 0x0e,
    DW_CFA_def_cfa_expression = 0x0f,
    DW_CFA_expression = 0x10,
    DW_CFA_offset_extended_sf = 0x11,
    DW_CFA_def_cfa_sf = 0x12,
    DW_CFA_def_cfa_offset_sf = 0x13,
    DW_CFA_val_offset = 0x14,
    DW_CFA_val_offset_sf = 0x15,
    DW_CFA_val_expression = 0x16,
    DW_CFA_AARCH64_negate_ra_state_with_pc = 0x2c,
    DW_CFA_AARCH64_negate_ra_state = 0x2d,
    DW_CFA_GNU_args_size = 0x2e,
    DW_CFA_GNU_negative_offset_extended = 0x2f,
    /* These three hold their first operand in the low six bits. */
    DW_CFA_advance_loc = 0x40,
    DW_CFA_offset = 0x80,
    DW_CFA_restore = 0xc0
};

struct sci_eh_frame {
    struct sci_span bytes; /* It may run on past a terminator. */
    /* For a copy: the original's address less the copy's, since pointers count from the former.
     * For a .debug_frame, whose addresses are the file's: what was added to them in loading. */
    uintptr_t displacement;
    uintptr_t text_base; /* What DW_EH_PE_textrel counts from. If 0, that encoding is refused. */
    bool is_debug_frame;
};

struct sci_eh_cie {
    uintptr_t record; /* Where it was read, or 0. */
    uint64_t code_alignment_factor;
    int64_t data_alignment_factor;
    uint64_t return_address_register;
    struct sci_cursor initial_instructions;
    uint8_t address_encoding; /* Of its FDEs and of DW_CFA_set_loc. */
    bool has_augmentation_data;
    bool is_signal_frame;
    bool uses_b_key; /* AArch64 signs return addresses with its second key. */
};

struct sci_eh_fde {
    uintptr_t record;
    struct sci_span code;
    struct sci_cursor instructions;
    struct sci_eh_cie cie;
};

/* Reads a number in the format that an encoding names, and ignores what it counts from. */
uintptr_t sci_eh_number(struct sci_cursor *cursor, uint8_t encoding);
/* Reads an address from within `frames`. Fails the cursor if the encoding is not supported. */
uintptr_t sci_eh_pointer(const struct sci_eh_frame *frames, struct sci_cursor *cursor,
                         uint8_t encoding);

/* These two reuse fde->cie if it is the one needed, so zero *fde before the first call.
 * They return SC_BAD_FORMAT, or SC_UNSUPPORTED for an unknown augmentation or encoding. */

/* Reads the FDE at `record`. Returns SC_NOT_FOUND if a CIE is there. */
sc_status sci_eh_read_fde(const struct sci_eh_frame *frames, uintptr_t record,
                          struct sci_eh_fde *fde);
/* Reads the first FDE from *position, which starts as frames->bytes.start, and moves that past it,
 * even past one that is refused. Returns SC_NOT_FOUND at the end. */
sc_status sci_eh_next_fde(const struct sci_eh_frame *frames, uintptr_t *position,
                          struct sci_eh_fde *fde);

/* Finds the FDE that covers `address`: through `index`, which is .eh_frame_hdr, or, if that is
 * empty or has no table, by reading each record in turn. */
bool sci_eh_find_fde(const struct sci_eh_frame *frames, struct sci_span index, uintptr_t address,
                     struct sci_eh_fde *fde);

/* Returns the address of .eh_frame, or 0, from the first bytes of an .eh_frame_hdr at `address`. */
enum { SCI_EH_INDEX_HEAD_BYTES = 12 };
uintptr_t sci_eh_frame_from_index(const uint8_t head[SCI_EH_INDEX_HEAD_BYTES], uintptr_t address);

#endif
