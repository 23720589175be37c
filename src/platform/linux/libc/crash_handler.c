/* Tells the handler of a crash from a thread that blocks signals of its own accord, as a pool's
 * workers do. The kernel keeps no record of running handlers. So this asks whether some signal's
 * action would have given the thread the mask and the stack that it has. */
#include "platform/linux/syscall.h"

enum { LAST_CRASH_SIGNAL = SCI_SIGSEGV };
enum { SCI_SA_ONSTACK = 0x08000000, SCI_SS_ONSTACK = 1, SCI_SS_DISABLE = 2 };

static bool has_unused_signal_stack(void)
{
    struct {
        uintptr_t start;
        int flags;
        size_t size_bytes;
    } stack = {.flags = SCI_SS_DISABLE};
    SCI_SYSCALL(sigaltstack, NULL, &stack);
    return !(stack.flags & (SCI_SS_ONSTACK | SCI_SS_DISABLE));
}

static bool action_explains_mask(unsigned number, sci_signal_mask mask)
{
    struct {
        uintptr_t handler, flags, restorer;
        sci_signal_mask mask;
    } action = {0};
    SCI_SYSCALL(rt_sigaction, number, NULL, &action, sizeof mask);
    /* A handler that has been reset, as by SA_RESETHAND, leaves flags behind. */
    bool was_ever_set = action.handler || action.flags;
    /* Code that faults had not blocked the signals of faults, or the kernel would have killed it.
     * So only the action blocks them. */
    sci_signal_mask faults = SCI_CRASH_SIGNALS & ~SCI_SIGNAL_BIT(SCI_SIGABRT);
    return was_ever_set && (mask & faults) == ((action.mask | SCI_SIGNAL_BIT(number)) & faults) &&
           !(action.flags & SCI_SA_ONSTACK && has_unused_signal_stack());
}

bool sci_os_may_be_in_crash_handler(sci_signal_mask mask)
{
    for (unsigned number = 1; number <= LAST_CRASH_SIGNAL; number++)
        if (mask & SCI_CRASH_SIGNALS & SCI_SIGNAL_BIT(number) && action_explains_mask(number, mask))
            return true;
    return false;
}
