/* Follows C11's happens-before through a run, so that a memory order which is too weak shows as a
 * data race even though the run itself is sequentially consistent. */
#include "models/scheduler/scheduler.h"

#include <string.h>

enum {
    WORD_BYTES = 8,
    WORD_SLOTS = 1 << 13,
    ACCESSES_PER_WORD = 12,
    MAX_FREED = 16,
    MAX_ACCESSES = 1000000
};

struct access {
    uint32_t time;
    uint8_t thread, kind, bytes;
};

/* What an atomic object's last store hands to a load. */
struct last_store {
    struct vector_clock released;
    uint64_t history;
};

static struct word {
    uintptr_t address;
    uint64_t run;
    struct last_store quarters[WORD_BYTES / sizeof(uint16_t)];
    unsigned access_count;
    struct access accesses[ACCESSES_PER_WORD];
} words[WORD_SLOTS];

static struct {
    uintptr_t start;
    size_t size_bytes;
} freed[MAX_FREED];

static uint64_t run_number;
static unsigned word_count, freed_count, access_count;

void forget_accesses(void)
{
    run_number++;
    word_count = freed_count = access_count = 0;
}

static struct word *word_at(uintptr_t address)
{
    address -= address % WORD_BYTES;
    for (uintptr_t slot = address / WORD_BYTES + (address >> 12) * 577;; slot++) {
        struct word *word = &words[slot % WORD_SLOTS];
        if (word->run != run_number) {
            EXPECT(++word_count < WORD_SLOTS);
            word->address = address;
            word->run = run_number;
            memset(word->quarters, 0, sizeof word->quarters);
            word->access_count = 0;
        }
        if (word->address == address)
            return word;
    }
}

static void check_word(struct word *word, struct access now)
{
    unsigned same = word->access_count;
    for (unsigned i = 0; i < word->access_count; i++) {
        struct access earlier = word->accesses[i];
        if (earlier.thread == now.thread && earlier.kind == now.kind && earlier.bytes == now.bytes)
            same = i;
        bool conflicts = earlier.bytes & now.bytes && (earlier.kind | now.kind) & ACCESS_WRITES &&
                         !(earlier.kind & now.kind & ACCESS_IS_ATOMIC);
        if (conflicts && earlier.time > running->clock.of[earlier.thread])
            model_fail("data race between threads %u and %u", earlier.thread, now.thread);
    }
    if (same == word->access_count && same < ACCESSES_PER_WORD)
        word->access_count++;
    /* A full list loses an access, and so at worst a race. */
    word->accesses[same % ACCESSES_PER_WORD] = now;
}

void check_access(const volatile void *address, size_t size_bytes, unsigned kind)
{
    if (running == &lone_thread)
        return;
    if (++access_count == MAX_ACCESSES)
        model_fail("no progress in %d accesses", MAX_ACCESSES);
    uintptr_t at = (uintptr_t)address, end = at + size_bytes;
    for (unsigned i = 0; i < freed_count; i++)
        if (at - freed[i].start < freed[i].size_bytes)
            model_fail("use of freed memory");
    unsigned thread = (unsigned)(running - model_threads);
    while (at < end) {
        size_t offset = at % WORD_BYTES;
        size_t size = end - at < WORD_BYTES - offset ? end - at : WORD_BYTES - offset;
        check_word(word_at(at), (struct access){.time = running->clock.of[thread],
                                                .thread = (uint8_t)thread,
                                                .kind = (uint8_t)kind,
                                                .bytes = (uint8_t)(((1u << size) - 1) << offset)});
        at += size;
    }
}

void model_free(const void *memory, size_t size_bytes)
{
    EXPECT(freed_count < MAX_FREED);
    freed[freed_count].start = (uintptr_t)memory;
    freed[freed_count++].size_bytes = size_bytes;
    /* Freeing does not commute with other threads' loads. */
    running->history = hash_state();
}

void join_clock(struct vector_clock *into, const struct vector_clock *other)
{
    for (unsigned i = 0; i < MODEL_MAX_THREADS; i++)
        if (into->of[i] < other->of[i])
            into->of[i] = other->of[i];
}

static struct last_store *last_store_to(const volatile void *address)
{
    return &word_at((uintptr_t)address)
                ->quarters[(uintptr_t)address % WORD_BYTES / sizeof(uint16_t)];
}

void note_load(const volatile void *address, memory_order order)
{
    if (running == &lone_thread)
        return;
    const struct last_store *store = last_store_to(address);
    running->history = mix_history(running->history, store->history);
    if (order != memory_order_relaxed && order != memory_order_release)
        join_clock(&running->clock, &store->released);
}

void note_store(const volatile void *address, memory_order order, bool is_update)
{
    if (running == &lone_thread)
        return;
    struct last_store *store = last_store_to(address);
    store->history = running->history = mix_history(running->history, store->history);
    if (!is_update)
        store->released = (struct vector_clock){0};
    if (order >= memory_order_release) {
        join_clock(&store->released, &running->clock);
        running->clock.of[model_thread_index()]++;
    }
}
