/* Unloads a plugin while threads that used it live on. They then fork and exit, which would run any
 * hook that the plugin left behind. */
#include <assert.h>
#include <dlfcn.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

/* More loads than there are pthread keys for the library to use. */
enum { THREAD_COUNT = 3, LOAD_COUNT = 40 };

static pthread_barrier_t barrier;
static void (*use_plugin)(void);

static void fork_and_wait(void)
{
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    int status = -1;
    waitpid(child, &status, 0);
    assert(status == 0);
}

static void *outlive_plugin(void *unused)
{
    use_plugin();
    pthread_barrier_wait(&barrier); /* The plugin is unloaded between these two. */
    pthread_barrier_wait(&barrier);
    fork_and_wait();
    return unused;
}

static void load_use_and_unload(const char *path)
{
    void *plugin = dlopen(path, RTLD_NOW);
    assert(plugin);
    *(void **)&use_plugin = dlsym(plugin, "use_plugin");
    pthread_t threads[THREAD_COUNT];
    for (size_t i = 0; i < THREAD_COUNT; i++)
        pthread_create(&threads[i], NULL, outlive_plugin, NULL);
    use_plugin();
    pthread_barrier_wait(&barrier);
    dlclose(plugin);
    void *still_loaded = dlopen(path, RTLD_NOW | RTLD_NOLOAD);
    assert(!still_loaded);
    pthread_barrier_wait(&barrier);
    for (size_t i = 0; i < THREAD_COUNT; i++)
        pthread_join(threads[i], NULL);
}

int main(int argument_count, char **arguments)
{
    assert(argument_count == 2);
    pthread_barrier_init(&barrier, NULL, THREAD_COUNT + 1);
    for (size_t load = 0; load < LOAD_COUNT; load++)
        load_use_and_unload(arguments[1]);
    pthread_key_t first_free_key;
    pthread_key_create(&first_free_key, NULL);
    assert(first_free_key == 0);
}
