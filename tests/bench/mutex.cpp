/* Times the mutex, with its checks on, beside the fastest of the peers, which check nothing.
 * Arguments pick rows by the start of their keys. */
#include "measure.h"

#include <sancommon/mutex.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <pthread.h>
#include <string>
#include <thread>
#include <vector>

#ifdef WITH_ABSL
#include <absl/base/call_once.h>
#include <absl/synchronization/mutex.h>
#endif
#ifdef WITH_NSYNC
/* In C++ its header declares another build of it, so these are declared by hand. */
extern "C" {
struct nsync_mu {
    uintptr_t words[2];
};
using nsync_cv = nsync_mu;
using nsync_once = uint32_t;
void nsync_mu_lock(nsync_mu *), nsync_mu_unlock(nsync_mu *);
void nsync_mu_rlock(nsync_mu *), nsync_mu_runlock(nsync_mu *);
int nsync_mu_trylock(nsync_mu *), nsync_mu_rtrylock(nsync_mu *);
void nsync_mu_assert_held(const nsync_mu *);
void nsync_cv_wait(nsync_cv *, nsync_mu *), nsync_cv_signal(nsync_cv *);
void nsync_run_once(nsync_once *, void (*)());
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

/* How the library was built or linked. */
#ifndef SETTING
#define SETTING ""
#endif
#ifndef PAIR_TARGET
#define PAIR_TARGET 0.75
#endif

enum Type { OUTER, MIDDLE, INNER, SHARD };
const sc_lock_type types[] = {SC_LOCK_TYPE("outer", SC_BIT(MIDDLE), 0),
                              SC_LOCK_TYPE("middle", SC_BIT(INNER), 0), SC_LOCK_TYPE("inner", 0, 0),
                              SC_LOCK_TYPE("shard", 0, SC_LOCK_MULTI)};
sc_lock_table table = SC_LOCK_TABLE(types);

/* clang-format off */
struct Ours {
    sc_mutex mutex;
    sc_cond cond = {};
    sc_once_flag flag = {};
    explicit Ours(Type type = SHARD) { sc_mutex_init(&mutex, &table, type); }
    void lock() { sc_mutex_lock(&mutex); }
    void unlock() { sc_mutex_unlock(&mutex); }
    bool try_lock() { return sc_mutex_try_lock(&mutex); }
    void read() { sc_mutex_read_lock(&mutex); sc_mutex_read_unlock(&mutex); }
    void try_read() { if (sc_mutex_try_read_lock(&mutex)) sc_mutex_read_unlock(&mutex); }
    void assert_held() { sc_mutex_assert_held(&mutex); }
    void wait() { sc_cond_wait(&cond, &mutex); }
    void signal() { sc_cond_signal(&cond); }
    void once() { sc_once(&flag, [](void *) {}, nullptr); }
};

struct Pthread {
    static constexpr const char *name = "pthread";
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
    pthread_cond_t cond = PTHREAD_COND_INITIALIZER;
    static inline pthread_once_t flag = PTHREAD_ONCE_INIT;
    explicit Pthread(Type = SHARD) {}
    void lock() { pthread_mutex_lock(&mutex); }
    void unlock() { pthread_mutex_unlock(&mutex); }
    bool try_lock() { return pthread_mutex_trylock(&mutex) == 0; }
    void read() { pthread_rwlock_rdlock(&rwlock); pthread_rwlock_unlock(&rwlock); }
    void try_read() { if (!pthread_rwlock_tryrdlock(&rwlock)) pthread_rwlock_unlock(&rwlock); }
    void assert_held() { if (try_lock()) std::abort(); }
    void wait() { pthread_cond_wait(&cond, &mutex); }
    void signal() { pthread_cond_signal(&cond); }
    void once() { pthread_once(&flag, [] {}); }
};

#ifdef WITH_ABSL
struct Abseil {
    static constexpr const char *name = "Abseil";
    absl::Mutex mutex;
    absl::CondVar cond;
    absl::once_flag flag;
    explicit Abseil(Type = SHARD) { SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore); }
    void lock() { mutex.Lock(); }
    void unlock() { mutex.Unlock(); }
    bool try_lock() { return mutex.TryLock(); }
    void read() { mutex.ReaderLock(); mutex.ReaderUnlock(); }
    void try_read() { if (mutex.ReaderTryLock()) mutex.ReaderUnlock(); }
    void assert_held() { mutex.AssertHeld(); }
    void wait() { cond.Wait(&mutex); }
    void signal() { cond.Signal(); }
    void once() { absl::call_once(flag, [] {}); }
};
#endif

