/* Tells dlclose from exit. Both run an object's destructors, and no interface says which it is.
 * A wrong "exit" only leaks, so anything in doubt counts as one. There are three tests:
 *
 *  1. An object that was loaded with the program is never unloaded.
 *  2. Exit handlers run newest first, and the one that runs all destructors is registered as the
 *     program starts. So at exit, one that a later object registered has run before them.
 *  3. That leaves an object that another's constructor loaded before the program started, and one
 *     that dlmopen gave a libc of its own. At exit, their stack has a return address into exit. */
#include "platform/cpu.h"
#include "platform/linux/libc/link_map.h"

/* From the Itanium C++ ABI. With a handle of our own, dlclose does not run the handler for us. */
#pragma GCC visibility push(default)
int register_exit_handler(void (*run)(void *), void *argument,
                          void *handle) __asm__("__cxa_atexit");
void run_exit_handlers(void *handle) __asm__("__cxa_finalize");
#pragma GCC visibility pop
extern const char own_dynamic_section[] __asm__("_DYNAMIC")
    __attribute__((weak, visibility("hidden")));

static void (*unload_callback)(void);
static bool exit_has_begun;

static void mark_exit_begun(void *unused)
{
    (void)unused;
    exit_has_begun = true;
}

void sci_os_watch_unload(void (*callback)(void))
{
    if (register_exit_handler(mark_exit_begun, NULL, &exit_has_begun) == 0)
        unload_callback = callback;
}

/* glibc drops an object's fork handlers after its destructors, at exit too, though later
 * destructors and other threads may still fork. Before 2.28, it then also waits for a fork that is
 * under way, and is never woken. */
void *sci_os_fork_handler_owner(void *handle)
{
    bool lasts =
        handle == sci_own_dso_handle && sci_os_was_loaded_at_start((uintptr_t)own_dynamic_section);
    return lasts ? NULL : handle;
}

/* True if some word of this thread's stack is an address inside the function, or if the stack's
 * bounds are not known. */
static bool may_return_into(uintptr_t function, size_t size_bytes)
{
    struct sci_os_thread thread;
    sci_os_describe_thread(&thread);
    uintptr_t slot = (uintptr_t)__builtin_frame_address(0);
    if (slot < thread.stack_low || slot >= thread.stack_high)
        return true;
    for (; slot < thread.stack_high; slot += sizeof slot)
        if (sci_cpu_strip_signature(sci_peek(slot)) - (function + 1) < size_bytes)
            return true;
    return false;
}

/* exit never returns, so a return address into it is never left over from an earlier call. Every
 * definition is tried, since the one that the name is bound to may be an interposer or a stub. */
static bool exit_may_be_on_stack(void)
{
    const struct r_debug *loader = sci_loader_debug_record();
    if (!loader)
        return true;
    const struct link_map *last = sci_last_start_object(loader);
    for (const struct link_map *object = loader->r_map;; object = object->l_next) {
        const ElfW(Sym) *symbol = sci_exported_symbol(object, "exit");
        if (symbol && may_return_into(object->l_addr + symbol->st_value, symbol->st_size))
            return true;
        if (object == last)
            return false;
    }
}

__attribute__((destructor(101))) static void notice_unload(void)
{
    if (exit_has_begun || !unload_callback ||
        sci_os_was_loaded_at_start((uintptr_t)own_dynamic_section))
        return;
    run_exit_handlers(&exit_has_begun);
    if (!exit_may_be_on_stack())
        unload_callback();
}
