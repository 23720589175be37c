/* Reads and changes the frame that the kernel builds for a signal handler, on x86-64 and AArch64.
 * The layouts are those of the kernel's arch/x86/kernel/signal_64.c and arch/arm64/kernel/signal.c.
 *
 *     x86-64, upwards:    return address | ucontext | siginfo | vector registers
 *     AArch64, upwards:   siginfo | ucontext, with records of other registers | frame record
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "platform/linux/libc/host_shared.h"

/* XSAVE needs this much, so a frame moves by a multiple of it. */
enum { FRAME_ALIGNMENT = 64 };

/* These enclose a function that is written in assembler, and so gets no prologue from the compiler.
 */
#define BEGIN_FUNCTION(name)                                                                   \
    ".pushsection .text." name ",\"ax\",%progbits\n.p2align 4\n.globl " name "\n.hidden " name \
    "\n.type " name ",%function\n" name ":\n"
#define END_FUNCTION(name) ".size " name ",.-" name "\n.popsection\n"

static struct sci_span span_of_bytes(const void *start, size_t size)
{
    return (struct sci_span){(uintptr_t)start, start ? (uintptr_t)start + size : 0};
}

#if defined(__x86_64__)

enum {
    RED_ZONE_BYTES = 128,
    TRAP_FLAG = 0x100,
    DIRECTION_FLAG = 0x400,
    PAGE_FAULT_TRAP = 14,
    PAGE_FAULT_WAS_WRITE = 2
};

_Static_assert(offsetof(ucontext_t, uc_mcontext.gregs) == 40 && REG_R12 == 4 && REG_RBP == 10 &&
                   REG_RSP == 15,
               "sci_os_capture_context spells out these offsets");

// clang-format off
__asm__(BEGIN_FUNCTION("sci_os_capture_context")
        ".cfi_startproc\n"
        "mov %r12, 40+4*8(%rdi)\n"
        "mov %r13, 40+5*8(%rdi)\n"
        "mov %r14, 40+6*8(%rdi)\n"
        "mov %r15, 40+7*8(%rdi)\n"
        "mov %rbp, 40+10*8(%rdi)\n"
        "mov %rbx, 40+11*8(%rdi)\n"
        "lea 8(%rsp), %rax\n"
        "mov %rax, 40+15*8(%rdi)\n"
        "mov (%rsp), %rax\n"
        "mov %rax, 40+16*8(%rdi)\n"
        "ret\n"
        ".cfi_endproc\n"
        END_FUNCTION("sci_os_capture_context")

        /* Unwinders know it by its bytes. They look up the address before it, hence the nop. */
        BEGIN_FUNCTION("sci_os_before_signal_return")
        "nop\n"
        ".globl sci_os_signal_return\n"
        ".hidden sci_os_signal_return\n"
        "sci_os_signal_return:\n"
        "movq $15, %rax\n" /* rt_sigreturn */
        "syscall\n"
        END_FUNCTION("sci_os_before_signal_return"));
// clang-format on

uintptr_t sci_os_context_sp(const ucontext_t *context)
{
    return (uintptr_t)context->uc_mcontext.gregs[REG_RSP];
}

struct sci_span sci_os_context_general_registers(const ucontext_t *context)
{
    return span_of_bytes(context->uc_mcontext.gregs, REG_RIP * sizeof(greg_t));
}

/* The FXSAVE area ends with a struct _fpx_sw_bytes. If its magic1 is set, the area is only the
 * start of an XSAVE area, whose size is its xstate_size. */
struct sci_span sci_os_context_vector_registers(const ucontext_t *context)
{
    enum { FXSAVE_BYTES = 512, MAGIC1_WORD = 464 / 4, XSTATE_SIZE_WORD = MAGIC1_WORD + 4 };
    enum { SCI_FP_XSTATE_MAGIC1 = 0x46505853 };
    const uint32_t *words = (const uint32_t *)(const void *)context->uc_mcontext.fpregs;
    bool is_extended = words && words[MAGIC1_WORD] == SCI_FP_XSTATE_MAGIC1;
    return span_of_bytes(words, is_extended ? words[XSTATE_SIZE_WORD] : FXSAVE_BYTES);
}

