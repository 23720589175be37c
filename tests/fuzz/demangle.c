/* Demangles arbitrary text, as C++ or Rust and in both spellings, into a large buffer and into an
 * exact or short one. The two must agree. */
#include "demangle/demangle.h"

#include <sancommon/process.h>

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void demangle_twice(const char *name, enum sci_spelling spelling, bool is_cut)
{
    static char whole[SCI_MAX_DEMANGLED_BYTES + 1];
    size_t length = sci_demangle(name, spelling, whole, sizeof whole);
    size_t capacity = is_cut ? length / 2 + 1 : length + 1;
    char *part = malloc(capacity);
    if (strlen(whole) != length || sci_demangle(name, spelling, part, capacity) != length ||
        strlen(part) != capacity - 1 || memcmp(part, whole, capacity - 1) != 0 ||
        sc_mapped_bytes() != 0)
        abort();
    free(part);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *name = strndup((const char *)data, size);
    demangle_twice(name, SCI_GNU_SPELLING, size % 2);
    demangle_twice(name, SCI_LLVM_SPELLING, size % 2);
    free(name);
    return 0;
}
