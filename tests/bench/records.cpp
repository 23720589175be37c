/* What a malloc hook pays to keep a record: the address map beside Abseil's flat_hash_map in shards
 * with spin locks, and the pool beside mimalloc. Without them, the peers are std::unordered_map and
 * calloc. Usage: records [map|pool] */
#include "bench/measure.h"
#include "support/random.h"

#include <sancommon/address_map.h>
#include <sancommon/pool.h>

#include <algorithm>
#include <atomic>
#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <thread>
#include <vector>

struct record {
    uint64_t words[2];
};

#if __has_include(<absl/container/flat_hash_map.h>)
#include <absl/container/flat_hash_map.h>
using peer_table = absl::flat_hash_map<uintptr_t, record>;
static const char peer_map_name[] = "Abseil";
#else
#include <unordered_map>
using peer_table = std::unordered_map<uintptr_t, record>;
static const char peer_map_name[] = "unordered_map";
#endif

#if __has_include(<mimalloc.h>)
#include <mimalloc.h>
static const char peer_pool_name[] = "mimalloc";
#else
#define mi_zalloc(size) calloc(1, size)
#define mi_free free
static const char peer_pool_name[] = "calloc";
#endif

enum { STEPS = 200000, ROUNDS = 5, BLOCK_BYTES = 48, POOL_RECORD_BYTES = 64 };

struct our_map {
    sc_address_map map = {sizeof(record), 0, nullptr};

    ~our_map()
    {
        sc_address_map_destroy(&map);
    }
    void add(uintptr_t address)
    {
        const record fresh = {{1, 2}};
        sc_address_map_add(&map, address, &fresh);
    }
    void remove(uintptr_t address)
    {
        sc_address_map_remove(&map, address, nullptr);
    }
    uint64_t get(uintptr_t address)
    {
        record found = {};
        sc_address_map_get(&map, address, &found);
        return found.words[0];
    }
    uint64_t update(uintptr_t address)
    {
        void *found;
        sc_address_map_find_or_add(&map, address, &found);
        return ++static_cast<record *>(found)->words[1];
    }
    uint64_t walk()
    {
        uint64_t sum = 0;
        auto visit = [](void *total, uintptr_t, const void *found) {
            *static_cast<uint64_t *>(total) += static_cast<const record *>(found)->words[0];
            return true;
        };
        sc_address_map_for_each(&map, visit, &sum);
        return sum;
    }
};

struct peer_map {
    struct alignas(64) shard {
        std::atomic<bool> is_locked{false};
        peer_table table;
    } shards[64];

    template <typename Work> uint64_t locked(shard &chosen, Work work)
    {
        while (chosen.is_locked.exchange(true, std::memory_order_acquire))
            continue;
        uint64_t result = work(chosen.table);
        chosen.is_locked.store(false, std::memory_order_release);
        return result;
    }
    shard &shard_for(uintptr_t address)
    {
        return shards[(address >> 16) * UINT64_C(0x9e3779b97f4a7c15) >> 58];
    }
    void add(uintptr_t address)
    {
        locked(shard_for(address), [&](peer_table &table) {
            return table.emplace(address, record{{1, 2}}).second;
        });
    }
    void remove(uintptr_t address)
    {
        locked(shard_for(address), [&](peer_table &table) { return table.erase(address); });
    }
    uint64_t get(uintptr_t address)
    {
        return locked(shard_for(address),
                      [&](peer_table &table) { return table.find(address)->second.words[0]; });
    }
    uint64_t update(uintptr_t address)
    {
        return locked(shard_for(address),
                      [&](peer_table &table) { return ++table[address].words[1]; });
    }
    uint64_t walk()
    {
        uint64_t sum = 0;
        for (shard &each : shards)
            locked(each, [&](peer_table &table) {
                for (auto &entry : table)
                    sum += entry.second.words[0];
                return sum;
            });
        return sum;
    }
};

static volatile uint64_t sink;

/* Returns the median time of one of the `count` calls of `step` that make a round. */
template <typename Step> static double step_ns(size_t count, Step step)
{
    double times[ROUNDS];
    uint64_t seed = 1, sum = 0;
    for (double &time : times) {
        double start = now_ns();
        for (size_t i = 0; i < count; i++)
            sum += step(&seed);
        time = (now_ns() - start) / static_cast<double>(count);
    }
    sink = sum;
    return median(times, ROUNDS);
}

/* Each of `thread_count` threads holds `live` items and replaces one at random, many times. */
template <typename Add, typename Remove>
static double replacement_ns(unsigned thread_count, uint32_t live, Add add, Remove remove)
{
    std::vector<double> times(thread_count);
    std::vector<std::thread> threads;
    threads.reserve(thread_count);
    for (unsigned number = 0; number < thread_count; number++) {
        threads.emplace_back([&, number] {
            uintptr_t address = uintptr_t{number + 1} << 32;
            std::vector<uintptr_t> held(live);
            for (uintptr_t &item : held)
                item = add(address += BLOCK_BYTES);
            times[number] = step_ns(STEPS, [&](uint64_t *seed) {
                uintptr_t &item = held[random_below(seed, live)];
                remove(item);
                return item = add(address += BLOCK_BYTES);
            });
            for (uintptr_t item : held)
                remove(item);
        });
    }
    for (std::thread &thread : threads)
        thread.join();
    return median(times.data(), times.size());
}

