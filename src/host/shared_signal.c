/* Keeps a runtime's filter in front of the program's handler.
 *
 * Our handler is installed with the program's own mask and flags, so the kernel applies and
 * remembers those. Only the program's function is kept here. Nothing takes a lock, since programs
 * set actions inside handlers, and all atomics are sequentially consistent. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "platform/os.h"
#include "process/fork.h"

#include <sancommon/signal_wrapper.h>

typedef void informed_handler(int number, siginfo_t *info, void *context);

struct shared_signal {
    _Atomic(sc_signal_filter *) filter;
    /* `plain` counts while `informed` is NULL, and is set before that is cleared. */
    _Atomic(informed_handler *) informed;
    _Atomic(sc_signal_handler *) plain;
    _Atomic uint32_t runs_once;
};

enum { FIRST_REAL_TIME_SIGNAL = 32 };
#define SIGNAL_BIT(number) (UINT32_C(1) << (number))
#define FAULT_SIGNALS \
    (SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGFPE))
#define HARMLESS_SIGNALS (SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH))
/* No handler can stand in for what the kernel does when these have none. */
#define UNSHARABLE_SIGNALS                                                                   \
    (SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGSTOP) | SIGNAL_BIT(SIGTSTP) | \
     SIGNAL_BIT(SIGTTIN) | SIGNAL_BIT(SIGTTOU) | SIGNAL_BIT(SIGCONT))

static struct shared_signal shared_signals[FIRST_REAL_TIME_SIGNAL];
static _Atomic(sc_sigaction *) real_sigaction;
/* A vfork child has actions of its own, but its parent's memory. No fork hook runs in it. */
static _Atomic uint64_t sharing_process;

static void claim_shared_signals(void)
{
    sharing_process = sci_os_process_id();
}

static const struct sci_process_hooks signal_hooks = {.reset_child = claim_shared_signals};

static bool signal_is_shared(int number)
{
    return number > 0 && number < FIRST_REAL_TIME_SIGNAL && shared_signals[number].filter &&
           sharing_process == sci_os_process_id();
}

static bool is_handler_function(sc_signal_handler *handler)
{
    return handler != SIG_DFL && handler != SIG_IGN;
}

static void spare_shared_faults(sigset_t *blocked)
{
    for (int number = 1; number < FIRST_REAL_TIME_SIGNAL; number++)
        if (SIGNAL_BIT(number) & FAULT_SIGNALS && shared_signals[number].filter)
            sigdelset(blocked, number);
}

static void act_without_handler(int number, const siginfo_t *info, bool is_ignored)
{
    /* A fault cannot be ignored, and comes again by itself. */
    bool is_fault = SIGNAL_BIT(number) & FAULT_SIGNALS && info->si_code > 0;
    if (!is_fault && (is_ignored || SIGNAL_BIT(number) & HARMLESS_SIGNALS))
        return;
    real_sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    if (!is_fault)
        raise(number);
}

static void handle_shared_signal(int number, siginfo_t *info, void *context)
{
    struct shared_signal *shared = &shared_signals[number];
    if (shared->filter(info, context))
        return;
    informed_handler *informed = shared->informed;
    sc_signal_handler *plain = shared->plain;
    if (shared->runs_once)
        sc_signal_wrap_action(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL,
                              real_sigaction);
    if (informed)
        informed(number, info, context);
    else if (is_handler_function(plain))
        plain(number);
    else
        act_without_handler(number, info, plain == SIG_IGN);
}

/* Turns our action, as the kernel gave it, into the program's. */
static void show_program_action(struct shared_signal *shared, struct sigaction *action)
{
    if (action->sa_sigaction != handle_shared_signal)
        return;
    informed_handler *informed = shared->informed;
    if (informed) {
        action->sa_sigaction = informed;
    } else {
        action->sa_handler = shared->plain;
        action->sa_flags &= is_handler_function(action->sa_handler) ? ~SA_SIGINFO : 0;
    }
    if (shared->runs_once)
        action->sa_flags |= (int)SA_RESETHAND;
}

static void keep_program_action(int number, const struct sigaction *action)
{
    struct shared_signal *shared = &shared_signals[number];
    bool has_handler = is_handler_function(action->sa_handler);
    bool is_informed = has_handler && action->sa_flags & SA_SIGINFO;
    if (!is_informed)
        shared->plain = action->sa_handler;
    shared->informed = is_informed ? action->sa_sigaction : NULL;
    shared->runs_once = has_handler && action->sa_flags & (int)SA_RESETHAND;

    struct sigaction ours = has_handler ? *action : (struct sigaction){.sa_flags = SA_RESTART};
    ours.sa_sigaction = handle_shared_signal;
    ours.sa_flags = (ours.sa_flags | SA_SIGINFO) & ~(int)SA_RESETHAND;
    real_sigaction(number, &ours, NULL);
}

int sc_signal_wrap_action(int number, const struct sigaction *action, struct sigaction *earlier,
                          sc_sigaction *real)
{
    struct sigaction wanted; /* `earlier` may be `action`. */
    if (action) {
        wanted = *action;
        spare_shared_faults(&wanted.sa_mask);
    }
    if (!signal_is_shared(number))
        return real(number, action ? &wanted : NULL, earlier);
    if (earlier) {
        if (real(number, NULL, earlier) != 0)
            return -1;
        show_program_action(&shared_signals[number], earlier);
    }
    /* Our own handler, learnt by a way round the wrappers, must not become its own successor. */
    if (action && wanted.sa_sigaction != handle_shared_signal)
        keep_program_action(number, &wanted);
    return 0;
}

sc_signal_handler *sc_signal_wrap_handler(int number, sc_signal_handler *handler, bool runs_once,
                                          sc_signal_handler *real(int, sc_signal_handler *))
{
    if (!signal_is_shared(number) || handler == SIG_ERR)
        return real(number, handler);
    struct sigaction action = {.sa_handler = handler,
                               .sa_flags = runs_once ? (int)SA_RESETHAND | SA_NODEFER : SA_RESTART};
    sc_signal_wrap_action(number, &action, &action, real_sigaction);
    return action.sa_handler;
}

const void *sc_signal_wrap_mask(int how, const void *set, void *room)
{
    if (!set || how == SIG_UNBLOCK)
        return set;
    sigset_t *spared = room;
    *spared = *(const sigset_t *)set;
    spare_shared_faults(spared);
    return spared;
}

sc_status sc_signal_share(int number, sc_signal_filter *filter)
{
    if (!filter || number <= 0 || number >= FIRST_REAL_TIME_SIGNAL ||
        SIGNAL_BIT(number) & UNSHARABLE_SIGNALS)
        return SC_INVALID_ARGUMENT;
    if (shared_signals[number].filter)
        return SC_ALREADY_EXISTS;
    sc_sigaction *real = (sc_sigaction *)sci_os_next_function("sigaction");
    struct sigaction present;
    if (!real || real(number, NULL, &present) != 0)
        return SC_UNSUPPORTED;
    real_sigaction = real;
    sci_set_hooks(SCI_HOOKS_SIGNALS, &signal_hooks);
    claim_shared_signals();
    shared_signals[number].filter = filter;
    keep_program_action(number, &present);
    return SC_OK;
}