enum sci_access sci_os_context_access(const ucontext_t *context)
{
    const greg_t *registers = context->uc_mcontext.gregs;
    if (registers[REG_TRAPNO] != PAGE_FAULT_TRAP)
        return SCI_ACCESS_UNKNOWN;
    return registers[REG_ERR] & PAGE_FAULT_WAS_WRITE ? SCI_ACCESS_WRITE : SCI_ACCESS_READ;
}

static uintptr_t signal_frame_start(const siginfo_t *info, const ucontext_t *context)
{
    (void)info;
    return (uintptr_t)context - sizeof(uintptr_t);
}

/* The frame has been copied to `distance` bytes away. Changes the original, so that the return from
 * the present handler enters `handler` on the copy. */
static void enter_moved_frame(siginfo_t *info, ucontext_t *context, uintptr_t distance,
                              sci_signal_handler *handler)
{
    ucontext_t *copy = (ucontext_t *)((uintptr_t)context + distance);
    if (copy->uc_mcontext.fpregs)
        copy->uc_mcontext.fpregs = (fpregset_t)((uintptr_t)copy->uc_mcontext.fpregs + distance);
    greg_t *registers = context->uc_mcontext.gregs;
    registers[REG_RIP] = (greg_t)(uintptr_t)handler;
    registers[REG_RSP] = (greg_t)signal_frame_start(info, copy);
    registers[REG_RDI] = info->si_signo;
    registers[REG_RSI] = (greg_t)((uintptr_t)info + distance);
    registers[REG_RDX] = (greg_t)(uintptr_t)copy;
    registers[REG_RAX] = 0;
    /* A handler starts with these flags clear, and with a fresh floating-point unit. */
    registers[REG_EFL] &= ~(greg_t)(TRAP_FLAG | DIRECTION_FLAG);
    context->uc_mcontext.fpregs = NULL;
}

struct sci_call_registers sci_os_call_registers(ucontext_t *context)
{
    enum { SYSCALL_BYTES = 2 };
    uintptr_t *all = (uintptr_t *)context->uc_mcontext.gregs;
    return (struct sci_call_registers){
        .pc = &all[REG_RIP],
        .call = &all[REG_RAX],
        .result = &all[REG_RAX],
        .arguments = {&all[REG_RDI], &all[REG_RSI], &all[REG_RDX], &all[REG_R10], &all[REG_R8],
                      &all[REG_R9]},
        .instruction_bytes = SYSCALL_BYTES,
    };
}

#elif defined(__aarch64__)

enum {
    RED_ZONE_BYTES = 0,
    LINK_REGISTER = 30,
    BRANCH_TYPE_BITS = 0xc00,
    /* The kinds of record in a context. Only some libcs define them. */
    SCI_FPSIMD_MAGIC = 0x46508001,
    SCI_ESR_MAGIC = 0x45535201,
    SCI_EXTRA_MAGIC = 0x45585401
};

_Static_assert(offsetof(ucontext_t, uc_mcontext.regs) == 184,
               "sci_os_capture_context spells out this offset");

// clang-format off
__asm__(BEGIN_FUNCTION("sci_os_capture_context")
        ".cfi_startproc\n"
        "stp x19, x20, [x0, #184+19*8]\n"
        "stp x21, x22, [x0, #184+21*8]\n"
        "stp x23, x24, [x0, #184+23*8]\n"
        "stp x25, x26, [x0, #184+25*8]\n"
        "stp x27, x28, [x0, #184+27*8]\n"
        "stp x29, x30, [x0, #184+29*8]\n"
        "mov x1, sp\n"
        "stp x1, x30, [x0, #184+31*8]\n"
        "ret\n"
        ".cfi_endproc\n"
        END_FUNCTION("sci_os_capture_context")

        /* Unwinders know it by its bytes. They look up the address before it, hence the nop. */
        BEGIN_FUNCTION("sci_os_before_signal_return")
        "nop\n"
        ".globl sci_os_signal_return\n"
        ".hidden sci_os_signal_return\n"
        "sci_os_signal_return:\n"
        "mov x8, #139\n" /* rt_sigreturn */
        "svc #0\n"
        END_FUNCTION("sci_os_before_signal_return"));
// clang-format on

/* The records follow the general registers, and end with one whose magic number is 0. */
struct context_record {
    uint32_t magic, size;
    uint64_t first_value;
};

