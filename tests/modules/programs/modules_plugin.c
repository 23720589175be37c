/* Built with two values of NAME, this gives plugins whose loaded bytes are the same. */
#include "unwind/programs/unwind_plugin.h"

__attribute__((noinline)) static uintptr_t NAME(plugin_callback *callback)
{
    uintptr_t result = callback((uintptr_t)__builtin_return_address(0));
    __asm__ volatile("");
    return result;
}

uintptr_t call_through_plugin(plugin_callback *callback)
{
    uintptr_t result = NAME(callback);
    __asm__ volatile("");
    return result;
}
