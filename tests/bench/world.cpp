/* Times a stop of sleeping threads, and their release, beside LLVM's StopTheWorld. */
#include "measure.h"

#include <sancommon/world.h>

#include <cstdio>
#include <cstdlib>
#include <initializer_list>
#include <pthread.h>
#include <unistd.h>

#ifdef WITH_LLVM
namespace __sanitizer
{
class SuspendedThreadsList;
void StopTheWorld(void (*callback)(const SuspendedThreadsList &, void *), void *argument);
} // namespace __sanitizer

static void stop_with_llvm(size_t)
{
    bool was_called = false;
    __sanitizer::StopTheWorld([](const __sanitizer::SuspendedThreadsList &,
                                 void *flag) { *static_cast<bool *>(flag) = true; },
                              &was_called);
    if (!was_called)
        abort();
}
#endif

static void stop_with_ours(size_t sleeper_count)
{
    size_t stopped = 0;
    sc_stop_world(
        nullptr,
        [](void *count, const sc_world *world) {
            *static_cast<size_t *>(count) = world->thread_count - world->unsettled_count;
        },
        &stopped);
    if (stopped != 1 + sleeper_count)
        abort();
}

/* The clock stops when the call returns. The pause lets every thread get back to sleep. */
static double time_stop_ms(void (*stop)(size_t), size_t sleeper_count)
{
    usleep(static_cast<useconds_t>(2000 + 30 * sleeper_count));
    double start = now_ns();
    stop(sleeper_count);
    return (now_ns() - start) / 1e6;
}

static void *sleep_for_ever(void *)
{
    for (;;)
        sleep(1000);
}

int main()
{
    enum { ROUNDS = 21 };
    size_t started = 0;
    for (size_t sleeper_count : {1, 100, 1000}) {
        for (pthread_t thread; started < sleeper_count; started++)
            pthread_create(&thread, nullptr, sleep_for_ever, nullptr);
        double ours[ROUNDS];
        for (double &sample : ours)
            sample = time_stop_ms(stop_with_ours, sleeper_count);
        char what[64];
        snprintf(what, sizeof what, "stop and resume sleeping threads, %zu", sleeper_count);
#ifdef WITH_LLVM
        double theirs[ROUNDS];
        for (double &sample : theirs)
            sample = time_stop_ms(stop_with_llvm, sleeper_count);
        print_cost(what, median(ours, ROUNDS), "LLVM", median(theirs, ROUNDS), "ms", 1);
#else
        printf("%s: %.3f ms\n", what, median(ours, ROUNDS));
#endif
    }
}