#ifdef WITH_NSYNC
struct Nsync {
    static constexpr const char *name = "nsync";
    nsync_mu mutex = {};
    nsync_cv cond = {};
    nsync_once flag = {};
    explicit Nsync(Type = SHARD) {}
    void lock() { nsync_mu_lock(&mutex); }
    void unlock() { nsync_mu_unlock(&mutex); }
    bool try_lock() { return nsync_mu_trylock(&mutex); }
    void read() { nsync_mu_rlock(&mutex); nsync_mu_runlock(&mutex); }
    void try_read() { if (nsync_mu_rtrylock(&mutex)) nsync_mu_runlock(&mutex); }
    void assert_held() { nsync_mu_assert_held(&mutex); }
    void wait() { nsync_cv_wait(&cond, &mutex); }
    void signal() { nsync_cv_signal(&cond); }
    void once() { nsync_run_once(&flag, [] {}); }
};
#endif
/* clang-format on */

double cpu_ns()
{
    timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return static_cast<double>(now.tv_sec) * 1e9 + static_cast<double>(now.tv_nsec);
}

void multiply(unsigned count)
{
    for (uint64_t step = 0, value = count; step < count; step++)
        asm volatile("" : "+r"(value *= value));
}

/* Each of these returns nanoseconds a turn. */

template <class Turn> double time_alone(unsigned count, Turn turn)
{
    double start = now_ns();
    for (unsigned done = 0; done < count; done++)
        turn();
    return (now_ns() - start) / count;
}

template <class Turn> double time_threads(unsigned thread_count, double (*clock)(), Turn turn)
{
    alignas(128) std::atomic<bool> stop{false};
    alignas(128) std::atomic<uint64_t> turns{0};
    std::vector<std::thread> threads(thread_count);
    double start = clock();
    for (std::thread &thread : threads)
        thread = std::thread([&] {
            uint64_t done = 0;
            for (; !stop.load(std::memory_order_relaxed); done++)
                turn();
            turns += done;
        });
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    stop = true;
    for (std::thread &thread : threads)
        thread.join();
    return (clock() - start) / static_cast<double>(turns);
}

template <class Mutex> double time_three(bool releases_oldest_first)
{
    Mutex outer(OUTER), middle(MIDDLE), inner(INNER);
    Mutex &first = releases_oldest_first ? outer : inner;
    Mutex &last = releases_oldest_first ? inner : outer;
    return time_alone(30000, [&] {
        outer.lock(), middle.lock(), inner.lock();
        first.unlock(), middle.unlock(), last.unlock();
    });
}

template <class Mutex> double time_many(bool releases_oldest_first)
{
    constexpr unsigned COUNT = 64;
    Mutex group[COUNT];
    return time_alone(1500, [&] {
        for (Mutex &each : group)
            each.lock();
        for (unsigned index = 0; index < COUNT; index++)
            group[releases_oldest_first ? index : COUNT - 1 - index].unlock();
    });
}

template <class Mutex>
double time_contended(Mutex &mutex, unsigned thread_count, double (*clock)(), unsigned inside,
                      unsigned outside)
{
    return time_threads(thread_count, clock, [&] {
        mutex.lock();
        multiply(inside);
        mutex.unlock();
        multiply(outside);
    });
}

template <class Mutex> double time_ping_pong(Mutex &mutex)
{
    constexpr unsigned PASSES = 2000;
    volatile unsigned passes = 0;
    auto play = [&](unsigned side) {
        for (unsigned next = side; next < PASSES; next += 2) {
            mutex.lock();
            while (passes != next)
                mutex.wait();
            passes = next + 1;
            mutex.signal();
            mutex.unlock();
        }
    };
    double start = now_ns();
    std::thread other(play, 1);
    play(0);
    other.join();
    return (now_ns() - start) / PASSES;
}

