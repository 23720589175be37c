/* Signals that stay out of the program's way. Needs a dynamically linked libc.
 *
 *     SC_DEFINE_SIGNAL_WRAPPERS
 *     static bool on_fault(void *info, void *context) { ... }
 *     sc_signal_share(SIGSEGV, on_fault);
 *
 * The runtime's code runs on a stack that the library gives each thread, with other signals held
 * off. The program's handlers run where and how they would alone, and it is shown only its own
 * handlers, masks and signal stacks. Add SC_DEFINE_THREAD_HOOKS, of hooks.h, so that a new thread
 * has that stack before it can overflow its own. A handler with SA_ONSTACK runs on the library's
 * stack if its thread has no signal stack. */
#ifndef SANCOMMON_SIGNAL_WRAPPER_H
#define SANCOMMON_SIGNAL_WRAPPER_H

#include "real.h"
#include "status.h"

#include <signal.h>

SC_BEGIN_DECLS

/* Gets a siginfo_t and a ucontext_t, and returns whether the signal was the runtime's. If not, the
 * signal goes on to whatever the program has asked for. It need not keep errno. */
typedef bool sc_signal_filter(void *info, void *context);

/* Puts `filter` in front of a signal's action. The program then cannot block that signal, if it is
 * SIGSEGV, SIGBUS, SIGILL or SIGFPE, since a blocked fault ends the process unseen.
 *
 * Threads: Any, while no other thread changes an action.
 * Signals: Not for a handler.
 * Failure: SC_INVALID_ARGUMENT for SIGKILL, SIGCHLD, or a job-control or real-time signal.
 *          SC_ALREADY_EXISTS if it is shared already. SC_UNSUPPORTED in a static program. */
sc_status sc_signal_share(int number, sc_signal_filter *filter);

/* Defines the interposers through which the program sets actions, masks and signal stacks. Write it
 * once, outside any function, in a file with the POSIX declarations. */
// clang-format off
#define SC_DEFINE_SIGNAL_WRAPPERS                                                                 \
    SC_INTERNAL_FORWARD(int, sigaction,                                                           \
        (int number, const struct sigaction *action, struct sigaction *earlier),                  \
        sc_internal_sigaction(number, action, earlier))                                           \
    SC_INTERNAL_FORWARD(int, sigaltstack, (const void *stack, void *earlier),                     \
        sc_internal_sigaltstack(stack, earlier))                                                  \
    SC_INTERNAL_FORWARD(int, sigprocmask, (int how, const void *set, void *earlier),              \
        sc_internal_sigprocmask(how, set, earlier))                                               \
    SC_INTERNAL_FORWARD(int, pthread_sigmask, (int how, const void *set, void *earlier),          \
        sc_internal_pthread_sigmask(how, set, earlier))                                           \
    SC_INTERNAL_SET_HANDLER(signal, false)                                                        \
    SC_INTERNAL_SET_HANDLER(bsd_signal, false)                                                    \
    SC_INTERNAL_SET_HANDLER(sysv_signal, true)                                                    \
    SC_INTERNAL_SET_HANDLER(__sysv_signal, true)                                                  \
    SC_INTERNAL_FORWARD(int, siginterrupt, (int number, int interrupts),                          \
        sc_internal_siginterrupt(number, interrupts, SC_INTERNAL_HIDDEN_BY(siginterrupt)))        \
    SC_INTERNAL_FORWARD(sc_internal_handler *, sigset, (int number, sc_internal_handler *handler),\
        sc_internal_sigset(number, handler))                                                      \
    SC_INTERNAL_FORWARD(int, sigignore, (int number), sc_internal_sigignore(number))              \
    SC_INTERNAL_FORWARD(int, sighold, (int number), sc_internal_mask_one(SIG_BLOCK, number))      \
    SC_INTERNAL_FORWARD(int, sigrelse, (int number), sc_internal_mask_one(SIG_UNBLOCK, number))   \
    SC_INTERNAL_FORWARD(int, sigblock, (int bits), sc_internal_mask_by_bits(SIG_BLOCK, bits))     \
    SC_INTERNAL_FORWARD(int, sigsetmask, (int bits), sc_internal_mask_by_bits(SIG_SETMASK, bits)) \
    SC_INTERNAL_FORWARD(int, setcontext, (void *next),                                            \
        SC_INTERNAL_HIDDEN_BY(setcontext)(sc_internal_spare_faults_in_context(next)))             \
    SC_INTERNAL_FORWARD(int, swapcontext, (void *saved, void *next),                              \
        SC_INTERNAL_HIDDEN_BY(swapcontext)(saved, sc_internal_spare_faults_in_context(next)))     \
    SC_INTERNAL_INTERPOSER(SC_NORETURN void, __longjmp_chk, (void *place, int value))             \
    {                                                                                             \
        sc_internal_checked_jump(place, value);                                                   \
    }                                                                                             \
    SC_INTERNAL_TAKE_FROM_SET(sigwait, (const void *set, int *number), (set, number))             \
    SC_INTERNAL_TAKE_FROM_SET(sigwaitinfo, (const void *set, void *info), (set, info))            \
    SC_INTERNAL_TAKE_FROM_SET(sigtimedwait, (const void *set, void *info, const void *limit),     \
        (set, info, limit))                                                                       \
    SC_INTERNAL_TAKE_FROM_SET(signalfd, (int fd, const void *set, int flags), (fd, set, flags))   \
    SC_INTERNAL_WAIT_WITH_MASK(sigsuspend, (const void *mask), (mask))                            \
    SC_INTERNAL_WAIT_WITH_MASK(ppoll,                                                             \
        (void *fds, unsigned long count, const void *limit, const void *mask),                    \
        (fds, count, limit, mask))                                                                \
    SC_INTERNAL_WAIT_WITH_MASK(__ppoll_chk,                                                       \
        (void *fds, unsigned long count, const void *limit, const void *mask, size_t fds_bytes),  \
        (fds, count, limit, mask, fds_bytes))                                                     \
    SC_INTERNAL_WAIT_WITH_MASK(epoll_pwait2,                                                      \
        (int fd, void *events, int count, const void *limit, const void *mask),                   \
        (fd, events, count, limit, mask))                                                         \
    SC_INTERNAL_WAIT_WITH_MASK(pselect,                                                           \
        (int count, void *in, void *out, void *errors, const void *limit, const void *mask),      \
        (count, in, out, errors, limit, mask))                                                    \
    SC_INTERNAL_WAIT_WITH_MASK(epoll_pwait,                                                       \
        (int fd, void *events, int count, int limit, const void *mask),                           \
        (fd, events, count, limit, mask))

