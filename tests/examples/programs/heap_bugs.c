/* Commits the bug that its argument names. One thread allocates a block, a second may free it, and
 * a third, which a fourth creates, misuses it. Tests find lines by their comments. */
#include "host/programs/scenario.h"

#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const char *bug;
static char *volatile block;

static int is(const char *name)
{
    return strcmp(bug, name) == 0;
}

static void *allocate(void *unused)
{
    for (int i = 0; is("hoard") && i < 30000; i++)
        block = malloc(32);
    block = malloc(is("padding") || is("unfreed") ? 10 : 32); /* allocation */
    return unused;
}

static void *release(void *unused)
{
    if (is("use-after-free") || is("double-free"))
        free(block);                                    /* first free */
    if (is("use-after-realloc") && !realloc(block, 64)) /* move */
        abort();
    return unused;
}

static void *misuse(void *unused)
{
    if (is("use-after-free") || is("use-after-realloc"))
        putchar(block[5]); /* stale read */
    if (is("overflow") || is("hoard"))
        block[32] = 1; /* write past the end */
    if (is("underflow"))
        block[-1] = 1; /* write before the start */
    block[is("padding") || is("unfreed") ? 10 : 31] = 1;
    return unused;
}

static void *finish(void *unused)
{
    if (!is("double-free"))
        misuse(NULL);
    if (!is("unfreed"))
        free(block + (is("bad-free") ? 16 : 0)); /* last free */
    return unused;
}

static void *run(void *(*routine)(void *))
{
    pthread_t thread;
    pthread_create(&thread, NULL, routine, NULL); /* creation */
    pthread_join(thread, NULL);
    return NULL;
}

static void *supervise(void *unused)
{
    run(finish); /* supervision */
    return unused;
}

/* Returns 8,192 bytes from the function that the argument names, or NULL. */
static char *allocate_aligned(void)
{
    if (is("memalign"))
        return memalign(64, 8192);
    return is("aligned_alloc") ? aligned_alloc(8192, 8192) : NULL;
}

/* Grows a block to 1 MiB, and prints how often it moved to a guarded one, which has no byte to
 * spare. How often glibc moves its own is a matter of chance. */
static void grow(void)
{
    size_t size = 2048, moves = 0;
    while (size < 1 << 20) {
        uintptr_t before = (uintptr_t)block;
        size += is("double") ? size : 2048;
        block = realloc(block, size);
        moves += (uintptr_t)block != before && malloc_usable_size(block) == size;
    }
    printf("moves: %zu\n", moves);
    block[is("double") ? size : size - 1] = 1;
}

int main(int count, char **arguments)
{
    bug = count > 1 ? arguments[1] : "";
    if (is("wild"))
        *(volatile char *)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
    if (is("raise"))
        raise(SIGSEGV);
    if (is("creep") || is("double"))
        grow();
    if ((block = allocate_aligned()))
        block[is("aligned_alloc") && (uintptr_t)block % 8192 ? 0 : 8192] = 1;
    if (count > 2 && strcmp(arguments[2], "no_descriptors") == 0)
        use_up_descriptors();
    run(allocate);
    run(release);
    run(supervise);
    if (count > 2 && strcmp(arguments[2], "exec") == 0)
        execl(arguments[0], arguments[0], NULL);
    else if (count > 2)
        raise(SIGTERM);
}
