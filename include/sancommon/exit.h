/* One hook for every way in which a process ends. Needs a dynamically linked libc.
 *
 *     SC_DEFINE_END_WRAPPERS
 *     static void report(sc_end *end) { ... }
 *     sc_at_end(report);    // In a constructor.
 */
#ifndef SANCOMMON_EXIT_H
#define SANCOMMON_EXIT_H

#include "signal_wrapper.h"

#include <stdarg.h>

SC_BEGIN_DECLS

typedef enum sc_end_kind {
    SC_END_EXIT,       /* exit, or a return from main. The exit handlers have run, and on glibc
                        * the destructors too. */
    SC_END_QUICK_EXIT, /* _exit, _Exit or quick_exit. */
    SC_END_EXEC,
    SC_END_SIGNAL /* A signal whose default action ends the process, or an abort. */
} sc_end_kind;

typedef struct sc_end {
    sc_end_kind kind;
    /* If a fault's handler has raised its signal again, these two are the fault's. */
    const void *signal_info; /* The siginfo_t of SC_END_SIGNAL, or NULL. */
    const void *context;     /* A ucontext_t: where the thread was when the end began. */
    /* It starts as -1. For the two kinds of exit, the hook may set another exit status here. */
    int new_status;
    /* An exit goes on after the hook, with libc's last flush of the streams. The hook may set this
     * to run again if this thread ends the process in another way meanwhile, as by a crash. */
    bool runs_again;
} sc_end;

/* Runs on the library's stack, and perhaps in a signal handler. Its reports wait no more than two
 * seconds for another thread's. A thread that would end the process meanwhile waits for it, for up
 * to ten seconds. */
typedef void sc_end_hook(sc_end *end);

/* Has `hook` run once as this process ends, and once in each child that fork makes. It runs again
 * after an exec that fails unexpectedly, or as `runs_again` says. From now on a log holds a pipe
 * only during the exit.
 *
 * Threads: Call it from a constructor. It registers with libc, which may call malloc.
 * Signals: Not for a handler.
 * Failure: SC_INVALID_ARGUMENT for NULL. SC_ALREADY_EXISTS if there is a hook. SC_UNSUPPORTED in a
 *          static program. */
sc_status sc_at_end(sc_end_hook *hook);

/* Defines the interposers that sc_at_end needs. They include SC_DEFINE_SIGNAL_WRAPPERS, so write
 * this in its place. They also keep an ignored signal ignored in a program that is started. While
 * posix_spawn or the like runs, no filter sees such a signal. */
// clang-format off
#define SC_DEFINE_END_WRAPPERS                                                                    \
    SC_DEFINE_SIGNAL_WRAPPERS                                                                     \
    SC_INTERNAL_EXIT(exit, sc_internal_exit)                                                      \
    SC_INTERNAL_EXIT(_exit, sc_internal_exit_at_once)                                             \
    SC_INTERNAL_EXIT(_Exit, sc_internal_exit_at_once)                                             \
    SC_INTERNAL_FORWARD(int, fclose, (void *stream), sc_internal_fclose(stream))                  \
    SC_INTERNAL_FORWARD(int, __cxa_atexit, (void (*handler)(void *), void *argument, void *owner),\
        sc_internal_at_exit(handler, argument, owner))                                            \
    SC_INTERNAL_FORWARD(int, atexit, (void (*handler)(void *)),                                   \
        sc_internal_at_exit(handler, NULL, NULL))                                                 \
    SC_INTERNAL_POSIX_SPAWN(posix_spawn)                                                          \
    SC_INTERNAL_POSIX_SPAWN(posix_spawnp)                                                         \
    SC_INTERNAL_SPAWN(int, system, (const char *command), (command))                              \
    SC_INTERNAL_SPAWN(void *, popen, (const char *command, const char *mode), (command, mode))    \
    SC_INTERNAL_EXEC(execv, (const char *file, char *const *arguments),                           \
        (file, arguments), file, false)                                                           \
    SC_INTERNAL_EXEC(execvp, (const char *file, char *const *arguments),                          \
        (file, arguments), file, true)                                                            \
    SC_INTERNAL_EXEC(execve, (const char *file, char *const *arguments, char *const *variables),  \
        (file, arguments, variables), file, false)                                                \
    SC_INTERNAL_EXEC(execvpe, (const char *file, char *const *arguments, char *const *variables), \
        (file, arguments, variables), file, true)                                                 \
    SC_INTERNAL_EXEC(fexecve, (int fd, char *const *arguments, char *const *variables),           \
        (fd, arguments, variables), NULL, false)                                                  \
    SC_INTERNAL_EXEC(execveat,                                                                    \
        (int fd, const char *file, char *const *arguments, char *const *variables, int flags),    \
        (fd, file, arguments, variables, flags), NULL, false)                                     \
    SC_INTERNAL_EXEC_LIST(execl, false, false)                                                    \
    SC_INTERNAL_EXEC_LIST(execlp, true, false)                                                    \
    SC_INTERNAL_EXEC_LIST(execle, false, true)

/* The rest serves the macro. */

#define SC_INTERNAL_EXIT(name, function)                                                          \
    SC_INTERNAL_INTERPOSER(SC_NORETURN void, name, (int status))                                  \
    {                                                                                             \
        function(status);                                                                         \
    }

/* NOLINTBEGIN(bugprone-macro-parentheses): `arguments` has its own. */
#define SC_INTERNAL_SPAWN(type, name, parameters, arguments)                                      \
    SC_INTERNAL_INTERPOSER(type, name, parameters)                                                \
    {                                                                                             \
        sc_internal_before_spawn();                                                               \
        type result = SC_INTERNAL_HIDDEN_BY(name) arguments;                                      \
        sc_internal_after_spawn();                                                                \
        return result;                                                                            \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

#define SC_INTERNAL_POSIX_SPAWN(name)                                                             \
    SC_INTERNAL_SPAWN(int, name, (void *child, const char *file, const void *actions,             \
        const void *how, char *const *arguments, char *const *variables),                         \
        (child, file, actions, how, arguments, variables))

#define SC_INTERNAL_EXEC(name, parameters, arguments, path, searches)                             \
    SC_INTERNAL_INTERPOSER(int, name, parameters)                                                 \
    {                                                                                             \
        sc_internal_before_exec(path, searches);                                                  \
        SC_INTERNAL_CALL_HIDDEN(name, arguments);                                                 \
        return sc_internal_after_exec();                                                          \
    }

#define SC_INTERNAL_EXEC_LIST(name, searches, has_variables)                                      \
    SC_INTERNAL_INTERPOSER(int, name, (const char *file, const char *first, ...))                 \
    {                                                                                             \
        va_list rest;                                                                             \
        va_start(rest, first);                                                                    \
        int result = sc_internal_exec_list(file, searches, has_variables, first, rest);           \
        va_end(rest);                                                                             \
        return result;                                                                            \
    }
// clang-format on

SC_NORETURN void sc_internal_exit(int status);
SC_NORETURN void sc_internal_exit_at_once(int status);
int sc_internal_fclose(void *stream);
int sc_internal_at_exit(void (*handler)(void *), void *argument, void *owner);
void sc_internal_before_spawn(void);
void sc_internal_after_spawn(void);
void sc_internal_before_exec(const char *file, bool searches);
int sc_internal_after_exec(void);
int sc_internal_exec_list(const char *file, bool searches, bool has_variables, const char *first,
                          va_list rest);

SC_END_DECLS

#endif
