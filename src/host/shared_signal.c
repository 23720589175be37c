/* Keeps our handler in front of the program's action, for each signal that needs it: one that has a
 * filter, one whose default action would end a watched process, one whose handler asks for the
 * program's signal stack, which the kernel does not know, and some others where a filter
 * resumes sleeps. Other actions are the kernel's business.
 *
 * Our handler runs on the library's stack. If the program's handler is to run, the kernel's frame
 * is copied to where the kernel would have put it, and our return enters that handler. Nothing of
 * ours is then left on any stack, so the handler may jump out, switch stacks or be interrupted. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "host/signals.h"
#include "process/hooks.h"
#include "process/lock.h"

#include <sancommon/exit.h>

#include <errno.h>

#define HARMLESS_SIGNALS (SCI_MASK_OF(SIGURG) | SCI_MASK_OF(SIGWINCH))
/* No handler can stand in for what the kernel does when these have none. */
#define UNSHARABLE_SIGNALS                                                                       \
    (SCI_MASK_OF(SIGKILL) | SCI_MASK_OF(SIGCHLD) | SCI_MASK_OF(SIGSTOP) | SCI_MASK_OF(SIGTSTP) | \
     SCI_MASK_OF(SIGTTIN) | SCI_MASK_OF(SIGTTOU) | SCI_MASK_OF(SIGCONT))

enum { FIRST_REAL_TIME_SIGNAL = 32 };

/* What the program asked for. */
struct program_action {
    sci_signal_handler *handler; /* Or SIG_DFL or SIG_IGN. A plain one ignores two arguments. */
    uint32_t flags;
    sci_signal_mask mask;
};

/* One signal on its way through our handler. */
struct delivery {
    int number;
    siginfo_t *info;
    ucontext_t *context;
    /* Set if the program's handler has to be called where the kernel put the frame. */
    sci_signal_handler *handler_to_call;
    sci_signal_mask mask_for_call;
};

/* Programs set actions inside handlers, so it is held only with signals blocked. */
static struct sci_lock actions_lock;
static struct program_action program_actions[SCI_LAST_SIGNAL + 1];

static _Atomic(sc_signal_filter *) signal_filters[SCI_LAST_SIGNAL + 1];
static _Atomic(sci_fatal_signal_watcher *) fatal_signal_watcher;
static _Atomic(sci_signal_handler *) abort_handler;
/* A vfork child has actions of its own, but its parent's memory. No fork hook runs in it. */
static _Atomic uint64_t watched_process;
/* While it is not 0, ignored signals are left to the kernel, so that a child inherits that. */
static _Atomic int spawns_under_way;
/* A copy of libc's private record of what siginterrupt has asked for. */
static _Atomic sci_signal_mask interrupting_signals;

_Atomic bool sci_resumes_sleeps;

static sci_signal_handler handle_shared_signal;

/* ---- Actions ---- */

bool sci_is_watched_process(void)
{
    return watched_process && watched_process == sci_os_process_id();
}

static bool action_is(const struct program_action *action, sc_internal_handler *special)
{
    return (uintptr_t)action->handler == (uintptr_t)special;
}

static bool has_handler(const struct program_action *action)
{
    return !action_is(action, SIG_DFL) && !action_is(action, SIG_IGN);
}

/* The first process of a container is sent no signal that it has no handler for, faults aside. */
static bool default_ends_process(int number)
{
    sci_signal_mask signal = SCI_MASK_OF(number);
    return !(signal & (HARMLESS_SIGNALS | UNSHARABLE_SIGNALS)) &&
           (watched_process != 1 || signal & SCI_FAULT_SIGNALS);
}

