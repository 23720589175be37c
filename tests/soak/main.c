/* Usage: soak SECONDS. Mixes every component on several threads, under a rain of signals.
 * It fails on a wrong answer, on a round that does not end, and on memory that does not level off.
 * A round is a fixed amount of work, so a slow machine runs fewer of them to the same standard. */
#include "soak.h"

#include "jit/code_memory.h"
#include "support/child.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

enum {
    ROUND_STEPS = 300, /* For each worker. */
    WARM_UP_ROUNDS = 8,
    WATCHDOG_SECONDS = 120,
    MAPPED_SLACK_KB = 1024,
    RESIDENT_SLACK_KB = 8192
};

static const struct choice {
    const char *name;
    step *run;
    uint32_t weight;
} choices[] = {
    {"store_stacks", store_stacks, 400},
    {"move_money", move_money, 400},
    {"keep_records", keep_records, 200},
    {"run_generated_code", run_generated_code, 400},
    {"run_thread", run_thread, 200},
    {"run_plugin", run_plugin, 200},
    {"print_own_stack", print_own_stack, 80},
    {"print_history", print_history, 20},
    {"run_child", run_child, 10},
    {"export_profile", export_profile, 1},
    {"drop_symbols", drop_symbols, 1},
};

sc_depot stacks = {.payload_bytes = sizeof(uint64_t)}, creation_stacks;
sc_registry threads = {.max_ended = 200, .payload_bytes = sizeof(sc_thread_id)};
struct tally samples, old_names;

static struct worker workers[WORKER_COUNT];
static atomic_bool is_over;

void fail(const char *file, unsigned line, const char *claim, const char *evidence)
{
    dprintf(STDERR_FILENO, "soak: wrong answer at %s:%u: %s\n%s\n", file, line, claim, evidence);
    abort();
}

static atomic_bool has_shown_stack;

/* It avoids the report gate, which may be what hangs. */
static void show_stack(int number)
{
    (void)number;
    uintptr_t pcs[64];
    sc_place place = {0};
    for (size_t i = 0, depth = sc_unwind(pcs, 64); i < depth; i++) {
        sc_symbolize(&place, pcs[i], SC_RETURN_ADDRESS, 0);
        for (const sc_frame *frame = place.frames; frame < place.frames + place.frame_count;
             frame++)
            dprintf(STDERR_FILENO, "    %s:%u\n", frame->function, (unsigned)frame->line);
    }
    has_shown_stack = true;
}

static void report_hang(int number)
{
    (void)number;
    dprintf(STDERR_FILENO, "soak: process %d hangs\n", getpid());
    signal(SIGUSR1, show_stack); // NOLINT(bugprone-signal-handler)
    for (struct worker *worker = workers; worker < workers + WORKER_COUNT; worker++) {
        dprintf(STDERR_FILENO, "  step %lu: %s\n", worker->step_count, worker->doing);
        has_shown_stack = false;
        pthread_kill(worker->thread, SIGUSR1);
        for (unsigned second = 0; second < 10 && !has_shown_stack; second++)
            sleep(1);
    }
    abort();
}

static const struct choice *choose(uint64_t *seed)
{
    uint32_t total = 0;
    for (size_t i = 0; i < sizeof choices / sizeof *choices; i++)
        total += choices[i].weight;
    const struct choice *choice = choices;
    for (uint32_t lot = random_below(seed, total); lot >= choice->weight; choice++)
        lot -= choice->weight;
    return choice;
}

static void *run_worker(void *argument)
{
    struct worker *worker = argument;
    own_id = worker->id = sc_registry_self(&threads);
    for (; !is_over; worker->step_count++) {
        const struct choice *choice = choose(&worker->seed);
        worker->doing = "waiting for the round";
        sc_mutex_read_lock(&round_mutex);
        worker->doing = choice->name;
        is_in_step = true;
        choice->run(worker);
        is_in_step = false;
        sc_mutex_read_unlock(&round_mutex);
        sc_assert_no_locks_held();
    }
    own_id = SC_THREAD_NONE;
    return NULL;
}

static void start_workers(void)
{
    for (struct worker *worker = workers; worker < workers + WORKER_COUNT; worker++) {
        worker->seed = (uint64_t)(worker - workers);
        worker->code = generate(1);
        sc_thread_spec spec = {.name = "worker", .stack = sc_depot_capture(&creation_stacks, 0)};
        require(sc_registry_create_thread(&threads, &spec, pthread_create, &worker->thread, NULL,
                                          run_worker, worker) == 0);
    }
}

