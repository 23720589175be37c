// For the given milliseconds, samples each of five threads at 10 kHz while they loop on malloc,
// dlopen and dlclose, fork, and C++ exceptions. Each stack must name only the modules that its
// thread was in. Prints the counts, and fails on a wrong module or too many short stacks.
extern "C" {
#include "unwind_plugin.h"
}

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

void on_timer(int, siginfo_t *, void *ucontext)
{
    count_sample(sc_depot_capture_context(&self->depot, ucontext));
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
    timer_t timer;
    const itimerspec period = {{0, 100000}, {0, 100000}};
    if (timer_create(CLOCK_MONOTONIC, &event, &timer) || timer_settime(timer, 0, &period, nullptr))
        abort();
    do
        thread->work(*thread);
    while (!is_stopping);
    timer_delete(timer);
}

// Returns how many stored frames are in the thread's plugin, and ends the process at a wrong one.
size_t check_modules(worker &thread)
{
    size_t plugin_frames = 0;
    sc_place place = {};
    for (sc_stack_id id = 0; (id = sc_depot_next(&thread.depot, id)) != SC_STACK_NONE;) {
        uintptr_t pcs[SC_CAPTURE_MAX_FRAMES];
        size_t count = sc_depot_get(&thread.depot, id, pcs, SC_CAPTURE_MAX_FRAMES);
        for (size_t i = 0; i < count; i++) {
            sc_symbolize(&place, pcs[i], SC_MODULE_ONLY, sc_depot_generation(&thread.depot, id));
            // On AArch64, libgcc's tables are wrong for the last instructions of its jump to a
            // handler. A stack taken there does not reach the root, and may end in stale words.
            if (i == 0 && pcs[count - 1] != thread.root_pc && place.module &&
                strstr(place.module, "libgcc_s"))
                break;
            bool is_plugin = place.module && strstr(place.module, "unwind_plugin");
            plugin_frames += is_plugin;
            if (is_plugin ? strcmp(place.module, thread.plugin) != 0 : !place.module) {
                fprintf(stderr, "frame %zu, %#zx, is in %s\n", i, pcs[i], place.module);
                exit(1);
            }
        }
    }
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
        size_t plugin_frames = check_modules(thread);
        printf("%zu samples, %zu reach the root, %zu stored frames in the plugin\n",
               thread.sample_count, thread.whole_count, plugin_frames);
        is_good &= thread.whole_count >= thread.sample_count / 2 &&
                   (plugin_frames > 0) == (thread.work == reload);
    }
    return is_good ? 0 : 1;
}
