/* What plugins add to the cost of a capture: when one is first met, when it is met again, and when
 * it is met after another was unloaded. The peers are dlopen itself and, if WITH_LIBUNWIND is
 * defined, libunwind. Build it with another libc to compare the two. Usage: modules PLUGIN... */
#include "measure.h"
#include "unwind/programs/unwind_plugin.h"

#include <sancommon/unwind.h>

#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

#ifdef WITH_LIBUNWIND
#define UNW_LOCAL_ONLY
#include <libunwind.h>
#endif

enum { PLUGINS = 300, REPEATS = 200, RELOADS = 50 };

static sc_depot depot;

static uintptr_t capture(uintptr_t unused)
{
    (void)unused;
    if (sc_depot_is_cut(&depot, sc_depot_capture(&depot, 0)))
        errx(1, "a stack is cut");
    return 0;
}

#ifdef WITH_LIBUNWIND
static uintptr_t take_by_libunwind(uintptr_t unused)
{
    (void)unused;
    void *pcs[SC_CAPTURE_MAX_FRAMES];
    return (uintptr_t)unw_backtrace(pcs, SC_CAPTURE_MAX_FRAMES);
}
#endif

/* Returns the mean time of `take`, called through each of the plugins in turn. */
static double time_calls(plugin_callback *take, const struct plugin *plugins, size_t count,
                         unsigned repeats)
{
    double start = now_ns();
    for (unsigned repeat = 0; repeat < repeats; repeat++)
        for (size_t i = 0; i < count; i++)
            plugins[i].call(take);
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

static void print_row(const char *what, const char *path, double ns, const char *peer,
                      double peer_ns)
{
    char text[128];
    snprintf(text, sizeof text, "%s, %s build id", what, strstr(path, "no_id") ? "no" : "with a");
    print_cost(text, ns, peer, peer_ns, "ns", 0);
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
        first_ns += time_calls(capture, &plugins[i], 1, 1) / PLUGINS;
    }
    double again_ns = time_calls(capture, plugins, PLUGINS, REPEATS);
    for (size_t i = 0; i < RELOADS; i++) {
        dlclose(load_plugin(paths[PLUGINS]).handle);
        after_unload_ns += time_calls(capture, &plugins[i * PLUGINS / RELOADS], 1, 1) / RELOADS;
    }
    print_row("the first capture through a plugin", original, first_ns, "its dlopen", load_ns);
#ifdef WITH_LIBUNWIND
    time_calls(take_by_libunwind, plugins, PLUGINS, 1);
    print_row("a capture through one of 300 plugins", original, again_ns, "unw_backtrace",
              time_calls(take_by_libunwind, plugins, PLUGINS, REPEATS));
#else
    printf("a capture through one of 300 plugins: %.0f ns\n", again_ns);
#endif
    print_row("a capture through a plugin after a dlclose", original, after_unload_ns, "its dlopen",
              load_ns);
    for (size_t i = 0; i <= PLUGINS; i++) {
        if (i < PLUGINS)
            dlclose(plugins[i].handle);
        unlink(paths[i]);
    }
    rmdir(folder);
}

int main(int count, char **arguments)
{
    capture(0);
    for (int i = 1; i < count; i++)
        measure(arguments[i]);
    return 0;
}
