/* Turns what the tables and the code say about a pc into a rule. */
#include "unwind/rule.h"

#include "jit/jit.h"
#include "unwind/call_sites.h"

/* ---- From a table ---- */

static bool fits_rule_field(int64_t bytes, unsigned bits)
{
    return bytes >= 0 && bytes % SCI_WORD_BYTES == 0 && bytes / SCI_WORD_BYTES >> bits == 0;
}

/* Takes the fields in bytes. */
static sci_rule pack_rule(enum sci_rule_kind kind, int64_t n, int64_t gap, int64_t f)
{
    if (!fits_rule_field(n, SCI_RULE_N_BITS) || !fits_rule_field(gap, SCI_RULE_GAP_BITS) ||
        !fits_rule_field(f, SCI_RULE_F_BITS))
        return SCI_RULE_WHOLE_ROW;
    return (sci_rule)(n / SCI_WORD_BYTES << SCI_RULE_N_SHIFT |
                      gap / SCI_WORD_BYTES << SCI_RULE_GAP_SHIFT |
                      f / SCI_WORD_BYTES << SCI_RULE_KIND_BITS) |
           kind;
}

static sci_rule rule_of_realigned_row(const struct sci_cfi *cfi, const struct sci_cfi_row *row,
                                      int64_t gap)
{
    struct sci_cfi_rule fp = row->registers[SCI_FP_REGISTER];
    int64_t cfa_addend, fp_addend;
    bool is_realigned =
        fp.kind == SCI_CFI_EXPRESSION &&
        sci_cfi_is_register_plus(cfi, fp.operand, SCI_FP_REGISTER, false, &fp_addend) &&
        sci_cfi_is_register_plus(cfi, row->cfa.operand, SCI_FP_REGISTER, true, &cfa_addend) &&
        fp_addend == 0 && cfa_addend > -SCI_PAGE_BYTES;
    return is_realigned ? pack_rule(SCI_RULE_REALIGNED, -cfa_addend, gap, 0) : SCI_RULE_WHOLE_ROW;
}

static sci_rule rule_of_row(const struct sci_cfi *cfi, const struct sci_cfi_row *row, bool is_exact)
{
    struct sci_cfi_rule pc = row->registers[cfi->fde.cie.return_address_register];
    struct sci_cfi_rule fp = row->registers[SCI_FP_REGISTER];
    if (pc.kind == SCI_CFI_UNDEFINED)
        return SCI_RULE_ROOT;
    if (row->cfa.kind == SCI_CFI_UNDEFINED ||
        (pc.kind == SCI_CFI_SAME_VALUE && SCI_CALL_PUSHES_RETURN_ADDRESS))
        return SCI_RULE_BAD_TABLE;
    if (cfi->fde.cie.is_signal_frame || pc.kind != SCI_CFI_OFFSET ||
        row->registers[SCI_SP_REGISTER].kind != SCI_CFI_SAME_VALUE)
        return SCI_RULE_WHOLE_ROW;

    int64_t gap = -(int64_t)pc.operand - SCI_WORD_BYTES;
    if (row->cfa.kind == SCI_CFI_VAL_EXPRESSION)
        return is_exact ? SCI_RULE_WHOLE_ROW : rule_of_realigned_row(cfi, row, gap);
    int64_t f = fp.kind == SCI_CFI_OFFSET ? (int64_t)pc.operand - fp.operand : 0;
    bool has_fp = fp.kind == SCI_CFI_SAME_VALUE || f != 0;
    /* Only an interrupted function has a use for what lies under its frame. */
    bool stays_in_frame = is_exact || row->cfa_offset > gap + f;
    bool is_from_sp = row->cfa.operand == SCI_SP_REGISTER;
    if (!has_fp || !stays_in_frame || !(is_from_sp || row->cfa.operand == SCI_FP_REGISTER))
        return SCI_RULE_WHOLE_ROW;
    return pack_rule(is_from_sp ? SCI_RULE_FROM_SP : SCI_RULE_FROM_FP, row->cfa_offset, gap, f);
}

static sci_rule rule_of_cfi(const struct sci_cfi *cfi, uintptr_t pc, bool is_exact)
{
    struct sci_cfi_row row;
    return sci_find_cfi_row(cfi, pc - !is_exact, &row) ? rule_of_row(cfi, &row, is_exact)
                                                       : SCI_RULE_BAD_TABLE;
}

/* ---- From the code ---- */

static sci_rule frame_record_rule(void)
{
    return pack_rule(SCI_RULE_FRAME_RECORD, 2 * (int64_t)SCI_WORD_BYTES, 0, SCI_WORD_BYTES);
}

static enum sci_pc_kind classify_with_checks(uintptr_t pc, bool is_exact)
{
    struct sci_nearby_code nearby;
    return is_exact ? sci_classify_code(sci_read_nearby_code(pc, &nearby))
                    : sci_classify_return_address(pc);
}

/* Returns a rule that overrides any table, or SCI_RULE_UNKNOWN. */
static sci_rule rule_of_pc_kind(enum sci_pc_kind kind, bool is_exact)
{
    if (kind == SCI_PC_IN_SIGNAL_RETURN)
        return SCI_RULE_SIGNAL_RETURN;
    if (kind == SCI_PC_IN_BINDING && is_exact)
        return frame_record_rule();
    bool follows_no_call = kind == SCI_PC_IN_BINDING || kind == SCI_PC_OTHER;
    return follows_no_call && !is_exact ? SCI_RULE_NO_CALL : SCI_RULE_UNKNOWN;
}

