/* Looks at the code around an address that may be anything. */
#include "base/memory.h"
#include "unwind/frame_checks.h"

enum { KNOWN_RETURN_BITS = 14 };

const uint8_t *sci_read_nearby_code(uintptr_t pc, struct sci_nearby_code *nearby)
{
    *nearby = (struct sci_nearby_code){0};
    for (size_t done = 0, size; done < sizeof nearby->bytes; done += size) {
        uintptr_t address = pc - SCI_CODE_BEFORE + done;
        size = SCI_MIN(sizeof nearby->bytes - done, SCI_PAGE_BYTES - address % SCI_PAGE_BYTES);
        if (sci_os_read_memory(address, nearby->bytes + done, size) && pc - address < size)
            nearby->is_readable = true;
    }
    return nearby->bytes + SCI_CODE_BEFORE;
}

enum sci_pc_kind sci_classify_return_address(uintptr_t pc)
{
    static void *_Atomic table;
    if (pc < SCI_PAGE_BYTES)
        return SCI_PC_OTHER;
    /* Addresses that were seen to follow a call. Relaxed: each is a whole fact in itself. */
    _Atomic uintptr_t *known = sci_map_once(&table, sizeof *known << KNOWN_RETURN_BITS);
    size_t index = sci_hash_index(pc, KNOWN_RETURN_BITS);
    if (known && atomic_load_explicit(&known[index], memory_order_relaxed) == pc)
        return SCI_PC_AFTER_CALL;
    struct sci_nearby_code nearby;
    enum sci_pc_kind kind = sci_classify_code(sci_read_nearby_code(pc, &nearby));
    if (known && kind == SCI_PC_AFTER_CALL)
        atomic_store_explicit(&known[index], pc, memory_order_relaxed);
    return kind == SCI_PC_OTHER && !nearby.is_readable ? SCI_PC_UNREADABLE : kind;
}
