/* The growth of a block table, and the walk through it. */
#include "profile/block_table.h"

#include "base/memory.h"

enum {
    BLOCK_TABLE_MAX_BYTES = 1 << 30,
    BLOCK_LEAF_BYTES = sizeof(struct sci_block_leaf),
    /* Each mapping is a branch, or as many leaves as fill one. */
    BLOCK_MAPPING_BYTES = sizeof(struct sci_block_branch),
    LEAVES_PER_MAPPING = BLOCK_MAPPING_BYTES / BLOCK_LEAF_BYTES
};

_Static_assert(LEAVES_PER_MAPPING <= BLOCK_LEAF_BYTES, "the count must fit under a leaf's address");

/* Every try counts against the bound. So one that the OS refuses is not repeated for ever. */
static void *map_for_block_table(struct sci_block_table *table)
{
    /* Relaxed: the count orders nothing. */
    bool has_room =
        atomic_load_explicit(&table->mapped_bytes, memory_order_relaxed) < BLOCK_TABLE_MAX_BYTES &&
        atomic_fetch_add_explicit(&table->mapped_bytes, BLOCK_MAPPING_BYTES, memory_order_relaxed) <
            BLOCK_TABLE_MAX_BYTES;
    return has_room ? sci_map(BLOCK_MAPPING_BYTES) : NULL;
}

static struct sci_block_leaf *take_block_leaf(struct sci_block_table *table)
{
    for (uintptr_t spare = table->spare_leaves;;) {
        uintptr_t count = spare % BLOCK_LEAF_BYTES;
        void *fresh = count == 0 ? map_for_block_table(table) : NULL;
        if (count == 0 && !fresh)
            return NULL;
        uintptr_t leaf = fresh ? (uintptr_t)fresh : spare - count;
        uintptr_t rest = leaf + BLOCK_LEAF_BYTES + (fresh ? LEAVES_PER_MAPPING : count) - 1;
        if (atomic_compare_exchange_strong(&table->spare_leaves, &spare, rest))
            return (struct sci_block_leaf *)leaf;
        sci_unmap(fresh, BLOCK_MAPPING_BYTES);
    }
}

/* Returns NULL if there is no room. The loser of a race for a leaf wastes one. */
static void *make_block_child(struct sci_block_table *table, void *_Atomic *slot, unsigned level)
{
    void *child = *slot;
    if (child)
        return child;
    void *fresh = level == 0 ? take_block_leaf(table) : map_for_block_table(table);
    if (fresh && !atomic_compare_exchange_strong(slot, &child, fresh) && level > 0)
        sci_unmap(fresh, BLOCK_MAPPING_BYTES);
    return *slot;
}

_Atomic uint64_t *sci_make_block_word(struct sci_block_table *table, uintptr_t address)
{
    void *node = &table->root;
    for (unsigned level = SCI_BLOCK_BRANCH_LEVELS; node && level-- > 0;)
        node = make_block_child(table, sci_block_child(node, address, level), level);
    return sci_block_word_of(table, address);
}

/* In these, `start` is the first address that the node covers. */

static bool visit_block_leaf(struct sci_block_leaf *leaf, uint64_t start, sc_address_visitor *visit,
                             void *context)
{
    for (size_t i = 0; i < SCI_COUNT(leaf->words); i++) {
        union sci_block_word word = {atomic_load_explicit(&leaf->words[i], memory_order_relaxed)};
        if (!word.bits)
            continue;
        uint64_t address = start | i << SCI_BLOCK_GRANULE_BITS |
                           (word.offset_code - 1U) << SCI_BLOCK_ALIGNMENT_BITS;
        sc_heap_block block = sci_block_in_word(word);
        if (!visit(context, (uintptr_t)address, &block))
            return false;
    }
    return true;
}

static bool visit_block_branch(struct sci_block_branch *branch, uint64_t start, unsigned level,
                               sc_address_visitor *visit, void *context)
{
    for (uint64_t i = 0; i < SCI_COUNT(branch->children); i++) {
        /* Acquire: pairs with the exchange in make_block_child. */
        void *child = atomic_load_explicit(&branch->children[i], memory_order_acquire);
        if (!child)
            continue;
        uint64_t child_start = start | i << sci_block_level_shift(level);
        if (level == 0 ? !visit_block_leaf(child, child_start, visit, context)
                       : !visit_block_branch(child, child_start, level - 1, visit, context))
            return false;
    }
    return true;
}

bool sci_visit_block_table(struct sci_block_table *table, sc_address_visitor *visit, void *context)
{
    return !table ||
           visit_block_branch(&table->root, 0, SCI_BLOCK_BRANCH_LEVELS - 1, visit, context);
}
