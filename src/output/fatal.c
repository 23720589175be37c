/* Prints a call site and the calling thread, through higher components if they are there. */
#include "output/fatal.h"

__attribute__((weak)) const struct sci_fatal_printers *sci_fatal_printers;
static _Atomic(sci_thread_printer *) thread_printer;

void sci_set_thread_printer(sci_thread_printer *printer)
{
    atomic_store(&thread_printer, printer);
}

void sci_out_call_site(struct sci_out *out, uintptr_t return_address)
{
    if (sci_fatal_printers) {
        sci_fatal_printers->call_site(out, return_address);
        return;
    }
    /* One byte back is inside the call. The offset is what addr2line wants for a PIE. */
    uintptr_t call = return_address - 1;
    sci_out_format(out, "0x%zx", (size_t)call);
    if (SCI_OWN_IMAGE && call - SCI_OWN_IMAGE < INT32_MAX)
        sci_out_format(out, ", offset 0x%zx", (size_t)(call - SCI_OWN_IMAGE));
}

void sci_out_own_thread(struct sci_out *out)
{
    sci_thread_printer *printer = atomic_load(&thread_printer);
    if (!printer || !printer(out))
        sci_out_format(out, "%llu", (unsigned long long)sci_os_thread_id());
}

void sci_out_own_stack(struct sci_out *out, uintptr_t return_address)
{
    if (sci_fatal_printers)
        sci_fatal_printers->own_stack(out, return_address);
}

bool sci_out_violation_json(struct sci_out *out, const struct sc_lock_violation *violation)
{
    return sci_fatal_printers && sci_fatal_printers->violation_json(out, violation);
}
