/* Has the correct habit that its argument names, prints "done" and exits with 3. With a second
 * argument it then reads a freed block. So does the habit "far". */
#include "host/programs/scenario.h"

#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS };

static char *volatile block;
static size_t page;

#ifdef OWN_ALLOCATOR
/* It leaves memalign to libc, as some wrappers of libc's allocator do. */
void *__libc_malloc(size_t size);
void __libc_free(void *freed);

void *malloc(size_t size)
{
    return __libc_malloc(size);
}

void free(void *freed)
{
    __libc_free(freed);
}
#endif

static void unprotect(int number)
{
    (void)number;
    mprotect(block, 4 * page, PROT_READ | PROT_WRITE); /* NOLINT(bugprone-signal-handler) */
}

/* The blocks after the first end inside a page that cannot be read. */
static void protect_own_blocks(void)
{
    signal(SIGSEGV, unprotect);
    block = memalign(page, 4 * page);
    mprotect(block + 2 * page, page, PROT_READ);
    memset(block, 'a', 4 * page);
    signal(SIGSEGV, SIG_DFL);
    const size_t size = (4 << 20) + 100;
    require(mprotect(memalign(page, size), size, PROT_NONE) == 0);
    block = memalign(page, size);
    require(mprotect(block, size, PROT_NONE) == 0);
    free(block);
}

static void hoard_from_depth(int depth)
{
    if (depth > 0)
        hoard_from_depth(depth - 1);
    else
        require((block = malloc(32)) != NULL);
}

static void hoard(void)
{
    for (int i = 0; i < 25000; i++)
        hoard_from_depth(i % 16);
}

static void live_under_a_limit(void)
{
    setrlimit(RLIMIT_AS, &(struct rlimit){128 << 20, 128 << 20});
    for (int i = 0; i < 1000; i++) {
        require((block = malloc(1 << 20)) != NULL);
        free(block);
    }
    hoard();
    require(mmap(NULL, 64 << 20, PROT_NONE, ANONYMOUS, -1, 0) != MAP_FAILED);
}

/* Neighbours differ, so that the kernel cannot merge them. */
static void use_many_mappings(void)
{
    for (int i = 0; i < 9000; i++)
        free(malloc(32));
    hoard();
    for (int i = 0; i < 40000; i++)
        require(mmap(NULL, 1, i % 2 ? PROT_READ : PROT_NONE, ANONYMOUS, -1, 0) != MAP_FAILED);
}

static void hand_block_to_deep_plugin(void)
{
    block = malloc(100);
    void *plugin = dlopen(BUILD_DIR "/tests/programs/freeing_plugin.so", RTLD_NOW | RTLD_DEEPBIND);
    ((void (*)(void *))dlsym(plugin, "consume"))(block);
}

static void free_aligned_block(void)
{
    free(memalign(64, 100));
}

static size_t count_resident_bytes(void)
{
    char line[128] = "";
    FILE *file = fopen("/proc/self/statm", "r");
    require(file && fgets(line, sizeof line, file) && fclose(file) == 0);
    return strtoul(strchr(line, ' '), NULL, 10) * page;
}

/* The last step is so small that the block moves to the real allocator. */
static void resize_sparse_block(void)
{
    enum { MB = 1 << 20, USED_BYTES = 64 * MB, STRIDE = 8 * MB - 1 };
    static const size_t sizes[] = {128 * MB + 24, 96 * MB, 97 * MB};
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    char *sparse = calloc(1, USED_BYTES);
    for (size_t at = 0; at < USED_BYTES; at += STRIDE)
        sparse[at] = 1;
    size_t resident_bytes = count_resident_bytes();
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        require((sparse = realloc(sparse, sizes[i])) != NULL);
        require(count_resident_bytes() < resident_bytes + USED_BYTES / 2);
    }
    for (size_t at = 0; at < USED_BYTES; at++)
        require(sparse[at] == (at % STRIDE == 0));
    free(sparse);
}

/* The real allocator fills the block to which this one moves. */
static void move_zeros_to_used_memory(void)
{
    enum { SIZE = 100000 };
    mallopt(M_PERTURB, 1);
    char *zeros = realloc(calloc(1, SIZE), SIZE + 1);
    for (size_t at = 0; at < SIZE; at++)
        require(zeros[at] == 0);
    free(zeros);
}

/* Prints, for this process and two children, which of 64 blocks have exactly the size asked for. */
static void show_sample(void)
{
    for (int process = 0; process < 3; process++) {
        if (process < 2 && fork() != 0) {
            wait(NULL);
            continue;
        }
        char line[] = {[64] = '\n'};
        for (int i = 0; i < 64; i++)
            line[i] = malloc_usable_size(malloc(1)) == 1 ? 'G' : '-';
        require(write(STDERR_FILENO, line, sizeof line) > 0);
        if (process < 2)
            _exit(0);
    }
}

/* Each of 300 threads makes the next. The last one reads a freed block, from a deep stack. */
static void *descend(void *depth)
{
    enum { THREADS = 300, FRAMES = 240 };
    uintptr_t next = (uintptr_t)depth + 1;
    pthread_t thread;
    if (next < THREADS) {
        require(pthread_create(&thread, NULL, descend, (void *)next) == 0);
        pthread_join(thread, NULL);
    } else if (next < THREADS + FRAMES) {
        descend((void *)next);
    } else {
        free(block = malloc(32));
        putchar(*block);
    }
    return NULL;
}

static void commit_bug_far_down(void)
{
    descend(NULL);
}

static void do_nothing(void)
{
}

int main(int count, char **arguments)
{
    static const struct scenario habits[] = {
        {"protect", protect_own_blocks},      {"limit", live_under_a_limit},
        {"mappings", use_many_mappings},      {"deepbind", hand_block_to_deep_plugin},
        {"aligned", free_aligned_block},      {"sample", show_sample},
        {"far", commit_bug_far_down},         {"sparse", resize_sparse_block},
        {"zeros", move_zeros_to_used_memory}, {"none", do_nothing}};
    require(errno == 0);
    page = (size_t)getpagesize();
    PLAY_SCENARIO(habits, arguments[1]);
    if (count > 2) {
        free(block = malloc(32));
        putchar(*block);
    }
    puts("done");
    return 3;
}
