/* Looks at the code around an address that may be anything. */
#include "unwind/call_sites.h"

#include "base/checked_read.h"
#include "platform/os.h"
#include "unwind/cache.h"

const uint8_t *sci_read_nearby_code(uintptr_t pc, struct sci_nearby_code *nearby)
{
    *nearby = (struct sci_nearby_code){0};
    /* Each page is read apart, since the one before the pc may be missing. */
    for (size_t done = 0, size; done < sizeof nearby->bytes; done += size) {
        uintptr_t address = pc - SCI_CODE_BEFORE + done;
        size = SCI_MIN(sizeof nearby->bytes - done, SCI_PAGE_BYTES - address % SCI_PAGE_BYTES);
        if (sci_read_checked(address, nearby->bytes + done, size) > pc - address)
            nearby->is_readable = true;
    }
    return nearby->bytes + SCI_CODE_BEFORE;
}

enum sci_pc_kind sci_classify_code(const uint8_t *code)
{
    if (sci_os_is_signal_return(code))
        return SCI_PC_IN_SIGNAL_RETURN;
    if (sci_cpu_follows_call(code))
        return SCI_PC_AFTER_CALL;
    if (!SCI_CALL_PUSHES_RETURN_ADDRESS && sci_is_binding(sci_cpu_frame_shape(code)))
        return SCI_PC_IN_BINDING;
    return SCI_PC_OTHER;
}

enum sci_pc_kind sci_classify_return_address(uintptr_t pc)
{
    if (pc < SCI_PAGE_BYTES)
        return SCI_PC_UNREADABLE;
    enum sci_pc_kind kind = (enum sci_pc_kind)sci_recall(SCI_TOPIC_CALL_SITE, pc);
    if (kind)
        return kind;
    struct sci_nearby_code nearby;
    kind = sci_classify_code(sci_read_nearby_code(pc, &nearby));
    if (sci_is_return_site(kind))
        sci_learn(SCI_TOPIC_CALL_SITE, pc, kind);
    return kind == SCI_PC_OTHER && !nearby.is_readable ? SCI_PC_UNREADABLE : kind;
}
