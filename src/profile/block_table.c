/* The growth of a block table, and the walk through it. */
#include "profile/block_table.h"

#include "base/memory.h"

/* Every try counts against the bound. So one that the OS refuses is not repeated for ever. */
static void *map_block_child(struct sci_block_table *table, void *_Atomic *child, size_t size_bytes)
{
    enum { MAX_BYTES = 1 << 30 };
    /* Relaxed: the count orders nothing, and sci_map_once looks at the child again. */
    if (!atomic_load_explicit(child, memory_order_relaxed) &&
        (atomic_load_explicit(&table->mapped_bytes, memory_order_relaxed) >= MAX_BYTES ||
         atomic_fetch_add_explicit(&table->mapped_bytes, size_bytes, memory_order_relaxed) >
             MAX_BYTES - size_bytes))
        return NULL;
    return sci_map_once(child, size_bytes);
}

_Atomic uint64_t *sci_map_block_word(struct sci_block_table *table, uintptr_t address)
{
    struct sci_block_branch *branch =
        map_block_child(table, sci_block_child(&table->root, address, 1), sizeof *branch);
    if (branch)
        map_block_child(table, sci_block_child(branch, address, 0), sizeof(struct sci_block_leaf));
    return sci_block_word_of(table, address);
}

static bool visit_block_leaf(struct sci_block_leaf *leaf, uint64_t leaf_number,
                             sc_address_visitor *visit, void *context)
{
    for (size_t i = 0; i < SCI_COUNT(leaf->words); i++) {
        union sci_block_word word = {atomic_load_explicit(&leaf->words[i], memory_order_relaxed)};
        if (!word.bits)
            continue;
        uint64_t granule = leaf_number << SCI_BLOCK_LEAF_BITS | i;
        uint64_t address = granule << SCI_BLOCK_GRANULE_BITS | (word.offset_code - 1U)
                                                                   << SCI_BLOCK_ALIGNMENT_BITS;
        sc_heap_block block = sci_block_in_word(word);
        if (!visit(context, (uintptr_t)address, &block))
            return false;
    }
    return true;
}

bool sci_visit_block_table(struct sci_block_table *table, sc_address_visitor *visit, void *context)
{
    /* Acquire, for both loads: pairs with the exchange in sci_map_once. */
    for (uint64_t high = 0; table && high < SCI_COUNT(table->root.children); high++) {
        struct sci_block_branch *branch =
            atomic_load_explicit(&table->root.children[high], memory_order_acquire);
        for (size_t low = 0; branch && low < SCI_COUNT(branch->children); low++) {
            struct sci_block_leaf *leaf =
                atomic_load_explicit(&branch->children[low], memory_order_acquire);
            if (leaf &&
                !visit_block_leaf(leaf, high << SCI_BLOCK_BRANCH_BITS | low, visit, context))
                return false;
        }
    }
    return true;
}