static bool blocks_every_signal(const struct program_action *action)
{
    enum { MUSLS_THIRD_SIGNAL = 34 }; /* Its sigfillset leaves this out too. */
    sci_signal_mask never_blocked =
        SCI_MASK_OF(SIGKILL) | SCI_MASK_OF(SIGSTOP) | SCI_MASK_OF(SCI_MARKER_SIGNAL) |
        SCI_MASK_OF(SCI_PRIVATE_SIGNAL) | SCI_MASK_OF(MUSLS_THIRD_SIGNAL);
    return (action->mask | never_blocked) == ~(sci_signal_mask)0;
}

static bool needs_our_handler(int number, const struct program_action *action)
{
    if (action_is(action, SIG_IGN) && spawns_under_way > 0)
        return false;
    if (signal_filters[number] || SCI_MASK_OF(number) & sci_spared_signals ||
        (number == SIGABRT && fatal_signal_watcher))
        return true;
    if (has_handler(action))
        return action->flags & SA_ONSTACK || (sci_resumes_sleeps && blocks_every_signal(action));
    return action_is(action, SIG_DFL) && fatal_signal_watcher && default_ends_process(number);
}

static struct sigaction sigaction_of(const struct program_action *action)
{
    struct sigaction whole = {.sa_sigaction = action->handler, .sa_flags = (int)action->flags};
    sci_store_mask(&whole.sa_mask, action->mask);
    return whole;
}

