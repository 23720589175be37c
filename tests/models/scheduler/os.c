/* The platform interface for fibers: memory, futexes, thread ids, signal masks and fork. */
#include "base/base.h"
#include "models/scheduler/inline_os.h"
#include "models/scheduler/scheduler.h"

#include <sancommon/process.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { HEAP_BYTES = 8 << 20, CHILD_ID_OFFSET = 1024 };

#define LONGEST_RUN_NS UINT64_C(5000000000)

/* From state.ld. */
extern char model_state_start[], model_state_end[];

static _Alignas(SCI_PAGE_BYTES) char heap[HEAP_BYTES];

static struct kernel {
    size_t heap_bytes;
    uint64_t fork_count;
    uint64_t history;
    uint64_t now_ns; /* Time passes only when a sleep reaches its limit. */
} kernel, saved_kernel;
static struct model_thread saved_lone_thread;
static _Atomic uint32_t chosen_sleep;
static char *saved_statics, *saved_heap;

static char *copy_of(const char *bytes, size_t size)
{
    char *copy = malloc(size + 1);
    EXPECT(copy);
    return memcpy(copy, bytes, size);
}

static size_t static_bytes(void)
{
    return (uintptr_t)model_state_end - (uintptr_t)model_state_start;
}

void save_process(void)
{
    saved_kernel = kernel;
    saved_lone_thread = lone_thread;
    saved_statics = copy_of(model_state_start, static_bytes());
    saved_heap = copy_of(heap, kernel.heap_bytes);
}

void restore_process(void)
{
    kernel = saved_kernel;
    lone_thread = saved_lone_thread;
    memcpy(model_state_start, saved_statics, static_bytes());
    memcpy(heap, saved_heap, kernel.heap_bytes);
}

/* Makes the order of system calls part of the threads' histories. */
static void use_kernel(void)
{
    kernel.history = running->history = mix_history(running->history, kernel.history);
}

static void enter_kernel(const char *call)
{
    take_step(true);
    use_kernel();
    trace("%s", call);
}

void *sci_os_map(size_t size_bytes)
{
    use_kernel();
    EXPECT(size_bytes <= HEAP_BYTES - kernel.heap_bytes);
    kernel.heap_bytes += size_bytes;
    return memset(heap + kernel.heap_bytes - size_bytes, 0, size_bytes);
}

void sci_os_unmap(void *memory, size_t size_bytes)
{
    model_free(memory, size_bytes);
}

void sci_os_wait(_Atomic uint32_t *word, uint32_t expected, uint32_t timeout_us)
{
    EXPECT(running != &lone_thread);
    enter_kernel("waits");
    check_access(word, sizeof *word, ACCESS_IS_ATOMIC);
    note_load(word, memory_order_relaxed);
    if (*word != expected)
        return;
    running->state = THREAD_ASLEEP;
    running->sleeps_on = word;
    running->time_limit_us = timeout_us;
    uint64_t start_ns = kernel.now_ns;
    running->deadline_ns = start_ns + timeout_us * UINT64_C(1000);
    give_way();
    if (running->sleeps_on && timeout_us != SCI_FOREVER && kernel.now_ns < running->deadline_ns)
        kernel.now_ns = running->deadline_ns;
    running->slept_ns += SCI_MIN(kernel.now_ns, running->deadline_ns) - start_ns;
    if (kernel.now_ns > LONGEST_RUN_NS)
        model_fail("deadlock: the threads only nap");
    use_kernel();
}

void model_sleep(unsigned microseconds)
{
    sci_os_wait(&chosen_sleep, 0, microseconds);
}

uint64_t model_slept_ns(void)
{
    return running->slept_ns;
}

bool is_sleeping_by_choice(void)
{
    for (unsigned i = 0; i < MODEL_MAX_THREADS; i++)
        if (model_threads[i].state == THREAD_ASLEEP && model_threads[i].sleeps_on == &chosen_sleep)
            return true;
    return false;
}

uint64_t sci_os_monotonic_ns(void)
{
    running->history = mix_history(running->history, kernel.now_ns);
    return kernel.now_ns;
}

