/* Times the thread registry beside LLVM's, and weighs both. Each sample has its own process,
 * because LLVM's registry never gives memory back. */
#include "measure.h"

#include <sancommon/report.h>
#include <sancommon/thread_wrapper.h>
#include <sancommon/unwind.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <string>
#include <sys/mman.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

#ifdef WITH_LLVM
/* Only the names and the sizes have to match LLVM's. */
namespace __sanitizer
{
enum class ThreadType { Regular };
struct ThreadContextBase {
    explicit ThreadContextBase(uint32_t tid);
    uint64_t fields[19];
};
struct ThreadRegistry {
    ThreadRegistry(ThreadContextBase *(*factory)(uint32_t), uint32_t max_threads,
                   uint32_t quarantine_size, uint32_t max_reuse);
    uint32_t CreateThread(uintptr_t user_id, bool detached, uint32_t parent, uint32_t stack,
                          void *);
    void StartThread(uint32_t tid, unsigned long long os_id, ThreadType, void *);
    int FinishThread(uint32_t tid);
    void JoinThread(uint32_t tid, void *);
    ThreadContextBase *FindThreadContextByOsIDLocked(unsigned long long os_id);
    void GetNumberOfThreads(uintptr_t *total, uintptr_t *running, uintptr_t *alive);
    void RunCallbackForEachThreadLocked(void (*visit)(ThreadContextBase *, void *), void *);
    uint64_t fields[64];
};
struct StackTrace {
    const uintptr_t *pcs;
    uint32_t size, tag;
};
uint32_t StackDepotPut(StackTrace);
struct InternalScopedString {
    void *text = mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    size_t capacity = 4096, size = 1;
};
void PrintThreadHistory(ThreadRegistry &, InternalScopedString &);
} // namespace __sanitizer

namespace __ubsan
{
void InitAsStandalone();
}
#endif

namespace
{

#ifdef WITHOUT_TLS
constexpr bool HAS_TLS = false;
#else
constexpr bool HAS_TLS = SCI_TLS;
#endif

enum { SAMPLES = 5, LIFECYCLES = 1000000, FIRST_OS_ID = 1 << 23, CREATION_STACKS = 10 };

uint64_t user_id_of(unsigned number)
{
    return (number + UINT64_C(1)) << 12;
}

struct Ours {
    sc_registry threads;
    sc_depot depot = {};
    sc_thread_id main_thread = sc_registry_self(&threads);

    explicit Ours(size_t kept = 0) : threads(SC_REGISTRY(kept, 0, nullptr, nullptr))
    {
    }

    uint32_t store(const uintptr_t *pcs, size_t count)
    {
        return sc_depot_put(&depot, pcs, count);
    }

    const char *history()
    {
        enum { CAPACITY = 16 << 20 };
        char *text = static_cast<char *>(std::malloc(CAPACITY));
        sc_writer writer = sc_writer_to_buffer(text, CAPACITY);
        sc_print_thread_history(&writer, &threads, &depot);
        return text;
    }

    sc_thread_id start(unsigned number, uint32_t stack = 0)
    {
        sc_thread_spec spec = {};
        spec.stack = stack;
        spec.parent = main_thread;
        spec.user_id = user_id_of(number);
        sc_thread_id id;
        if (sc_registry_add(&threads, &spec, &id) ||
            sc_registry_start(&threads, id, FIRST_OS_ID + number))
            std::abort();
        return id;
    }

    void live(unsigned number, uint32_t stack = 0)
    {
        sc_thread_id id = start(number, stack);
        if (sc_registry_finish(&threads, id) || sc_registry_join(&threads, id))
            std::abort();
    }

    bool has_os_id(uint64_t os_id)
    {
        return sc_registry_find_os_id(&threads, os_id) != SC_THREAD_NONE;
    }

    uint64_t count()
    {
        return sc_registry_counts(&threads).total;
    }

