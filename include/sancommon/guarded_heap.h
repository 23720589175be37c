/* Blocks that lie against an inaccessible page, and that stay inaccessible for a while after they
 * are freed. It is for the `supply` hook of hooks.h. Every call keeps errno.
 *
 * Each block takes whole pages and one mapping. The heap leaves the program two thirds of the
 * mappings that the kernel allows, and reserves no address space. Under a limit on address space or
 * data, it keeps to as many mappings as there are pages in an eighth of the limit. */
#ifndef SANCOMMON_GUARDED_HEAP_H
#define SANCOMMON_GUARDED_HEAP_H

#include "stackdepot.h"
#include "thread_registry.h"

SC_BEGIN_DECLS

/* Works zeroed. Set the public fields before first use. */
typedef struct sc_guarded_heap {
    size_t max_live;  /* The most blocks at a time. 0 means 20,000. */
    size_t max_freed; /* The most freed blocks of each size class that stay inaccessible. */
    bool underflow;   /* Puts blocks against the page before them, not the one after. */

    /* The rest is private. */
    uintptr_t window_start, window_bytes;
    void *state;
} sc_guarded_heap;

/* The heap only keeps these for you. */
typedef struct sc_heap_event {
    sc_stack_id stack;
    sc_thread_id thread;
} sc_heap_event;

typedef struct sc_guarded_block {
    char *start;
    size_t size;
    bool is_freed;
    sc_heap_event allocated, freed;
} sc_guarded_block;

typedef struct sc_heap_error {
    /* NULL, or "heap-use-after-free", "heap-buffer-overflow", "double-free" or "bad-free". */
    const char *kind;
    const char *address;
    sc_guarded_block block; /* As it was before the call. */
} sc_heap_error;

/* Returns zeroed memory, aligned to `alignment`, which is a power of two, and to 16 bytes.
 *
 * Threads: Any. May wait briefly for another thread's call.
 * Signals: Safe. A handler that interrupts a call on this heap may get NULL.
 * Failure: Returns NULL if the heap has no room, or the kernel refuses the mapping. */
void *sc_guarded_allocate(sc_guarded_heap *heap, size_t size, size_t alignment,
                          sc_heap_event event);

/* Returns how many more blocks the heap has room for.
 *
 * Threads: Any. May wait briefly for another thread's call.
 * Signals: Safe.
 * Failure: Returns 0 if memory runs out. */
size_t sc_guarded_room(sc_guarded_heap *heap);

/* A quick test for the `may_know` hook. It is true for every address in or near a block.
 *
 * Threads: Any. Takes no lock.
 * Signals: Safe.
 * Failure: None. */
static inline bool sc_guarded_may_hold(const sc_guarded_heap *heap, const void *address)
{
    /* Relaxed: both are set once, before the first block is returned. */
    return (uintptr_t)address - __atomic_load_n(&heap->window_start, __ATOMIC_RELAXED) <
           __atomic_load_n(&heap->window_bytes, __ATOMIC_RELAXED);
}

/* Copies the record of the block, live or freed, that `address` is in or near.
 *
 * Threads: Any. May wait briefly for another thread's call.
 * Signals: Safe.
 * Failure: Returns false if there is none. */
bool sc_guarded_find(sc_guarded_heap *heap, const void *address, sc_guarded_block *block);

/* The rest of a block's pages is padding, where a stray write cannot fault. The first call frees a
 * block and checks its padding. The second checks that of every live block. Neither reads a page
 * that the program has protected. The first fills in the error's block even if all is well.
 *
 * Threads: Any. May wait briefly for another thread's call.
 * Signals: Safe. A handler that interrupts a call on this heap may free or check nothing.
 * Failure: Return the error. An address that sc_guarded_find does not know gives a zeroed one. */
sc_heap_error sc_guarded_free(sc_guarded_heap *heap, void *address, sc_heap_event event);
sc_heap_error sc_guarded_check(sc_guarded_heap *heap);

/* Says which error a fault at `address` shows. One in the pages of a live block shows none, since
 * the program has protected those itself.
 *
 * Threads: Any. Takes no lock for an address that is not near a block.
 * Signals: Safe.
 * Failure: None. */
sc_heap_error sc_guarded_explain_fault(sc_guarded_heap *heap, const void *address);

SC_END_DECLS

#endif
