/* Gives unwind data only to __register_frame, and checks that both unwinders get it. */
#include "jit/code_memory.h"

#include <sancommon/hooks.h>
#include <sancommon/unwind.h>

#include <unwind.h>

void __register_frame(void *eh_frame);
void __deregister_frame(void *eh_frame);

SC_DEFINE_FRAME_REGISTRATION();

static uintptr_t outer_address;
static bool we_reach_it, libgcc_reaches_it;

static _Unwind_Reason_Code look_at_frame(struct _Unwind_Context *context, void *unused)
{
    (void)unused;
    libgcc_reaches_it |= _Unwind_GetIP(context) == outer_address;
    return _URC_NO_REASON;
}

static void walk_with_both(void)
{
    uintptr_t pcs[4];
    we_reach_it = sc_unwind(pcs, 4) == 4 && pcs[3] == outer_address;
    libgcc_reaches_it = false;
    _Unwind_Backtrace(look_at_frame, NULL);
}

static __attribute__((noinline)) void run(const char *code)
{
    outer_address = (uintptr_t)__builtin_return_address(0);
    CALL_THROUGH(code, walk_with_both);
    __asm__ volatile("");
}

int main(void)
{
    char *code = generate(1);
    struct {
        struct unwind_data records;
        uint32_t terminator;
    } frames = {unwind_data_for(code), 0};
    __register_frame(&frames);
    run(code);
    if (!we_reach_it || !libgcc_reaches_it)
        errx(1, "registered: we %d, libgcc %d", we_reach_it, libgcc_reaches_it);
    __deregister_frame(&frames);
    run(code);
    if (we_reach_it || libgcc_reaches_it)
        errx(1, "deregistered: we %d, libgcc %d", we_reach_it, libgcc_reaches_it);
    return 0;
}
