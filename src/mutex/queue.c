/* Where threads wait for mutexes: first come, first served, in queues found by address.
 *
 * Only a mutex's first waiter competes for it, against running threads that have not queued. That
 * keeps a busy mutex on one CPU. After a few losses it reserves the mutex, so nobody starves.
 *
 * No waiter is left asleep. The first waiter publishes a wake request and then tries the mutex. A
 * release frees the mutex and then looks for a request. One sees the other, unless a writer's plain
 * store is still on its way to memory. The first waiter therefore sleeps with a time limit, and
 * tries again after it; that needs no fence in the release and no special system call. A later
 * waiter sleeps without a limit. The waiter before it makes its request while holding the mutex,
 * so the release that matters cannot miss it. tests/models/mutex.pml checks both claims. */
#include "mutex/exclusion.h"

#include "mutex/held.h"
#include "platform/cpu.h"
#include "process/fork.h"
#include "process/lock.h"

enum {
    SPIN_TRIES = 4,
    SPIN_PAUSES = 64,
    OPEN_LOOKS = 4,
    LOSSES_BEFORE_RESERVING = 4,
    FIRST_NAP_US = 250,
    LONGEST_NAP_US = 1 << 20,
    SEVERAL_REQUESTS = 1 /* In sci_wake_requests, which otherwise holds the one mutex's address. */
};

/* Lives on the waiting thread's stack. Its queue's lock guards all but `woken`. */
struct sci_waiter {
    struct sci_waiter *next;
    struct sci_waiter *interrupted; /* The same thread's, if this one is a signal handler's. */
    sc_mutex *mutex;
    bool shared;
    bool wants_waking;
    _Atomic uint32_t woken;
};

static struct wait_queue {
    struct sci_lock lock;
    struct sci_waiter *first, *last;
    _Atomic uint32_t length;
    uint32_t request_count;
    uintptr_t request_xor; /* Of the requests' mutex addresses, so a lone one can be read off. */
} wait_queues[SCI_QUEUES];

_Atomic uintptr_t sci_wake_requests[SCI_QUEUES];

static struct wait_queue *queue_of(uintptr_t mutex_address)
{
    return &wait_queues[sci_queue_index(mutex_address)];
}

/* Signals must be blocked, since a handler may unlock or wait for a mutex of the same queue. */
static void lock_queue(struct wait_queue *queue)
{
    sci_fork_catch_up();
    sci_lock_acquire(&queue->lock);
}

static void unlock_queue(struct wait_queue *queue, struct sci_waiter *woken)
{
    sci_lock_release(&queue->lock, SCI_LOCK_TAKEN);
    if (woken)
        sci_os_wake(&woken->woken, false);
}

static struct sci_waiter *first_waiter(struct wait_queue *queue, uintptr_t mutex_address)
{
    struct sci_waiter *waiter = queue->first;
    while (waiter && (uintptr_t)waiter->mutex != mutex_address)
        waiter = waiter->next;
    return waiter;
}

/* A handler goes to the front: the waiter that it interrupted would never let it past. */
static void add_waiter(struct wait_queue *queue, struct sci_waiter *waiter)
{
    struct sci_waiter **link =
        queue->first && !waiter->interrupted ? &queue->last->next : &queue->first;
    waiter->next = *link;
    *link = waiter;
    if (!waiter->next)
        queue->last = waiter;
    queue->length++;
}

static void remove_waiter(struct wait_queue *queue, struct sci_waiter *waiter)
{
    struct sci_waiter *previous = NULL, **link = &queue->first;
    for (; *link && *link != waiter; link = &previous->next)
        previous = *link;
    *link = waiter->next;
    if (queue->last == waiter)
        queue->last = previous;
    queue->length--;
}

static void set_wake_request(struct wait_queue *queue, struct sci_waiter *waiter, bool wanted)
{
    if (waiter->wants_waking == wanted)
        return;
    waiter->wants_waking = wanted;
    queue->request_count += wanted ? 1 : UINT32_MAX;
    queue->request_xor ^= (uintptr_t)waiter->mutex;
    /* Sequentially consistent: pairs with the load in sci_wake_if_asked. */
    atomic_store(&sci_wake_requests[queue - wait_queues],
                 queue->request_count > 1 ? SEVERAL_REQUESTS : queue->request_xor);
}

static void set_reserved(sc_mutex *mutex, bool reserved)
{
    /* Relaxed: see sci_mutex_tag. */
    atomic_store_explicit(SCI_ATOMIC(mutex->tag),
                          sci_mutex_type(mutex) | (reserved ? SCI_RESERVED : 0),
                          memory_order_relaxed);
}

/* True if the mutex could be taken at each of `looks` looks in a row. */
static bool stays_open(sc_mutex *mutex, bool shared, unsigned looks)
{
    for (; looks > 0; looks--) {
        sci_cpu_relax();
        if (sci_mutex_holders(mutex) & (shared ? SCI_WRITER : UINT32_MAX))
            return false;
    }
    return true;
}

/* The first try is at once, for a mutex that is held briefly. If that fails the mutex is busy. To
 * snatch it between two uses by one thread would move it from CPU to CPU and slow both, so later
 * tries are far apart and wait for it to stay open. */
