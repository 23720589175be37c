/* Keeps the spared faults out of the masks that the kernel holds, since it ends the process at a
 * blocked fault without running any handler.
 *
 * The program still reads back what it set, and still dies of a fault that it has blocked and that
 * no filter takes. For that each thread remembers its hidden faults. A return from a handler, or a
 * siglongjmp, changes the mask behind our back, so there are two ways to tell that they still hold:
 *
 * - Those that sigprocmask hid hold while the kernel's mask is the one that was set beside them.
 * - The fault whose handler is running is blocked as the marker signal instead. Whatever would
 *   have unblocked the fault unblocks the marker, and a plain longjmp leaves both.
 *
 * A fault that kill or raise sends must wait while the program has it blocked. So a thread that
 * gets one blocks it in the kernel after all, for as long as it is pending, and sends it again. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "host/signals.h"

#include <sancommon/signal_wrapper.h>

#include <errno.h>
#include <pthread.h>

#define MARKER_MASK SCI_MASK_OF(SCI_MARKER_SIGNAL)
/* These read back as they were set. libc and emulators drop some of the real-time signals. */
#define COMPARED_SIGNALS ((MARKER_MASK - 1) & ~(SCI_MASK_OF(SIGKILL) | SCI_MASK_OF(SIGSTOP)))

_Atomic sci_signal_mask sci_spared_signals;
static atomic_bool has_held_back_fault;

static sci_signal_mask faults_to_spare(void)
{
    sci_signal_mask held = has_held_back_fault ? sci_os_pending_signals() & SCI_FAULT_SIGNALS : 0;
    return sci_spared_signals & ~held;
}

static sci_signal_mask fault_behind_marker(const struct sci_host_thread *host, sci_signal_mask mask)
{
    return mask & MARKER_MASK && host->handled_fault ? SCI_MASK_OF(host->handled_fault) : 0;
}

static sci_signal_mask faults_hidden_beside(const struct sci_host_thread *host,
                                            sci_signal_mask mask)
{
    bool differs = (mask ^ host->hidden.beside) & COMPARED_SIGNALS & ~sci_spared_signals;
    return differs ? 0 : host->hidden.faults;
}

/* Turns the kernel's mask into the one that the program would have had. */
static sci_signal_mask program_mask(const struct sci_host_thread *host, sci_signal_mask mask)
{
    sci_signal_mask handled = fault_behind_marker(host, mask);
    return (handled ? mask ^ MARKER_MASK : mask) | handled | faults_hidden_beside(host, mask);
}

static void hide_faults(struct sci_host_thread *host, sci_signal_mask wanted)
{
    host->hidden.faults = wanted & faults_to_spare() & SCI_FAULT_SIGNALS;
    host->hidden.beside = wanted & ~host->hidden.faults & COMPARED_SIGNALS;
}

/* An empty mask proves nothing: it is also what a siglongjmp most often restores. */
bool sci_fault_is_blocked(const struct sci_host_thread *host, int number, sci_signal_mask mask)
{
    sci_signal_mask hidden = host->hidden.beside ? faults_hidden_beside(host, mask) : 0;
    return (hidden | fault_behind_marker(host, mask)) & SCI_MASK_OF(number);
}

/* If the kernel's mask has it too, it came in a wait that unblocks it, such as sigsuspend. */
bool sci_hold_back_fault(struct sci_host_thread *host, const siginfo_t *info, ucontext_t *context)
{
    sci_signal_mask fault = SCI_MASK_OF(info->si_signo);
    sci_signal_mask mask = sci_mask_of_set(&context->uc_sigmask);
    /* The mask of a sample's or a stop's handler says nothing, and is about to be replaced. */
    bool is_in_our_handler = mask & SCI_MASK_OF(SCI_PRIVATE_SIGNAL) &&
                             sci_span_holds(host->library_stack, sci_os_context_sp(context));
    if (is_in_our_handler && host->hidden.faults & fault) {
        sci_store_mask(&context->uc_sigmask, mask | fault);
        return sci_os_send_again(info);
    }
    if (!(program_mask(host, mask) & ~mask & fault))
        return false;
    has_held_back_fault = true;
    if (!sci_os_send_again(info))
        return false;
    host->hidden.faults &= ~fault;
    if (fault_behind_marker(host, mask) == fault)
        mask ^= MARKER_MASK;
    sci_store_mask(&context->uc_sigmask, mask | fault);
    return true;
}

