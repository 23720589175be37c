/* A program's own crash handler mostly ends by raising its signal again, as Python's and gfortran's
 * do. That signal has no address, and comes from inside libc. A report wants the fault instead. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "host/signals.h"
#include "platform/cpu.h"
#include "unwind/unwind.h"

static uintptr_t pc_of_context(const ucontext_t *context)
{
    uintptr_t registers[SCI_REGISTER_COUNT];
    return sci_os_context_registers(context, registers);
}

void sci_note_handed_fault(struct sci_host_thread *host, const siginfo_t *info,
                           const ucontext_t *context)
{
    host->handed_fault = (struct sci_handed_fault){info->si_signo, info->si_code, info->si_addr,
                                                   pc_of_context(context), context};
}

struct fault_search {
    uintptr_t pc;
    bool is_found;
};

static bool search_for_fault(uintptr_t pc, bool is_exact, sci_generation generation, void *context)
{
    (void)generation;
    struct fault_search *search = context;
    search->is_found = is_exact && pc == search->pc;
    return !search->is_found;
}

void sci_recover_handed_fault(siginfo_t *info, const ucontext_t **context)
{
    struct sci_thread *self = sci_own_thread();
    const struct sci_handed_fault *fault = self ? &sci_host_of(self)->handed_fault : NULL;
    bool is_sent_by_self = (info->si_code == SI_TKILL || info->si_code == SI_USER) &&
                           (uint64_t)info->si_pid == sci_os_process_id();
    if (!fault || fault->number != info->si_signo || !is_sent_by_self)
        return;
    /* A signal that the handler had blocked comes once it has returned, at the fault itself. Any
     * other comes inside it. If it has jumped out, the fault is on the stack no more. */
    if (pc_of_context(*context) != fault->pc) {
        struct fault_search search = {fault->pc, false};
        sci_unwind_each(*context, search_for_fault, &search);
        if (!search.is_found)
            return;
        *context = fault->context;
    }
    *info = (siginfo_t){.si_signo = fault->number, .si_code = fault->code};
    info->si_addr = fault->address;
}
