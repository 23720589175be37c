/* Call frame information: from an address to the rules that recover the caller's registers.
 * The tables may be corrupt. Nothing outside them is read, and their size bounds all work. */
#ifndef SCI_UNWIND_EH_FRAME_H
#define SCI_UNWIND_EH_FRAME_H

#include "formats/eh_numbers.h"
#include "modules/modules.h"
#include "platform/cpu.h"
#include "platform/os.h"

/* An FDE, with what its CIE adds. */
struct sci_fde {
    struct sci_span code;
    struct sci_cursor shared_program, program;
    uint64_t code_factor;
    int64_t data_factor;
    uint8_t return_register;
    uint8_t address_encoding;
    bool has_augmentation;
    bool is_signal_frame;
};

bool sci_find_fde(const struct sci_unwind_tables *tables, uintptr_t address, struct sci_fde *fde);

enum sci_cfi_rule_kind {
    SCI_CFI_SAME,
    SCI_CFI_UNDEFINED,
    SCI_CFI_AT_OFFSET, /* From the CFA, the caller's stack pointer. */
    SCI_CFI_IS_OFFSET,
    SCI_CFI_IN_REGISTER,
    SCI_CFI_AT_EXPRESSION, /* The operand is the expression's offset in .eh_frame. */
    SCI_CFI_IS_EXPRESSION
};

struct sci_cfi_rule {
    enum sci_cfi_rule_kind kind;
    int32_t operand;
};

struct sci_cfi_row {
    struct sci_cfi_rule cfa; /* In a register, plus `cfa_offset`, or else an expression. */
    int32_t cfa_offset;
    struct sci_cfi_rule registers[SCI_REGISTER_COUNT];
};

/* Runs the FDE's program up to `address`. Returns false if it is corrupt. */
bool sci_find_cfi_row(const struct sci_unwind_tables *tables, const struct sci_fde *fde,
                      uintptr_t address, struct sci_cfi_row *row);

struct sci_registers {
    uintptr_t pc;
    uint64_t known; /* One bit for each of `values`. */
    uintptr_t values[SCI_REGISTER_COUNT];
};

#define SCI_REGISTER_BIT(number) (UINT64_C(1) << (number))
#define SCI_ALL_REGISTERS (SCI_REGISTER_BIT(SCI_REGISTER_COUNT) - 1)

/* What rules and expressions work on. */
struct sci_cfi_machine {
    const struct sci_unwind_tables *tables;
    const struct sci_registers *registers;
    struct sci_window *memory;
};

static inline bool sci_read_register(const struct sci_registers *registers, uint64_t number,
                                     uintptr_t *value)
{
    if (number >= SCI_REGISTER_COUNT || !(registers->known & SCI_REGISTER_BIT(number)))
        return false;
    *value = registers->values[number];
    return true;
}

/* Evaluates the expression at `offset`, on a stack that starts with *cfa unless that is NULL. */
bool sci_evaluate_cfi(const struct sci_cfi_machine *machine, int32_t offset, const uintptr_t *cfa,
                      uintptr_t *result);

/* Works out the caller's registers. Returns false if its pc or stack pointer cannot be had. */
bool sci_apply_cfi_row(const struct sci_cfi_machine *machine, const struct sci_fde *fde,
                       const struct sci_cfi_row *row, struct sci_registers *caller);

#endif
