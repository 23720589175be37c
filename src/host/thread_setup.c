/* Gives each thread a stack of the library's, and makes it the kernel's signal stack.
 *
 * The kernel has room for one signal stack. If that were the program's, a sample could land on top
 * of a handler that nearly fills it. So the program's is only noted, and shared_signal.c moves a
 * signal there when the program's handler wants that.
 *
 * The stack passes to a new thread with the rest of the thread's state, once its owner is gone. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "host/signals.h"

#include <sancommon/signal_wrapper.h>
#include <sancommon/world.h>

#include <errno.h>

/* A report needs 32 KB. Only the pages that are touched cost memory. */
enum { LIBRARY_STACK_BYTES = 192 << 10 };

_Atomic uint32_t sci_signal_setup;
void (*_Atomic sci_thread_prepared)(struct sci_host_thread *host);

struct sci_thread *sci_own_thread(void)
{
    struct sci_thread *self = sci_thread_self();
    return self && self->os_id == sci_os_kernel_thread_id() ? self : NULL;
}

struct sci_span sci_remembered_stack(struct sci_host_thread *host)
{
    if (!host->own_stack.end) {
        struct sci_os_thread description;
        sci_os_describe_thread(&description);
        host->own_stack = (struct sci_span){description.stack_low, description.stack_high};
    }
    return host->own_stack;
}

static bool map_library_stack(struct sci_thread *self)
{
    struct sci_host_thread *host = sci_host_of(self);
    if (host->library_stack.end)
        return true;
    void *mapping = sci_thread_map(self, SCI_MAPPING_SIGNAL_STACK, LIBRARY_STACK_BYTES);
    if (!mapping)
        return false;
    host->library_stack = (struct sci_span){(uintptr_t)mapping + sci_os_make_guard_page(mapping),
                                            (uintptr_t)mapping + LIBRARY_STACK_BYTES};
    return true;
}

static stack_t stack_of_span(struct sci_span span)
{
    return (stack_t){.ss_sp = (void *)span.start,
                     .ss_size = span.end - span.start,
                     .ss_flags = span.end ? 0 : SS_DISABLE};
}

static struct sci_span span_of_stack(const stack_t *stack)
{
    if (stack->ss_flags & SS_DISABLE || stack->ss_size == 0)
        return (struct sci_span){0};
    return (struct sci_span){(uintptr_t)stack->ss_sp, (uintptr_t)stack->ss_sp + stack->ss_size};
}

/* Only the kernel can honour a flag such as SS_AUTODISARM. */
static bool is_plain_stack(const stack_t *stack)
{
    return (stack->ss_flags & ~(SS_DISABLE | SS_ONSTACK)) == 0;
}

/* Returns false if it is worth trying again later. */
static bool take_over_signal_stack(struct sci_thread *self, ucontext_t *interrupted)
{
    struct sci_host_thread *host = sci_host_of(self);
    stack_t present = {0};
    if (interrupted)
        present = interrupted->uc_stack;
    else
        sci_os_swap_signal_stack(NULL, &present);
    struct sci_span span = span_of_stack(&present);
    if (!is_plain_stack(&present) || (host->keeps_program_stack && span.end))
        return true;
    /* The kernel refuses to replace a stack that is in use. */
    uintptr_t sp = interrupted ? sci_os_context_sp(interrupted) : (uintptr_t)&present;
    if (sci_span_holds(span, sp) || !map_library_stack(self))
        return false;
    stack_t ours = stack_of_span(host->library_stack);
    if (interrupted)
        interrupted->uc_stack = ours;
    /* Only the return from the handler can install it, if the handler is on the old one. */
    if (!sci_os_swap_signal_stack(&ours, NULL) && !interrupted)
        return true;
    if (!host->keeps_program_stack)
        host->program_stack = span;
    host->keeps_program_stack = true;
    return true;
}

