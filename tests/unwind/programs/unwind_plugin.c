/* Built with two values of FRAME_BYTES, this gives plugins that differ only in a frame's layout. */
#include "unwind_plugin.h"

#ifndef FRAME_BYTES
#define FRAME_BYTES 200
#endif

uintptr_t call_through_plugin(plugin_callback *callback)
{
    char frame[FRAME_BYTES];
    uintptr_t result = callback((uintptr_t)__builtin_return_address(0));
    __asm__ volatile("" : : "r"(frame) : "memory");
    return result;
}