char **wanted_keys;

bool is_wanted(const char *key)
{
    for (char **each = wanted_keys; *each; each++)
        if (std::strncmp(key, *each, std::strlen(*each)) == 0)
            return true;
    return !*wanted_keys;
}

template <class Mutex, class Row> double time_with(Row row)
{
    alignas(128) Mutex mutex;
    return row(mutex);
}

constexpr size_t ROUNDS = 7;

struct Round {
    double ours, peer;
    double cost() const
    {
        return ours / peer;
    }
};

/* A virtual machine's CPUs move about, so the ratio is taken within each round. */
Round median_round(Round (&rounds)[ROUNDS])
{
    std::sort(rounds, rounds + ROUNDS, [](Round a, Round b) { return a.cost() < b.cost(); });
    return rounds[ROUNDS / 2];
}

void print_round(const std::string &what, Round round, const char *peer_name, double target)
{
    print_cost(("mutex: " + what + SETTING).c_str(), round.ours, peer_name, round.peer, "ns",
               target);
}

template <class Row> void compare(const char *key, const char *what, double target, Row row)
{
    if (!is_wanted(key))
        return;
    const struct {
        const char *name;
        double (*time)(Row);
    } peers[] = {
        {Pthread::name, time_with<Pthread>},
#ifdef WITH_ABSL
        {Abseil::name, time_with<Abseil>},
#endif
#ifdef WITH_NSYNC
        {Nsync::name, time_with<Nsync>},
#endif
    };
    constexpr size_t COUNT = std::size(peers);
    Round rounds[COUNT][ROUNDS];
    for (size_t round = 0; round < ROUNDS; round++) {
        double ours = time_with<Ours>(row);
        for (size_t index = 0; index < COUNT; index++)
            rounds[index][round] = {ours, peers[index].time(row)};
    }
    size_t fastest = 0;
    for (size_t index = 1; index < COUNT; index++)
        if (median_round(rounds[index]).cost() > median_round(rounds[fastest]).cost())
            fastest = index;
    print_round(what, median_round(rounds[fastest]), peers[fastest].name, target);
}

template <class Like> using Same = std::remove_reference_t<Like>;

void compare_alone()
{
    compare("pair", "one pair", PAIR_TARGET,
            [](auto &mutex) { return time_alone(100000, [&] { mutex.lock(), mutex.unlock(); }); });
    for (bool oldest_first : {false, true}) {
        compare("three", oldest_first ? "three, released oldest first" : "three nested",
                oldest_first ? 1.25 : 0.8,
                [=](auto &like) { return time_three<Same<decltype(like)>>(oldest_first); });
        compare("multi", oldest_first ? "64 of one type, released oldest first" : "64 of one type",
                2, [=](auto &like) { return time_many<Same<decltype(like)>>(oldest_first); });
    }
    compare("try", "a try-lock that succeeds", 1.25, [](auto &mutex) {
        return time_alone(100000, [&] { mutex.try_lock() ? mutex.unlock() : std::abort(); });
    });
    compare("try", "a try-lock that fails", 2, [](auto &mutex) {
        double cost = 0;
        mutex.lock();
        std::thread([&] { cost = time_alone(400000, [&] { mutex.try_lock(); }); }).join();
        mutex.unlock();
        return cost;
    });
    compare("read", "a read lock", 1.25,
            [](auto &mutex) { return time_alone(100000, [&] { mutex.read(); }); });
    compare("read", "a try-lock to read", 1.25,
            [](auto &mutex) { return time_alone(100000, [&] { mutex.try_read(); }); });
    compare("assert", "an assertion that it is held", 2, [](auto &mutex) {
        mutex.lock();
        double cost = time_alone(400000, [&] { mutex.assert_held(); });
        mutex.unlock();
        return cost;
    });
    compare("cond", "a signal with no waiter", 2,
            [](auto &mutex) { return time_alone(400000, [&] { mutex.signal(); }); });
    compare("report", "one pair inside a report", 2, [](auto &mutex) {
        sc_report_begin();
        double cost = time_alone(100000, [&] { mutex.lock(), mutex.unlock(); });
        sc_report_end();
        return cost;
    });
    compare("tables", "one pair under another table's mutex", 2, [](auto &mutex) {
        static sc_lock_table other_table = SC_LOCK_TABLE(types);
        sc_mutex foreign = SC_MUTEX(&other_table, OUTER);
        sc_mutex_lock(&foreign);
        double cost = time_alone(100000, [&] { mutex.lock(), mutex.unlock(); });
        sc_mutex_unlock(&foreign);
        return cost;
    });
    compare("once", "once, when it is done", 2,
            [](auto &mutex) { return time_alone(1000000, [&] { mutex.once(); }); });
}

