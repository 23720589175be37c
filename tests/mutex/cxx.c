/* The C++ header. */
#include "support/child.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>

#define PROGRAMS BUILD_DIR "/tests/programs/"

TestSuite(cxx, .timeout = 120);

Test(cxx, has_scopes_that_need_no_cxx_library)
{
    struct outcome run = run_command("$EMULATOR " PROGRAMS "cxx_scopes");
    cr_assert(succeeded(run), "%s", run.errors);
    assert_lacks(run_command("nm -u " PROGRAMS "cxx_scopes").output, "CXX");
}

/* The place after `label` is the rest of its line. */
static void assert_place(const char *text, const char *label, const char *expected)
{
    char place[256] = "";
    const char *start = strstr(text, label);
    cr_assert(start && sscanf(start + strlen(label), "%255[^\n]", place) == 1, "%s", text);
    cr_assert_not_null(strstr(place, expected), "no %s in: %s", expected, place);
}

static void assert_names_users_lines(const char *program)
{
    enum { OFFENCES = 9 };
    for (unsigned offence = 0; offence < OFFENCES; offence++) {
        struct outcome run = run_command("$EMULATOR " PROGRAMS "%s %u", program, offence);
        char held[64], wanted[64];
        cr_assert(succeeded(run) && sscanf(run.errors, "%63s %63s", held, wanted) == 2);
        assert_place(run.output, "  taken at ", held);
        assert_place(run.output, "  at ", wanted);
    }
}

Test(cxx, names_the_users_line_through_every_wrapper)
{
    assert_names_users_lines("cxx_places");
}

Test(cxx, names_the_users_line_without_optimization)
{
    assert_names_users_lines("cxx_places-plain");
}

Test(cxx, follows_no_frame_pointer_that_the_compiler_left_out)
{
    enum { THROUGH_LOCK_GUARD = 2, THROUGH_UNIQUE_LOCK = 4 };
    for (unsigned offence = THROUGH_LOCK_GUARD; offence <= THROUGH_UNIQUE_LOCK; offence++) {
        struct outcome run = run_command("$EMULATOR " PROGRAMS "cxx_places-frameless %u", offence);
        assert_contains(run.output, "lock order violation");
    }
}

Test(cxx, defines_interposers_under_their_c_names)
{
    const char *symbols = run_command("nm " PROGRAMS "cxx_macros.o").output;
    const char *const names[] = {" malloc\n", " pthread_create\n", " sigaction\n", " _exit\n",
                                 " __register_frame\n"};
    for (size_t index = 0; index < sizeof names / sizeof *names; index++) {
        const char *name = strstr(symbols, names[index]);
        cr_assert(name && name[-1] != 'U', "%s is not defined in:\n%s", names[index], symbols);
    }
}
