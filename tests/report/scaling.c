/* How costs grow with the number of threads. Each is the least processor time of several runs, so
 * other work on the machine does not count, and each bound is far from both growth rates. */
#include "printed.h"

#include <time.h>

TestSuite(scaling, .timeout = 120);

static sc_depot depot;
static sc_registry threads;
static uint64_t thread_count;

/* clock() counts in ticks of 10 ms before glibc 2.18. */
static double cpu_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static double least_seconds(void (*work)(void))
{
    double least = 0;
    for (unsigned run = 0; run < 7; run++) {
        double start = cpu_seconds();
        work();
        double spent = cpu_seconds() - start;
        least = run == 0 || spent < least ? spent : least;
    }
    return least;
}

/* Each thread is the child of the one before, and half of them have a stack of their own. */
static void run_threads_up_to(uint64_t count)
{
    static sc_thread_id id;
    bool is_right = true;
    for (; thread_count < count; thread_count++) {
        uintptr_t pc = thread_count % 2 ? thread_count % 10000 : 2;
        sc_thread_spec spec = {id, sc_depot_put(&depot, &pc, 1), .user_id = thread_count + 1};
        is_right &= sc_registry_add(&threads, &spec, &id) == SC_OK &&
                    sc_registry_start(&threads, id, 0) == SC_OK &&
                    sc_registry_finish(&threads, id) == SC_OK;
    }
    cr_assert(is_right);
}

static void print_history(void)
{
    static const sc_report_options options = {.no_symbols = true};
    cr_assert_eq(sc_print_thread_history(fresh_writer(&options), &threads, &depot), SC_OK);
}

Test(scaling, prints_ten_times_the_threads_in_about_ten_times_the_time)
{
    run_threads_up_to(1000);
    double few = least_seconds(print_history);
    run_threads_up_to(10000);
    double many = least_seconds(print_history);
    cr_assert_lt(many, 40 * few, "%g s, then %g s", few, many);
}

static void look_up_recent_threads(void)
{
    unsigned found = 0;
    for (unsigned i = 0; i < 20000; i++)
        found += sc_registry_find_user_id(&threads, thread_count - i % 1000) != SC_THREAD_NONE;
    cr_assert_eq(found, 20000);
}

Test(scaling, looks_up_as_fast_after_a_million_threads)
{
    run_threads_up_to(1000);
    double early = least_seconds(look_up_recent_threads);
    run_threads_up_to(1000000);
    double late = least_seconds(look_up_recent_threads);
    cr_assert_lt(late, 8 * early, "%g s, then %g s", early, late);
}
