/* Demangles arbitrary text into a large buffer and an exact or short one, which must agree. */
#include <sancommon/process.h>
#include <sancommon/symbolize.h>

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static char whole[256 * 1024 + 1];
    char *name = strndup((const char *)data, size);
    size_t length = sc_demangle(name, whole, sizeof whole);
    size_t capacity = size % 2 ? length + 1 : length / 2 + 1;
    char *part = malloc(capacity);
    if (strlen(whole) != length || sc_demangle(name, part, capacity) != length ||
        strlen(part) != capacity - 1 || memcmp(part, whole, capacity - 1) != 0 ||
        sc_mapped_bytes() != 0)
        abort();
    free(part);
    free(name);
    return 0;
}