static bool spin(sc_mutex *mutex, bool shared, bool is_first)
{
    for (unsigned attempt = 0; attempt < SPIN_TRIES; attempt++) {
        for (unsigned pause = 0; pause < attempt * SPIN_PAUSES; pause++)
            sci_cpu_relax();
        bool reserved = sci_mutex_tag(mutex) & SCI_RESERVED;
        if ((is_first || !reserved) && stays_open(mutex, shared, attempt ? OPEN_LOOKS : 1) &&
            sci_take_mutex(mutex, shared))
            return true;
    }
    return false;
}

bool sci_spin_for_mutex(sc_mutex *mutex, bool shared)
{
    return sci_take_mutex(mutex, shared) || spin(mutex, shared, false);
}

/* For a first waiter that now holds its mutex. Returns a waiter to wake, or NULL. */
static struct sci_waiter *leave_queue(struct wait_queue *queue, struct sci_waiter *self)
{
    set_wake_request(queue, self, false);
    remove_waiter(queue, self);
    struct sci_waiter *next = first_waiter(queue, (uintptr_t)self->mutex);
    /* Readers that overlap never release the mutex, so a writer behind one must reserve it. */
    set_reserved(self->mutex, next && self->shared && !next->shared);
    if (next && self->shared && next->shared) {
        atomic_store(&next->woken, 1);
        return next;
    }
    if (next)
        set_wake_request(queue, next, true);
    return NULL;
}

void sci_queue_for_mutex(sc_mutex *mutex, bool shared, sci_signal_mask signals)
{
    struct wait_queue *queue = queue_of((uintptr_t)mutex);
    struct sci_thread *thread = sci_thread_self();
    struct sci_waiter *unlisted = NULL, **newest = thread ? &thread->locals.waiter : &unlisted;
    struct sci_waiter self = {.interrupted = *newest, .mutex = mutex, .shared = shared};
    lock_queue(queue);
    add_waiter(queue, &self);
    *newest = &self;
    uint32_t losses = 0, nap_us = FIRST_NAP_US;
    for (bool taken = false; !taken;) {
        bool is_first = first_waiter(queue, (uintptr_t)mutex) == &self;
        if (is_first) {
            set_wake_request(queue, &self, true);
            if (sci_take_mutex(mutex, shared))
                break;
            if (++losses > LOSSES_BEFORE_RESERVING || sci_mutex_holders(mutex) >= SCI_READER)
                set_reserved(mutex, true);
        }
        atomic_store(&self.woken, 0);
        unlock_queue(queue, NULL);
        sci_os_restore_signals(signals);
        sci_os_wait(&self.woken, 0, is_first ? nap_us : SCI_FOREVER);
        sci_os_block_signals();
        bool woken = atomic_load(&self.woken);
        nap_us = woken ? FIRST_NAP_US : SCI_MIN(2 * nap_us, LONGEST_NAP_US);
        taken = woken && spin(mutex, shared, true);
        lock_queue(queue);
    }
    *newest = self.interrupted;
    unlock_queue(queue, leave_queue(queue, &self));
}

bool sci_mutex_may_have_waiters(const sc_mutex *mutex)
{
    return atomic_load(&queue_of((uintptr_t)mutex)->length) > 0;
}

void sci_wait_for_mutex(sc_mutex *mutex, bool shared)
{
    /* Where others sleep already, more threads want the mutex than it can serve. */
    if (!sci_mutex_may_have_waiters(mutex) && spin(mutex, shared, false))
        return;
    sci_signal_mask signals = sci_os_block_signals();
    sci_queue_for_mutex(mutex, shared, signals);
    sci_os_restore_signals(signals);
}

void sci_wake_waiter(uintptr_t mutex_address)
{
    struct wait_queue *queue = queue_of(mutex_address);
    uintptr_t request = atomic_load(&sci_wake_requests[queue - wait_queues]);
    if (request != mutex_address && request != SEVERAL_REQUESTS)
        return;
    sci_signal_mask signals = sci_os_block_signals();
    lock_queue(queue);
    struct sci_waiter *first = first_waiter(queue, mutex_address);
    bool wake = first && first->wants_waking;
    if (wake) {
        set_wake_request(queue, first, false);
        atomic_store(&first->woken, 1);
    }
    unlock_queue(queue, wake ? first : NULL);
    sci_os_restore_signals(signals);
}

/* This may also clear that of a waiter which has just come. It reserves again at its next loss. */
bool sci_reservation_stands(sc_mutex *mutex)
{
    if (sci_mutex_may_have_waiters(mutex))
        return true;
    set_reserved(mutex, false);
    return false;
}

/* In a forked child nobody shares the mutexes that this thread reads. Nobody waits either, unless a
 * signal handler forked while this thread did. */
SCI_COLD static void forget_waiters(void)
{
    for (size_t index = 0; index < SCI_QUEUES; index++) {
        /* Most are idle, and a store would copy their page. */
        if (wait_queues[index].first || wait_queues[index].lock.owner) {
            wait_queues[index] = (struct wait_queue){0};
            sci_wake_requests[index] = 0;
        }
    }
    struct sci_thread *self = sci_fork_survivor;
    for (struct sci_waiter *own = self ? self->locals.waiter : NULL; own; own = own->interrupted) {
        own->wants_waking = false;
        own->woken = 1;
        add_waiter(queue_of((uintptr_t)own->mutex), own);
    }
    for (uint32_t index = 0; self && index < self->locals.held_count; index++) {
        sc_mutex *mutex = self->held[index].mutex;
        if (mutex && mutex->holders > SCI_READER)
            mutex->holders = SCI_READER;
    }
}

const struct sci_process_hooks sci_queue_hooks = {.reset_child = forget_waiters};