void sci_os_wake(_Atomic uint32_t *word, bool all)
{
    enter_kernel("wakes");
    struct model_thread *sleepers[MODEL_MAX_THREADS];
    unsigned count = 0;
    for (unsigned i = 0; i < MODEL_MAX_THREADS; i++)
        if (model_threads[i].state == THREAD_ASLEEP && model_threads[i].sleeps_on == word)
            sleepers[count++] = &model_threads[i];
    if (count > 1 && !all) {
        sleepers[0] = sleepers[choose(count)];
        count = 1;
    }
    while (count-- > 0) {
        sleepers[count]->state = THREAD_READY;
        sleepers[count]->sleeps_on = NULL;
    }
}

sci_os_id sci_os_thread_id(void)
{
    return running->os_id;
}

uint64_t sci_os_thread_birth(void)
{
    return running->start_time;
}

bool sci_os_thread_is_gone(sci_os_id id)
{
    enter_kernel("asks whether a thread is gone");
    for (unsigned i = 0; i < MODEL_MAX_THREADS; i++)
        if (model_threads[i].os_id == id)
            return false;
    if (lone_thread.os_id == id)
        return false;
    for (unsigned i = 0; i < MODEL_MAX_THREADS; i++)
        if (!model_threads[i].os_id)
            join_clock(&running->clock, &model_threads[i].clock);
    return true;
}

bool sci_os_thread_is_exiting(sci_os_id id)
{
    (void)id;
    return false;
}

void sci_os_describe_thread(struct sci_os_thread *thread)
{
    *thread = (struct sci_os_thread){.is_main = running == &lone_thread};
}

void sci_os_watch_thread_exit(sci_exit_callback *callback)
{
    running->on_exit = callback;
}

void end_os_thread(void)
{
    if (running->on_exit)
        running->on_exit(true);
    running->blocks_signals = true;
    use_kernel();
    trace("ends");
    running->os_id = 0;
}

void model_become_new_thread(void)
{
    sci_os_id id = running->os_id;
    end_os_thread();
    enter_kernel("starts anew");
    running->clock.of[model_thread_index()]++;
    running->os_id = id;
    running->start_time++;
    running->tls = NULL;
    running->on_exit = NULL;
    running->blocks_signals = false;
}

bool model_has_tls(void)
{
    return !current_case->has_no_tls;
}

struct sci_thread *model_tls_get(void)
{
    return running->tls;
}

void model_tls_set(struct sci_thread *thread)
{
    running->tls = model_has_tls() ? thread : NULL;
}

sci_signal_mask sci_os_block_signals(void)
{
    take_step(false);
    bool was_blocking = running->blocks_signals;
    running->blocks_signals = true;
    return was_blocking;
}

void sci_os_restore_signals(sci_signal_mask mask)
{
    running->blocks_signals = mask;
}

uint64_t sci_os_process_id(void)
{
    return 1 + kernel.fork_count;
}

bool is_forked_child(void)
{
    return kernel.fork_count > 0;
}

/* model_fork calls the hooks by their public names. */
void sci_os_watch_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void))
{
    (void)before, (void)in_parent, (void)in_child;
}

bool model_fork_without_hooks(void)
{
    enter_kernel("forks");
    if (!choose(2))
        return false;
    trace("is the child");
    kernel.fork_count++;
    running->history = hash_state();
    running->os_id += CHILD_ID_OFFSET;
    lone_thread.os_id = 0;
    for (unsigned i = 0; i < MODEL_MAX_THREADS; i++) {
        join_clock(&running->clock, &model_threads[i].clock);
        if (&model_threads[i] != running)
            model_threads[i] = (struct model_thread){0};
    }
    return true;
}

bool model_fork(void)
{
    sc_fork_before();
    bool is_child = model_fork_without_hooks();
    (is_child ? sc_fork_after_in_child : sc_fork_after_in_parent)();
    return is_child;
}

void sci_os_abort(void)
{
    model_fail("the library aborted");
}

sc_status sci_os_write(sci_fd fd, const char *bytes, size_t size)
{
    (void)fd;
    return fwrite(bytes, 1, size, stdout) == size ? SC_OK : SC_IO_ERROR;
}
