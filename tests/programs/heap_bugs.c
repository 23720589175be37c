/* Commits the bug that its argument names. One thread allocates a block, a second may free it, and
 * a third, which a fourth creates, misuses it. Tests find lines by their comments. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static const char *bug;
static char *volatile block;

static int is(const char *name)
{
    return strcmp(bug, name) == 0;
}

static void *allocate(void *unused)
{
    block = malloc(is("padding") ? 10 : 32); /* allocation */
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
    if (is("overflow"))
        block[32] = 1; /* write past the end */
    if (is("underflow"))
        block[-1] = 1; /* write before the start */
    block[is("padding") ? 10 : 31] = 1;
    return unused;
}

static void *finish(void *unused)
{
    if (!is("double-free"))
        misuse(NULL);
    free(block); /* last free */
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

int main(int count, char **arguments)
{
    bug = count > 1 ? arguments[1] : "";
    if (is("wild"))
        *(volatile char *)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
    if (is("raise"))
        raise(SIGSEGV);
    run(allocate);
    run(release);
    run(supervise);
}