static int install_action(int number, struct program_action action)
{
    struct program_action installed = action;
    installed.mask &= ~sci_spared_signals;
    if (needs_our_handler(number, &action)) {
        /* Only the kernel's own SIG_IGN discards what is pending. */
        if (action_is(&action, SIG_IGN) && sci_os_pending_signals() & SCI_MASK_OF(number))
            SC_REAL(sigaction)(number, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
        uint32_t kept =
            has_handler(&action) ? action.flags & ~(SA_RESETHAND | SA_NODEFER) : SA_RESTART;
        installed = (struct program_action){handle_shared_signal, kept | SA_SIGINFO | SA_ONSTACK,
                                            SCI_HELD_OFF_SIGNALS};
    }
    struct sigaction whole = sigaction_of(&installed);
    if (SC_REAL(sigaction)(number, &whole, NULL) != 0)
        return -1;
    program_actions[number] = action;
    return 0;
}

/* The kernel has the last word, since raw system calls and libc's own go round the wrappers. */
static bool find_action(int number, struct program_action *action)
{
    struct sigaction present;
    if (SC_REAL(sigaction)(number, NULL, &present) != 0)
        return false;
    *action = program_actions[number];
    if (present.sa_sigaction == handle_shared_signal)
        return true;
    sci_signal_mask spared =
        present.sa_sigaction == action->handler ? action->mask & sci_spared_signals : 0;
    *action = (struct program_action){present.sa_sigaction, (uint32_t)present.sa_flags,
                                      sci_mask_of_set(&present.sa_mask) | spared};
    return true;
}

/* `wanted` may be NULL. */
static int swap_action(int number, const struct program_action *wanted,
                       struct program_action *earlier)
{
    sci_signal_mask signals = sci_os_block_signals();
    enum sci_lock_result lock = sci_lock_acquire(&actions_lock, SCI_RANK_SIGNALS);
    int result = find_action(number, earlier) ? 0 : -1;
    /* Our own handler, learnt by a way round the wrappers, must not become its own successor. */
    if (result == 0 && wanted)
        result = install_action(
            number, wanted->handler == handle_shared_signal ? program_actions[number] : *wanted);
    sci_lock_release(&actions_lock, lock);
    sci_os_restore_signals(signals);
    return result;
}

static bool keeps_action(int number)
{
    return number > 0 && number <= SCI_LAST_SIGNAL && sci_is_watched_process();
}

int sc_internal_sigaction(int number, const struct sigaction *action, struct sigaction *earlier)
{
    if (!keeps_action(number)) {
        int result = SC_REAL(sigaction)(number, action, earlier);
        if (result == 0 && earlier && earlier->sa_sigaction == handle_shared_signal)
            *earlier = sigaction_of(&program_actions[number]);
        return result;
    }
    struct program_action wanted = {0}, found;
    if (action)
        wanted = (struct program_action){action->sa_sigaction, (uint32_t)action->sa_flags,
                                         sci_mask_of_set(&action->sa_mask)};
    if (swap_action(number, action ? &wanted : NULL, &found) != 0)
        return -1;
    if (earlier)
        *earlier = sigaction_of(&found);
    return 0;
}

/* Puts our handler in front of the present action, if that needs it now. */
static void review_action(int number)
{
    struct program_action present;
    if (swap_action(number, NULL, &present) == 0 &&
        (needs_our_handler(number, &present) || present.mask & sci_spared_signals))
        swap_action(number, &present, &(struct program_action){0});
}

sc_internal_handler *sc_internal_signal(int number, sc_internal_handler *handler, bool runs_once,
                                        sc_internal_handler *real(int, sc_internal_handler *))
{
    struct sigaction action = {.sa_handler = handler,
                               .sa_flags = runs_once ? (int)SA_RESETHAND | SA_NODEFER : SA_RESTART};
    struct program_action wanted = {action.sa_sigaction, (uint32_t)action.sa_flags, 0};
    bool is_ours = keeps_action(number) && handler != SIG_ERR &&
                   (needs_our_handler(number, &wanted) || wanted.handler == handle_shared_signal);
    if (is_ours) {
        if (interrupting_signals & SCI_MASK_OF(number))
            action.sa_flags &= ~SA_RESTART;
        return sc_internal_sigaction(number, &action, &action) == 0 ? action.sa_handler : SIG_ERR;
    }
    action.sa_handler = real(number, handler);
    if (action.sa_sigaction == handle_shared_signal)
        action.sa_sigaction = program_actions[number].handler;
    return action.sa_handler;
}

/* libc's own keeps its record, but changes our action where that is in front of the program's. */
int sc_internal_siginterrupt(int number, int interrupts, int real(int, int))
{
    struct sigaction action;
    if (sc_internal_sigaction(number, NULL, &action) != 0 || real(number, interrupts) != 0)
        return -1;
    if (interrupts && SCI_SIGNAL_RECALLS_SIGINTERRUPT)
        interrupting_signals |= SCI_MASK_OF(number);
    else
        interrupting_signals &= ~SCI_MASK_OF(number);
    action.sa_flags = interrupts ? action.sa_flags & ~SA_RESTART : action.sa_flags | SA_RESTART;
    return sc_internal_sigaction(number, &action, NULL);
}

static void review_all_actions(void)
{
    int saved_errno = errno;
    for (int number = 1; number <= SCI_LAST_SIGNAL; number++)
        review_action(number);
    errno = saved_errno;
}

static void claim_watched_process(void)
{
    watched_process = sci_os_process_id();
}

/* Before 2.29, glibc's popen forks. */
static void follow_actions_into_child(void)
{
    struct sci_thread *survivor = sci_fork_survivor;
    claim_watched_process();
    spawns_under_way = survivor ? sci_host_of(survivor)->spawn_depth : 0;
}

void sci_watch_actions(void)
{
    static const struct sci_process_hooks hooks = {.reset_child = follow_actions_into_child,
                                                   .after_fork = sci_retake_ignored_signals};
    sci_set_hooks(SCI_HOOKS_SIGNALS, &hooks);
    claim_watched_process();
    review_all_actions();
    sci_prepare_all_threads();
}

sc_status sc_signal_share(int number, sc_signal_filter *filter)
{
    if (!filter || number <= 0 || number >= FIRST_REAL_TIME_SIGNAL ||
        SCI_MASK_OF(number) & UNSHARABLE_SIGNALS)
        return SC_INVALID_ARGUMENT;
    if (!SC_REAL(sigaction))
        return SC_UNSUPPORTED;
    if (!atomic_compare_exchange_strong(&signal_filters[number], &(sc_signal_filter *){NULL},
                                        filter))
        return SC_ALREADY_EXISTS;
    sci_spared_signals |= SCI_MASK_OF(number) & SCI_FAULT_SIGNALS;
    sci_watch_actions();
    return SC_OK;
}

void sci_watch_fatal_signals(sci_fatal_signal_watcher *watcher)
{
    fatal_signal_watcher = watcher;
    sci_spared_signals |= SCI_FAULT_SIGNALS;
    sci_watch_actions();
}

static bool is_ignored_behind_our_handler(int number)
{
    struct sigaction present;
    return action_is(&program_actions[number], SIG_IGN) &&
           SC_REAL(sigaction)(number, NULL, &present) == 0 &&
           present.sa_sigaction == handle_shared_signal;
}

void sci_release_ignored_signals(void)
{
    for (int number = 1; number <= SCI_LAST_SIGNAL; number++)
        if (is_ignored_behind_our_handler(number))
            SC_REAL(sigaction)(number, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
}

/* To set one again that was never given back would discard it, if it is pending. */
void sci_retake_ignored_signals(void)
{
    if (!sci_is_watched_process())
        return;
    for (int number = 1; number <= SCI_LAST_SIGNAL; number++)
        if (action_is(&program_actions[number], SIG_IGN) &&
            needs_our_handler(number, &program_actions[number]) &&
            !is_ignored_behind_our_handler(number))
            review_action(number);
}

static void count_spawn(int change)
{
    struct sci_thread *self = sci_thread_self();
    if (self)
        sci_host_of(self)->spawn_depth += change;
    spawns_under_way += change;
}

/* The lock waits for a thread that is putting our handler back, after a spawn of its own. */
void sc_internal_before_spawn(void)
{
    sci_signal_mask signals = sci_os_block_signals();
    enum sci_lock_result lock = sci_lock_acquire(&actions_lock, SCI_RANK_SIGNALS);
    count_spawn(1);
    sci_release_ignored_signals();
    sci_lock_release(&actions_lock, lock);
    sci_os_restore_signals(signals);
}

void sc_internal_after_spawn(void)
{
    count_spawn(-1);
    sci_retake_ignored_signals();
}

/* ---- Delivery ---- */

/* Such a signal cannot be ignored, and comes again if the instruction is run again. */
static bool is_real_fault(const struct delivery *delivery)
{
    return SCI_MASK_OF(delivery->number) & SCI_FAULT_SIGNALS && delivery->info->si_code > 0;
}

/* The process ends as our handler returns, so a core dump shows the program's own registers. */
static void end_by_signal(const struct delivery *delivery)
{
    int number = delivery->number;
    sci_fatal_signal_watcher *watcher = fatal_signal_watcher;
    if (watcher && !watcher(delivery->info, delivery->context))
        return;
    SC_REAL(sigaction)(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    sci_store_mask(&delivery->context->uc_sigmask, ~SCI_MASK_OF(number));
    sci_os_change_mask(SIG_BLOCK, SCI_MASK_OF(number));
    /* The kernel also sends SIGSEGV for causes that are no instruction's, with SI_KERNEL. */
    if (!is_real_fault(delivery) || delivery->info->si_code == SI_KERNEL)
        sci_os_raise(number);
}

static struct program_action take_action(int number)
{
    enum sci_lock_result lock = sci_lock_acquire(&actions_lock, SCI_RANK_SIGNALS);
    struct program_action action = program_actions[number];
    if (has_handler(&action) && action.flags & SA_RESETHAND && sci_is_watched_process())
        install_action(number, (struct program_action){NULL, action.flags, action.mask});
    sci_lock_release(&actions_lock, lock);
    return action;
}

/* Returns the top of the stack that the kernel would have used, or 0 to leave the frame alone. */
static uintptr_t stack_for_handler(const struct sci_host_thread *host, const ucontext_t *context,
                                   uint32_t flags)
{
    uintptr_t sp = sci_os_context_sp(context);
    if (!host || !sci_span_holds(host->library_stack, (uintptr_t)context) ||
        sci_span_holds(host->library_stack, sp))
        return 0;
    /* If the program has no signal stack, ours serves. Go has taken it for its own by then. */
    if (flags & SA_ONSTACK && !sci_span_holds(host->program_stack, sp))
        return host->program_stack.end;
    return sci_os_context_stack_in_use(context);
}

static void pass_to_handler(struct delivery *delivery, struct sci_host_thread *host,
                            const struct program_action *action)
{
    sci_signal_mask own = action->flags & SA_NODEFER ? 0 : SCI_MASK_OF(delivery->number);
    sci_signal_mask mask = sci_mask_of_set(&delivery->context->uc_sigmask) | action->mask | own;
    mask = sci_mask_for_handler(host, delivery->number, mask);
    sci_os_mark_sleep_as_ended(delivery->context);
    uintptr_t top = stack_for_handler(host, delivery->context, action->flags);
    const ucontext_t *handed = delivery->context;
    if (top) {
        handed = sci_os_redeliver_signal(delivery->info, delivery->context, host->library_stack.end,
                                         top, action->handler, mask);
    } else {
        delivery->handler_to_call = action->handler;
        delivery->mask_for_call = mask;
    }
    if (handed && host && is_real_fault(delivery))
        sci_note_handed_fault(host, delivery->info, handed);
    if (!handed) {
        /* So does the kernel, when a stack has no room for a frame. */
        if (delivery->number != SIGSEGV)
            *delivery->info = (siginfo_t){.si_signo = SIGSEGV, .si_code = SI_KERNEL};
        delivery->number = SIGSEGV;
        end_by_signal(delivery);
    }
}

static void end_by_abort(void *delivery)
{
    fatal_signal_watcher(((struct delivery *)delivery)->info,
                         ((struct delivery *)delivery)->context);
}

/* If the program's handler returns, abort goes round the wrappers to end the process. */
static void handle_abort(int number, siginfo_t *info, void *context)
{
    abort_handler(number, info, context);
    sci_run_on_library_stack(end_by_abort, &(struct delivery){.info = info, .context = context});
}

static void deliver_signal(void *argument)
{
    struct delivery *delivery = argument;
    int number = delivery->number;
    struct sci_thread *self = sci_thread_self();
    struct sci_host_thread *host = self ? sci_host_of(self) : NULL;
    sci_prepare_thread(self, delivery->context);
    sc_signal_filter *filter = signal_filters[number];
    if (filter && filter(delivery->info, delivery->context))
        return;
    bool is_fault = is_real_fault(delivery);
    if (!is_fault && host && sci_hold_back_fault(host, delivery->info, delivery->context))
        return;

    struct program_action action = take_action(number);
    bool is_blocked_fault =
        is_fault && host &&
        sci_fault_is_blocked(host, number, sci_mask_of_set(&delivery->context->uc_sigmask));
    bool is_abort =
        number == SIGABRT && fatal_signal_watcher && sci_os_context_is_in_abort(delivery->context);
    if (is_abort && has_handler(&action)) {
        abort_handler = action.handler;
        action.handler = handle_abort;
    }
    if (has_handler(&action) && !is_blocked_fault)
        pass_to_handler(delivery, host, &action);
    else if (is_fault || is_abort || (action_is(&action, SIG_DFL) && default_ends_process(number)))
        end_by_signal(delivery);
}

static void handle_shared_signal(int number, siginfo_t *info, void *context)
{
    struct delivery delivery = {.number = number, .info = info, .context = context};
    int saved_errno = errno;
    sci_run_on_library_stack(deliver_signal, &delivery);
    errno = saved_errno;
    if (delivery.handler_to_call) {
        sci_os_restore_signals(delivery.mask_for_call);
        delivery.handler_to_call(number, info, context);
    }
}
