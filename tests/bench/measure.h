/* Clocks, memory readings and the row format that the benchmarks share. */
#ifndef TESTS_BENCH_MEASURE_H
#define TESTS_BENCH_MEASURE_H

#include <sancommon/decls.h>

SC_BEGIN_DECLS

double now_ns(void);
/* Sorts `samples`. */
double median(double *samples, size_t count);
size_t resident_bytes(void);

/* Prints our cost over a peer's, in a row that `make bench` sorts. A `target` of 0 stands for the
 * usual one, 2. The scripts print the same row with measure.py. */
void print_cost(const char *what, double ours, const char *peer_name, double peer, const char *unit,
                double target);

/* Prints any other figure beside its target, and whether it is met. */
void print_at_least(const char *what, double figure, double target);
void print_at_most(const char *what, double figure, double target);

SC_END_DECLS

#endif
