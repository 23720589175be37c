/* Times the thread registry beside LLVM's, and weighs both. Each sample has its own process,
 * because LLVM's registry never gives memory back. */
#include "measure.h"

#include <sancommon/thread_registry.h>

#include <cstdio>
#include <cstdlib>
#include <deque>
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
    uint64_t fields[64];
};
} // namespace __sanitizer
#endif

namespace
{

enum { SAMPLES = 5, LIFECYCLES = 1000000, FIRST_OS_ID = 1 << 23 };

uint64_t user_id_of(unsigned number)
{
    return (number + UINT64_C(1)) << 12;
}

struct Ours {
    sc_registry threads = {};
    sc_thread_id main_thread = sc_registry_self(&threads);

    void live(unsigned number)
    {
        sc_thread_spec spec = {};
        spec.parent = main_thread;
        spec.user_id = user_id_of(number);
        sc_thread_id id;
        if (sc_registry_add(&threads, &spec, &id) ||
            sc_registry_start(&threads, id, FIRST_OS_ID + number) ||
            sc_registry_finish(&threads, id) || sc_registry_join(&threads, id))
            std::abort();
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

    void live(unsigned number)
    {
        uint32_t id = threads.CreateThread(user_id_of(number), false, main_thread, 0, nullptr);
        threads.StartThread(id, FIRST_OS_ID + number, __sanitizer::ThreadType::Regular, nullptr);
        threads.FinishThread(id);
        threads.JoinThread(id, nullptr);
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

double print_median(const char *what, double (*measure)(), size_t count = SAMPLES)
{
    double samples[SAMPLES];
    for (size_t i = 0; i < count; i++)
        samples[i] = in_child(measure);
    double figure = median(samples, count);
    std::printf("  %-58s %10.2f\n", what, figure);
    return figure;
}

template <class Registry> double lifecycle_ns()
{
    Registry registry;
    double start = now_ns();
    for (unsigned number = 0; number < LIFECYCLES; number++)
        registry.live(number);
    return (now_ns() - start) / LIFECYCLES;
}

template <class Registry> double resident_mb()
{
    size_t before = resident_bytes();
    lifecycle_ns<Registry>();
    return double(resident_bytes() - before) / 1e6;
}

template <bool with_payload> double self_ns()
{
    enum { CALLS = 10000000 };
    sc_registry threads = SC_REGISTRY(0, 16, nullptr, nullptr);
    double start = now_ns();
    for (unsigned call = 0; call < CALLS; call++) {
        sc_thread_id id = sc_registry_self(&threads);
        if (with_payload)
            sc_registry_payload(&threads, id);
    }
    return (now_ns() - start) / CALLS;
}

} // namespace

int main()
{
    std::puts("Thread registry");
    print_median("sc_registry_self, ns", self_ns<false>);
    print_median("sc_registry_self and sc_registry_payload, ns", self_ns<true>);
    [[maybe_unused]] double ours = print_median("add, start, finish, join, ns", lifecycle_ns<Ours>);
#ifdef WITH_LLVM
    double llvm = print_median("  LLVM", lifecycle_ns<Llvm<>>);
    print_median("  LLVM, reusing all but 16,384 records", lifecycle_ns<Llvm<16384>>);
    print_at_least("lifecycle, times as fast as LLVM", llvm / ours, 2);
    print_median("LLVM after a million threads, resident MB", resident_mb<Llvm<>>, 1);
#endif
    print_at_most("after a million threads, resident MB", in_child(resident_mb<Ours>), 8);
}
