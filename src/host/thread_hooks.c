/* The work of the interposers that create threads. Each new thread is prepared for signals before
 * it runs any of the program's code. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "host/signals.h"
#include "process/fork.h"
#include "process/lock.h"

#include <sancommon/hooks.h>

#include <errno.h>
#include <time.h>

/* ---- pthread_create and thrd_create ---- */

typedef void *thread_routine(void *argument);

/* What a new thread is to run. These are static so that a leak checker finds each argument among
 * its roots, until the thread has taken it. A slot is free while `routine` is NULL. */
struct launch_slot {
    _Atomic(thread_routine *) routine;
    void *argument;
    struct sci_hidden_faults hidden; /* The part of its mask that the kernel cannot pass on. */
};

enum { LAUNCH_SLOTS = 256, LAUNCH_SLOT_NAP_US = 100 };

static struct launch_slot launch_slots[LAUNCH_SLOTS];

static void release_launch_slot(struct launch_slot *slot)
{
    slot->argument = NULL;
    slot->routine = NULL;
}

static void release_all_launch_slots(void)
{
    for (size_t i = 0; i < LAUNCH_SLOTS; i++)
        if (launch_slots[i].routine)
            release_launch_slot(&launch_slots[i]);
}

/* If all are taken, it waits for one of those threads to start. */
static struct launch_slot *claim_launch_slot(thread_routine *routine, void *argument)
{
    static const struct sci_process_hooks hooks = {.reset_child = release_all_launch_slots};
    sci_set_hooks(SCI_HOOKS_LAUNCHES, &hooks);
    for (;; sci_nap(LAUNCH_SLOT_NAP_US)) {
        for (struct launch_slot *slot = launch_slots; slot < launch_slots + LAUNCH_SLOTS; slot++) {
            if (slot->routine ||
                !atomic_compare_exchange_strong(&slot->routine, &(thread_routine *){NULL}, routine))
                continue;
            struct sci_thread *creator = sci_thread_peek();
            slot->argument = argument;
            slot->hidden = creator ? sci_host_of(creator)->hidden : (struct sci_hidden_faults){0};
            return slot;
        }
    }
}

/* Reports leave out a frame of this name, if the compiler makes no tail call. */
void *sci_hooked_thread_start(void *claimed);
void *sci_hooked_thread_start(void *claimed)
{
    struct launch_slot *slot = claimed;
    struct sci_thread *self = sci_signal_setup ? sci_thread_self() : NULL;
    if (self && !sci_host_of(self)->hidden.faults)
        sci_host_of(self)->hidden = slot->hidden;
    sci_prepare_thread(self, NULL);
    thread_routine *routine = slot->routine;
    void *argument = slot->argument;
    release_launch_slot(slot);
    return routine(argument);
}

/* Only the live part of a thread's stack is a root, also if the program mapped it. Where it gave
 * only a size, libc shows a stack that ends at 0, or fails. */
static void unmark_given_stack(const pthread_attr_t *attributes)
{
    void *start;
    size_t size;
    if (attributes && pthread_attr_getstack(attributes, &start, &size) == 0 && start &&
        (uintptr_t)start + size != 0)
        sci_os_unmark_stack((struct sci_span){(uintptr_t)start, (uintptr_t)start + size});
}

int sc_internal_pthread_create(sc_registry *registry, sc_stack_id stack, pthread_t *thread,
                               const pthread_attr_t *attributes, void *(*routine)(void *),
                               void *argument)
{
    sc_pthread_create *create = SC_REAL(pthread_create);
    if (!routine)
        return create(thread, attributes, routine, argument);
    unmark_given_stack(attributes);
    sc_thread_spec spec = {.stack = stack};
    struct launch_slot *slot = claim_launch_slot(routine, argument);
    int error = registry ? sc_registry_create_thread(registry, &spec, create, thread, attributes,
                                                     sci_hooked_thread_start, slot)
                         : create(thread, attributes, sci_hooked_thread_start, slot);
    if (error)
        release_launch_slot(slot);
    return error;
}

