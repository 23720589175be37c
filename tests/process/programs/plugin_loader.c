/* Loads $PLUGIN, and unloads or keeps it as its argument says. With LOADS_EARLY it is a shared
 * object, which loads the plugin before the program starts. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *plugin;

static void load_and_use(void)
{
    if (!(plugin = dlopen(getenv("PLUGIN"), RTLD_NOW)))
        abort();
    void *(*use)(void *) = (void *(*)(void *))dlsym(plugin, "use_plugin");
    pthread_t thread;
    pthread_create(&thread, NULL, use, NULL);
    pthread_join(thread, NULL);
    use(NULL);
}

/* libc flushes streams after every destructor has run. */
static ssize_t print_what_is_mapped(void *unused, const char *bytes, size_t size)
{
    (void)unused, (void)bytes;
    size_t (*mapped_bytes)(void) = (size_t(*)(void))dlsym(plugin, "plugin_mapped_bytes");
    if (size > 0)
        fprintf(stderr, "%s at the very end\n", mapped_bytes() ? "mapped" : "nothing");
    return (ssize_t)size;
}

static void load_for_good(void)
{
    load_and_use();
    fputc('x', fopencookie(NULL, "w", (cookie_io_functions_t){.write = print_what_is_mapped}));
}

#ifdef LOADS_EARLY
__attribute__((constructor)) static void load_early(void)
{
    load_for_good();
}

/* A return from main calls libc's own exit, and not the one that the plugin's name is bound to. */
void exit(int status)
{
    _Exit(status);
}
#else
static size_t anonymous_kilobytes(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    size_t total = 0, start, end;
    for (char line[512]; fgets(line, sizeof line, maps);)
        if (!strpbrk(line, "/[") && sscanf(line, "%zx-%zx", &start, &end) == 2)
            total += (end - start) / 1024;
    fclose(maps);
    return total;
}

int main(int argument_count, char **arguments)
{
    const char *how = argument_count > 1 ? arguments[1] : "";
    if (strcmp(how, "keep") == 0)
        load_for_good();
    size_t before = 0;
    for (unsigned round = 0; strcmp(how, "unload") == 0 && round <= 10; round++) {
        load_and_use();
        dlclose(plugin);
        if (round == 0) /* libc keeps the first thread's stack and arena. */
            before = anonymous_kilobytes();
        if (round == 10)
            printf("%zu KB left\n", anonymous_kilobytes() - before);
    }
}
#endif
