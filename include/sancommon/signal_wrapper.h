/* Lets a runtime and its host program both handle one signal. Needs a dynamically linked libc.
 *
 *     SC_DEFINE_SIGNAL_WRAPPERS
 *     static bool on_fault(void *info, void *context) { ... }
 *     sc_signal_share(SIGSEGV, on_fault);
 *
 * The runtime's filter sees each signal first. What it does not take goes to whatever the program
 * has asked for, and the program is shown only its own handler. */
#ifndef SANCOMMON_SIGNAL_WRAPPER_H
#define SANCOMMON_SIGNAL_WRAPPER_H

#include "real.h"
#include "status.h"

#include <signal.h>

SC_BEGIN_DECLS

/* Gets a siginfo_t and a ucontext_t, and returns whether the signal was the runtime's. It runs with
 * the mask of the program's handler, and on the signal stack if that handler would. */
typedef bool sc_signal_filter(void *info, void *context);

/* Installs a handler that calls `filter`, in front of the signal's present action.
 *
 * Threads: Any, while no other thread changes that action.
 * Signals: Not for a handler.
 * Failure: SC_INVALID_ARGUMENT for SIGKILL, SIGCHLD, or a job-control or real-time signal.
 *          SC_ALREADY_EXISTS if it is shared already. SC_UNSUPPORTED in a static program. */
sc_status sc_signal_share(int number, sc_signal_filter *filter);

/* Defines the interposers that keep that handler in front. Write it once, outside any function, in
 * a C file with the POSIX declarations. A blocked fault would end the process unseen, so they also
 * leave a shared SIGSEGV, SIGBUS, SIGILL or SIGFPE out of the masks that the program sets. */
#define SC_DEFINE_SIGNAL_WRAPPERS                                                            \
    int sigaction(int number, const struct sigaction *action, struct sigaction *earlier)     \
    {                                                                                        \
        return sc_signal_wrap_action(number, action, earlier, SC_REAL(sigaction));           \
    }                                                                                        \
    sc_signal_handler *signal(int number, sc_signal_handler *handler)                        \
    {                                                                                        \
        return sc_signal_wrap_handler(number, handler, false, SC_REAL(signal));              \
    }                                                                                        \
    sc_signal_handler *__sysv_signal(int number, sc_signal_handler *handler)                 \
    {                                                                                        \
        return sc_signal_wrap_handler(number, handler, true, SC_REAL(__sysv_signal));        \
    }                                                                                        \
    int sigprocmask(int how, const sigset_t *set, sigset_t *earlier)                         \
    {                                                                                        \
        sigset_t room;                                                                       \
        return SC_REAL(sigprocmask)(how, sc_signal_wrap_mask(how, set, &room), earlier);     \
    }                                                                                        \
    int pthread_sigmask(int how, const sigset_t *set, sigset_t *earlier)                     \
    {                                                                                        \
        sigset_t room;                                                                       \
        return SC_REAL(pthread_sigmask)(how, sc_signal_wrap_mask(how, set, &room), earlier); \
    }

/* Private to SC_DEFINE_SIGNAL_WRAPPERS. Plain C11 has no name for a sigset_t. */
struct sigaction;
typedef void sc_signal_handler(int number);
typedef int sc_sigaction(int number, const struct sigaction *action, struct sigaction *earlier);
int sc_signal_wrap_action(int number, const struct sigaction *action, struct sigaction *earlier,
                          sc_sigaction *real);
sc_signal_handler *sc_signal_wrap_handler(int number, sc_signal_handler *handler, bool runs_once,
                                          sc_signal_handler *real(int, sc_signal_handler *));
const void *sc_signal_wrap_mask(int how, const void *set, void *room);

SC_END_DECLS

#endif
