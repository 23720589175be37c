/* Wraps pthread_create. This is the one part of the registry that needs libc.
 *
 * The new thread is born with signals held off and starts its record before it lets them in, so no
 * handler meets it unannounced. What it needs for that travels in the record. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "base/bytes.h"
#include "platform/posix/pthread.h"
#include "thread_registry/change.h"

#include <sancommon/thread_wrapper.h>

#include <errno.h>
#include <signal.h>

void *sci_thread_start(void *record);

/* The system's signals are all in the first bytes of a sigset_t. */
enum { LAUNCH_SIGNAL_BYTES = SCI_MIN(sizeof(sigset_t), sizeof(sci_signal_mask)) };

/* Not sci_os_block_signals: libc's own signals must get through while pthread_create waits. */
static void block_signals_for_launch(sigset_t *previous)
{
    static const int faults[] = {SIGILL, SIGTRAP, SIGBUS, SIGFPE, SIGSEGV, SIGSYS};
    sigset_t blocked;
    sigfillset(&blocked);
    for (size_t i = 0; i < SCI_COUNT(faults); i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, previous);
}

/* Returns the mask that the new thread would have had without this wrapper. */
static sci_signal_mask signals_for_launch(const sigset_t *creators,
                                          const pthread_attr_t *attributes)
{
    sigset_t chosen;
    bool has_chosen = attributes && sci_os_attributes_signal_mask(attributes, &chosen);
    sci_signal_mask mask = 0;
    sci_copy(&mask, has_chosen ? &chosen : creators, LAUNCH_SIGNAL_BYTES);
    return mask;
}

static void let_launch_signals_in(sci_signal_mask mask)
{
    sigset_t signals;
    sigemptyset(&signals);
    sci_copy(&signals, &mask, LAUNCH_SIGNAL_BYTES);
    pthread_sigmask(SIG_SETMASK, &signals, NULL);
}

/* Small enough to be returned in registers, so that the trampoline can end in a tail call. */
struct thread_body {
    void *(*routine)(void *);
    void *argument;
};

/* Not inlined, so that its large frame is gone before the thread's routine runs. */
SCI_NOINLINE static struct thread_body start_launched_thread(struct sci_thread_record *record)
{
    struct sci_thread_launch launch = record->launch;
    struct sci_thread *self = sci_thread_self();
    struct sci_thread_change change;
    sci_change_begin(&change, launch.state); /* A new thread has interrupted nothing. */
    change.record = record;
    if (self) {
        sci_change_start_new_thread(&change, self);
    } else {
        /* With no memory to follow the thread, its record must not stay for ever. */
        sci_change_finish(&change, record);
    }
    SCI_KEEP_ORDER_FOR_FORK();
    record->launch.state = NULL;
    sci_registries_unlock(change.lock);
    /* Before the callbacks: a collector may signal any running thread, and wait for its answer. */
    let_launch_signals_in(launch.signals);
    sci_change_run_callbacks(&change);
    sci_registry_reap_if_due(launch.state);
    sci_registry_leave(launch.state);
    return (struct thread_body){launch.routine, launch.argument};
}

/* Reports know this name, and strip the frame if the compiler leaves one. */
void *sci_thread_start(void *record)
{
    struct thread_body body = start_launched_thread(record);
    return body.routine(body.argument);
}

static sc_thread_spec complete_thread_spec(sc_registry *registry, const sc_thread_spec *given,
                                           const pthread_attr_t *attributes)
{
    sc_thread_spec spec = given ? *given : (sc_thread_spec){0};
    int detach_state = PTHREAD_CREATE_JOINABLE;
    if (attributes)
        pthread_attr_getdetachstate(attributes, &detach_state);
    spec.detached |= detach_state == PTHREAD_CREATE_DETACHED;
    if (spec.parent == SC_THREAD_NONE)
        spec.parent = sc_registry_self(registry);
    return spec;
}

static sc_status add_launched_thread(struct sci_thread_change *change, sc_registry *registry,
                                     const sc_thread_spec *spec, struct sci_thread_launch launch)
{
    sc_status status = sci_change_open(change, registry);
    if (status != SC_OK)
        return status;
    launch.state = change->state;
    status = sci_change_add(change, spec, &launch);
    if (status == SC_OK)
        atomic_fetch_add(&launch.state->visitors, 1);
    return sci_change_end(change, status);
}

static bool lacks_thread_handle(struct sci_thread_change *change, struct sci_thread_record *record,
                                sc_thread_id id)
{
    sc_thread_info info;
    sci_registry_read(change->state, record, &info);
    return info.id == id && info.state == SC_THREAD_CREATED && !info.user_id;
}

/* The creator may look the thread up as soon as it returns. A thread that has started has set its
 * own user id. It may also have freed `*thread` or frozen the registry, so that ends the wait. */
static void record_thread_handle(struct sci_thread_change *change, sc_thread_id id,
                                 const pthread_t *thread)
{
    struct sci_thread_record *record = change->record;
    for (;;) {
        if (!lacks_thread_handle(change, record, id))
            return;
        if (sci_change_try_begin(change, change->state))
            break;
        sci_registry_nap();
    }
    change->record = record;
    if (lacks_thread_handle(change, record, id) &&
        sci_change_claim(change, SCI_BY_USER_ID, (uintptr_t)*thread, SCI_CLAIM_FROM_OS) == SC_OK) {
        struct sci_thread_entry entry = record->entry;
        entry.info.user_id = (uintptr_t)*thread;
        sci_registry_commit(change->state, record, &entry);
    }
    sci_change_end(change, SC_OK);
}

static void withdraw_launched_thread(struct sci_thread_change *change, sc_thread_id id)
{
    if (sci_change_begin_for(change, change->state, id) != SC_OK)
        return;
    /* It is NULL in a forked child, which has finished the thread. */
    if (change->record->launch.state) {
        change->record->launch.state = NULL;
        sci_change_withdraw(change);
        sci_registry_leave(change->state);
    }
    sci_change_end(change, SC_OK);
}

int sc_registry_create_thread(sc_registry *registry, const sc_thread_spec *spec,
                              sc_pthread_create *create, pthread_t *thread,
                              const pthread_attr_t *attributes, void *(*routine)(void *),
                              void *argument)
{
    if (!create || !thread || !routine || (spec && spec->kind == SC_THREAD_FIBER))
        return EINVAL;
    sc_thread_spec whole = complete_thread_spec(registry, spec, attributes);
    struct sci_thread_launch launch = {.routine = routine, .argument = argument};
    struct sci_thread_change change;
    sc_status status = add_launched_thread(&change, registry, &whole, launch);
    if (status != SC_OK)
        return status == SC_NO_MEMORY || status == SC_LIMIT_REACHED ? EAGAIN : EINVAL;

    sc_thread_id id = change.record->entry.info.id;
    sigset_t signals;
    block_signals_for_launch(&signals);
    change.record->launch.signals = signals_for_launch(&signals, attributes);
    int error = create(thread, attributes, sci_thread_start, change.record);
    pthread_sigmask(SIG_SETMASK, &signals, NULL);

    if (error)
        withdraw_launched_thread(&change, id);
    else
        record_thread_handle(&change, id, thread);
    return error;
}
