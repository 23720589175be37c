/* sc_real_function, against what dlsym says. */
#include "support/child.h"

#include <sancommon/real.h>

#include <criterion/criterion.h>
#include <dlfcn.h>
#include <errno.h>
#include <ftw.h>
#include <pthread.h>
#include <stdlib.h>

#define PROGRAMS BUILD_DIR "/tests/programs/"

TestSuite(real, .timeout = 120);

Test(real, agrees_with_dlsym_on_plain_indirect_and_vdso_names)
{
    const char *names[] = {"malloc", "pthread_create", "strlen", "clock_gettime", "_exit"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        cr_assert_not_null(dlsym(RTLD_NEXT, names[i]));
        cr_assert_eq((void *)sc_real_function(names[i]), dlsym(RTLD_NEXT, names[i]), "%s",
                     names[i]);
    }
}

/* Older glibcs' dlsym(RTLD_NEXT) gives the oldest version, so these are compared with the linker's.
 * No sanitizer intercepts them. */
Test(real, picks_the_default_version)
{
    cr_assert_eq((void *)SC_REAL(nftw), (void *)nftw);
    cr_assert_eq((void *)SC_REAL(pthread_setaffinity_np), (void *)pthread_setaffinity_np);
}

Test(real, returns_null_for_what_is_no_function_and_keeps_errno)
{
    errno = EDOM;
    cr_assert(!sc_real_function("no_such_function") && !sc_real_function("mallo"));
    cr_assert(!sc_real_function("environ") && !sc_real_function("") && !sc_real_function(NULL));
    cr_assert_eq(errno, EDOM);
}

Test(real, finds_a_function_in_a_library_loaded_later)
{
    void *library = dlopen("libresolv.so.2", RTLD_NOW);
    cr_assert_not_null(dlsym(library, "ns_get16"));
    cr_assert_eq((void *)sc_real_function("ns_get16"), dlsym(library, "ns_get16"));
}

Test(real, gives_a_callable_function_of_the_declared_type)
{
    for (long i = 0; i < 2; i++)
        cr_assert_eq(SC_REAL(labs)(-i), i);
}

Test(real, chains_two_malloc_interposers_in_either_order)
{
    const char *orders[][2] = {{"gnu", "sysv"}, {"sysv", "gnu"}};
    for (size_t i = 0; i < 2; i++) {
        struct outcome run = run_command("LD_PRELOAD=" PROGRAMS "counting_malloc-%s.so:" PROGRAMS
                                         "counting_malloc-%s.so " PROGRAMS "allocates_once",
                                         orders[i][0], orders[i][1]);
        cr_assert(succeeded(run));
        assert_contains(run.errors, "gnu saw 1\n");
        assert_contains(run.errors, "sysv saw 1\n");
    }
}
