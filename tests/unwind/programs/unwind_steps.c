/* Interrupts optimised code at every instruction, by x86's trap flag, and checks each stack against
 * a shadow stack that follows the calls. The code includes lazy binding, libc, the vdso and the
 * unwinder itself. Prints the number of steps, or the first wrong stack. */
#include "support/trap_flag.h"
#include "unwind_shapes.h"

#include <sancommon/unwind.h>

#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <ucontext.h>

enum { LONGEST_INSTRUCTION = 15, CAPACITY = 64 };

/* Outermost first. The frames from before the first step have no slot. */
static struct {
    uintptr_t pc, slot;
} shadow[CAPACITY];
static size_t shadow_depth, step_count;
static uintptr_t last_pc, last_sp;
static sc_depot depot;

static void follow_calls(uintptr_t pc, uintptr_t sp)
{
    while (shadow[shadow_depth - 1].slot < sp)
        shadow_depth--;
    uintptr_t top = *(const uintptr_t *)sp;
    if (sp == last_sp - sizeof top && top - last_pc - 1 < LONGEST_INSTRUCTION && top != pc) {
        shadow[shadow_depth].pc = top;
        shadow[shadow_depth++].slot = sp;
    }
    last_pc = pc;
    last_sp = sp;
}

static void print_pc(uintptr_t pc)
{
    Dl_info info = {.dli_fname = "?"};
    dladdr((void *)pc, &info);
    fprintf(stderr, "  %s+%#lx\n", info.dli_fname, pc - (uintptr_t)info.dli_fbase);
}

static void check_stack(const char *call, const uintptr_t *pcs, size_t count)
{
    bool is_right = count == shadow_depth + 1 && pcs[0] == last_pc;
    for (size_t i = 1; is_right && i < count; i++)
        is_right = pcs[i] == shadow[shadow_depth - i].pc;
    if (is_right)
        return;
    fprintf(stderr, "%s gave:\n", call);
    for (size_t i = 0; i < count; i++)
        print_pc(pcs[i]);
    fprintf(stderr, "in place of:\n");
    print_pc(last_pc);
    for (size_t i = shadow_depth; i-- > 0;)
        print_pc(shadow[i].pc);
    _Exit(1);
}

static void on_step(int signal, siginfo_t *info, void *ucontext)
{
    (void)signal, (void)info;
    const greg_t *registers = ((ucontext_t *)ucontext)->uc_mcontext.gregs;
    follow_calls((uintptr_t)registers[REG_RIP], (uintptr_t)registers[REG_RSP]);
    uintptr_t pcs[CAPACITY];
    check_stack("sc_unwind_context", pcs, sc_unwind_context(ucontext, pcs, CAPACITY));
    /* This handler and its trampoline come first. */
    check_stack("sc_unwind", pcs + 2, sc_unwind(pcs, CAPACITY) - 2);
    sc_stack_id id = sc_depot_capture_context(&depot, ucontext);
    check_stack("sc_depot_capture_context", pcs, sc_depot_get(&depot, id, pcs, CAPACITY));
    check_stack("sc_depot_capture", pcs, id == sc_depot_capture(&depot, 2) ? shadow_depth + 1 : 0);
    step_count++;
}

static int compare_numbers(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static void use_libraries(struct chain *chain)
{
    int numbers[] = {5, 3, 8, 1, 9, 2, 7};
    char text[64];
    struct timespec now;
    qsort(numbers, sizeof numbers / sizeof *numbers, sizeof *numbers, compare_numbers);
    snprintf(text, sizeof text, "%d %s %zu", numbers[0], strerror(numbers[1]), chain->length);
    strtod(text, NULL);
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);

    uintptr_t pcs[CAPACITY];
    if (sc_unwind(pcs, CAPACITY) < chain->length + 2 || pcs[2] != chain->returns[chain->length - 1])
        abort();
    sc_depot_capture(&depot, 0);
}

int main(void)
{
    static struct chain chain = {.length = SHAPE_COUNT, .at_end = use_libraries};
    for (size_t shape = 0; shape < SHAPE_COUNT; shape++)
        chain.shapes[shape] = (uint8_t)shape;
    uintptr_t pcs[CAPACITY];
    for (size_t count = sc_unwind(pcs, CAPACITY); count > 1; shadow_depth++) {
        shadow[shadow_depth].pc = pcs[--count];
        shadow[shadow_depth].slot = UINTPTR_MAX;
    }
    if (shadow[shadow_depth - 1].pc != (uintptr_t)__builtin_return_address(0))
        return 1;

    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO}, NULL);
    flip_trap_flag();
    run_chain(&chain);
    flip_trap_flag();
    printf("%zu\n", step_count);
}