void sci_prepare_thread_now(struct sci_thread *self, ucontext_t *interrupted)
{
    if (self != sci_own_thread())
        return;
    struct sci_host_thread *host = sci_host_of(self);
    uint32_t setup = sci_signal_setup;
    sci_unblock_faults(host, interrupted);
    sci_signal_mask signals = sci_os_block_signals();
    if (take_over_signal_stack(self, interrupted))
        sci_guard_of(self)->signal_setup = setup;
    sci_remembered_stack(host);
    void (*prepared)(struct sci_host_thread *) = sci_thread_prepared;
    if (prepared)
        prepared(host);
    /* Only a raw system call blocks the private signal, but a thread may inherit such a mask. */
    sci_os_restore_signals(interrupted ? signals : signals & ~SCI_MASK_OF(SCI_PRIVATE_SIGNAL));
}

static void leave_threads_alone(void *context, const sc_world *world)
{
    (void)context, (void)world;
}

/* The handler that stops a thread prepares it. */
void sci_prepare_all_threads(void)
{
    enum { PREPARE_TIMEOUT_MS = 200 };
    sci_signal_setup++;
    sci_prepare_thread(sci_thread_self(), NULL);
    if (sci_os_may_have_other_threads())
        sc_stop_world(&(sc_stop_options){.timeout_ms = PREPARE_TIMEOUT_MS}, leave_threads_alone,
                      NULL);
}

void sci_run_on_library_stack(void (*function)(void *argument), void *argument)
{
    struct sci_thread *self = sci_thread_self();
    struct sci_host_thread *host = self ? sci_host_of(self) : NULL;
    /* A thread that is switched but elsewhere is in a handler, above frames that are still live. */
    if (!host || host->is_switched ||
        sci_span_holds(host->library_stack, (uintptr_t)__builtin_frame_address(0)) ||
        self != sci_own_thread() || !map_library_stack(self)) {
        function(argument);
        return;
    }
    host->is_switched = true;
    sci_os_call_on_stack(argument, function, host->library_stack.end);
    host->is_switched = false;
}

/* With _FORTIFY_SOURCE, glibc allows a jump down the stack only from the signal stack. It asks the
 * kernel, which knows only the library's. So a jump from the program's must skip that check. */
void sc_internal_checked_jump(void *place, int value)
{
    typedef void jump(void *place, int value);
    struct sci_thread *self = sci_thread_peek();
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    if (self && sci_span_holds(sci_host_of(self)->program_stack, here))
        SC_INTERNAL_REAL(jump *, "siglongjmp")(place, value);
    SC_INTERNAL_REAL(jump *, "__longjmp_chk")(place, value);
    __builtin_unreachable();
}

static int fail_with(int error)
{
    errno = error;
    return -1;
}

int sc_internal_sigaltstack(const void *stack, void *earlier)
{
    struct sci_thread *self = sci_own_thread();
    sci_prepare_thread(self, NULL);
    if (!self || !sci_host_of(self)->keeps_program_stack)
        return SC_REAL(sigaltstack)(stack, earlier);

    struct sci_host_thread *host = sci_host_of(self);
    stack_t present = stack_of_span(host->program_stack);
    if (sci_span_holds(host->program_stack, (uintptr_t)__builtin_frame_address(0)))
        present.ss_flags = SS_ONSTACK;
    if (stack && present.ss_flags == SS_ONSTACK)
        return fail_with(EPERM);
    if (stack) {
        /* The kernel judges the request, while no signal can come. */
        stack_t ours = stack_of_span(host->library_stack);
        sci_signal_mask signals = sci_os_block_signals();
        bool is_valid = SC_REAL(sigaltstack)(stack, NULL) == 0;
        if (is_valid) {
            host->program_stack = span_of_stack(stack);
            host->keeps_program_stack = is_plain_stack(stack);
        }
        if (host->keeps_program_stack)
            sci_os_swap_signal_stack(&ours, NULL);
        sci_os_restore_signals(signals);
        if (!is_valid)
            return -1;
        /* It is a root only while a handler is on it. A handler may sleep on one that is not plain.
         */
        if (host->keeps_program_stack)
            sci_os_unmark_stack(host->program_stack);
    }
    if (earlier)
        *(stack_t *)earlier = present;
    return 0;
}
