/* Loads plugins while threads run, with a malloc hook that calls the registry.
 * The argument names the scenario. Exits with 0 if it holds. */
#undef NDEBUG
#include <sancommon/thread_registry.h>

#include <assert.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/wait.h>
#include <unistd.h>

enum { COPIES = 32, THREADS = 4 };

static sc_registry hooked = {.payload_bytes = sizeof(unsigned)};
static _Thread_local volatile bool is_in_hook;
static _Thread_local sc_thread_id id_in_hook;

static void hook(void)
{
    if (is_in_hook)
        abort();
    is_in_hook = true;
    sc_thread_id id = sc_registry_self(&hooked);
    if (id == SC_THREAD_NONE || (id_in_hook && id != id_in_hook))
        abort();
    id_in_hook = id;
    ++*(unsigned *)sc_registry_payload(&hooked, id);
    is_in_hook = false;
}

/* A block is never used again. Its size is in the word before it. */
static void *allocate(size_t size)
{
    static _Alignas(16) char heap[64 << 20];
    static _Atomic size_t used_bytes;
    hook();
    size_t offset = atomic_fetch_add(&used_bytes, (size + 31) / 16 * 16) + 16;
    assert(offset + size <= sizeof heap);
    memcpy(heap + offset - sizeof size, &size, sizeof size);
    return heap + offset;
}

void *malloc(size_t size)
{
    return allocate(size);
}

void *calloc(size_t count, size_t size)
{
    return allocate(count * size);
}

void *realloc(void *block, size_t size)
{
    size_t old_size = block ? ((size_t *)block)[-1] : 0;
    void *moved = allocate(size);
    return block ? memcpy(moved, block, old_size < size ? old_size : size) : moved;
}

void free(void *block)
{
    (void)block;
    hook();
}

static void *plugins[COPIES];
static size_t plugin_count;
static pthread_barrier_t all_here;

/* The loader takes a file that it has seen for the same plugin, so each copy is a new file. */
static void load_copies(const char *path, size_t count)
{
    for (; plugin_count < count; plugin_count++) {
        int original = open(path, O_RDONLY), copy = memfd_create("plugin", 0);
        while (sendfile(copy, original, NULL, 1 << 20) > 0)
            continue;
        close(original);
        char name[32];
        snprintf(name, sizeof name, "/proc/self/fd/%d", copy);
        plugins[plugin_count] = dlopen(name, RTLD_NOW);
        assert(plugins[plugin_count]);
    }
}

static void *use_plugins(void *unused)
{
    for (size_t i = 0; i < plugin_count; i++) {
        uint64_t (*self)(void) = (uint64_t(*)(void))dlsym(plugins[i], "plugin_self");
        uint64_t first = self();
        assert(first && self() == first);
    }
    void *volatile block = malloc(1);
    free(block);
    /* glibc frees this text after the last round of destructors. */
    return strerror(-1) ? unused : NULL;
}

static void *use_plugins_once_loaded(void *unused)
{
    pthread_barrier_wait(&all_here);
    use_plugins(unused);
    pthread_barrier_wait(&all_here);
    pthread_barrier_wait(&all_here);
    return unused;
}

static void unload_and_fork(void)
{
    int status = -1;
    for (; plugin_count; plugin_count--) {
        void *code = dlsym(plugins[plugin_count - 1], "plugin_self");
        dlclose(plugins[plugin_count - 1]);
        assert(!dladdr(code, &(Dl_info){0}));
    }
    if (fork() == 0)
        _exit(0);
    wait(&status);
    assert(status == 0);
}

static void run_old_and_new_threads(const char *path, size_t count, bool unload)
{
    pthread_t old[THREADS], fresh;
    pthread_barrier_init(&all_here, NULL, THREADS + 1);
    for (size_t i = 0; i < THREADS; i++)
        pthread_create(&old[i], NULL, use_plugins_once_loaded, NULL);
    load_copies(path, count);
    pthread_barrier_wait(&all_here);
    for (size_t i = 0; i < THREADS; i++) {
        pthread_create(&fresh, NULL, use_plugins, NULL);
        pthread_join(fresh, NULL);
    }
    pthread_barrier_wait(&all_here);
    if (unload)
        unload_and_fork();
    pthread_barrier_wait(&all_here);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(old[i], NULL);
}

/* The last copies get no usable key, so they learn of a thread's end only by reaping it. */
static void check_counts_of_copies(void)
{
    for (size_t i = 0; i < plugin_count; i++) {
        sc_thread_counts (*counts)(void) =
            (sc_thread_counts(*)(void))dlsym(plugins[i], "plugin_counts");
        while (counts().running)
            usleep(100);
        assert(counts().ended == 2 * THREADS);
    }
}

int main(int argc, char **argv)
{
    assert(argc == 2);
    if (strcmp(argv[1], "copies") == 0) {
        run_old_and_new_threads("./registry_plugin.so", COPIES, false);
        check_counts_of_copies();
    } else if (strcmp(argv[1], "hook") == 0) {
        run_old_and_new_threads("./registry_tls_plugin.so", COPIES, false);
    } else {
        run_old_and_new_threads("./registry_plugin.so", 2, true);
    }
    assert(sc_registry_counts(&hooked).total == 2 * THREADS + 1);
    return 0;
}