static struct context_record *find_context_record(const ucontext_t *context, uint32_t magic)
{
    struct context_record *record = (void *)(uintptr_t)context->uc_mcontext.__reserved;
    while (record->magic && record->magic != magic)
        record = (void *)((uintptr_t)record + record->size);
    return record->magic ? record : NULL;
}

uintptr_t sci_os_context_sp(const ucontext_t *context)
{
    return context->uc_mcontext.sp;
}

struct sci_span sci_os_context_general_registers(const ucontext_t *context)
{
    return span_of_bytes(context->uc_mcontext.regs,
                         sizeof context->uc_mcontext.regs + sizeof context->uc_mcontext.sp);
}

struct sci_span sci_os_context_vector_registers(const ucontext_t *context)
{
    const struct context_record *record = find_context_record(context, SCI_FPSIMD_MAGIC);
    return span_of_bytes(record, record ? record->size : 0);
}

/* The Arm manual's ESR_EL1: a data abort has the class 0x24, and WnR says that it was a write. */
enum sci_access sci_os_context_access(const ucontext_t *context)
{
    enum { ESR_CLASS_SHIFT = 26, ESR_CLASS_BITS = 0x3f, DATA_ABORT = 0x24, ESR_WNR = 1 << 6 };
    const struct context_record *record = find_context_record(context, SCI_ESR_MAGIC);
    if (!record || (record->first_value >> ESR_CLASS_SHIFT & ESR_CLASS_BITS) != DATA_ABORT)
        return SCI_ACCESS_UNKNOWN;
    return record->first_value & ESR_WNR ? SCI_ACCESS_WRITE : SCI_ACCESS_READ;
}

static uintptr_t signal_frame_start(const siginfo_t *info, const ucontext_t *context)
{
    (void)context;
    return (uintptr_t)info;
}

static void enter_moved_frame(siginfo_t *info, ucontext_t *context, uintptr_t distance,
                              sci_signal_handler *handler)
{
    ucontext_t *copy = (ucontext_t *)((uintptr_t)context + distance);
    /* Records that did not fit are elsewhere in the frame, and this one points to them. */
    struct context_record *extra = find_context_record(copy, SCI_EXTRA_MAGIC);
    if (extra)
        extra->first_value += distance;
    mcontext_t *machine = &context->uc_mcontext;
    machine->pc = (uintptr_t)handler;
    machine->sp = signal_frame_start(info, context) + distance;
    machine->regs[0] = (unsigned)info->si_signo;
    machine->regs[1] = (uintptr_t)info + distance;
    machine->regs[2] = (uintptr_t)copy;
    machine->regs[LINK_REGISTER] = (uintptr_t)sci_os_signal_return;
    machine->pstate &= ~(uint64_t)BRANCH_TYPE_BITS;
}

struct sci_call_registers sci_os_call_registers(ucontext_t *context)
{
    enum { SVC_BYTES = 4 };
    uintptr_t *all = (uintptr_t *)context->uc_mcontext.regs;
    return (struct sci_call_registers){
        .pc = (uintptr_t *)&context->uc_mcontext.pc,
        .call = &all[8],
        .result = &all[0],
        .arguments = {&all[0], &all[1], &all[2], &all[3], &all[4], &all[5]},
        .instruction_bytes = SVC_BYTES,
    };
}

#endif

uintptr_t sci_os_context_stack_in_use(const ucontext_t *context)
{
    return sci_os_context_sp(context) - RED_ZONE_BYTES;
}

const ucontext_t *sci_os_redeliver_signal(siginfo_t *info, ucontext_t *context, uintptr_t frame_end,
                                          uintptr_t top, sci_signal_handler *handler,
                                          sci_signal_mask mask)
{
    uintptr_t start = signal_frame_start(info, context);
    uintptr_t distance = (top - frame_end) & -(uintptr_t)FRAME_ALIGNMENT;
    if (!sci_os_probe_for_writing((struct sci_span){start + distance, frame_end + distance}))
        return NULL;
    __builtin_memcpy((void *)(start + distance), (const void *)start, frame_end - start);
    enter_moved_frame(info, context, distance, handler);
    sci_store_mask(&context->uc_sigmask, mask);
    return (const ucontext_t *)((uintptr_t)context + distance);
}
