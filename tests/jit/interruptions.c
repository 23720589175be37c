/* A signal after every instruction: lookups inside changes, and changes inside lookups.
 * This needs the x86 trap flag, and code that no sanitizer has added its own locks to. */
#include "generated.h"
#include "jit/jit.h"

#include <signal.h>
#include <string.h>
#include <ucontext.h>

TestSuite(interruptions, .timeout = 120);

#ifdef __x86_64__

enum { TRAP_FLAG = 0x100, NEIGHBOURS = 40 };

static char *code;
static volatile bool is_stepping;
static volatile unsigned steps, faults;
/* Returns whether to go on stepping. */
static bool (*volatile after_instruction)(void);

static void on_trap(int signal, siginfo_t *info, void *context)
{
    (void)signal, (void)info;
    greg_t *flags = &((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL];
    steps++;
    *flags = is_stepping && after_instruction() ? *flags | TRAP_FLAG : *flags & ~TRAP_FLAG;
}

static void start_stepping(bool (*action)(void))
{
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO}, NULL);
    after_instruction = action;
    steps = 0;
    is_stepping = true;
    raise(SIGTRAP);
}

/* Returns the first letter of the name, 'u' for unloaded code, or 0. It makes no system call. */
static char initial_in(const char *address, uint32_t generation)
{
    bool may_be_dropped = false;
    struct sci_jit_range *range =
        sci_pin_announced_code((uintptr_t)address, generation, &may_be_dropped);
    if (!range)
        return may_be_dropped ? 'u' : 0;
    char initial = sci_jit_name(range->code)[0];
    sci_jit_unpin(range);
    return initial;
}

static uint32_t old_generation;
static volatile bool saw_refusal;

static bool look_at_everything(void)
{
    faults += !strchr("ab", initial_in(code + 1, 0));
    faults += initial_in(code, 0) != 'l' || initial_in(code + 2, 0) != 'r';
    char past = initial_in(code + 1, old_generation);
    faults += past != 'a' && past != 'u';
    sc_status status = sc_jit_withdraw(code + 3);
    saw_refusal |= status == SC_REENTERED;
    faults += status != SC_REENTERED && status != SC_NOT_FOUND;
    return true;
}

Test(interruptions, lookups_are_right_at_every_instruction_of_a_change)
{
    code = map_code(4);
    assert_ok(announce_span(code, 1, "left"));
    assert_ok(announce_span(code + 2, 1, "right"));
    for (unsigned round = 0; round < 4; round++) {
        assert_ok(announce_span(code + 1, 1, "a"));
        assert_ok(sc_jit_set_history_limit(1000));
        old_generation = meet(code + 1);
        start_stepping(look_at_everything);
        bool went_well = sc_jit_withdraw(code + 1) == SC_OK &&
                         announce_span(code + 1, 1, "b") == SC_OK && meet(code + 1) &&
                         sc_jit_set_history_limit(0) == SC_OK && sc_jit_withdraw(code + 1) == SC_OK;
        is_stepping = false;
        cr_assert(went_well && steps > 500 && saw_refusal);
    }
    cr_assert_eq(faults, 0);
}

static unsigned chosen_step;

/* Replaces every range but the middle one, so that their memory goes to other ranges, live and
 * withdrawn. */
static bool replace_neighbours(void)
{
    if (steps < chosen_step)
        return true;
    for (size_t i = 0; i <= NEIGHBOURS; i++) {
        char *neighbour = code + (chosen_step % 2 ? i : NEIGHBOURS - i);
        if (i != NEIGHBOURS / 2 && meet(neighbour))
            sc_jit_withdraw(neighbour);
    }
    for (size_t i = 0; i <= NEIGHBOURS; i++)
        if (i != NEIGHBOURS / 2)
            faults += announce_span(code + i, 1, i == 1 ? "one" : "neighbour") != SC_OK;
    return false;
}

Test(interruptions, a_lookup_is_right_whichever_instruction_its_ranges_are_reused_at)
{
    code = map_code(NEIGHBOURS + 1);
    assert_ok(announce_span(code + NEIGHBOURS / 2, 1, "middle"));
    assert_ok(sc_jit_set_history_limit(4000));
    replace_neighbours();
    for (chosen_step = 1; chosen_step < 500; chosen_step++) {
        size_t offset = chosen_step % 2 ? 1 : NEIGHBOURS / 2;
        for (size_t turn = 0; turn < 2; turn++, offset ^= 1 ^ NEIGHBOURS / 2) {
            start_stepping(replace_neighbours);
            char initial = initial_in(code + offset, 0);
            is_stepping = false;
            cr_assert_eq(initial, offset == 1 ? 'o' : 'm', "step %u", chosen_step);
        }
    }
    cr_assert_eq(faults, 0);
}

/* Drops the older of two withdrawn ranges, and gives its memory to one at a higher address. */
static bool move_older_range_up(void)
{
    if (steps < chosen_step)
        return true;
    size_t entry_bytes = sizeof(struct sci_jit_range) + sizeof(struct sci_jit_code) + sizeof "kept";
    faults += sc_jit_set_history_limit(entry_bytes) != SC_OK;
    faults += announce_span(code + 3, 1, "higher") != SC_OK;
    return false;
}

Test(interruptions, a_search_of_the_history_goes_past_a_range_that_is_reused)
{
    code = map_code(4);
    bool was_interrupted = true;
    for (chosen_step = 1; was_interrupted; chosen_step++) {
        assert_ok(sc_jit_set_history_limit(0));
        assert_ok(sc_jit_set_history_limit(4000));
        for (size_t i = 0; i < 2; i++) {
            assert_ok(announce_span(code + i, 2, i ? "kept" : "old"));
            old_generation = meet(code + i);
            assert_ok(sc_jit_withdraw(code + i));
        }
        start_stepping(move_older_range_up);
        char initial = initial_in(code + 1, old_generation);
        is_stepping = false;
        cr_assert_eq(initial, 'k', "step %u", chosen_step);
        was_interrupted = sc_jit_withdraw(code + 3) == SC_OK;
    }
    cr_assert(faults == 0 && chosen_step > 100);
}

#endif