    uint64_t walk()
    {
        uint64_t sum = 0;
        sc_thread_info info;
        for (size_t cursor = 0; sc_registry_next(&threads, &cursor, &info);)
            sum += info.os_id;
        return sum;
    }
};

#ifdef WITH_LLVM
__sanitizer::ThreadContextBase *make_context(uint32_t tid)
{
    static std::deque<__sanitizer::ThreadContextBase> contexts;
    return &contexts.emplace_back(tid);
}

/* LLVM's default keeps every ended thread. */
template <uint32_t kept = UINT32_MAX> struct Llvm {
    __sanitizer::ThreadRegistry threads{make_context, UINT32_MAX, kept, 0};
    uint32_t main_thread = threads.CreateThread(0, false, UINT32_MAX, 0, nullptr);

    explicit Llvm(size_t = 0)
    {
    }

    uint32_t store(const uintptr_t *pcs, size_t count)
    {
        return __sanitizer::StackDepotPut({pcs, uint32_t(count), 0});
    }

    const char *history()
    {
        __sanitizer::InternalScopedString out;
        PrintThreadHistory(threads, out);
        return static_cast<char *>(out.text);
    }

    uint32_t start(unsigned number, uint32_t stack = 0)
    {
        uint32_t id = threads.CreateThread(user_id_of(number), false, main_thread, stack, nullptr);
        threads.StartThread(id, FIRST_OS_ID + number, __sanitizer::ThreadType::Regular, nullptr);
        return id;
    }

    void live(unsigned number, uint32_t stack = 0)
    {
        uint32_t id = start(number, stack);
        threads.FinishThread(id);
        threads.JoinThread(id, nullptr);
    }

    /* Its Lock() is inline, and so out of reach. */
    void seem_locked(bool is_locked = true)
    {
        enum { MUTEX_FIELD = 3, WRITER_BIT = 60 };
        threads.fields[MUTEX_FIELD] = uint64_t(is_locked) << WRITER_BIT;
    }

    bool has_os_id(uint64_t os_id)
    {
        count(); /* A lock and an unlock, which the search needs. */
        seem_locked();
        bool is_found = threads.FindThreadContextByOsIDLocked(os_id);
        seem_locked(false);
        return is_found;
    }

    uint64_t count()
    {
        uintptr_t total;
        threads.GetNumberOfThreads(&total, nullptr, nullptr);
        return total;
    }

    uint64_t walk()
    {
        enum { OS_ID_FIELD = 4 };
        seem_locked();
        uint64_t sum = 0;
        threads.RunCallbackForEachThreadLocked(
            [](__sanitizer::ThreadContextBase *thread, void *sum) {
                *static_cast<uint64_t *>(sum) += thread->fields[OS_ID_FIELD];
            },
            &sum);
        return sum;
    }
};
#endif

double in_child(double (*measure)())
{
    int ends[2];
    double figure = 0;
    std::fflush(stdout);
    if (pipe(ends) == 0 && fork() == 0) {
        std::thread([] {}).join(); /* Or glibc skips its atomics. */
        figure = measure();
        _exit(write(ends[1], &figure, sizeof figure) < 0);
    }
    close(ends[1]);
    if (read(ends[0], &figure, sizeof figure) != sizeof figure)
        std::abort();
    close(ends[0]);
    wait(nullptr);
    return figure;
}

/* The two take turns, so that a slow spell of the machine falls on both. */
void compare(const std::string &what, double (*ours)(), const char *peer_name, double (*peer)(),
             const char *unit, double target, size_t sample_count = SAMPLES)
{
    double our_samples[SAMPLES], peer_samples[SAMPLES];
    for (size_t turn = 0; turn < sample_count; turn++) {
        our_samples[turn] = in_child(ours);
        peer_samples[turn] = in_child(peer);
    }
    print_cost(("registry: " + what + (HAS_TLS ? "" : ", with TLS=none")).c_str(),
               median(our_samples, sample_count), peer_name, median(peer_samples, sample_count),
               unit, target);
}

/* `call` gets the number of its turn, and returns whether it worked. */
template <class Call> double time_calls(unsigned count, Call call)
{
    double start = now_ns();
    for (unsigned turn = 0; turn < count; turn++)
        if (!call(turn))
            std::abort();
    return (now_ns() - start) / count;
}

template <class Registry, unsigned thread_count> double find_ns()
{
    Registry registry;
    for (unsigned number = 0; number < thread_count; number++)
        registry.start(number);
    return time_calls(20000, [&](unsigned turn) {
        return registry.has_os_id(FIRST_OS_ID + turn % thread_count);
    });
}

template <class Registry> double count_ns()
{
    Registry registry;
    return time_calls(1000000, [&](unsigned) { return registry.count(); });
}

template <class Registry> double lifecycle_ns()
{
    Registry registry;
    double start = now_ns();
    for (unsigned number = 0; number < LIFECYCLES; number++)
        registry.live(number);
    return (now_ns() - start) / LIFECYCLES;
}

template <class Registry, unsigned thread_count> double walk_ns()
{
    enum { VISITS = 3000000 };
    Registry registry;
    for (unsigned number = 1; number < thread_count; number++)
        registry.live(number);
    double start = now_ns();
    for (unsigned visits = 0; visits < VISITS; visits += thread_count)
        if (registry.walk() < FIRST_OS_ID)
            std::abort();
    return (now_ns() - start) / VISITS;
}

template <class Registry> double resident_mb()
{
    size_t before = resident_bytes();
    lifecycle_ns<Registry>();
    return double(resident_bytes() - before) / 1e6;
}

template <class Registry> const char *history_of(unsigned thread_count, double *elapsed_ms)
{
    Registry &registry = *new Registry(thread_count);
    uintptr_t pcs[64];
    size_t depth = sc_unwind(pcs, std::size(pcs));
    for (unsigned number = 0; number < thread_count; number++) {
        uintptr_t frames[2 * std::size(pcs)];
        size_t repeats = number % CREATION_STACKS;
        std::fill_n(frames, repeats, pcs[0]);
        std::copy_n(pcs, depth, frames + repeats);
        registry.live(number, registry.store(frames, repeats + depth));
    }
    double start = now_ns();
    const char *text = registry.history();
    *elapsed_ms = (now_ns() - start) / 1e6;
    return text;
}

/* A short history comes first, so that neither side's time includes loading symbols. */
template <class Registry, unsigned thread_count> double history_ms()
{
    double elapsed_ms;
    history_of<Registry>(CREATION_STACKS, &elapsed_ms);
    const char *text = history_of<Registry>(thread_count, &elapsed_ms);
    unsigned lines = 0;
    while ((text = std::strstr(text + 1, "was created by")))
        lines++;
    if (lines != thread_count + 1)
        std::abort();
    return elapsed_ms;
}

enum { SELF_CALLS = 5000000 };

template <bool with_payload> double self_ns()
{
    sc_registry threads = SC_REGISTRY(0, 16, nullptr, nullptr);
    return time_calls(SELF_CALLS, [&](unsigned) {
        sc_thread_id id = sc_registry_self(&threads);
        return with_payload ? sc_registry_payload(&threads, id) != nullptr : id != SC_THREAD_NONE;
    });
}

double key_ns()
{
    pthread_key_t key;
    pthread_key_create(&key, nullptr);
    pthread_setspecific(key, &key);
    return time_calls(SELF_CALLS, [&](unsigned) { return pthread_getspecific(key); });
}

template <bool is_wrapped> double real_thread_ns()
{
    Ours registry;
    return time_calls(1000, [&](unsigned) {
        pthread_t thread;
        auto routine = [](void *unused) { return unused; };
        int error = is_wrapped
                        ? sc_registry_create_thread(&registry.threads, nullptr, pthread_create,
                                                    &thread, nullptr, routine, nullptr)
                        : pthread_create(&thread, nullptr, routine, nullptr);
        return !error && !pthread_join(thread, nullptr);
    });
}

#ifdef WITH_LLVM
void compare_with_llvm()
{
    __ubsan::InitAsStandalone();
    compare("add, start, finish, join", lifecycle_ns<Ours>, "LLVM", lifecycle_ns<Llvm<>>, "ns", 1);
    compare("walk of 100, each thread", walk_ns<Ours, 100>, "LLVM", walk_ns<Llvm<>, 100>, "ns", 4);
    compare("walk of 10,000, each thread", walk_ns<Ours, 10000>, "LLVM", walk_ns<Llvm<>, 10000>,
            "ns", 4);
    compare("find by OS id among 16", find_ns<Ours, 16>, "LLVM", find_ns<Llvm<>, 16>, "ns", 0);
    compare("find by OS id among 10,000", find_ns<Ours, 10000>, "LLVM", find_ns<Llvm<>, 10000>,
            "ns", 0);
    compare("counts", count_ns<Ours>, "LLVM", count_ns<Llvm<>>, "ns", 0);
    compare("resident after a million threads", resident_mb<Ours>, "LLVM", resident_mb<Llvm<>>,
            "MB", 0, 1);
    /* One sample, since LLVM's takes seconds. */
    compare("history of 10,000 threads", history_ms<Ours, 10000>, "LLVM", history_ms<Llvm<>, 10000>,
            "ms", 0.02, 1);
}
#endif

} // namespace

int main()
{
    compare("own id", self_ns<false>, "pthread_getspecific", key_ns, "ns", 0);
    compare("own id and payload", self_ns<true>, "pthread_getspecific", key_ns, "ns", 0);
    if (!HAS_TLS)
        return 0;
    compare("create and join a thread", real_thread_ns<true>, "pthread_create",
            real_thread_ns<false>, "ns", 0);
#ifdef WITH_LLVM
    compare_with_llvm();
#endif
    print_at_most("resident after a million threads, MB", in_child(resident_mb<Ours>), 8);
    print_at_most("history of 100,000 threads, over that of 10,000",
                  in_child(history_ms<Ours, 100000>) / in_child(history_ms<Ours, 10000>), 15);
}
