/* Runs a scenario of a program that includes programs/scenario.h. */
#ifndef TESTS_HOST_SCENARIOS_H
#define TESTS_HOST_SCENARIOS_H

#include "support/child.h"

#include <criterion/criterion.h>

#define HOST_PROGRAMS "$EMULATOR " BUILD_DIR "/tests/programs/"

static inline struct outcome play(const char *program, const char *scenario)
{
    return run_command("exec " HOST_PROGRAMS "%s %s", program, scenario);
}

/* The scenario makes its own checks, and names the line of one that fails. */
static inline void assert_plays(const char *program, const char *scenario)
{
    struct outcome run = play(program, scenario);
    cr_assert(succeeded(run), "%s: status %d, signal %d\n%s", scenario, run.exit_code, run.signal,
              run.errors);
}

#endif
