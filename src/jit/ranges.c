/* Skip lists of ranges, with one writer and any number of lock-free readers.
 *
 * A list is whole after each store, so a reader never waits for the writer. A removed range may be
 * reused at once, so its `removals` changes first. A reader checks that count after each look, and
 * starts again if it changed. To keep a range it raises `pins` and then checks `removals`; the
 * writer raises `removals` and then checks `pins`. So one of them sees the other. */
#include "jit/jit.h"

/* A range, and its count of removals at a time when it was in the list. */
struct jit_foothold {
    struct sci_jit_range *range;
    uint32_t removals;
};

static struct sci_jit_range *removed_jit_ranges, *spare_jit_ranges;

static bool foothold_is_firm(struct jit_foothold foothold)
{
    return atomic_load(&foothold.range->removals) == foothold.removals;
}

/* Sets *next to the range after `at`, or to none if that would start after `last_start`. Returns
 * false if the reader must start again. */
SCI_INLINE bool look_ahead(struct jit_foothold at, size_t level, uintptr_t last_start,
                           struct jit_foothold *next)
{
    struct sci_jit_range *range = atomic_load(&at.range->next[level]);
    *next = (struct jit_foothold){range, range ? atomic_load(&range->removals) : 0};
    if (atomic_load(&at.range->next[level]) != range || !foothold_is_firm(at))
        return false;
    if (!range || atomic_load(&range->start) <= last_start)
        return true;
    bool was_firm = foothold_is_firm(*next);
    next->range = NULL;
    return was_firm;
}

static bool range_had_address(struct sci_jit_range *range, uintptr_t address,
                              sci_generation generation)
{
    sci_generation since = atomic_load(&range->since), until = atomic_load(&range->until);
    return address < atomic_load(&range->end) &&
           (generation == SCI_GENERATION_NOW ||
            (since != 0 && since <= generation && (until == 0 || generation < until)));
}

struct sci_jit_range *sci_jit_pin(struct sci_jit_range *list, uintptr_t address,
                                  sci_generation generation, uintptr_t reach_bytes)
{
    uintptr_t first_start = address - SCI_MIN(address, reach_bytes);
    struct jit_foothold at, next;
start_again:
    at = (struct jit_foothold){list, 0};
    for (size_t level = SCI_JIT_LEVELS; level > 0;) {
        if (!look_ahead(at, level - 1, first_start, &next))
            goto start_again;
        if (next.range)
            at = next;
        else
            level--;
    }
    for (; !range_had_address(at.range, address, generation); at = next) {
        if (!look_ahead(at, 0, address, &next))
            goto start_again;
        if (!next.range)
            return NULL;
    }
    atomic_fetch_add(&at.range->pins, 1);
    if (!foothold_is_firm(at)) {
        sci_jit_unpin(at.range);
        goto start_again;
    }
    sci_race_acquire(at.range);
    return at.range;
}

/* Finds the last range on each level that orders before the key. */
static void find_jit_path(struct sci_jit_range *at, uintptr_t start, sci_generation until,
                          struct sci_jit_range *path[SCI_JIT_LEVELS])
{
    for (size_t level = SCI_JIT_LEVELS; level > 0;) {
        struct sci_jit_range *next = atomic_load(&at->next[level - 1]);
        uintptr_t next_start = next ? atomic_load(&next->start) : UINTPTR_MAX;
        if (next_start < start ||
            (next && next_start == start && atomic_load(&next->until) < until))
            at = next;
        else
            path[--level] = at;
    }
}

struct sci_jit_range *sci_jit_range_before(struct sci_jit_range *list, uintptr_t address)
{
    struct sci_jit_range *path[SCI_JIT_LEVELS];
    find_jit_path(list, address, 0, path);
    return path[0];
}

static struct sci_jit_range *take_jit_range(void)
{
    struct sci_jit_range *range = spare_jit_ranges;
    if (range) {
        spare_jit_ranges = range->link;
        return range;
    }
    struct sci_jit_buffer piece = {.size_bytes = sizeof *range};
    if (!sci_jit_take(&piece))
        return NULL;
    range = (void *)piece.bytes;
    atomic_init(&range->removals, 0);
    atomic_init(&range->pins, 0);
    return range;
}

/* Returns bits that no pattern of addresses or calls can bias. This is xorshift32. */
static uint32_t next_jit_coins(void)
{
    static uint32_t state = 0x9e3779b9;
    state ^= state << 13;
    state ^= state >> 17;
    return state ^= state << 5;
}

struct sci_jit_range *sci_jit_insert(struct sci_jit_range *list, struct sci_jit_code *code,
                                     struct sci_span span, sci_generation since,
                                     sci_generation until)
{
    struct sci_jit_range *range = take_jit_range(), *path[SCI_JIT_LEVELS];
    if (!range)
        return NULL;
    range->code = code;
    range->link = NULL;
    code->holder_count++;
    atomic_store(&range->start, span.start);
    atomic_store(&range->end, span.end);
    atomic_store(&range->since, since);
    atomic_store(&range->until, until);
    sci_race_release(range);
    find_jit_path(list, span.start, until, path);
    /* From the bottom, since readers go down. A quarter of each level is also on the next. */
    uint32_t coins = next_jit_coins() << 2;
    for (size_t level = 0; level < SCI_JIT_LEVELS && coins % 4 == 0; level++, coins /= 4) {
        atomic_store(&range->next[level], atomic_load(&path[level]->next[level]));
        atomic_store(&path[level]->next[level], range);
    }
    return range;
}

void sci_jit_remove(struct sci_jit_range *list, struct sci_jit_range *range)
{
    struct sci_jit_range *path[SCI_JIT_LEVELS];
    find_jit_path(list, atomic_load(&range->start), atomic_load(&range->until), path);
    for (size_t level = SCI_JIT_LEVELS; level-- > 0;)
        if (atomic_load(&path[level]->next[level]) == range)
            atomic_store(&path[level]->next[level], atomic_load(&range->next[level]));
    atomic_fetch_add(&range->removals, 1);
    range->link = removed_jit_ranges;
    removed_jit_ranges = range;
}

void sci_jit_sweep(void)
{
    for (struct sci_jit_range **link = &removed_jit_ranges, *range; (range = *link);) {
        if (atomic_load(&range->pins) != 0) {
            link = &range->link;
            continue;
        }
        sci_race_acquire(range);
        *link = range->link;
        sci_jit_let_go(range->code);
        range->link = spare_jit_ranges;
        spare_jit_ranges = range;
    }
}
