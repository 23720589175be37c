/* Walks from registers and stacks that make no sense. */
#include "stacks.h"
#include "support/child.h"
#include "support/random.h"

#include <errno.h>
#include <sys/auxv.h>
#include <sys/mman.h>

TestSuite(garbage, .timeout = 120);

enum { PAGE_BYTES = 4096, FAKE_WORDS = 2 * PAGE_BYTES / sizeof(uintptr_t), CAPACITY = 64 };

static struct stack real;
static ucontext_t context;
static uintptr_t *fake_stack;
static uintptr_t trampoline;

/* Two pages between two that cannot be read. */
static uintptr_t *map_guarded_words(void)
{
    char *pages = mmap(NULL, 4 * PAGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    cr_assert_eq(mprotect(pages + PAGE_BYTES, 2 * PAGE_BYTES, PROT_READ | PROT_WRITE), 0);
    return (uintptr_t *)(pages + PAGE_BYTES);
}

static void note_real_frames(int signal, siginfo_t *info, void *ucontext)
{
    (void)signal, (void)info;
    take_stack(&real);
    trampoline = real.pcs[index_of(&real, (uintptr_t)CONTEXT_PC((ucontext_t *)ucontext)) - 1];
}

static void raise_signal(struct chain *unused)
{
    (void)unused;
    raise(SIGUSR1);
}

static void prepare(void)
{
    static struct chain chain;
    fake_stack = map_guarded_words();
    handle_signal(SIGUSR1, note_real_frames, 0);
    run_each_shape(&chain, raise_signal);
}

/* Mostly values that take a walk further. */
static uintptr_t random_word(uint64_t *seed)
{
    uintptr_t near = random_below(seed, 4 * PAGE_BYTES) - (uintptr_t)PAGE_BYTES;
    uintptr_t real_pc = real.pcs[random_below(seed, (uint32_t)real.count)];
    switch (random_below(seed, 12)) {
    case 0:
        return random_next(seed) >> random_below(seed, 64);
    case 1:
        return near - PAGE_BYTES;
    case 2:
        return getauxval(AT_SYSINFO_EHDR) + near;
    case 3:
        return (uintptr_t)fake_stack + near;
    case 4:
    case 5:
    case 6:
        return (uintptr_t)fake_stack + (near & -sizeof near);
    case 7:
        return ((uintptr_t)__builtin_frame_address(0) + (near << random_below(seed, 12))) &
               -sizeof near;
    case 8:
        return real_pc + (near << random_below(seed, 7));
    default:
        return real_pc;
    }
}

Test(garbage, survives_a_million_random_register_states)
{
    static sc_depot depot = {.max_bytes = 1 << 20};
    uint64_t seed = 1;
    size_t deep_count = 0;
    prepare();
    unsigned round_count = repeats(1000000);
    for (unsigned round = 0; round < round_count; round++) {
        uintptr_t pcs[CAPACITY];
        fake_stack[random_below(&seed, FAKE_WORDS)] = random_word(&seed);
        CONTEXT_REGISTERS(&context)
        [random_below(&seed, CONTEXT_REGISTER_COUNT)] = (intptr_t)random_word(&seed);
        CONTEXT_PC(&context) = (intptr_t)random_word(&seed);
        CONTEXT_SP(&context) = (intptr_t)random_word(&seed);
        CONTEXT_FP(&context) = (intptr_t)random_word(&seed);
        size_t count = sc_unwind_context(&context, pcs, CAPACITY);
        if (count == 0 || pcs[0] != (uintptr_t)CONTEXT_PC(&context))
            cr_assert(false, "round %u", round);
        deep_count += count > 2;
        if (round % 64 == 0)
            sc_depot_capture_context(&depot, &context);
    }
    cr_assert_gt(deep_count, round_count / 1000, "%zu", deep_count);
}

/* Walks from code with no table, through frame records at fake_stack[first] and on. */
static size_t walk_fake_records(size_t first)
{
    static uintptr_t *no_code;
    no_code = no_code ? no_code : map_guarded_words();
    uintptr_t pcs[CAPACITY];
    CONTEXT_PC(&context) = (intptr_t)(no_code + 8);
    CONTEXT_SP(&context) = (intptr_t)fake_stack;
    CONTEXT_FP(&context) = (intptr_t)&fake_stack[first];
    return sc_unwind_context(&context, pcs, CAPACITY);
}

/* Returns the address after a copy of a real call, where there is no table. */
static uintptr_t copy_real_call(void)
{
    enum { CALL_BYTES = 8 };
    volatile char *copy = (char *)map_guarded_words();
    for (size_t i = 0; i < CALL_BYTES; i++)
        copy[i] = *(const char *)(real.pcs[0] - CALL_BYTES + i);
    return (uintptr_t)copy + CALL_BYTES;
}

static void link_record(size_t from, size_t to, uintptr_t pc)
{
    fake_stack[from] = (uintptr_t)&fake_stack[to];
    fake_stack[from + 1] = pc;
}

Test(garbage, ends_at_frames_that_link_to_themselves_or_each_other)
{
    prepare();
    uintptr_t pc = copy_real_call();
    link_record(10, 10, pc);
    cr_assert_eq(walk_fake_records(10), 2);
    link_record(10, 20, pc);
    link_record(20, 10, pc);
    cr_assert_eq(walk_fake_records(10), 3);
}

Test(garbage, lists_no_address_that_follows_no_call)
{
    prepare();
    link_record(10, 0, copy_real_call());
    cr_assert_eq(walk_fake_records(10), 2);
    link_record(10, 0, copy_real_call() + 64);
    cr_assert_eq(walk_fake_records(10), 1);
    link_record(10, 0, 0xdead0000);
    cr_assert_eq(walk_fake_records(10), 1);
}

Test(garbage, ends_at_a_signal_frame_that_returns_to_itself)
{
    prepare();
    ucontext_t *saved = (ucontext_t *)fake_stack;
    uintptr_t pcs[CAPACITY];
    CONTEXT_PC(saved) = (intptr_t)trampoline;
    CONTEXT_SP(saved) = (intptr_t)saved;
    cr_assert_leq(sc_unwind_context(saved, pcs, CAPACITY), 2);
}

Test(garbage, keeps_errno_when_address_checks_fail)
{
    prepare();
    errno = EDOM;
    size_t count = walk_fake_records(FAKE_WORDS + 2);
    int errno_after = errno;
    cr_assert_eq(count, 1);
    cr_assert_eq(errno_after, EDOM);
}
