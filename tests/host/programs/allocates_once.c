/* Allocates the block that counting_malloc.c looks for. */
#include <stdlib.h>

int main(void)
{
    void *volatile block = malloc(123456);
    free(block);
}
