/* Finds the function that an interposer hides.
 *
 *     void *malloc(size_t size) { return SC_REAL(malloc)(size); }
 *
 * dlsym may call malloc, so it cannot safely find malloc. This reads the loaded objects' symbol
 * tables instead. It never allocates, so an interposer needs no start-up heap. */
#ifndef SANCOMMON_REAL_H
#define SANCOMMON_REAL_H

#include "decls.h"

SC_BEGIN_DECLS

/* Any function. Cast it to its true type to call it. */
typedef void sc_function(void);

/* Returns the next definition of a function after the object that links this library, in load
 * order and in its default version. For an object that dlopen loaded, it is the first definition.
 * Unlike dlsym, it also sees libraries that were loaded with RTLD_LOCAL, and leaves dlerror alone.
 *
 * Threads: Any. Takes the loader's lock only if the search has to go on past the C library.
 * Signals: Safe when it takes no lock.
 * Failure: Returns NULL if there is none, as in a static program. */
sc_function *sc_real_function(const char *name);

/* The same for a declared function, with its own type. Each use remembers its result. */
#define SC_REAL(function) SC_INTERNAL_REAL(__typeof__(&(function)), #function)

/* The rest serves the macros. */

#define SC_INTERNAL_REAL(type, name)                                    \
    (__extension__({                                                    \
        static sc_function *sc_internal_remembered;                     \
        (type) sc_internal_look_up_once(name, &sc_internal_remembered); \
    }))

/* Relaxed: racing threads store the same address, and it guards no data. */
static inline sc_function *sc_internal_look_up_once(const char *name, sc_function **remembered)
{
    sc_function *function = __atomic_load_n(remembered, __ATOMIC_RELAXED);
    if (__builtin_expect(!function, 0)) {
        function = sc_real_function(name);
        __atomic_store_n(remembered, function, __ATOMIC_RELAXED);
    }
    return function;
}

/* Opens the definition of an interposer. Only its symbol has the function's name, so it does not
 * matter whether, or how, libc's headers declare that. The alignment keeps a short path through it
 * in one cache line. */
#define SC_INTERNAL_INTERPOSER(type, name, parameters)                    \
    __attribute__((__visibility__("default"), __used__, __aligned__(64))) \
    type sc_internal_interposed_##name parameters __asm__(#name);         \
    type sc_internal_interposed_##name parameters

/* The function that an interposer which was defined in that way hides. */
#define SC_INTERNAL_HIDDEN_BY(name) \
    SC_INTERNAL_REAL(__typeof__(&sc_internal_interposed_##name), #name)

/* Returns -1, with errno set to ENOSYS. */
int sc_internal_lacks_function(void);

/* For a function that returns an int. A program that probes for one finds the interposer, even
 * where libc has none. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `arguments` has its own. */
#define SC_INTERNAL_CALL_HIDDEN(name, arguments)                         \
    (SC_INTERNAL_HIDDEN_BY(name) ? SC_INTERNAL_HIDDEN_BY(name) arguments \
                                 : sc_internal_lacks_function())
/* NOLINTEND(bugprone-macro-parentheses) */

/* An interposer that leaves all to the library. */
#define SC_INTERNAL_FORWARD(type, name, parameters, call) \
    SC_INTERNAL_INTERPOSER(type, name, parameters)        \
    {                                                     \
        return call;                                      \
    }

SC_END_DECLS

#endif
