/* Expands its input to its output. Usage: expand zlib|zstd|xz EXPANDED_BYTES */
#include "formats/compression.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>
#include <unistd.h>

static bool read_input(void *context, uint64_t offset, void *out, size_t size)
{
    (void)context;
    return pread(STDIN_FILENO, out, size, (off_t)offset) == (ssize_t)size;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    struct sci_compressed stream = {
        .format = !strcmp(argv[1], "zlib")   ? SCI_ZLIB
                  : !strcmp(argv[1], "zstd") ? SCI_ZSTD
                                             : SCI_XZ,
        .size = (uint64_t)lseek(STDIN_FILENO, 0, SEEK_END),
        .read = read_input,
    };
    size_t size = strtoull(argv[2], NULL, 10);
    uint8_t *out = malloc(size + 1);
    bool is_done = out && sci_may_expand_to(&stream, size) && sci_expand(&stream, out, size) &&
                   fwrite(out, 1, size, stdout) == size;
    free(out);
    return !is_done;
}