enum map_figure { GET, UPDATE, WALK, REPLACE, REPLACE_IN_TWO, MAP_FIGURE_COUNT };

static uintptr_t block_address(uint32_t number)
{
    return 0x555500000000 + uintptr_t{number} * BLOCK_BYTES;
}

template <typename Map> static void measure_map(uint32_t live, double *figures)
{
    assert(live > 0);
    auto map = std::make_unique<Map>();
    for (uint32_t i = 0; i < live; i++)
        map->add(block_address(i));
    auto any = [=](uint64_t *seed) { return block_address(random_below(seed, live)); };
    figures[GET] = step_ns(STEPS, [&](uint64_t *seed) { return map->get(any(seed)); });
    figures[WALK] = step_ns(1 + STEPS / live, [&](uint64_t *) { return map->walk(); }) / live;
    figures[UPDATE] = step_ns(STEPS, [&](uint64_t *seed) { return map->update(any(seed)); });
    for (unsigned thread_count : {1, 2}) {
        map = std::make_unique<Map>();
        figures[REPLACE + thread_count - 1] = replacement_ns(
            thread_count, live, [&](uintptr_t address) { return map->add(address), address; },
            [&](uintptr_t address) { map->remove(address); });
    }
}

static void print_row(const char *name, uint32_t live, double ours, const char *peer_name,
                      double theirs, double target)
{
    char what[100];
    snprintf(what, sizeof what, "%s, %u records", name, live);
    print_cost(what, ours, peer_name, theirs, "ns", target);
}

/* Asks which block holds an address, beside a binary search of a sorted array. */
static void measure_search(uint32_t live)
{
    our_map ours;
    std::vector<uintptr_t> sorted(live);
    uintptr_t end = block_address(0);
    uint64_t size_seed = 2;
    for (uintptr_t &address : sorted) {
        ours.add(address = end);
        end += BLOCK_BYTES << (random_below(&size_seed, 50) ? 0 : random_below(&size_seed, 10));
    }
    auto any = [&](uint64_t *seed) { return sorted[0] + random_next(seed) % (end - sorted[0]); };
    double ours_ns = step_ns(STEPS, [&](uint64_t *seed) {
        record found;
        return sc_address_map_find_at_or_below(&ours.map, any(seed), nullptr, &found);
    });
    double theirs_ns = step_ns(STEPS, [&](uint64_t *seed) {
        return std::upper_bound(sorted.begin(), sorted.end(), any(seed))[-1];
    });
    print_row("Address map: search", live, ours_ns, "upper_bound", theirs_ns, 2);
}

static void measure_maps(uint32_t live)
{
    static const struct {
        const char *name;
        double target;
    } rows[MAP_FIGURE_COUNT] = {{"Address map: get", 1.5},
                                {"Address map: update in place", 2},
                                {"Address map: walk", 3},
                                {"Address map: remove and add", 2},
                                {"Address map: remove and add in two threads", 2}};
    double ours[MAP_FIGURE_COUNT], theirs[MAP_FIGURE_COUNT];
    measure_map<our_map>(live, ours);
    measure_map<peer_map>(live, theirs);
    for (size_t i = 0; i < MAP_FIGURE_COUNT; i++)
        print_row(rows[i].name, live, ours[i], peer_map_name, theirs[i], rows[i].target);
    measure_search(live);
}

static void measure_pools(uint32_t live)
{
    for (unsigned thread_count : {1, 2}) {
        sc_pool pool = {};
        double ours = replacement_ns(
            thread_count, live,
            [&](uintptr_t) { return (uintptr_t)sc_pool_allocate(&pool, POOL_RECORD_BYTES); },
            [&](uintptr_t item) { sc_pool_free(&pool, (void *)item); });
        sc_pool_destroy(&pool);
        double theirs = replacement_ns(
            thread_count, live, [](uintptr_t) { return (uintptr_t)mi_zalloc(POOL_RECORD_BYTES); },
            [](uintptr_t item) { mi_free((void *)item); });
        print_row(thread_count == 1 ? "Pool: free and allocate" : "Pool: the same in two threads",
                  live, ours, peer_pool_name, theirs, 1.5);
    }
}

int main(int argument_count, char **arguments)
{
    const char *only = argument_count > 1 ? arguments[1] : "";
    for (uint32_t live : {1000, 1000000}) {
        if (strcmp(only, "pool") != 0)
            measure_maps(live);
        if (strcmp(only, "map") != 0)
            measure_pools(live);
    }
}
