/* What the unwinder's tests share. */
#ifndef TESTS_UNWIND_STACKS_H
#define TESTS_UNWIND_STACKS_H

#include "unwind/programs/unwind_shapes.h"

#include <sancommon/unwind.h>

#include <criterion/criterion.h>
#include <signal.h>
#include <ucontext.h>

#define NOINLINE __attribute__((noinline))
#define RETURN_ADDRESS() ((uintptr_t)__builtin_return_address(0))
/* Keeps the call before it from being a tail call. */
#define KEEP_FRAME() __asm__ volatile("")

enum { STACK_CAPACITY = MAX_CHAIN_LENGTH + 50 };

struct stack {
    size_t count;
    uintptr_t pcs[STACK_CAPACITY];
};

#define take_stack(stack) ((stack)->count = sc_unwind((stack)->pcs, STACK_CAPACITY))

static inline void read_stack(struct stack *stack, sc_depot *depot, sc_stack_id id)
{
    stack->count = sc_depot_get(depot, id, stack->pcs, STACK_CAPACITY);
}

/* Returns the count if `pc` is not there. */
static inline size_t index_of(const struct stack *stack, uintptr_t pc)
{
    size_t index = 0;
    while (index < stack->count && stack->pcs[index] != pc)
        index++;
    return index;
}

/* True if the chain's return addresses follow each other from `first`, up to the stack's end. */
static inline bool has_chain_at(const struct stack *stack, size_t first, const struct chain *chain)
{
    for (size_t i = 0; i < chain->length && first + i < stack->count; i++)
        if (stack->pcs[first + i] != chain->returns[chain->length - 1 - i])
            return false;
    return true;
}

static inline bool has_whole_chain(const struct stack *stack, const struct chain *chain)
{
    size_t first = index_of(stack, chain->returns[chain->length - 1]);
    return first + chain->length <= stack->count && has_chain_at(stack, first, chain);
}

/* Runs `at_end` under one frame of each shape. */
static inline void run_each_shape(struct chain *chain, void (*at_end)(struct chain *))
{
    *chain = (struct chain){.length = SHAPE_COUNT, .at_end = at_end};
    for (size_t shape = 0; shape < SHAPE_COUNT; shape++)
        chain->shapes[shape] = (uint8_t)shape;
    run_chain(chain);
}

static inline void handle_signal(int signal, void (*handler)(int, siginfo_t *, void *), int flags)
{
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags};
    cr_assert_eq(sigaction(signal, &action, NULL), 0);
}

/* musl has no makecontext. */
#ifdef __GLIBC__
static inline void run_on_fiber(void (*body)(void), void *stack, size_t size_bytes)
{
    static ucontext_t home, fiber;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = size_bytes};
    fiber.uc_link = &home;
    makecontext(&fiber, body, 0);
    swapcontext(&home, &fiber);
}
#endif

#if defined(__x86_64__)
#define CONTEXT_PC(context) ((context)->uc_mcontext.gregs[REG_RIP])
#define CONTEXT_SP(context) ((context)->uc_mcontext.gregs[REG_RSP])
#define CONTEXT_FP(context) ((context)->uc_mcontext.gregs[REG_RBP])
#define CONTEXT_REGISTERS(context) ((context)->uc_mcontext.gregs)
#define CONTEXT_REGISTER_COUNT 16
#elif defined(__aarch64__)
#define CONTEXT_PC(context) ((context)->uc_mcontext.pc)
#define CONTEXT_SP(context) ((context)->uc_mcontext.sp)
#define CONTEXT_FP(context) ((context)->uc_mcontext.regs[29])
#define CONTEXT_REGISTERS(context) ((context)->uc_mcontext.regs)
#define CONTEXT_REGISTER_COUNT 31
#endif

#endif
