/* Tells return addresses from other words, by the code around them. It needs no ELF or DWARF. */
#ifndef SCI_UNWIND_CALL_SITES_H
#define SCI_UNWIND_CALL_SITES_H

#include "base/base.h"
#include "platform/cpu.h"

enum sci_pc_kind {
    SCI_PC_UNREADABLE = 1, /* The cache keeps 0 for what it does not know. */
    SCI_PC_AFTER_CALL,
    SCI_PC_IN_SIGNAL_RETURN,
    SCI_PC_IN_BINDING, /* See SCI_FRAME_BINDING. */
    SCI_PC_OTHER
};

static inline bool sci_is_return_site(enum sci_pc_kind kind)
{
    return kind == SCI_PC_AFTER_CALL || kind == SCI_PC_IN_SIGNAL_RETURN;
}

struct sci_nearby_code {
    bool is_readable; /* At the pc itself. */
    uint8_t bytes[SCI_CODE_BEFORE + SCI_CODE_AFTER];
};

/* Copies with checks, and returns where `pc` is in the copy. What cannot be read is 0. */
const uint8_t *sci_read_nearby_code(uintptr_t pc, struct sci_nearby_code *nearby);

/* `code` is as in cpu.h. */
enum sci_pc_kind sci_classify_code(const uint8_t *code);

/* Takes any word. Return sites are cached, so it may call one so whose code has been replaced. */
enum sci_pc_kind sci_classify_return_address(uintptr_t pc);

#endif