/* Signals the workers wherever they are, asleep too, until each has done a round's steps. */
static void run_round(void)
{
    alarm(WATCHDOG_SECONDS);
    unsigned long goals[WORKER_COUNT];
    for (size_t i = 0; i < WORKER_COUNT; i++)
        goals[i] = workers[i].step_count + ROUND_STEPS;
    for (bool is_done = false; !is_done; usleep(500)) {
        is_done = true;
        for (size_t i = 0; i < WORKER_COUNT; i++) {
            pthread_kill(workers[i].thread, SIGPROF);
            is_done &= workers[i].step_count >= goals[i];
        }
    }
}

struct usage {
    size_t history_kb;
    size_t mapped_kb, resident_kb; /* Both leave out the history. */
    unsigned descriptor_count;
};

static struct usage usage_between_rounds(void)
{
    sc_mutex_lock(&round_mutex);
    require(sc_depot_get_stats(&stacks).refused_count == 0);
    sc_depot_destroy(&stacks);
    sc_symbols_release();
    struct usage usage = {.history_kb = measure_module_history() / 1024,
                          .descriptor_count = count_open_descriptors()};
    usage.mapped_kb = sc_mapped_bytes() / 1024 - usage.history_kb;
    FILE *pages = fopen("/proc/self/statm", "r");
    require(pages && fscanf(pages, "%*u %zu", &usage.resident_kb) == 1);
    usage.resident_kb = usage.resident_kb * (size_t)getpagesize() / 1024 - usage.history_kb;
    fclose(pages);
    sc_mutex_unlock(&round_mutex);
    return usage;
}

static void require_level(struct usage warm, struct usage now)
{
    char figures[128];
    snprintf(figures, sizeof figures, "mapped %zu KB, then %zu; resident %zu KB, then %zu",
             warm.mapped_kb, now.mapped_kb, warm.resident_kb, now.resident_kb);
    require_of(figures, now.mapped_kb <= warm.mapped_kb + MAPPED_SLACK_KB);
    require_of(figures, now.resident_kb <= warm.resident_kb + RESIDENT_SLACK_KB);
    /* A handler may have one file open just now. */
    require(now.descriptor_count <= warm.descriptor_count + WORKER_COUNT);
}

static void require_mostly_whole(const char *what, struct tally *tally)
{
    printf("soak: %lu %s, and %lu more marked or cut short\n", tally->whole, what, tally->marked);
    fflush(stdout);
    require_of(what, tally->whole > 20 * tally->marked);
}

int main(int count, char **arguments)
{
    if (count != 2)
        errx(2, "usage: soak SECONDS");
    time_t end = time(NULL) + strtol(arguments[1], NULL, 10);
    signal(SIGALRM, report_hang);
    struct sigaction sampling = {.sa_sigaction = handle_sample,
                                 .sa_flags = SA_SIGINFO | SA_RESTART};
    sigaction(SIGPROF, &sampling, NULL);
    /* This timer also meets threads as they start and end. */
    setitimer(ITIMER_PROF, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    require(sc_jit_set_history_limit(512 << 10) == SC_OK);
    set_up_accounts();
    start_workers();

    struct usage warm = {0}, now = {0};
    unsigned round = 0;
    for (; round < 2 * WARM_UP_ROUNDS || time(NULL) < end; round++) {
        run_round();
        now = usage_between_rounds();
        if (round < WARM_UP_ROUNDS)
            warm = now;
        require_level(warm, now);
    }

    is_over = true;
    unsigned long step_count = 0;
    for (size_t i = 0; i < WORKER_COUNT; i++) {
        pthread_join(workers[i].thread, NULL);
        step_count += workers[i].step_count;
    }
    printf("soak: %u rounds, %lu steps, %llu threads\n", round, step_count,
           (unsigned long long)sc_registry_counts(&threads).total);
    printf("soak: mapped %zu KB when warm and %zu KB at the end; resident %zu KB and %zu KB\n",
           warm.mapped_kb, now.mapped_kb, warm.resident_kb, now.resident_kb);
    printf("soak: besides that, the history of plugins holds %zu KB\n", now.history_kb);
    require_mostly_whole("samples reached their thread's root", &samples);
    require_mostly_whole("frames of unloaded code kept their names", &old_names);
    require(sc_unchecked_lock_count() == 0);
    return 0;
}