/* ---- In a module ---- */

bool sci_find_module_cfi(const struct sci_module_lookup *lookup, uintptr_t address,
                         struct sci_cfi *cfi)
{
    cfi->frames = (struct sci_eh_frame){.bytes = lookup->tables.frames};
    return sci_eh_find_fde(&cfi->frames, lookup->tables.index, address, &cfi->fde) ||
           (lookup->module &&
            sci_module_find_debug_fde(lookup->module, address, &cfi->frames, &cfi->fde));
}

/* A function that keeps no frame pointer may leave that of an outer one in the register. To follow
 * it would drop the frames between, with nothing to show for it. So look for the prologue. */
static bool keeps_frame_pointer(const struct sci_module_lookup *lookup, uintptr_t address,
                                struct sci_cfi *scratch)
{
    enum { MAX_FUNCTION_BYTES = 16 << 10 };
    if (!(lookup->flags & PF_R))
        return false;
    uintptr_t start = address - SCI_MIN(address - lookup->same.start, MAX_FUNCTION_BYTES);
    const uint8_t *prologue =
        sci_cpu_find_frame_setup((const uint8_t *)start, (const uint8_t *)address);
    return prologue && !sci_find_module_cfi(lookup, (uintptr_t)prologue, scratch);
}

static sci_rule make_module_rule(const struct sci_module_lookup *lookup, uintptr_t pc,
                                 bool is_exact)
{
    bool is_readable = lookup->flags & PF_R && sci_span_holds(lookup->same, pc - SCI_CODE_BEFORE) &&
                       sci_span_holds(lookup->same, pc + SCI_CODE_AFTER);
    /* The code and the table both tend to miss the CPU's caches, so wait for the two at once. */
    __builtin_prefetch((const void *)pc);
    struct sci_cfi cfi;
    bool has_table = sci_find_module_cfi(lookup, pc - !is_exact, &cfi);
    enum sci_pc_kind kind =
        is_readable ? sci_classify_code((const uint8_t *)pc) : classify_with_checks(pc, is_exact);

    sci_rule rule = rule_of_pc_kind(kind, is_exact);
    if (rule == SCI_RULE_NO_CALL && sci_find_module_cfi(lookup, pc, &cfi) &&
        cfi.fde.code.start == pc)
        return SCI_RULE_FIBER_START;
    if (rule != SCI_RULE_UNKNOWN)
        return rule;
    if (has_table)
        return rule_of_cfi(&cfi, pc, is_exact);
    return keeps_frame_pointer(lookup, pc - !is_exact, &cfi) ? frame_record_rule()
                                                             : SCI_RULE_NO_TABLE;
}

static enum sci_cache_topic topic_of_rule(bool is_exact, bool is_by_alias)
{
    if (is_exact)
        return is_by_alias ? SCI_TOPIC_EXACT_RULE_BY_ALIAS : SCI_TOPIC_EXACT_RULE;
    return is_by_alias ? SCI_TOPIC_RULE_BY_ALIAS : SCI_TOPIC_RULE;
}

sci_rule sci_module_rule(const struct sci_module_lookup *lookup, uintptr_t pc, bool is_exact)
{
    if (!lookup->alias_offset)
        return make_module_rule(lookup, pc, is_exact);
    bool is_permanent = lookup->generation == SCI_GENERATION_NOW;
    enum sci_cache_topic topic = topic_of_rule(is_exact, !is_permanent);
    uint64_t key = is_permanent ? pc : pc + lookup->alias_offset;
    sci_rule rule = sci_recall(topic, key);
    if (rule == SCI_RULE_UNKNOWN) {
        rule = make_module_rule(lookup, pc, is_exact);
        sci_learn(topic, key, rule);
    }
    return rule;
}

/* ---- In generated code ---- */

static sci_rule make_generated_rule(uintptr_t pc, bool is_exact, bool is_announced)
{
    enum sci_pc_kind kind = classify_with_checks(pc, is_exact);
    sci_rule rule = rule_of_pc_kind(kind, is_exact);
    if (rule != SCI_RULE_UNKNOWN)
        return rule == SCI_RULE_NO_CALL ? SCI_RULE_NOT_CODE : rule; /* It may be any data. */

    struct sci_cfi cfi;
    struct sci_jit_range *pin = sci_jit_pin_fde(pc - !is_exact, &cfi.frames, &cfi.fde);
    if (!pin)
        return kind != SCI_PC_UNREADABLE || is_announced ? frame_record_rule() : SCI_RULE_NOT_CODE;
    rule = rule_of_cfi(&cfi, pc, is_exact);
    sci_jit_unpin(pin);
    return rule;
}

sci_rule sci_generated_rule(uint64_t alias_offset, uintptr_t pc, bool is_exact)
{
    if (!alias_offset)
        return make_generated_rule(pc, is_exact, false);
    enum sci_cache_topic topic = topic_of_rule(is_exact, true);
    sci_rule rule = sci_recall(topic, pc + alias_offset);
    if (rule == SCI_RULE_UNKNOWN) {
        rule = make_generated_rule(pc, is_exact, true);
        /* A table may yet be registered for code that was announced without one. */
        if (rule != frame_record_rule())
            sci_learn(topic, pc + alias_offset, rule);
    }
    return rule;
}
