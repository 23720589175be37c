/* Call frame information, as in section 6.4 of DWARF 5. It is a table with a row for each address.
 * A row says how to find the CFA, which is the caller's stack pointer, and the caller's registers.
 *
 * The tables may be corrupt. Nothing outside them is read, and their size bounds all work. */
#ifndef SCI_UNWIND_CFI_H
#define SCI_UNWIND_CFI_H

#include "formats/eh_frame.h"
#include "platform/cpu.h"

/* The register rules of section 6.4.1. */
enum sci_cfi_rule_kind {
    SCI_CFI_SAME_VALUE,
    SCI_CFI_UNDEFINED,
    SCI_CFI_OFFSET,        /* [CFA + operand] */
    SCI_CFI_VAL_OFFSET,    /* CFA + operand */
    SCI_CFI_REGISTER,      /* The value of register number `operand`. */
    SCI_CFI_EXPRESSION,    /* [E], where E is the expression `operand` bytes into the table. */
    SCI_CFI_VAL_EXPRESSION /* E */
};

struct sci_cfi_rule {
    enum sci_cfi_rule_kind kind;
    int32_t operand;
};

struct sci_cfi_row {
    struct sci_cfi_rule
        cfa; /* A register, to which `cfa_offset` is added, or a value expression. */
    int32_t cfa_offset;
    struct sci_cfi_rule registers[SCI_REGISTER_COUNT];
};

/* An FDE, with the table that it is in. */
struct sci_cfi {
    struct sci_eh_frame frames;
    struct sci_eh_fde fde;
};

/* Runs the instructions up to `address`. Returns false if they are corrupt. */
bool sci_find_cfi_row(const struct sci_cfi *cfi, uintptr_t address, struct sci_cfi_row *row);

struct sci_registers {
    uintptr_t pc;
    uint64_t known; /* One bit for each of `values`. */
    uintptr_t values[SCI_REGISTER_COUNT];
};

#define SCI_REGISTER_BIT(number) (UINT64_C(1) << (number))
#define SCI_ALL_REGISTERS (SCI_REGISTER_BIT(SCI_REGISTER_COUNT) - 1)

static inline bool sci_read_register(const struct sci_registers *registers, uint64_t number,
                                     uintptr_t *value)
{
    if (number >= SCI_REGISTER_COUNT || !(registers->known & SCI_REGISTER_BIT(number)))
        return false;
    *value = registers->values[number];
    return true;
}

/* What rules and expressions work on. */
struct sci_cfi_machine {
    const struct sci_cfi *cfi;
    const struct sci_registers *registers;
    struct sci_span readable; /* As for sci_can_read. */
};

/* Reads from 1 byte to a word at any address. */
bool sci_cfi_load(struct sci_cfi_machine *machine, uintptr_t address, size_t size,
                  uintptr_t *value);

/* Evaluates the expression at `offset`, on a stack that starts with *cfa unless that is NULL. */
bool sci_evaluate_cfi(struct sci_cfi_machine *machine, int32_t offset, const uintptr_t *cfa,
                      uintptr_t *result);

/* True if the expression at `offset` is just that register plus *addend, followed by a load if
 * `is_loaded`. */
bool sci_cfi_is_register_plus(const struct sci_cfi *cfi, int32_t offset, unsigned number,
                              bool is_loaded, int64_t *addend);

/* Works out the caller's registers. Returns false if its pc or stack pointer cannot be had. */
bool sci_apply_cfi_row(struct sci_cfi_machine *machine, const struct sci_cfi_row *row,
                       struct sci_registers *caller);

#endif
