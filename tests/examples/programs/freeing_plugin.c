/* Frees its host's block, and one that libc made for it. */
#include <stdlib.h>
#include <string.h>

void consume(void *block);
void consume(void *block)
{
    free(realloc(block, 99999));
    free(strdup("a copy"));
}
