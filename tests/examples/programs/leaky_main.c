/* Loses eight blocks, and returns from main just after a malloc. The frames of exit then lie over
 * those of the hooks, and leave some of their words as they were. */
#include <stdlib.h>
#include <string.h>

static char *volatile name;

static void lose_blocks(void)
{
    char **array = NULL;
    for (size_t i = 0; i < 8; i++) {
        array = realloc(array, (i + 1) * sizeof *array);
        array[i] = malloc(100);
    }
    array = realloc(array, 200);
    free(array);
}

int main(void)
{
    lose_blocks();
    name = malloc(64);
    strcpy(name, "log");
}
