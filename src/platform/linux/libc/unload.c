/* Tells dlclose from exit. Both run an object's destructors, and no interface says which it is.
 * A wrong "exit" only leaks, so anything in doubt counts as one. */
#include "platform/cpu.h"
#include "platform/os.h"

#include <stdlib.h>

/* From the Itanium C++ ABI. With a handle of our own, dlclose does not run the handler for us. */
int register_exit_handler(void (*run)(void *), void *argument,
                          void *handle) __asm__("__cxa_atexit");
void run_exit_handlers(void *handle) __asm__("__cxa_finalize");
extern const char own_dynamic_section[] __asm__("_DYNAMIC")
    __attribute__((weak, visibility("hidden")));

enum { EXIT_FUNCTION_BYTES = 64 };

static void (*unload_callback)(void);
static bool exit_has_begun;

static void note_exit(void *unused)
{
    (void)unused;
    exit_has_begun = true;
}

void sci_os_watch_unload(void (*callback)(void))
{
    if (register_exit_handler(note_exit, NULL, &exit_has_begun) == 0)
        unload_callback = callback;
}

/* exit never returns, so a return address into it is never left over from an earlier call. */
static bool exit_may_be_on_stack(void)
{
    struct sci_os_thread thread;
    sci_os_describe_thread(&thread);
    uintptr_t slot = (uintptr_t)__builtin_frame_address(0);
    if (slot < thread.stack_low || slot >= thread.stack_high)
        return true;
    for (; slot < thread.stack_high; slot += sizeof slot)
        if (sci_cpu_strip_signature(sci_peek(slot)) - ((uintptr_t)exit + 1) < EXIT_FUNCTION_BYTES)
            return true;
    return false;
}

/* Exit handlers run newest first, and the one that runs all destructors is registered as the
 * program starts. So ours has run by now, unless this object was loaded earlier: with the program,
 * or by the constructor of an object that was. */
__attribute__((destructor(101))) static void notice_unload(void)
{
    if (exit_has_begun || !unload_callback ||
        sci_os_was_loaded_at_start((uintptr_t)own_dynamic_section))
        return;
    run_exit_handlers(&exit_has_begun);
    if (!exit_may_be_on_stack())
        unload_callback();
}
