/* Finds the blocks that a program can no longer reach. Needs libc.
 *
 * Any aligned word that holds an address inside a block counts as a pointer to it. So a stale word
 * can hide a leak, and a pointer that is disguised is not seen. */
#ifndef SANCOMMON_LEAKS_H
#define SANCOMMON_LEAKS_H

#include "address_map.h"
#include "suppressions.h"
#include "world.h"

SC_BEGIN_DECLS

/* The start of a block's record, in an address map. */
typedef struct sc_block {
    size_t size;
    sc_stack_id stack; /* From sc_hook_capture. */
    uint16_t tag;      /* For the runtime's own use. */
    uint8_t allocator; /* From sc_hook_allocator, or 0. */

    uint8_t mark; /* Private. */
} sc_block;

/* Each gets a block's whole record. A leak is direct unless another leaked block points to it. */
typedef bool sc_block_filter(void *context, const sc_block *block);
typedef void sc_leak_visitor(void *context, uintptr_t address, const sc_block *block,
                             bool is_direct);

typedef struct sc_leak_search {
    /* Every live block. With glibc's allocator, give the hooks 8 `padding_bytes`, or its pointer to
     * the free space after a block may hide that block. */
    sc_address_map *blocks;
    sc_depot *stacks;
    sc_leak_visitor *visit;
    void *context;

    /* Either may be NULL. What these accept is no leak, and nor is anything that it points to.
     * `leak:` lines match as they do for LeakSanitizer, and count one hit for each stack. */
    sc_suppressions *suppressions;
    sc_block_filter *is_excused;

    /* Leaves SC_ROOT_MAPPING out, as LeakSanitizer does. */
    bool ignores_mappings;
} sc_leak_search;

/* Visits each block that no root of `world` leads to. The loader's own blocks are never leaks,
 * since it keeps them for threads that have ended. It may be called again, in a later stop.
 *
 * Threads: Only from the callback of sc_stop_world.
 * Signals: Safe.
 * Failure: Visits nothing unless it is sure. SC_TRUNCATED if a thread is unsettled or a root was
 *          missed. SC_REENTERED inside the allocator. SC_INVALID_ARGUMENT if the records are too
 *          small or a member is missing. SC_NO_MEMORY, which may also end the visits early. */
sc_status sc_find_leaks(const sc_world *world, const sc_leak_search *search);

SC_END_DECLS

#endif
