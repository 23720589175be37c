/* Generated code with no tables, and frames that need a register besides the frame pointer. */
#include "stacks.h"
#include "unwind/programs/unwind_plugin.h"

#if defined(__x86_64__)
#include "support/trap_flag.h"

#include <string.h>
#include <sys/mman.h>

TestSuite(x86_64, .timeout = 120);

typedef void caller(void (*callback)(void));

static struct stack taken;
static struct chain chain;
static caller *call_through;
static uintptr_t outer_return, callback_return;

static void callback(void)
{
    callback_return = RETURN_ADDRESS();
    take_stack(&taken);
}

static void call_callback(struct chain *unused)
{
    (void)unused;
    outer_return = RETURN_ADDRESS();
    call_through(callback);
    KEEP_FRAME();
}

/* Puts the code at the start of a page, after one that cannot be read. */
static uint8_t *generate(const char *code, size_t size)
{
    uint8_t *pages = mmap(NULL, 8192, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    cr_assert_eq(mprotect(pages + 4096, 4096, PROT_READ | PROT_WRITE | PROT_EXEC), 0);
    return memcpy(pages + 4096, code, size);
}

/* UBSan looks for a signature before a function that is called through a pointer. */
static const char with_frame[] = "\x90\x90\x90\x90\x90\x90\x90\x90"
                                 "\x55\x48\x89\xe5"  /* push %rbp; mov %rsp, %rbp */
                                 "\xff\xd7\x5d\xc3"; /* call *%rdi; pop %rbp; ret */

Test(x86_64, passes_through_generated_code_that_keeps_a_frame_pointer)
{
    call_through = (caller *)(generate(with_frame, sizeof with_frame) + 8);
    for (unsigned round = 0; round < 2; round++) {
        run_each_shape(&chain, call_callback);
        cr_assert_eq(taken.pcs[1], callback_return);
        cr_assert_eq(taken.pcs[3], outer_return);
        cr_assert(has_whole_chain(&taken, &chain));
    }
}

Test(x86_64, stops_at_generated_code_that_keeps_none)
{
    /* push %rbp; mov $0x10000, %ebp; call *%rdi; pop %rbp; ret */
    static const char code[] = "\x90\x90\x90\x90\x90\x90\x90\x90"
                               "\x55\xbd\x00\x00\x01\x00\xff\xd7\x5d\xc3";
    call_through = (caller *)(generate(code, sizeof code) + 8);
    run_each_shape(&chain, call_callback);
    cr_assert_eq(taken.count, 2);
    cr_assert_eq(taken.pcs[1], callback_return);
}

Test(x86_64, finds_the_caller_at_each_instruction_of_generated_code)
{
    const uint8_t *code = generate(with_frame + 8, sizeof with_frame - 8);
    uintptr_t return_address = (uintptr_t)code + 6, outer_fp = 0x10000;
    uintptr_t stack[] = {outer_fp, return_address, 0, 0}, record = (uintptr_t)stack;
    const struct {
        uintptr_t offset, sp, fp;
    } states[] = {{0, record + 8, outer_fp},
                  {1, record, outer_fp},
                  {4, record, record},
                  {6, record, record},
                  {7, record + 8, outer_fp}};
    for (size_t i = 0; i < sizeof states / sizeof *states; i++) {
        ucontext_t context = {0};
        CONTEXT_PC(&context) = (greg_t)(code + states[i].offset);
        CONTEXT_SP(&context) = (greg_t)states[i].sp;
        CONTEXT_FP(&context) = (greg_t)states[i].fp;
        cr_assert_eq(sc_unwind_context(&context, taken.pcs, STACK_CAPACITY), 2, "state %zu", i);
        cr_assert_eq(taken.pcs[1], return_address);
    }
}

Test(x86_64, lists_a_call_that_a_debugger_has_put_a_breakpoint_on)
{
    const struct {
        char code[9];
        size_t count;
    } cases[] = {{"\x90\x90\x90\xcc\xf0\xff\xff\xff", 2},  /* call .-11 */
                 {"\x90\x90\x90\x90\x90\x90\xcc\xd7", 2},  /* call *%rdi */
                 {"\x90\x90\xcc\x15\x00\x10\x00\x00", 2},  /* call *0x1000(%rip) */
                 {"\xc3\xcc\xcc\xcc\xcc\xcc\xcc\xcc", 1}}; /* The padding before a function. */
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        uintptr_t stack[] = {(uintptr_t)generate(cases[i].code, 8) + 8, 0};
        ucontext_t context = {0};
        CONTEXT_SP(&context) = (greg_t)stack;
        cr_assert_eq(sc_unwind_context(&context, taken.pcs, STACK_CAPACITY), cases[i].count,
                     "case %zu", i);
    }
}

