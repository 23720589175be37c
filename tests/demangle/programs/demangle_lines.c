/* Prints each line of stdin demangled, or as it is if sc_demangle does not understand it. */
#include <sancommon/symbolize.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(void)
{
    static char text[1 << 20];
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, stdin) > 0) {
        line[strcspn(line, "\n")] = '\0';
        puts(sc_demangle(line, text, sizeof text) > 0 ? text : line);
    }
    free(line);
    return 0;
}
