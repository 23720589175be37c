/* The wrappers that make calls of the platform interface fail. See failures.h. */
#include "failures.h"

#include "platform/os.h"

#include <limits.h>
#include <stdatomic.h>

/* Calls numbered from `first` up to `end` fail. */
static struct plan {
    atomic_uint calls, first, end;
    void (*_Atomic action)(void);
} plans[OS_CALL_COUNT];

static void set_plan(enum os_call call, unsigned first, unsigned end)
{
    plans[call].calls = 0;
    plans[call].first = first;
    plans[call].end = end;
}

void fail_once(enum os_call call, unsigned successes)
{
    set_plan(call, successes, successes + 1);
}

void fail_from(enum os_call call, unsigned successes)
{
    set_plan(call, successes, UINT_MAX);
}

bool stop_failing(enum os_call call)
{
    return atomic_exchange(&plans[call].end, 0) && plans[call].calls > plans[call].first;
}

void run_before_next(enum os_call call, void (*action)(void))
{
    plans[call].action = action;
}

static bool must_fail(enum os_call call)
{
    /* Relaxed: an idle wrapper must order nothing, or it would hide races. */
    if (atomic_load_explicit(&plans[call].action, memory_order_relaxed)) {
        void (*action)(void) = atomic_exchange(&plans[call].action, NULL);
        if (action)
            action();
    }
    unsigned end = atomic_load_explicit(&plans[call].end, memory_order_relaxed);
    if (!end)
        return false;
    unsigned number = plans[call].calls++;
    return number >= plans[call].first && number < end;
}

__typeof__(sci_os_map) __real_sci_os_map, __wrap_sci_os_map;
__typeof__(sci_os_open) __real_sci_os_open, __wrap_sci_os_open;
__typeof__(sci_os_create) __real_sci_os_create, __wrap_sci_os_create;
__typeof__(sci_os_read) __real_sci_os_read, __wrap_sci_os_read;
__typeof__(sci_os_write) __real_sci_os_write, __wrap_sci_os_write;

void *__wrap_sci_os_map(size_t size_bytes)
{
    return must_fail(OS_MAP) ? NULL : __real_sci_os_map(size_bytes);
}

sc_status __wrap_sci_os_open(const char *path, sci_fd *opened)
{
    return must_fail(OS_OPEN) ? SC_IO_ERROR : __real_sci_os_open(path, opened);
}

sc_status __wrap_sci_os_create(const char *path, sci_fd *created)
{
    return must_fail(OS_OPEN) ? SC_IO_ERROR : __real_sci_os_create(path, created);
}

sc_status __wrap_sci_os_read(sci_fd fd, uint64_t offset, void *out, size_t size, size_t *read_bytes)
{
    if (must_fail(OS_READ))
        return SC_IO_ERROR;
    return __real_sci_os_read(fd, offset, out, size, read_bytes);
}

sc_status __wrap_sci_os_write(sci_fd fd, const char *bytes, size_t size)
{
    return must_fail(OS_WRITE) ? SC_IO_ERROR : __real_sci_os_write(fd, bytes, size);
}
