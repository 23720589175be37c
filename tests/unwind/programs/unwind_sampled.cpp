// For the given milliseconds, samples each of five threads at up to 10 kHz while they loop on
// malloc, dlopen and dlclose, fork, and C++ exceptions. Each stack must name only the modules that
// its thread was in, and reach the root unless it met code whose tables are missing or wrong.
// Prints the counts, or fails at the first stack that does not.
extern "C" {
#include "unwind_plugin.h"
}

#include <sancommon/report.h>
#include <sancommon/symbolize.h>
#include <sancommon/unwind.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <stdexcept>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

namespace
{

struct worker {
    void (*work)(worker &);
    const char *plugin; // The only one that this thread enters.
    uintptr_t root_pc = 0;
    size_t sample_count = 0, whole_count = 0;
    sc_depot depot = SC_DEPOT(0, 0);
    timer_t timer = {};
};

thread_local worker *self;
std::atomic<bool> is_stopping;

void count_sample(sc_stack_id id)
{
    uintptr_t pcs[SC_CAPTURE_MAX_FRAMES];
    size_t count = sc_depot_get(&self->depot, id, pcs, SC_CAPTURE_MAX_FRAMES);
    if (count == 0 || count == SC_CAPTURE_MAX_FRAMES)
        abort();
    if (self->root_pc == 0)
        self->root_pc = pcs[count - 1];
    self->sample_count++;
    self->whole_count += pcs[count - 1] == self->root_pc;
}

// With a fixed period, a thread would never go on where a sample takes longer than that.
bool ask_for_sample()
{
    const itimerspec once = {{0, 0}, {0, 100000}};
    return timer_settime(self->timer, 0, &once, nullptr) == 0;
}

void on_timer(int, siginfo_t *, void *ucontext)
{
    count_sample(sc_depot_capture_context(&self->depot, ucontext));
    ask_for_sample();
}

void allocate(worker &)
{
    for (size_t size = 1; size < 1 << 20; size *= 3) {
        void *volatile block = malloc(size);
        free(block);
    }
}

uintptr_t check_plugin_frame(uintptr_t return_address)
{
    uintptr_t pcs[2];
    sc_stack_id id = sc_depot_capture(&self->depot, 1);
    if (sc_depot_get(&self->depot, id, pcs, 2) < 2 || pcs[1] != return_address)
        abort();
    return id;
}

void reload(worker &thread)
{
    plugin loaded = load_plugin(thread.plugin);
    for (int i = 0; i < 10; i++)
        loaded.call(check_plugin_frame);
    dlclose(loaded.handle);
}

void fork_and_wait(worker &thread)
{
    pid_t child = fork();
    if (child == 0)
        _exit(sc_depot_capture(&thread.depot, 0) == SC_STACK_NONE);
    int status = 0;
    while (waitpid(child, &status, 0) != child)
        continue;
    if (status != 0)
        abort();
}

void throw_and_catch(worker &)
{
    try {
        (void)std::vector<int>(3).at(3);
    } catch (const std::out_of_range &) {
        return;
    }
    abort();
}

void run(worker *thread)
{
    self = thread;
    count_sample(sc_depot_capture(&thread->depot, 0));
    sigevent event = {};
    event.sigev_notify = SIGEV_THREAD_ID;
    event.sigev_signo = SIGPROF;
    event._sigev_un._tid = gettid();
    if (timer_create(CLOCK_MONOTONIC, &event, &thread->timer) || !ask_for_sample())
        abort();
    do
        thread->work(*thread);
    while (!is_stopping);
    timer_delete(thread->timer);
}

#if defined(__aarch64__)
constexpr bool libgcc_leads_to_stale_frames = true;
constexpr size_t least_whole_percent = 75; // An emulator is slow in a plugin's start-up code.
#else
constexpr bool libgcc_leads_to_stale_frames = false;
constexpr size_t least_whole_percent = 92;
#endif

bool contains(const char *module, const char *name)
{
    return module && strstr(module, name);
}

void fail(const char *what, worker &thread, sc_stack_id id)
{
    fprintf(stderr, "%s:\n", what);
    sc_print_stack(nullptr, &thread.depot, id);
    exit(1);
}

// Returns how many of the stack's frames are in the thread's plugin.
size_t check_stack(worker &thread, sc_stack_id id)
{
    uintptr_t pcs[SC_CAPTURE_MAX_FRAMES];
    size_t count = sc_depot_get(&thread.depot, id, pcs, SC_CAPTURE_MAX_FRAMES), plugin_frames = 0;
    bool is_whole = pcs[count - 1] == thread.root_pc, starts_in_libgcc = false;
    sc_place place = {};
    for (size_t i = 0; i < count; i++) {
        sc_symbolize(&place, pcs[i], SC_MODULE_ONLY, sc_depot_generation(&thread.depot, id));
        // libgcc's tables are wrong for the last instructions of its jump to a handler.
        starts_in_libgcc |= i == 0 && contains(place.module, "libgcc_s");
        if (starts_in_libgcc && !is_whole && libgcc_leads_to_stale_frames)
            return 0;
        bool is_plugin = contains(place.module, "unwind_plugin");
        plugin_frames += is_plugin;
        if (is_plugin ? strcmp(place.module, thread.plugin) != 0 : !place.module)
            fail("a frame is in the wrong module", thread, id);
    }
    if (is_whole == sc_depot_is_cut(&thread.depot, id) && !starts_in_libgcc)
        fail("a stack has the wrong mark", thread, id);
    // A plugin's _init, _fini and crtbegin.o have no tables.
    bool ends_in_plugin = contains(place.module, "unwind_plugin");
    if (!is_whole && !ends_in_plugin && !(starts_in_libgcc && thread.work == throw_and_catch))
        fail("a stack is short for no reason", thread, id);
    return plugin_frames;
}

} // namespace

int main(int argument_count, char **arguments)
{
    if (argument_count != 2)
        return 2;
    struct sigaction action = {};
    action.sa_sigaction = on_timer;
    action.sa_flags = SA_SIGINFO | SA_RESTART;
    sigaction(SIGPROF, &action, nullptr);
    worker workers[] = {{allocate, ""},
                        {reload, PLUGIN_PATH("small")},
                        {reload, PLUGIN_PATH("large")},
                        {fork_and_wait, ""},
                        {throw_and_catch, ""}};
    std::vector<std::thread> threads;
    for (worker &thread : workers)
        threads.emplace_back(run, &thread);
    std::this_thread::sleep_for(std::chrono::milliseconds(atoi(arguments[1])));
    is_stopping = true;
    for (std::thread &thread : threads)
        thread.join();
    bool is_good = true;
    for (worker &thread : workers) {
        size_t plugin_frames = 0;
        for (sc_stack_id id = 0; (id = sc_depot_next(&thread.depot, id)) != SC_STACK_NONE;)
            plugin_frames += check_stack(thread, id);
        printf("%zu samples, %zu reach the root, %zu stored frames in the plugin\n",
               thread.sample_count, thread.whole_count, plugin_frames);
        is_good &= 100 * thread.whole_count >= least_whole_percent * thread.sample_count &&
                   (plugin_frames > 0) == (thread.work == reload);
    }
    return is_good ? 0 : 1;
}