sci_signal_mask sci_mask_for_handler(struct sci_host_thread *host, int number, sci_signal_mask mask)
{
    sci_signal_mask spared = faults_to_spare();
    if (!host || !(mask & spared & SCI_MASK_OF(number)))
        return mask & ~spared;
    host->handled_fault = (uint8_t)number;
    return (mask & ~spared) | MARKER_MASK;
}

void sci_unblock_faults(struct sci_host_thread *host, ucontext_t *interrupted)
{
    sci_signal_mask spared = faults_to_spare();
    sci_signal_mask mask =
        interrupted ? sci_mask_of_set(&interrupted->uc_sigmask) : sci_os_change_mask(SIG_BLOCK, 0);
    if (!(mask & spared))
        return;
    /* First, since one may be pending, and must be held back as soon as it is unblocked. */
    hide_faults(host, program_mask(host, mask));
    if (interrupted)
        sci_store_mask(&interrupted->uc_sigmask, mask & ~spared);
    else
        sci_os_change_mask(SIG_UNBLOCK, spared);
}

static const sigset_t *set_without(const sigset_t *set, sci_signal_mask spared, sigset_t *room)
{
    if (!set || !spared)
        return set;
    sigemptyset(room);
    sci_store_mask(room, sci_mask_of_set(set) & ~spared);
    return room;
}

const void *sc_internal_spare_faults(const void *set, void *room)
{
    return set_without(set, faults_to_spare(), room);
}

/* sigfillset leaves it out, but memset does not. */
const void *sc_internal_spare_private_signal(const void *set, void *room)
{
    return set_without(set, SCI_MASK_OF(SCI_PRIVATE_SIGNAL), room);
}

/* A copy would not fit on a small fiber's stack, so the context itself is changed. */
void *sc_internal_spare_faults_in_context(void *context)
{
    sigset_t *set = &((ucontext_t *)context)->uc_sigmask;
    sci_signal_mask wanted = sci_mask_of_set(set);
    struct sci_thread *self = wanted & sci_spared_signals ? sci_thread_self() : NULL;
    if (self) {
        hide_faults(sci_host_of(self), wanted);
        sci_store_mask(set, wanted & ~faults_to_spare());
    }
    return context;
}

int sc_internal_pthread_sigmask(int how, const void *set, void *earlier)
{
    struct sci_thread *self = sci_signal_setup ? sci_thread_self() : NULL;
    sci_prepare_thread(self, NULL);
    if (!self || !sci_spared_signals)
        return SC_REAL(pthread_sigmask)(how, set, earlier);

    sigset_t room, kernels;
    sci_signal_mask named = set ? sci_mask_of_set(set) : 0; /* `earlier` may be `set`. */
    const sigset_t *allowed = how == SIG_UNBLOCK ? set : sc_internal_spare_faults(set, &room);
    struct sci_host_thread *host = sci_host_of(self);
    /* musl would not show the marker. */
    sci_signal_mask marker =
        host->handled_fault ? sci_os_change_mask(SIG_BLOCK, 0) & MARKER_MASK : 0;
    int error = SC_REAL(pthread_sigmask)(how, allowed, &kernels);
    if (error)
        return error;
    sci_signal_mask before = program_mask(host, sci_mask_of_set(&kernels) | marker);
    sci_signal_mask after = how == SIG_BLOCK     ? before | named
                            : how == SIG_UNBLOCK ? before & ~named
                                                 : named;
    /* The fault that is being handled stays behind the marker, or it would outlast its handler. */
    sci_signal_mask handled = fault_behind_marker(host, marker);
    if (set)
        hide_faults(host, after & ~handled);
    if (set && handled)
        sci_os_change_mask(after & handled ? SIG_BLOCK : SIG_UNBLOCK, MARKER_MASK);
    if (earlier)
        sci_store_mask(earlier, before);
    return 0;
}

int sc_internal_sigprocmask(int how, const void *set, void *earlier)
{
    int error = sc_internal_pthread_sigmask(how, set, earlier);
    if (error)
        errno = error;
    return error ? -1 : 0;
}
