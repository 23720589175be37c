/* Prints a call site and the calling thread, as well as the linked components allow. */
#include "base/place.h"

#include "base/digits.h"
#include "base/thread.h"

SCI_OPTIONAL bool (*sci_print_own_thread)(struct sci_out *out);
SCI_OPTIONAL void (*sci_print_place)(struct sci_out *out, uintptr_t return_address);
SCI_OPTIONAL void (*sci_print_own_stack)(struct sci_out *out, uintptr_t return_address);

void sci_out_place(struct sci_out *out, uintptr_t return_address)
{
    if (sci_print_place) {
        sci_print_place(out, return_address);
        return;
    }
    /* One byte back is inside the call. The offset is what addr2line wants for a PIE. */
    uintptr_t call = return_address - 1;
    sci_out_number(out, "0x", call, 16);
    if (SCI_OWN_IMAGE && call - SCI_OWN_IMAGE < INT32_MAX)
        sci_out_number(out, ", offset 0x", call - SCI_OWN_IMAGE, 16);
}

void sci_out_own_thread(struct sci_out *out)
{
    if (!sci_print_own_thread || !sci_print_own_thread(out))
        sci_out_number(out, "", sci_os_thread_id(), 10);
}

void sci_out_own_stack(struct sci_out *out, uintptr_t return_address)
{
    if (sci_print_own_stack)
        sci_print_own_stack(out, return_address);
}
