/* Generated code with no tables, and signed return addresses. */
#include "platform/os.h"
#include "stacks.h"

#if defined(__aarch64__)
#include <pthread.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

TestSuite(aarch64, .timeout = 120);

typedef void caller(void (*callback)(void));

static struct stack taken;
static struct chain chain;
static caller *call_through;
static uintptr_t outer_return, callback_return;

/* Its record is at the bottom of the frame, and so says nothing of the caller's stack pointer. */
static const uint32_t with_frame[] = {
    0xd503237f, /* pacibsp */
    0xa9bc7bfd, /* stp x29, x30, [sp, #-64]! */
    0x910003fd, /* mov x29, sp */
    0xd63f0000, /* blr x0 */
    0xa8c47bfd, /* ldp x29, x30, [sp], #64 */
    0xd50323ff, /* autibsp */
    0xd65f03c0  /* ret */
};

static char *generate(void)
{
    char *code = mmap(NULL, sizeof with_frame, PROT_READ | PROT_WRITE | PROT_EXEC,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, with_frame, sizeof with_frame);
    __builtin___clear_cache(code, code + sizeof with_frame);
    return code;
}

static void callback(void)
{
    callback_return = RETURN_ADDRESS();
    take_stack(&taken);
}

static void call_callback(struct chain *unused)
{
    volatile char frame[200];
    (void)unused;
    frame[0] = 0;
    outer_return = RETURN_ADDRESS();
    call_through(callback);
    frame[1] = frame[0];
}

Test(aarch64, finds_the_callers_stack_pointer_after_generated_code)
{
    call_through = (caller *)generate();
    for (unsigned round = 0; round < 2; round++) {
        run_each_shape(&chain, call_callback);
        cr_assert_eq(taken.pcs[1], callback_return);
        cr_assert_eq(taken.pcs[3], outer_return);
        cr_assert(has_whole_chain(&taken, &chain));
    }
}

/* As in glibc's resolver, the table leaves out the first push, which is the PLT's. */
void call_like_resolver(void (*callback)(void));
__asm__(".text\n"
        ".globl call_like_resolver\n"
        "call_like_resolver: .cfi_startproc\n"
        "stp x16, x30, [sp, #-16]!; .cfi_rel_offset x30, 8\n"
        "sub sp, sp, #208; .cfi_adjust_cfa_offset 208\n"
        "blr x0\n"
        "add sp, sp, #208\n"
        "ldp x17, x30, [sp], #16\n"
        "ret; .cfi_endproc");

Test(aarch64, finds_the_callers_of_a_lazily_bound_call)
{
    call_through = call_like_resolver;
    run_each_shape(&chain, call_callback);
    cr_assert_eq(taken.pcs[1], callback_return);
    cr_assert_eq(taken.pcs[3], outer_return);
    cr_assert(has_whole_chain(&taken, &chain));
}

/* The ends of a lazy binding, with the tables that binutils and glibc give them. */
extern const uint32_t plt_header[], resolver_start[], resolver_end[];
__asm__(".text\n"
        ".globl plt_header, resolver_start, resolver_end\n"
        "plt_header: stp x16, x30, [sp, #-16]!\n"
        "adrp x16, .; ldr x17, [x16, #8]; add x16, x16, #8; br x17\n"
        "resolver_start: .cfi_startproc\n"
        "nop; .cfi_rel_offset x30, 8\n"
        "stp x8, x9, [sp, #-208]!\n"
        "ldp x17, x30, [sp], #16\n"
        "resolver_end: br x16; .cfi_endproc");

/* Gets the context of a call that has done nothing yet, and moves it through a binding. */
static void move_through_binding(int signal, siginfo_t *info, void *ucontext)
{
    (void)signal, (void)info;
    ucontext_t *fresh = ucontext;
    const uint32_t *places[] = {plt_header + 1, plt_header + 2, plt_header + 3,
                                plt_header + 4, resolver_start, resolver_end};
    CONTEXT_PC(fresh) = fresh->uc_mcontext.regs[30];
    for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
        ucontext_t moved = *fresh;
        CONTEXT_PC(&moved) = (uintptr_t)places[i];
        CONTEXT_SP(&moved) -= places[i] == resolver_end ? 0 : 16;
        taken.count = sc_unwind_context(&moved, taken.pcs, STACK_CAPACITY);
        cr_assert_eq(taken.pcs[1], CONTEXT_PC(fresh), "place %zu", i);
        cr_assert_eq(taken.pcs[2], outer_return, "place %zu", i);
        cr_assert(has_whole_chain(&taken, &chain), "place %zu", i);
    }
}

