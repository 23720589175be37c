/* What the parts of the soak test share. */
#ifndef TESTS_SOAK_SOAK_H
#define TESTS_SOAK_SOAK_H

#include "support/random.h"

#include <sancommon/sancommon.h>

#include <signal.h>
#include <stdatomic.h>

enum { WORKER_COUNT = 6, REPORT_BYTES = 1 << 20 };

struct worker {
    pthread_t thread;
    sc_thread_id id;
    uint64_t seed;
    char *code; /* Generated code that only this worker announces. */
    _Atomic(const char *) doing;
    atomic_ulong step_count;
    char report[REPORT_BYTES];
};

/* An answer that the library may mark as lost, but seldom. */
struct tally {
    atomic_ulong whole, marked;
};

/* Steps hold this as readers. Between rounds it is held alone, to empty `stacks`. */
extern sc_mutex round_mutex;
extern sc_depot stacks;
extern sc_depot creation_stacks; /* Lasts as long as `threads`. */
extern sc_registry threads;
extern struct tally samples, old_names;

/* Each does some work and checks the answers. */
typedef void step(struct worker *worker);
step store_stacks, move_money, keep_records, run_thread, run_generated_code, run_plugin;
step print_own_stack, print_history, export_profile, drop_symbols, run_child;

/* Returns the size of the record of which plugin had which address. It grows up to its own bound.
 * Call it between rounds. */
size_t measure_module_history(void);
/* A plugin that the full history has no room for has no name. */
bool named_all_it_could(sc_status status);

void set_up_accounts(void);
/* Checks an account if it is free. Safe in a handler. */
void try_audit(void);

void handle_sample(int number, siginfo_t *info, void *context);
extern _Thread_local sc_thread_id own_id;
extern _Thread_local volatile sig_atomic_t is_in_step;

_Noreturn void fail(const char *file, unsigned line, const char *claim, const char *evidence);
#define require_of(evidence, claim) ((claim) ? (void)0 : fail(__FILE__, __LINE__, #claim, evidence))
#define require(claim) require_of("", claim)

#endif