/* A C11 thread is a POSIX thread whose result is the low half of the pointer. */
int sc_internal_thrd_create(sc_registry *registry, sc_stack_id stack, pthread_t *thread,
                            int (*routine)(void *), void *argument)
{
    /* As in glibc and musl. glibc has no <threads.h> before 2.28. */
    enum { THRD_SUCCESS = 0, THRD_ERROR = 2, THRD_NOMEM = 3 };
    int error = sc_internal_pthread_create(registry, stack, thread, NULL,
                                           (thread_routine *)(sc_function *)routine, argument);
    return error == 0 ? THRD_SUCCESS : error == ENOMEM ? THRD_NOMEM : THRD_ERROR;
}

/* ---- pthread_atfork ---- */

/* The first handler to be registered is the last to run before a fork. That must be ours, which
 * takes the enrolled mutexes, since the program's may wait for a thread that needs one. */
int sc_internal_register_atfork(sc_function *before, sc_function *in_parent, sc_function *in_child,
                                void *module)
{
    sci_watch_fork();
    return SC_INTERNAL_REAL(__typeof__(&sc_internal_register_atfork), "__register_atfork")(
        before, in_parent, in_child, sci_os_fork_handler_owner(module));
}

/* ---- timer_create ----
 * libc runs a SIGEV_THREAD callback on a thread of its own making, with every signal blocked. The
 * callback's one argument must stay the program's, and may be in use after the timer is deleted. So
 * each distinct callback gets a trampoline for good, while they last. */

typedef void timer_callback(union sigval value);

// clang-format off
#define FOR_EACH_TIMER_TRAMPOLINE(apply) \
    apply(0) apply(1) apply(2) apply(3) apply(4) apply(5) apply(6) apply(7) \
    apply(8) apply(9) apply(10) apply(11) apply(12) apply(13) apply(14) apply(15)
// clang-format on

enum { TIMER_TRAMPOLINES = 16 };

static _Atomic(timer_callback *) timer_callbacks[TIMER_TRAMPOLINES];

#define DEFINE_TIMER_TRAMPOLINE(index)                         \
    static void run_timer_callback_##index(union sigval value) \
    {                                                          \
        sci_prepare_thread(sci_thread_self(), NULL);           \
        timer_callbacks[index](value);                         \
    }
#define NAME_TIMER_TRAMPOLINE(index) run_timer_callback_##index,

FOR_EACH_TIMER_TRAMPOLINE(DEFINE_TIMER_TRAMPOLINE)

static timer_callback *timer_trampoline_for(timer_callback *callback)
{
    static timer_callback *const trampolines[] = {FOR_EACH_TIMER_TRAMPOLINE(NAME_TIMER_TRAMPOLINE)};
    for (size_t i = 0; i < TIMER_TRAMPOLINES; i++) {
        timer_callback *present = NULL;
        if (atomic_compare_exchange_strong(&timer_callbacks[i], &present, callback) ||
            present == callback)
            return trampolines[i];
    }
    return callback;
}

int sc_internal_timer_create(int clock, void *event, void *timer)
{
    struct sigevent changed;
    if (event && ((struct sigevent *)event)->sigev_notify == SIGEV_THREAD) {
        changed = *(struct sigevent *)event;
        changed.sigev_notify_function = timer_trampoline_for(changed.sigev_notify_function);
        event = &changed;
    }
    return SC_REAL(timer_create)(clock, event, timer);
}

/* ---- Threads that no hook saw ---- */

/* A thread that is just starting or ending is in the kernel's list, but is not "running" here. */
static bool may_be_on_record(sc_registry *registry, sci_os_id os_id)
{
    sc_thread_info info;
    for (size_t cursor = 0; sc_registry_next(registry, &cursor, &info);)
        if (info.os_id == os_id || info.state == SC_THREAD_CREATED)
            return true;
    return false;
}

static void refresh_live_thread(void *registry, sci_os_id os_id)
{
    sc_thread_id id = sc_registry_find_os_id(registry, os_id);
    if (id == SC_THREAD_NONE && !may_be_on_record(registry, os_id) &&
        sc_registry_add(registry, &(sc_thread_spec){.kind = SC_THREAD_WORKER}, &id) == SC_OK)
        sc_registry_start(registry, id, os_id);
    char name[SCI_THREAD_NAME_BYTES];
    if (sci_os_thread_name(os_id, name))
        sc_registry_set_name(registry, id, name);
}

sc_status sc_registry_refresh(sc_registry *registry)
{
    sc_registry_reap(registry);
    return sci_os_list_threads(refresh_live_thread, registry);
}
