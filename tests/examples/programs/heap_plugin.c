/* Frees its host's block, and gives it another. */
#include <stdlib.h>

void *swap_block(void *block);
void *swap_block(void *block)
{
    free(realloc(block, 77777));
    return malloc(99999);
}
