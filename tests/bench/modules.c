/* What plugins add to the cost of a capture: when one is first met, when it is met again, and when
 * it is met after another was unloaded. The peer is dlopen itself, and a capture in the program.
 * Build it with another libc to compare the two. Usage: modules PLUGIN... */
#include "measure.h"
#include "unwind/programs/unwind_plugin.h"

#include <sancommon/unwind.h>

#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

enum { PLUGINS = 300, REPEATS = 200, RELOADS = 50 };

static sc_depot depot;

static uintptr_t capture(uintptr_t unused)
{
    (void)unused;
    return sc_depot_capture(&depot, 0);
}

static __attribute__((noinline)) uintptr_t call_in_program(plugin_callback *callback)
{
    uintptr_t result = callback(0);
    __asm__ volatile("");
    return result;
}

/* Returns the mean time of a capture through each of the functions in turn. */
static double time_captures(const struct plugin *plugins, size_t count, unsigned repeats)
{
    double start = now_ns();
    for (unsigned repeat = 0; repeat < repeats; repeat++)
        for (size_t i = 0; i < count; i++)
            if (sc_depot_is_cut(&depot, (sc_stack_id)plugins[i].call(capture)))
                errx(1, "a stack is cut");
    return (now_ns() - start) / (double)count / repeats;
}

static void copy_file(const char *from, const char *to)
{
    int source = open(from, O_RDONLY), target = open(to, O_WRONLY | O_CREAT, 0700);
    if (sendfile(target, source, NULL, 1 << 20) <= 0)
        err(1, "%s", to);
    close(source);
    close(target);
}

static void measure(const char *original)
{
    static struct plugin plugins[PLUGINS + 1];
    static char paths[PLUGINS + 1][64];
    char folder[] = "/tmp/sancommon-bench-XXXXXX";
    double load_ns = 0, first_ns = 0, after_unload_ns = 0;
    if (!mkdtemp(folder))
        err(1, "mkdtemp");
    for (size_t i = 0; i <= PLUGINS; i++) {
        snprintf(paths[i], sizeof paths[i], "%s/%zu.so", folder, i);
        copy_file(original, paths[i]);
    }
    for (size_t i = 0; i < PLUGINS; i++) {
        double start = now_ns();
        plugins[i] = load_plugin(paths[i]);
        load_ns += (now_ns() - start) / PLUGINS;
        first_ns += time_captures(&plugins[i], 1, 1) / PLUGINS;
    }
    double again_ns = time_captures(plugins, PLUGINS, REPEATS);
    for (size_t i = 0; i < RELOADS; i++) {
        dlclose(load_plugin(paths[PLUGINS]).handle);
        after_unload_ns += time_captures(&plugins[i * PLUGINS / RELOADS], 1, 1) / RELOADS;
    }
    printf("%-32s %9.0f %9.0f %9.0f %13.0f\n", strrchr(original, '/') + 1, load_ns, first_ns,
           again_ns, after_unload_ns);
    for (size_t i = 0; i <= PLUGINS; i++) {
        if (i < PLUGINS)
            dlclose(plugins[i].handle);
        unlink(paths[i]);
    }
    rmdir(folder);
}

int main(int count, char **arguments)
{
    struct plugin program = {.call = call_in_program};
    time_captures(&program, 1, 1);
    printf("A capture through one of %d plugins, ns; in the program it takes %.0f\n", PLUGINS,
           time_captures(&program, 1, PLUGINS * REPEATS));
    printf("%-32s %9s %9s %9s %13s\n", "", "dlopen", "first", "again", "after unload");
    for (int i = 1; i < count; i++)
        measure(arguments[i]);
    return 0;
}
