/* The small blocks of a heap profile that follows every block: a word for each 32 bytes of
 * addresses, in the leaves of a radix tree. A leaf is made for the first block in its 1 KB, and
 * stays.
 *
 * An allocator gives an address to one thread at a time, and a block changes its word in one step,
 * so this needs no lock, and a fork or a signal never finds it half changed. Words lie in the order
 * of their blocks, so they miss the cache no more often than the blocks do. They take at most a
 * quarter of the memory around them.
 *
 * A table may be NULL, and then takes no block. Loads and stores of words are relaxed: whoever
 * frees a block has seen its allocation. */
#ifndef SCI_PROFILE_BLOCK_TABLE_H
#define SCI_PROFILE_BLOCK_TABLE_H

#include "base/base.h"

#include <sancommon/heap_profile.h>

enum {
    SCI_BLOCK_ALIGNMENT_BITS = 3,
    SCI_BLOCK_GRANULE_BITS = 5,
    SCI_BLOCK_LEAF_BITS = 5,
    SCI_BLOCK_BRANCH_BITS = 13,
    SCI_BLOCK_BRANCH_LEVELS = 3,
    SCI_BLOCK_SIZE_BITS = 12,
    SCI_BLOCK_TAG_BITS = 17,
    SCI_BLOCK_CODE_BITS = 3
};

/* A live block, or all zeros. */
union sci_block_word {
    uint64_t bits;
    struct {
        sc_stack_id site;
        uint32_t size : SCI_BLOCK_SIZE_BITS;
        uint32_t tag : SCI_BLOCK_TAG_BITS;
        uint32_t offset_code : SCI_BLOCK_CODE_BITS;
    };
};

struct sci_block_leaf {
    _Atomic uint64_t words[1 << SCI_BLOCK_LEAF_BITS];
};

struct sci_block_branch {
    void *_Atomic children[1 << SCI_BLOCK_BRANCH_BITS];
};

struct sci_block_table {
    struct sci_block_branch root;
    _Atomic size_t mapped_bytes;
    /* The address of the next leaf that is mapped but unused, plus how many such there are. */
    _Atomic uintptr_t spare_leaves;
};

/* Makes the leaf for an address and returns its word, or NULL if there is no room. */
_Atomic uint64_t *sci_make_block_word(struct sci_block_table *table, uintptr_t address);

/* Returns false if the visitor did. */
bool sci_visit_block_table(struct sci_block_table *table, sc_address_visitor *visit, void *context);

/* Returns how many bits of an address lie below the index of a branch. Level 0 holds leaves. */
SCI_INLINE unsigned sci_block_level_shift(unsigned level)
{
    return SCI_BLOCK_GRANULE_BITS + SCI_BLOCK_LEAF_BITS + level * SCI_BLOCK_BRANCH_BITS;
}

SCI_INLINE bool sci_is_table_address(uint64_t address)
{
    uint64_t end = UINT64_C(1) << sci_block_level_shift(SCI_BLOCK_BRANCH_LEVELS);
    return (address & ~(end - (1 << SCI_BLOCK_ALIGNMENT_BITS))) == 0;
}

/* Tells an address from the others that share its word. It is never 0. */
SCI_INLINE uint32_t sci_block_offset_code(uintptr_t address)
{
    return (address % (1 << SCI_BLOCK_GRANULE_BITS) >> SCI_BLOCK_ALIGNMENT_BITS) + 1;
}

SCI_INLINE void *_Atomic *sci_block_child(struct sci_block_branch *branch, uint64_t address,
                                          unsigned level)
{
    return &branch
                ->children[(address >> sci_block_level_shift(level)) % SCI_COUNT(branch->children)];
}

/* Returns an address's word, or NULL if it has none yet. */
SCI_INLINE _Atomic uint64_t *sci_block_word_of(struct sci_block_table *table, uintptr_t address)
{
    void *node = &table->root;
#pragma GCC unroll 3
    for (unsigned level = SCI_BLOCK_BRANCH_LEVELS; level-- > 0;) {
        /* Acquire: pairs with the exchange in make_block_child. */
        node = atomic_load_explicit(sci_block_child(node, address, level), memory_order_acquire);
        if (SCI_UNLIKELY(!node))
            return NULL;
    }
    struct sci_block_leaf *leaf = node;
    return &leaf->words[(address >> SCI_BLOCK_GRANULE_BITS) % SCI_COUNT(leaf->words)];
}

SCI_INLINE sc_heap_block sci_block_in_word(union sci_block_word word)
{
    return (sc_heap_block){word.size, word.site, 1, word.tag};
}

/* Returns false if the block does not fit a word, or its word is taken. */
SCI_INLINE bool sci_block_table_add(struct sci_block_table *table, uintptr_t address,
                                    const sc_heap_block *block)
{
    if (!table || block->size >> SCI_BLOCK_SIZE_BITS || block->tag >> SCI_BLOCK_TAG_BITS ||
        block->weight != 1 || !sci_is_table_address(address))
        return false;
    _Atomic uint64_t *slot = sci_block_word_of(table, address);
    if (SCI_UNLIKELY(!slot) && !(slot = sci_make_block_word(table, address)))
        return false;
    union sci_block_word word = {.site = block->site,
                                 .size = block->size % (1 << SCI_BLOCK_SIZE_BITS),
                                 .tag = block->tag % (1 << SCI_BLOCK_TAG_BITS),
                                 .offset_code =
                                     sci_block_offset_code(address) % (1 << SCI_BLOCK_CODE_BITS)};
    return atomic_compare_exchange_strong_explicit(slot, &(uint64_t){0}, word.bits,
                                                   memory_order_relaxed, memory_order_relaxed);
}

/* Returns false if the table does not have the address. */
SCI_INLINE bool sci_block_table_remove(struct sci_block_table *table, uintptr_t address,
                                       sc_heap_block *block)
{
    _Atomic uint64_t *slot =
        table && sci_is_table_address(address) ? sci_block_word_of(table, address) : NULL;
    union sci_block_word word = {slot ? atomic_load_explicit(slot, memory_order_relaxed) : 0};
    if (word.offset_code != sci_block_offset_code(address))
        return false;
    atomic_store_explicit(slot, 0, memory_order_relaxed);
    *block = sci_block_in_word(word);
    return true;
}

#endif
