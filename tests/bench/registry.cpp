/* Times the thread registry beside LLVM's, and weighs both. Each sample has its own process,
 * because LLVM's registry never gives memory back. */
#include "measure.h"

#include <sancommon/report.h>
#include <sancommon/thread_registry.h>
#include <sancommon/unwind.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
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

    void live(unsigned number, uint32_t stack = 0)
    {
        sc_thread_spec spec = {};
        spec.stack = stack;
        spec.parent = main_thread;
        spec.user_id = user_id_of(number);
        sc_thread_id id;
        if (sc_registry_add(&threads, &spec, &id) ||
            sc_registry_start(&threads, id, FIRST_OS_ID + number) ||
            sc_registry_finish(&threads, id) || sc_registry_join(&threads, id))
            std::abort();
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

    void live(unsigned number, uint32_t stack = 0)
    {
        uint32_t id = threads.CreateThread(user_id_of(number), false, main_thread, stack, nullptr);
        threads.StartThread(id, FIRST_OS_ID + number, __sanitizer::ThreadType::Regular, nullptr);
        threads.FinishThread(id);
        threads.JoinThread(id, nullptr);
    }

    uint64_t walk()
    {
        enum { OS_ID_FIELD = 4, MUTEX_FIELD = 3, WRITER_BIT = 60 };
        threads.fields[MUTEX_FIELD] = UINT64_C(1) << WRITER_BIT; /* Its Lock() is inline. */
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

struct Row {
    const char *what;
    double (*measure)();
};

/* The rows take turns, so that a slow spell of the machine falls on all of them. */
template <size_t count> std::array<double, count> print_medians(const Row (&rows)[count])
{
    double samples[count][SAMPLES];
    std::array<double, count> medians;
    for (size_t turn = 0; turn < SAMPLES; turn++)
        for (size_t row = 0; row < count; row++)
            samples[row][turn] = in_child(rows[row].measure);
    for (size_t row = 0; row < count; row++) {
        medians[row] = median(samples[row], SAMPLES);
        std::printf("  %-58s %9.2f\n", rows[row].what, medians[row]);
    }
    return medians;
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

/* With an argument, it leaves out LLVM's history, which takes most of the time. */
int main(int argument_count, char **)
{
    std::puts("Thread registry");
    print_medians({{"sc_registry_self, ns", self_ns<false>},
                   {"sc_registry_self and sc_registry_payload, ns", self_ns<true>}});
    const Row lifecycle = {"add, start, finish, join, ns", lifecycle_ns<Ours>};
    const Row short_walk = {"walk of 100 threads, ns for each", walk_ns<Ours, 100>};
    const Row long_walk = {"walk of 10,000 threads, ns for each", walk_ns<Ours, 10000>};
    auto ms = print_medians({{"history of 10,000 threads, ms", history_ms<Ours, 10000>},
                             {"history of 100,000 threads, ms", history_ms<Ours, 100000>}});
    print_at_most("100,000 threads over 10,000", ms[1] / ms[0], 15);
#ifdef WITH_LLVM
    __ubsan::InitAsStandalone();
    if (argument_count == 1) {
        auto llvm_ms = print_medians({{"LLVM's history of 10,000, ms", history_ms<Llvm<>, 10000>}});
        print_at_least("history, times as fast as LLVM", llvm_ms[0] / ms[0], 50);
    }
    auto ns = print_medians({lifecycle, {"  LLVM", lifecycle_ns<Llvm<>>}});
    print_at_most("lifecycle, cost over LLVM's", ns[0] / ns[1], 1);
    auto walks = print_medians({short_walk,
                                {"  LLVM", walk_ns<Llvm<>, 100>},
                                long_walk,
                                {"  LLVM", walk_ns<Llvm<>, 10000>}});
    print_at_most("walk of 100, cost over LLVM's", walks[0] / walks[1], 4);
    print_at_most("walk of 10,000, cost over LLVM's", walks[2] / walks[3], 4);
#else
    (void)argument_count;
    print_medians({lifecycle, short_walk, long_walk});
#endif
    print_at_most("resident after a million threads, MB", in_child(resident_mb<Ours>), 8);
#ifdef WITH_LLVM
    std::printf("  %-58s %9.2f\n", "  LLVM", in_child(resident_mb<Llvm<>>));
#endif
}
