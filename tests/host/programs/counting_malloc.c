/* Preloaded: interposes malloc and calloc with no start-up heap, and prints NAME and the number of
 * large blocks at exit. */
#include <sancommon/real.h>

#include <stdio.h>
#include <stdlib.h>

static unsigned large_blocks;

void *malloc(size_t size)
{
    large_blocks += size == 123456;
    return SC_REAL(malloc)(size);
}

void *calloc(size_t count, size_t size)
{
    return SC_REAL(calloc)(count, size);
}

__attribute__((destructor)) static void print_count(void)
{
    fprintf(stderr, "%s saw %u\n", NAME, large_blocks);
}