static uintptr_t own_return_address(uintptr_t unused)
{
    (void)unused;
    return RETURN_ADDRESS();
}

Test(x86_64, reads_unchanged_words_by_the_rules_of_the_plugin_that_is_loaded_now)
{
    enum { SMALL_FRAME_WORDS = 40, ROUNDS = 20 };
    take_stack(&taken);
    /* The small plugin's frame ends at the stack's root, and the large one's at a zero. */
    uintptr_t words[200] = {0};
    for (size_t i = 1; i < SMALL_FRAME_WORDS; i++)
        words[i] = taken.pcs[taken.count - 1];
    ucontext_t context = {0};
    CONTEXT_SP(&context) = (greg_t)words;
    unsigned takeovers = 0;
    for (unsigned round = 0; round < ROUNDS; round++) {
        struct plugin plugin = load_plugin(round % 2 ? PLUGIN_PATH("large") : PLUGIN_PATH("small"));
        uintptr_t pc = plugin.call(own_return_address);
        takeovers += pc == words[0];
        words[0] = pc;
        for (unsigned walk = 0; walk < 3; walk++)
            cr_assert_eq(sc_unwind_context(&context, taken.pcs, STACK_CAPACITY), round % 2 ? 2 : 3);
        dlclose(plugin.handle);
    }
    cr_assert_gt(takeovers, ROUNDS / 2);
}

/* ---- Code in a module, with no table ---- */

void call_with_record(void (*callback)(void)), call_leaving_rbp(void (*callback)(void));
void call_with_null_rbp(void (*callback)(void)), call_with_bad_table(void (*callback)(void));
void call_after_return(void (*callback)(void)), call_after_neighbour(void (*callback)(void));
void call_with_false_argc(void (*callback)(void));
void plain_leaf(void), pushing_leaf(void), leaf_with_locals(void), leaf_plt_entry(void);
/* The function with a table in between keeps each from being taken for part of the one before. */
#define AFTER_A_TABLE ".cfi_startproc; pushq %rbp; movq %rsp, %rbp; popq %rbp; ret; .cfi_endproc\n"
__asm__(
    ".text\n" AFTER_A_TABLE
    "call_with_record: pushq %rbp; movq %rsp, %rbp; call *%rdi; popq %rbp; ret\n" AFTER_A_TABLE
    "call_leaving_rbp: pushq %rax; call *%rdi; popq %rax; ret\n"
    "call_with_null_rbp: pushq %rbp; xorl %ebp, %ebp; call *%rdi; popq %rbp; ret\n"
    "call_after_return: pushq %rbp; movq %rsp, %rbp; jmp 1f; popq %rbp; ret\n"
    ".p2align 4; 1: xorl %eax, %eax; call *%rdi; popq %rbp; ret\n"
    ".p2align 4; call_after_neighbour: pushq %rax; nop; call *%rdi; popq %rax; ret\n" AFTER_A_TABLE
    /* Its locals are a count of 1, a pointer up the stack, and NULL. */
    "call_with_false_argc: leaq 8(%rsp), %rax; pushq $0; pushq %rax; pushq $1\n"
    "call *%rdi; addq $24, %rsp; ret\n"
    "call_with_bad_table: .cfi_startproc simple\n"
    "pushq %rax; call *%rdi; popq %rax; ret; .cfi_endproc\n"
    "plain_leaf: nop; int3; nop; ret\n"
    /* Known values, since the bytes before a stray pointer may look like a call. */
    "pushing_leaf: movl $1, %eax; pushq %rax; pushq %rax; int3; nop; popq %rax; popq %rax; ret\n"
    "leaf_plt_entry: jmp *leaf_slot(%rip)\n"
    /* Its locals hold a stale return address, from a call to itself. */
    "leaf_with_locals: subq $24, %rsp; leaq 1f(%rip), %rax; movq %rax, (%rsp)\n"
    "int3; nop; addq $24, %rsp; ret\n"
    "call leaf_with_locals; 1: ret\n"
    ".data; leaf_slot: .quad plain_leaf; .text");

