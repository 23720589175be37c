/* Built with two values of FRAME_BYTES, this gives plugins that differ only in a frame's layout. */
#include "unwind_plugin.h"

uintptr_t call_through_plugin(plugin_callback *callback)
{
    volatile char frame[FRAME_BYTES];
    frame[0] = 0;
    return callback((uintptr_t)__builtin_return_address(0)) + (uintptr_t)frame[0];
}