Test(aarch64, finds_the_callers_at_both_ends_of_a_lazy_binding)
{
    handle_signal(SIGSEGV, move_through_binding, 0);
    call_through = NULL;
    run_each_shape(&chain, call_callback);
    cr_assert_gt(taken.count, 0);
}

/* Saves only the link register. */
void call_without_record(void (*callback)(void), caller *through);
__asm__(".text\n"
        ".globl call_without_record\n"
        "call_without_record: .cfi_startproc\n"
        "str x30, [sp, #-16]!; .cfi_def_cfa_offset 16; .cfi_offset x30, -16\n"
        "blr x1\n"
        "ldr x30, [sp], #16; .cfi_def_cfa_offset 0; .cfi_restore x30\n"
        "ret; .cfi_endproc");

Test(aarch64, stops_at_a_caller_of_generated_code_that_keeps_no_record)
{
    call_without_record(callback, (caller *)generate());
    cr_assert_eq(taken.count, 3);
    cr_assert_eq(taken.pcs[2], (uintptr_t)call_without_record + 8);
}

Test(aarch64, finds_the_caller_at_each_instruction_of_generated_code)
{
    uintptr_t code = (uintptr_t)generate(), return_address = code + 16, outer_fp = 0x10000;
    _Alignas(16) uintptr_t stack[10] = {outer_fp, return_address};
    for (size_t i = 0; i < sizeof with_frame / sizeof *with_frame; i++) {
        bool is_pushed = i >= 2 && i <= 4, is_linked = i == 3 || i == 4;
        ucontext_t context = {0};
        CONTEXT_PC(&context) = code + 4 * i;
        CONTEXT_SP(&context) = (uintptr_t)&stack[is_pushed ? 0 : 8];
        CONTEXT_FP(&context) = is_linked ? (uintptr_t)stack : outer_fp;
        CONTEXT_REGISTERS(&context)[30] = i == 4 ? code + 4 : return_address;
        cr_assert_geq(sc_unwind_context(&context, taken.pcs, STACK_CAPACITY), 2, "at %zu", i);
        cr_assert_eq(taken.pcs[1], return_address, "at %zu", i);
    }
}

static bool saw_signature;

static void look_for_signature(void)
{
    const uintptr_t *generated_record = *(uintptr_t **)__builtin_frame_address(0);
    take_stack(&taken);
    saw_signature |= generated_record[1] != taken.pcs[2];
    uintptr_t by_records[3];
    cr_assert_eq(sc_unwind_frame_pointers(by_records, 3), 3);
    cr_assert_eq(by_records[2], taken.pcs[2]);
    cr_assert_eq(taken.pcs[2], (uintptr_t)call_without_record + 8);
}

/* A signature is a few bits, which may all be 0, and varies with the stack pointer. */
Test(aarch64, strips_signatures_where_the_cpu_makes_them)
{
    caller *through = (caller *)generate();
    for (unsigned round = 0; round < 16; round++) {
        __asm__ volatile("" : : "r"(__builtin_alloca(16)));
        call_without_record(look_for_signature, through);
    }
    cr_assert_eq(saw_signature, (getauxval(AT_HWCAP) & HWCAP_PACA) != 0);
}

static void *find_own_stack(void *is_found)
{
    static _Thread_local volatile char above_descriptor[300 << 10];
    struct sci_os_thread thread;
    sci_os_describe_thread(&thread);
    uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
    *(bool *)is_found =
        !above_descriptor[0] && thread.stack_low < frame && frame < thread.stack_high;
    return NULL;
}

Test(aarch64, finds_the_stack_of_a_thread_with_much_static_tls)
{
    pthread_t thread;
    bool is_found = false;
    cr_assert_eq(pthread_create(&thread, NULL, find_own_stack, &is_found), 0);
    pthread_join(thread, NULL);
    cr_assert(is_found);
}
#endif