static sc_depot depot;
static sc_stack_id captured;

static void capture_in_callback(void)
{
    for (volatile unsigned round = 0; round < 2; round++)
        captured = sc_depot_capture(&depot, 0);
    read_stack(&taken, &depot, captured);
}

/* Leaves a frame record for a careless walk to find. */
static NOINLINE void call_from_linked_frame(caller *through)
{
    __asm__ volatile("" : : "r"(__builtin_frame_address(0)));
    outer_return = RETURN_ADDRESS();
    through(capture_in_callback);
    KEEP_FRAME();
}

Test(x86_64, follows_the_frame_pointer_only_of_a_function_that_sets_it)
{
    call_from_linked_frame(call_with_record);
    cr_assert(taken.pcs[3] == outer_return && !sc_depot_is_cut(&depot, captured));
    call_from_linked_frame(call_after_return);
    cr_assert(taken.pcs[3] == outer_return && !sc_depot_is_cut(&depot, captured));
    caller *const others[] = {call_leaving_rbp, call_with_null_rbp, call_with_bad_table,
                              call_after_neighbour, call_with_false_argc};
    for (size_t i = 0; i < sizeof others / sizeof *others; i++) {
        call_from_linked_frame(others[i]);
        cr_assert(taken.count == 2 && sc_depot_is_cut(&depot, captured), "case %zu", i);
    }
}

static void capture_at_trap(int signal, siginfo_t *info, void *ucontext)
{
    (void)signal, (void)info;
    captured = sc_depot_capture_context(&depot, ucontext);
    read_stack(&taken, &depot, captured);
}

static bool sample_has_callers(uintptr_t return_address)
{
    return taken.count > 2 && taken.pcs[2] == return_address && !sc_depot_is_cut(&depot, captured);
}

Test(x86_64, keeps_the_callers_of_a_leaf_where_the_call_shows_them)
{
    handle_signal(SIGTRAP, capture_at_trap, 0);
    plain_leaf();
    cr_assert(sample_has_callers(RETURN_ADDRESS()));
    pushing_leaf();
    cr_assert(sample_has_callers(RETURN_ADDRESS()));
    leaf_plt_entry();
    cr_assert(sample_has_callers(RETURN_ADDRESS()));
    register void (*through_register)(void) __asm__("r11") = plain_leaf;
    __asm__ volatile("call *%0" : : "r"(through_register) : "memory");
    cr_assert(sample_has_callers(RETURN_ADDRESS()));
    leaf_with_locals();
    cr_assert(taken.count == 1 && sc_depot_is_cut(&depot, captured));
}

/* ---- Frames that need other registers, or change stacks ---- */

/* Keeps its frame in %rbx, as the loader's resolver does. */
void call_with_frame_in_rbx(void (*callback)(void));
/* Makes its call on the stack that ends at `top`. */
void call_on_stack(void (*callback)(void), void *top);
__asm__(".text\n"
        "call_with_frame_in_rbx: .cfi_startproc\n"
        "pushq %rbx; .cfi_def_cfa_offset 16; .cfi_offset rbx, -16\n"
        "movq %rsp, %rbx; .cfi_def_cfa_register rbx\n"
        "andq $-256, %rsp\n"
        "call *%rdi\n"
        "movq %rbx, %rsp; popq %rbx; .cfi_def_cfa rsp, 8\n"
        "ret; .cfi_endproc\n"
        "call_on_stack: .cfi_startproc\n"
        "pushq %rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16\n"
        "movq %rsp, %rbp; .cfi_def_cfa_register rbp\n"
        "movq %rsi, %rsp\n"
        "call *%rdi\n"
        "leave; .cfi_def_cfa rsp, 8\n"
        "ret; .cfi_endproc\n");

static void take_whole_stack(struct chain *unused)
{
    (void)unused;
    take_stack(&taken);
}

static struct chain inner_chain;

static void run_inner_chain(void)
{
    run_each_shape(&inner_chain, take_whole_stack);
}

static void call_inner_chain(void)
{
    call_with_frame_in_rbx(run_inner_chain);
    KEEP_FRAME();
}

static void call_twice_with_frame_in_rbx(void (*unused)(void))
{
    (void)unused;
    call_with_frame_in_rbx(call_inner_chain);
    KEEP_FRAME();
}

