/* See preload.h. */
#include "examples/preload.h"

#include <criterion/criterion.h>
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void remove_scratch_folder(void)
{
    run_command("rm -r %s", scratch_folder());
}

const char *scratch_folder(void)
{
    static char folder[] = BUILD_DIR "/tests/examples/scratch.XXXXXX";
    static bool exists;
    if (!exists) {
        cr_assert_not_null(mkdtemp(folder));
        exists = atexit(remove_scratch_folder) == 0;
    }
    return folder;
}

struct outcome run_preloaded(const char *runtime, const char *options, const char *command)
{
    char variable[64] = "";
    for (size_t i = 0; runtime[i]; i++)
        variable[i] = (char)toupper(runtime[i]);
    return run_command("cd %s && exec env %s_OPTIONS='%s' LD_PRELOAD=" RUNTIMES "/%s.so " BUILD_DIR
                       "/tests/programs/%s",
                       scratch_folder(), variable, options, runtime, command);
}

const char *run_workload(const char *runtime, const char *options, const char *command)
{
    struct outcome run = run_preloaded(runtime, options, command);
    cr_assert(run.exited && run.exit_code == 3, "%s with \"%s\": status %d, signal %d\n%s", command,
              options, run.exit_code, run.signal, run.errors);
    cr_assert_str_eq(run.output, "done\n");
    return run.errors;
}

const char *marked_line(const char *program, const char *marker)
{
    const char *found =
        run_command("cd " SOURCE_DIR "/tests/examples/programs && grep -HnF \"/* %s */\" %s.c "
                    "| cut -d: -f1,2 | tr '\\n' :",
                    marker, program)
            .output;
    cr_assert_eq(count_of(found, program), 1, "%s", marker);
    return found;
}

const char *section_of(const char *text, const char *heading)
{
    static char section[1 << 16];
    const char *start = strstr(text, heading);
    cr_assert_not_null(start, "no \"%s\" in:\n%s", heading, text);
    const char *end = strstr(start, "\n\n");
    snprintf(section, sizeof section, "%.*s", (int)(end ? (size_t)(end - start) : strlen(start)),
             start);
    return section;
}

unsigned long long number_after(const char *text, const char *label)
{
    return strtoull(section_of(text, label) + strlen(label), NULL, 10);
}
