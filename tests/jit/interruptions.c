/* A signal after every instruction: lookups inside changes, and changes inside lookups.
 * This needs the x86 trap flag, and code that no sanitizer has added its own locks to. */
#include "gdb_interface.h"
#include "generated.h"
#include "jit/record.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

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
    struct sci_jit_names names;
    struct sci_jit_range *range = sci_jit_pin_names((uintptr_t)address, generation, &names);
    if (!range)
        return sci_jit_may_have_dropped((uintptr_t)address, generation) ? 'u' : 0;
    char initial = names.function[0];
    sci_jit_unpin(range);
    return initial;
}

static size_t footprint_at(const char *address)
{
    struct sci_jit_names names;
    struct sci_jit_range *range = sci_jit_pin_names((uintptr_t)address, 0, &names);
    size_t size_bytes = sci_jit_footprint(range->code);
    sci_jit_unpin(range);
    return size_bytes;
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
    assert_ok(sc_jit_set_history_limit(NEIGHBOURS * footprint_at(code + NEIGHBOURS / 2) * 2));
    replace_neighbours();
    for (chosen_step = 1; chosen_step < 500; chosen_step++) {
        uint32_t generation = meet(code + 1);
        start_stepping(replace_neighbours);
        char replaced = initial_in(code + 1, generation);
        is_stepping = false;
        start_stepping(replace_neighbours);
        char kept = initial_in(code + NEIGHBOURS / 2, 0);
        is_stepping = false;
        cr_assert(replaced == 'o' && kept == 'm', "step %u", chosen_step);
    }
    cr_assert_eq(faults, 0);
}

static size_t kept_bytes;

/* Drops the older of two withdrawn ranges, and gives its memory to one at a higher address. */
static bool move_older_range_up(void)
{
    if (steps < chosen_step)
        return true;
    faults += sc_jit_set_history_limit(kept_bytes) != SC_OK;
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
            kept_bytes = footprint_at(code + i);
            assert_ok(sc_jit_withdraw(code + i));
        }
        /* This leaves the two ranges only in the history. */
        assert_ok(announce_span(code, 3, "successor"));
        start_stepping(move_older_range_up);
        char initial = initial_in(code + 1, old_generation);
        is_stepping = false;
        cr_assert_eq(initial, 'k', "step %u", chosen_step);
        assert_ok(sc_jit_withdraw(code));
        was_interrupted = sc_jit_withdraw(code + 3) == SC_OK;
    }
    cr_assert(faults == 0 && chosen_step > 100);
}

/* Takes the neighbour that leads the chain, and gives its memory to a range in another chain. */
static bool move_neighbour_away(void)
{
    if (steps < chosen_step)
        return true;
    faults += sc_jit_withdraw(code + 1) != SC_OK;
    faults += announce_span(code + 1000, 1, "far") != SC_OK;
    return false;
}

Test(interruptions, a_lookup_that_is_led_into_another_chain_starts_again)
{
    code = map_code(1001);
    assert_ok(announce_span(code, 1, "wanted"));
    bool was_interrupted = true;
    for (chosen_step = 1; was_interrupted; chosen_step++) {
        assert_ok(announce_span(code + 1, 1, "neighbour"));
        start_stepping(move_neighbour_away);
        char initial = initial_in(code, 0);
        is_stepping = false;
        cr_assert_eq(initial, 'w', "step %u", chosen_step);
        was_interrupted = sc_jit_withdraw(code + 1000) == SC_OK;
    }
    cr_assert(faults == 0 && chosen_step > 50);
}

static sem_t writer_has_stepped, child_has_ended;
static volatile bool writer_is_done;

static bool wait_for_a_fork(void)
{
    sem_post(&writer_has_stepped);
    sem_wait(&child_has_ended);
    return true;
}

static void *replace_code_in_steps(void *unused)
{
    meet(code + 1);
    sc_jit_withdraw(code + 3); /* The thread gets its state. */
    start_stepping(wait_for_a_fork);
    faults += sc_jit_withdraw(code + 1) != SC_OK || announce_span(code + 1, 1, "b") != SC_OK;
    is_stepping = false;
    writer_is_done = true;
    sem_post(&writer_has_stepped);
    return unused;
}

static bool gdb_list_is_whole(void)
{
    struct jit_code_entry *entry = __jit_debug_descriptor.first_entry, *previous = NULL;
    for (; entry && entry->prev_entry == previous; entry = entry->next_entry)
        previous = entry;
    return entry == NULL;
}

static bool record_works_in_child(void)
{
    sc_jit_withdraw(code + 1);
    bool works = initial_in(code + 1, 0) == 0 && gdb_list_is_whole();
    for (unsigned round = 0; works && round < 4; round++) {
        works = announce_span(code + 1, 1, "child") == SC_OK && sc_jit_publish(code + 1) == SC_OK;
        uint32_t generation = meet(code + 1);
        char past = initial_in(code + 1, old_generation);
        works = works && sc_jit_withdraw(code + 1) == SC_OK && (past == 'a' || past == 'u') &&
                initial_in(code + 1, generation) == 'c' && initial_in(code, 0) == 'l';
    }
    return works && sc_jit_withdraw(code) == SC_OK && sc_jit_withdraw(code + 2) == SC_OK &&
           sc_jit_set_history_limit(0) == SC_OK;
}

Test(interruptions, a_child_repairs_a_change_that_was_forked_at_any_instruction)
{
    static const char *const names[] = {"left", "a", "right"};
    pthread_t writer;
    code = map_code(4);
    /* The history is full, so the withdrawal drops an entry too. */
    assert_ok(announce_span(code + 3, 1, "d"));
    meet(code + 3);
    assert_ok(sc_jit_set_history_limit(footprint_at(code + 3)));
    assert_ok(sc_jit_withdraw(code + 3));
    for (size_t i = 0; i < 3; i++) {
        assert_ok(announce_span(code + i, 1, names[i]));
        assert_ok(sc_jit_publish(code + i));
    }
    old_generation = meet(code + 1);
    sem_init(&writer_has_stepped, 0, 0);
    sem_init(&child_has_ended, 0, 0);
    pthread_create(&writer, NULL, replace_code_in_steps, NULL);
    while (sem_wait(&writer_has_stepped) == 0 && !writer_is_done) {
        int status = 0;
        if (fork() == 0)
            _exit(!record_works_in_child());
        cr_assert(wait(&status) > 0 && status == 0, "step %u: status %#x", steps, status);
        sem_post(&child_has_ended);
    }
    pthread_join(writer, NULL);
    cr_assert(faults == 0 && steps > 500);
}

#endif
