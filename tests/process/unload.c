/* A plugin that embeds the library gives back its memory at dlclose, and keeps it at exit. */
#include "support/child.h"

#include <criterion/criterion.h>

#define PLUGIN BUILD_DIR "/tests/programs/embedding_plugin.so"
#define LOADER BUILD_DIR "/tests/programs/plugin_loader"

TestSuite(unload, .timeout = 120);

Test(unload, leaves_nothing_mapped)
{
    struct outcome run = run_command("PLUGIN=" PLUGIN " " LOADER " unload");
    cr_assert(succeeded(run), "%s", run.errors);
    cr_assert_str_eq(run.output, "0 KB left\n");
}

Test(unload, unmaps_nothing_at_exit_however_the_plugin_was_loaded)
{
    const char *const commands[] = {LOADER " keep", "LD_PRELOAD=" PLUGIN " " LOADER " keep",
                                    "LD_PRELOAD=" LOADER "-early.so " LOADER};
    for (size_t index = 0; index < 3; index++) {
        struct outcome run = run_command("PLUGIN=" PLUGIN " %s", commands[index]);
        cr_assert(succeeded(run), "%s", run.errors);
        cr_assert_str_eq(run.errors, "mapped at the very end\n");
    }
}
