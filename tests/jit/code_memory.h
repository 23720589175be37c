/* Memory with generated code in it. */
#ifndef TESTS_JIT_CODE_MEMORY_H
#define TESTS_JIT_CODE_MEMORY_H

#include "../../examples/jit/machine_code.h"

#include <err.h>
#include <string.h>
#include <sys/mman.h>

enum { SLOT_BYTES = 64 };

/* Returns memory that can be written and run. */
static inline char *map_code(size_t size_bytes)
{
    char *code = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE | PROT_EXEC,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (code == MAP_FAILED)
        err(1, "mmap");
    return code;
}

/* Returns copies of machine_code, SLOT_BYTES apart. */
static inline char *generate(size_t count)
{
    char *code = map_code(count * SLOT_BYTES);
    for (size_t slot = 0; slot < count; slot++)
        memcpy(code + slot * SLOT_BYTES, machine_code, sizeof machine_code);
    __builtin___clear_cache(code, code + count * SLOT_BYTES);
    return code;
}

/* Calls generated code. */
#define CALL_THROUGH(code, callback) ((void (*)(void (*)(void)))(uintptr_t)(code))(callback)

#endif
