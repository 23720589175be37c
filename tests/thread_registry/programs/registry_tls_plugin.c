/* A plugin with dynamic TLS, for which the loader grows each thread's table with malloc. */
#include <stdint.h>

static _Thread_local char own_storage[256];

uint64_t plugin_self(void)
{
    return (uintptr_t)own_storage;
}
