/* Turns what the tables and the code say about a pc into one rule. */
#include "unwind/rule.h"

#include "unwind/frame_checks.h"

/* Returns `bytes` in words, or `limit` if that is negative, not whole or too much. */
static sci_rule words_within(int64_t bytes, sci_rule limit)
{
    bool fits = bytes >= 0 && bytes % SCI_WORD_BYTES == 0 && bytes / SCI_WORD_BYTES < limit;
    return fits ? (sci_rule)(bytes / SCI_WORD_BYTES) : limit;
}

static sci_rule compact_row(const struct sci_fde *fde, const struct sci_cfi_row *row, bool is_exact)
{
    enum { CFA_LIMIT = 1 << (SCI_RULE_BITS - SCI_RULE_CFA_SHIFT) };
    struct sci_cfi_rule pc = row->registers[fde->return_register];
    struct sci_cfi_rule fp = row->registers[SCI_FP_REGISTER];
    if (pc.kind == SCI_CFI_UNDEFINED || (pc.kind == SCI_CFI_SAME && SCI_CALL_PUSHES_RETURN_ADDRESS))
        return SCI_RULE_OUTERMOST;

    sci_rule cfa_words = words_within(row->cfa_offset, CFA_LIMIT);
    sci_rule gap_words = words_within(-(int64_t)pc.operand - SCI_WORD_BYTES, SCI_RULE_GAP_LIMIT);
    sci_rule fp_words = fp.kind == SCI_CFI_AT_OFFSET
                            ? words_within((int64_t)pc.operand - fp.operand, SCI_RULE_FP_LIMIT)
                            : 0;
    bool from_fp = row->cfa.operand == SCI_FP_REGISTER;
    if (fde->is_signal_frame || row->registers[SCI_SP_REGISTER].kind != SCI_CFI_SAME ||
        row->cfa.kind != SCI_CFI_IN_REGISTER || (!from_fp && row->cfa.operand != SCI_SP_REGISTER) ||
        cfa_words == CFA_LIMIT || pc.kind != SCI_CFI_AT_OFFSET || gap_words == SCI_RULE_GAP_LIMIT ||
        (fp.kind != SCI_CFI_SAME && fp_words % SCI_RULE_FP_LIMIT == 0))
        return SCI_RULE_GENERAL;
    /* Only an interrupted function has a use for what lies under its frame. */
    if (!is_exact && cfa_words <= gap_words + fp_words)
        return SCI_RULE_GENERAL;
    return cfa_words << SCI_RULE_CFA_SHIFT | gap_words << SCI_RULE_GAP_SHIFT |
           fp_words << SCI_RULE_FP_SHIFT | (from_fp ? SCI_RULE_FROM_FP : 0) | SCI_RULE_IS_QUICK;
}

static enum sci_pc_kind classify_pc(const struct sci_module *module, uintptr_t pc, bool is_exact)
{
    if (module && module->code_is_readable && sci_span_holds(module->code, pc - SCI_CODE_BEFORE) &&
        sci_span_holds(module->code, pc + SCI_CODE_AFTER))
        return sci_classify_code((const uint8_t *)pc);
    if (!is_exact)
        return sci_classify_return_address(pc);
    struct sci_nearby_code nearby;
    return sci_classify_code(sci_read_nearby_code(pc, &nearby));
}

sci_rule sci_make_rule(const struct sci_unwind_tables *tables, const struct sci_module *module,
                       uintptr_t pc, bool is_exact)
{
    struct sci_fde fde;
    struct sci_cfi_row row;
    enum sci_pc_kind kind = classify_pc(module, pc, is_exact);
    if (kind == SCI_PC_IN_SIGNAL_RETURN)
        return SCI_RULE_SIGNAL;
    if (kind == SCI_PC_IN_BINDING)
        return is_exact ? SCI_RULE_NO_TABLE : SCI_RULE_NO_FRAME;
    if (!is_exact && kind == SCI_PC_OTHER)
        return sci_find_fde(tables, pc, &fde) && fde.code.start == pc ? SCI_RULE_PLANTED
                                                                      : SCI_RULE_NO_FRAME;
    /* A call that does not return may be the last instruction of its function. */
    uintptr_t address = is_exact ? pc : pc - 1;
    if (!sci_find_fde(tables, address, &fde))
        return kind == SCI_PC_UNREADABLE ? SCI_RULE_UNREADABLE : SCI_RULE_NO_TABLE;
    return sci_find_cfi_row(tables, &fde, address, &row) ? compact_row(&fde, &row, is_exact)
                                                         : SCI_RULE_OUTERMOST;
}

void sci_cache_rule(struct sci_rule_cache *cache, uint64_t key, sci_rule rule)
{
    if (key >> SCI_RULE_KEY_BITS != 0)
        return;
    _Atomic uint64_t *set = sci_rule_set(cache, key);
    uint64_t older = atomic_load_explicit(&set[0], memory_order_relaxed);
    atomic_store_explicit(&set[1], older, memory_order_relaxed);
    atomic_store_explicit(&set[0], key >> SCI_RULE_SET_BITS << SCI_RULE_BITS | rule,
                          memory_order_relaxed);
}
