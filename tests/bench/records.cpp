/* What a malloc hook pays to keep a record: the address map beside a locked std::unordered_map,
 * and the pool beside malloc. */
#include "bench/measure.h"
#include "support/random.h"

#include <sancommon/address_map.h>
#include <sancommon/pool.h>

#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <thread>
#include <unordered_map>
#include <vector>

struct record {
    uint64_t words[3];
};

/* Each of `thread_count` threads holds `live` items and replaces one at random, many times. */
template <typename Add, typename Remove>
static double replacement_ns(unsigned thread_count, uint32_t live, Add add, Remove remove)
{
    enum { STEPS = 1000000 };
    std::vector<double> times(thread_count);
    std::vector<std::thread> threads;
    threads.reserve(thread_count);
    for (unsigned number = 0; number < thread_count; number++) {
        threads.emplace_back([&, number] {
            uint64_t seed = number;
            uintptr_t address = uintptr_t{number + 1} << 32;
            std::vector<uintptr_t> held(live);
            for (uintptr_t &item : held)
                item = add(address += 48);
            double start = now_ns();
            for (unsigned step = 0; step < STEPS; step++) {
                uintptr_t &item = held[random_below(&seed, live)];
                remove(item);
                item = add(address += 48);
            }
            times[number] = (now_ns() - start) / STEPS;
            for (uintptr_t item : held)
                remove(item);
        });
    }
    for (std::thread &thread : threads)
        thread.join();
    return median(times.data(), times.size());
}

static void measure_maps(unsigned thread_count, uint32_t live)
{
    sc_address_map map = {sizeof(record), 0, nullptr};
    const record blank = {};
    double ours = replacement_ns(
        thread_count, live,
        [&](uintptr_t address) { return sc_address_map_add(&map, address, &blank), address; },
        [&](uintptr_t address) { sc_address_map_remove(&map, address, nullptr); });
    sc_address_map_destroy(&map);

    std::mutex mutex;
    std::unordered_map<uintptr_t, record> peer;
    double theirs = replacement_ns(
        thread_count, live,
        [&](uintptr_t address) {
            std::lock_guard<std::mutex> hold(mutex);
            return peer.emplace(address, blank), address;
        },
        [&](uintptr_t address) {
            std::lock_guard<std::mutex> hold(mutex);
            peer.erase(address);
        });
    printf("address map, %u x %6u live: %6.1f ns, locked unordered_map %6.1f ns\n", thread_count,
           live, ours, theirs);
}

static void measure_pools(unsigned thread_count, uint32_t live)
{
    sc_pool pool = {};
    double ours = replacement_ns(
        thread_count, live, [&](uintptr_t) { return (uintptr_t)sc_pool_allocate(&pool, 40); },
        [&](uintptr_t item) { sc_pool_free(&pool, (void *)item); });
    sc_pool_destroy(&pool);
    double theirs = replacement_ns(
        thread_count, live, [](uintptr_t) { return (uintptr_t)calloc(1, 40); },
        [](uintptr_t item) { free((void *)item); });
    printf("pool,        %u x %6u live: %6.1f ns, calloc and free      %6.1f ns\n", thread_count,
           live, ours, theirs);
}

int main()
{
    puts("Removing one record and adding another, by threads x records each");
    for (auto measure : {measure_maps, measure_pools})
        for (unsigned thread_count : {1, 2})
            for (uint32_t live : {1000, 300000})
                measure(thread_count, live);
}