Test(x86_64, recovers_a_register_that_inner_frames_saved)
{
    call_through = call_twice_with_frame_in_rbx;
    for (unsigned round = 0; round < 2; round++) {
        run_each_shape(&chain, call_callback);
        cr_assert(has_whole_chain(&taken, &inner_chain));
        cr_assert(has_whole_chain(&taken, &chain));
    }
}

static void call_on_other_stack(void (*function)(void))
{
    static _Alignas(16) char stack[64 << 10];
    call_on_stack(function, stack + sizeof stack);
    KEEP_FRAME();
}

Test(x86_64, follows_a_call_back_from_another_stack)
{
    call_through = call_on_other_stack;
    run_each_shape(&chain, call_callback);
    cr_assert(has_whole_chain(&taken, &chain));
}

/* Jumps to a stub that makes the call and jumps back, as glibc 2.17 does to wait for a lock. Only
 * the row inside the call leads to the function. Every other leads to the call's return address,
 * with the stack pointer as it is there. The escapes are DW_CFA_val_expression of DW_OP_breg16, and
 * DW_CFA_def_cfa_offset_sf. */
#define LEADS_TO_PC_PLUS(sleb128) ".cfi_escape 0x16, 16, 2, 0x80, " #sleb128 "\n"
#define CFA_IS_128_UNDER_SP ".cfi_escape 0x13, 16\n"
void call_through_stub(void (*callback)(void));
// clang-format off
__asm__(".text\n"
        "call_through_stub: .cfi_startproc\n"
        "pushq %rbx; .cfi_def_cfa_offset 16\n"
        "jmp 2f\n"
        "1: popq %rbx; .cfi_def_cfa_offset 8\n"
        "ret; .cfi_endproc\n"
        "2: .cfi_startproc simple; .cfi_def_cfa rsp, 0\n"
        CFA_IS_128_UNDER_SP LEADS_TO_PC_PLUS(9)
        "subq $128, %rsp\n"
        ".cfi_def_cfa_offset 0\n" LEADS_TO_PC_PLUS(2)
        ".byte 0xff\n" /* The first half of `call *%rdi`. */
        ".cfi_def_cfa_offset 128\n" LEADS_TO_PC_PLUS(0x75)
        ".byte 0xd7\n"
        "addq $128, %rsp\n"
        CFA_IS_128_UNDER_SP LEADS_TO_PC_PLUS(0x79)
        "jmp 1b; .cfi_endproc\n");
// clang-format on

Test(x86_64, passes_a_stub_that_was_reached_by_a_jump)
{
    call_through = call_through_stub;
    run_each_shape(&chain, call_callback);
    cr_assert(has_whole_chain(&taken, &chain));
}

static size_t step_count, whole_count;

static void check_step(int signal, siginfo_t *info, void *ucontext)
{
    (void)signal, (void)info;
    static struct stack from_context, from_handler;
    from_context.count = sc_unwind_context(ucontext, from_context.pcs, STACK_CAPACITY);
    take_stack(&from_handler);
    step_count++;
    whole_count += has_whole_chain(&from_context, &chain) && has_whole_chain(&from_handler, &chain);
}

static void step_through_stub(struct chain *unused)
{
    (void)unused;
    flip_trap_flag();
    call_through_stub(flip_trap_flag); /* Steps up to the call, */
    call_through_stub(flip_trap_flag); /* and from it on. */
    flip_trap_flag();
    KEEP_FRAME();
}

Test(x86_64, passes_such_a_stub_at_each_instruction)
{
    handle_signal(SIGTRAP, check_step, 0);
    run_each_shape(&chain, step_through_stub);
    cr_assert_gt(step_count, 10);
    cr_assert_eq(whole_count, step_count);
}

/* Its table says that it leads to itself. */
void trap_in_endless_stub(void);
__asm__(".text\n"
        "trap_in_endless_stub: .cfi_startproc simple; .cfi_def_cfa rsp, 0\n"
        ".cfi_escape 0x16, 16, 2, 0x80, 0\n"
        "int3; ret; .cfi_endproc\n");

static void take_context(int signal, siginfo_t *info, void *ucontext)
{
    (void)signal, (void)info;
    taken.count = sc_unwind_context(ucontext, taken.pcs, STACK_CAPACITY);
}

Test(x86_64, gives_up_on_a_stub_that_leads_to_itself)
{
    handle_signal(SIGTRAP, take_context, 0);
    trap_in_endless_stub();
    cr_assert(taken.count > 0 && taken.count < 20, "%zu frames", taken.count);
}
#endif
