/* Times lock, increment, unlock on one mutex: ours with its checks on, the peers with none. */
#include "measure.h"

#include <sancommon/mutex.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <pthread.h>
#include <thread>
#include <vector>

#ifdef WITH_ABSL
#include <absl/synchronization/mutex.h>
#endif
#ifdef WITH_NSYNC
extern "C" {
struct nsync_mu {
    uintptr_t words[2];
};
void nsync_mu_lock(nsync_mu *);
void nsync_mu_unlock(nsync_mu *);
}
#endif
#ifdef WITH_LLVM
namespace __sanitizer
{
struct ThreadRegistry {
    uintptr_t GetMaxAliveThreads(); /* A lock, a load and an unlock. */
    uint64_t zeroed[64];
};
} // namespace __sanitizer
#endif

namespace
{

enum { OUTER, INNER };
const sc_lock_type types[] = {SC_LOCK_TYPE("outer", SC_BIT(INNER), 0), SC_LOCK_TYPE("inner", 0, 0)};
sc_lock_table table = SC_LOCK_TABLE(types);

struct Ours {
    sc_mutex mutex = SC_MUTEX(&table, INNER);
    void count(uint64_t &counter)
    {
        sc_mutex_lock(&mutex);
        counter++;
        sc_mutex_unlock(&mutex);
    }
};

struct Pthread {
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    void count(uint64_t &counter)
    {
        pthread_mutex_lock(&mutex);
        counter++;
        pthread_mutex_unlock(&mutex);
    }
};

#ifdef WITH_ABSL
struct Abseil {
    absl::Mutex mutex;
    Abseil()
    {
        absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
    }
    void count(uint64_t &counter)
    {
        absl::MutexLock lock(&mutex);
        counter++;
    }
};
#endif

#ifdef WITH_NSYNC
struct Nsync {
    nsync_mu mutex = {};
    void count(uint64_t &counter)
    {
        nsync_mu_lock(&mutex);
        counter++;
        nsync_mu_unlock(&mutex);
    }
};
#endif

#ifdef WITH_LLVM
struct Llvm {
    __sanitizer::ThreadRegistry registry = {};
    void count(uint64_t &)
    {
        registry.GetMaxAliveThreads();
    }
};
#endif

/* Returns nanoseconds a pair. Even one worker is a second thread, so glibc uses its atomics. */
template <class Mutex> double time_pairs(unsigned thread_count, unsigned work)
{
    struct alignas(128) {
        uint64_t counter = 0;
        Mutex mutex;
    } shared;
    alignas(128) std::atomic<bool> stop{false};
    std::atomic<uint64_t> pairs{0};
    std::vector<std::thread> threads(thread_count);
    double start = now_ns();
    for (std::thread &thread : threads)
        thread = std::thread([&] {
            uint64_t done = 0;
            for (; !stop.load(std::memory_order_relaxed); done++) {
                shared.mutex.count(shared.counter);
                for (uint64_t step = 0, value = done; step < work; step++)
                    asm volatile("" : "+r"(value *= value));
            }
            pairs += done;
        });
    std::this_thread::sleep_for(std::chrono::milliseconds(25));
    stop = true;
    for (std::thread &thread : threads)
        thread.join();
    if (shared.counter && shared.counter != pairs)
        std::abort();
    return (now_ns() - start) / static_cast<double>(pairs);
}

const struct Contender {
    const char *name;
    double (*time)(unsigned thread_count, unsigned work);
} contenders[] = {
    {"sancommon", time_pairs<Ours>}, {"pthread", time_pairs<Pthread>},
#ifdef WITH_ABSL
    {"Abseil", time_pairs<Abseil>},
#endif
#ifdef WITH_NSYNC
    {"nsync", time_pairs<Nsync>},
#endif
#ifdef WITH_LLVM
    {"LLVM", time_pairs<Llvm>},
#endif
};

/* A virtual machine's CPUs move about, so the ratio is taken within each round. */
void compare(unsigned thread_count, unsigned work, double target)
{
    constexpr size_t ROUNDS = 11, COUNT = std::size(contenders);
    double samples[COUNT][ROUNDS], ratios[COUNT][ROUNDS];
    for (size_t round = 0; round < ROUNDS; round++) {
        for (size_t index = 0; index < COUNT; index++) {
            samples[index][round] = contenders[index].time(thread_count, work);
            ratios[index][round] = samples[index][round] / samples[0][round];
        }
    }
    std::printf("  %u thread(s), %u multiplies between pairs, ns a pair:", thread_count, work);
    double least_ratio = INFINITY;
    for (size_t index = 0; index < COUNT; index++) {
        std::printf("  %s %.1f", contenders[index].name, median(samples[index], ROUNDS));
        if (index > 0)
            least_ratio = std::min(least_ratio, median(ratios[index], ROUNDS));
    }
    std::printf("\n");
    print_at_least("speed over the best peer's", least_ratio, target);
}

} // namespace

int main()
{
    std::printf("Mutex\n");
    compare(1, 0, 1.0);
    for (unsigned work : {0, 100}) {
        compare(2, work, 0.9);
        compare(8, work, 0.9);
    }
}