/* The rest serves the macro. Plain C11 has no name for a sigset_t or a stack_t. */

#define SC_INTERNAL_SET_HANDLER(name, runs_once)                                                  \
    SC_INTERNAL_FORWARD(sc_internal_handler *, name, (int number, sc_internal_handler *handler),  \
        sc_internal_signal(number, handler, runs_once, SC_INTERNAL_HIDDEN_BY(name)))

/* Forwards a call, with its parameter `set` less the signals that `spare` takes out. */
#define SC_INTERNAL_FORWARD_SET(name, parameters, arguments, set, spare)                          \
    SC_INTERNAL_INTERPOSER(int, name, parameters)                                                 \
    {                                                                                             \
        sigset_t room;                                                                            \
        (set) = spare(set, &room);                                                                \
        return SC_INTERNAL_CALL_HIDDEN(name, arguments);                                          \
    }
#define SC_INTERNAL_WAIT_WITH_MASK(name, parameters, arguments)                                   \
    SC_INTERNAL_FORWARD_SET(name, parameters, arguments, mask, sc_internal_spare_faults)
#define SC_INTERNAL_TAKE_FROM_SET(name, parameters, arguments)                                    \
    SC_INTERNAL_FORWARD_SET(name, parameters, arguments, set, sc_internal_spare_private_signal)
// clang-format on

struct sigaction;
typedef void sc_internal_handler(int number);
int sc_internal_sigaction(int number, const struct sigaction *action, struct sigaction *earlier);
sc_internal_handler *sc_internal_signal(int number, sc_internal_handler *handler, bool runs_once,
                                        sc_internal_handler *real(int, sc_internal_handler *));
int sc_internal_siginterrupt(int number, int interrupts, int real(int, int));
int sc_internal_sigaltstack(const void *stack, void *earlier);
SC_NORETURN void sc_internal_checked_jump(void *place, int value);
int sc_internal_sigprocmask(int how, const void *set, void *earlier);
int sc_internal_pthread_sigmask(int how, const void *set, void *earlier);
const void *sc_internal_spare_faults(const void *set, void *room);
void *sc_internal_spare_faults_in_context(void *context);
const void *sc_internal_spare_private_signal(const void *set, void *room);
int sc_internal_mask_one(int how, int number);
int sc_internal_mask_by_bits(int how, int bits);
int sc_internal_sigignore(int number);
sc_internal_handler *sc_internal_sigset(int number, sc_internal_handler *handler);

SC_END_DECLS

#endif
