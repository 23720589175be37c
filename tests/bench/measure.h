/* Clocks, memory readings and the row format that the benchmarks share. */
#ifndef TESTS_BENCH_MEASURE_H
#define TESTS_BENCH_MEASURE_H

#include <sancommon/decls.h>

SC_BEGIN_DECLS

double now_ns(void);
/* Sorts `samples`. */
double median(double *samples, size_t count);
size_t resident_bytes(void);

/* Prints a figure beside its target, and whether it is met. */
void print_at_least(const char *what, double figure, double target);
void print_at_most(const char *what, double figure, double target);

SC_END_DECLS

#endif