void compare_contended()
{
    auto one_microsecond = static_cast<unsigned>(1e6 / time_alone(1000, [] { multiply(1000); }));
    for (unsigned threads : {2, 8}) {
        char what[64];
        std::snprintf(what, sizeof what, "held for 1 us, %u threads, CPU time", threads);
        compare("held", what, 1.25, [=](auto &mutex) {
            return time_contended(mutex, threads, cpu_ns, one_microsecond, 100);
        });
        for (unsigned work : {0, 100, 1000}) {
            std::snprintf(what, sizeof what, "%u threads, %u multiplies between pairs", threads,
                          work);
            compare("busy", what, 1.1,
                    [=](auto &mutex) { return time_contended(mutex, threads, now_ns, 0, work); });
        }
    }
    compare("cond", "ping-pong through a condition variable", 1,
            [](auto &mutex) { return time_ping_pong(mutex); });
}

#ifdef WITH_LLVM
/* LLVM's mutex is private, and this is the only way to it. */
void compare_with_llvm()
{
    static __sanitizer::ThreadRegistry registry;
    Ours ours;
    for (unsigned threads : {1, 2, 8}) {
        Round rounds[ROUNDS];
        for (Round &round : rounds)
            round = {time_contended(ours, threads, now_ns, 0, 0),
                     time_threads(threads, now_ns, [] { registry.GetMaxAliveThreads(); })};
        print_round("pairs on " + std::to_string(threads) + " thread(s)", median_round(rounds),
                    "LLVM", threads == 1 ? 1 : 1.1);
    }
}
#endif

/* Returns the turns of one thread that uses the mutex in one mode, over the mean of 15 others that
 * use it in the other. */
double share_of_lone_thread(bool lone_thread_reads)
{
    Ours shared;
    std::atomic<bool> stop{false};
    std::atomic<uint64_t> turns[2] = {};
    std::vector<std::thread> threads;
    for (unsigned index = 0; index < 16; index++)
        threads.emplace_back([&, is_lone = index == 15] {
            bool reads = is_lone == lone_thread_reads;
            uint64_t done = 0;
            for (; !stop.load(std::memory_order_relaxed); done++) {
                reads ? sc_mutex_read_lock(&shared.mutex) : sc_mutex_lock(&shared.mutex);
                multiply(200);
                reads ? sc_mutex_read_unlock(&shared.mutex) : sc_mutex_unlock(&shared.mutex);
                multiply(50);
            }
            turns[is_lone] += done;
        });
    std::this_thread::sleep_for(std::chrono::milliseconds(400));
    stop = true;
    for (std::thread &thread : threads)
        thread.join();
    return static_cast<double>(turns[1]) * 15 / static_cast<double>(turns[0]);
}

} // namespace

int main(int, char **arguments)
{
    wanted_keys = arguments + 1;
    /* glibc uses no locked instruction until a second thread has existed. */
    std::thread(compare_alone).join();
    compare_contended();
#ifdef WITH_LLVM
    if (is_wanted("llvm"))
        compare_with_llvm();
#endif
    if (is_wanted("fair")) {
        print_at_least("a lone reader's turns over each of 15 writers'", share_of_lone_thread(true),
                       0.1);
        print_at_least("a lone writer's turns over each of 15 readers'",
                       share_of_lone_thread(false), 0.1);
    }
}
