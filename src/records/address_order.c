/* A tree of 64-bit masks. Level 0 has a bit for each bucket number, and each level above has a bit
 * for each mask of the level below. Only masks that are not 0 are stored, as the records of a
 * shard.
 *
 * A mask is added after its bit in the level above, and removed before it. So wherever a fork stops
 * a change, the worst that it leaves is a bit with nothing below, which a search passes over. */
#include "records/address_order.h"

enum {
    ORDER_LEVEL_BITS = 6,
    ORDER_LAST_BIT = (1 << ORDER_LEVEL_BITS) - 1,
    ORDER_LEVEL_COUNT = (64 - SCI_BUCKET_ADDRESS_BITS + ORDER_LEVEL_BITS - 1) / ORDER_LEVEL_BITS
};

/* Makes up an address for the mask that has the bit `number`. Sixteen masks share a bucket. */
static uintptr_t order_mask_address(unsigned level, uintptr_t number)
{
    return (uintptr_t)level << 60 | number >> ORDER_LEVEL_BITS << (SCI_BUCKET_ADDRESS_BITS - 4);
}

static uint64_t *find_order_mask(struct sci_address_shard *order, unsigned level, uintptr_t number)
{
    return sci_shard_find(order, order_mask_address(level, number));
}

static uint64_t order_bit(uintptr_t number)
{
    return UINT64_C(1) << (number & ORDER_LAST_BIT);
}

static sc_status set_order_bit(struct sci_address_shard *order, sc_pool *pool, unsigned level,
                               uintptr_t number)
{
    uint64_t *mask = find_order_mask(order, level, number), bit = order_bit(number);
    if (mask) {
        *mask |= bit;
        return SC_OK;
    }
    sc_status status = level + 1 < ORDER_LEVEL_COUNT
                           ? set_order_bit(order, pool, level + 1, number >> ORDER_LEVEL_BITS)
                           : SC_OK;
    if (status != SC_OK)
        return status;
    return sci_shard_add(order, pool, order_mask_address(level, number), &bit, sizeof bit, NULL);
}

sc_status sci_order_add(struct sci_address_shard *order, sc_pool *pool, uintptr_t number)
{
    enum sci_lock_result lock = sci_shard_lock(order, SCI_RANK_INNER_RECORDS);
    if (!sci_lock_was_acquired(lock))
        return SC_REENTERED;
    sc_status status = set_order_bit(order, pool, 0, number);
    sci_lock_release(&order->lock, lock);
    return status;
}

void sci_order_remove(struct sci_address_shard *order, sc_pool *pool, uintptr_t number)
{
    enum sci_lock_result lock = sci_shard_lock(order, SCI_RANK_INNER_RECORDS);
    if (!sci_lock_was_acquired(lock))
        return;
    for (unsigned level = 0; level < ORDER_LEVEL_COUNT; level++, number >>= ORDER_LEVEL_BITS) {
        uint64_t *mask = find_order_mask(order, level, number);
        if (mask && (*mask &= ~order_bit(number)))
            break;
        sci_shard_remove(order, pool, order_mask_address(level, number), NULL);
        SCI_KEEP_ORDER_FOR_FORK();
    }
    sci_lock_release(&order->lock, lock);
}

/* Climbs until a mask has a low enough bit, and then goes down along the highest bits. */
static bool lower_to_order_bit(struct sci_address_shard *order, uintptr_t *found)
{
    uintptr_t number = *found;
    for (unsigned level = 0;;) {
        const uint64_t *mask = find_order_mask(order, level, number);
        /* This drops the bits above the number's own. */
        uint64_t bits = mask ? *mask << (ORDER_LAST_BIT - (number & ORDER_LAST_BIT)) : 0;
        if (!bits) {
            if (number <= ORDER_LAST_BIT)
                return false;
            number = (number >> ORDER_LEVEL_BITS) - 1;
            level++;
            continue;
        }
        number -= (uintptr_t)__builtin_clzll(bits);
        if (level == 0) {
            *found = number;
            return true;
        }
        number = number << ORDER_LEVEL_BITS | ORDER_LAST_BIT;
        level--;
    }
}

sc_status sci_order_find_at_or_below(struct sci_address_shard *order, uintptr_t *number)
{
    enum sci_lock_result lock = sci_shard_lock(order, SCI_RANK_INNER_RECORDS);
    if (!sci_lock_was_acquired(lock))
        return SC_REENTERED;
    bool is_found = lower_to_order_bit(order, number);
    sci_lock_release(&order->lock, lock);
    return is_found ? SC_OK : SC_NOT_FOUND;
}
