/* The macros that define or hide functions, as a runtime in C++17 writes them. It is only compiled.
 * The C++ library's headers come first, since they declare many of the same names. */
#include <csignal>
#include <cstdlib>
#include <mutex>
#include <thread>

#include <sancommon/sancommon.hpp>

static sc_registry threads;
static sc_depot stacks;
static const sc_allocation_hooks hooks = {};

SC_DEFINE_ALLOCATION_HOOKS(hooks)
SC_DEFINE_THREAD_HOOKS(&threads, &stacks)
SC_DEFINE_END_WRAPPERS
SC_DEFINE_SAMPLING_WRAPPERS
SC_DEFINE_FRAME_REGISTRATION();

static int64_t offset;
static const sc_option list[] = {SC_OPTION_SIGNED("offset", &offset, -1, 1, "")};
extern const sc_options options = SC_OPTIONS_IGNORING_UNKNOWN("CXX_OPTIONS", list);

namespace runtime
{

void call_by_full_names(sc_mutex *mutex, sc_cond *cond, sc_once_flag *flag)
{
    flag ? ::sc_mutex_lock(mutex) : ::sc_mutex_read_lock(mutex);
    ::sc_mutex_assert_read_held(mutex);
    ::sc_cond_wait(cond, mutex);
    flag ? ::sc_mutex_unlock(mutex) : ::sc_mutex_read_unlock(mutex);
    ::sc_once(
        flag, [](void *) { ::sc_depot_capture(&stacks, 0); }, nullptr);
    ::sc_depot_capture_frame_pointers(&stacks, 0);
}

} // namespace runtime
