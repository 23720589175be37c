/* Prints each line of stdin demangled, or as it is if it is not understood.
 * Usage: demangle_lines [llvm] */
#include "demangle/demangle.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv)
{
    static char text[SCI_MAX_DEMANGLED_BYTES + 1];
    enum sci_spelling spelling =
        argc > 1 && strcmp(argv[1], "llvm") == 0 ? SCI_LLVM_SPELLING : SCI_GNU_SPELLING;
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, stdin) > 0) {
        line[strcspn(line, "\n")] = '\0';
        puts(sci_demangle(line, spelling, text, sizeof text) > 0 ? text : line);
    }
    free(line);
    return 0;
}
