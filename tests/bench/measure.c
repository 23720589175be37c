/* What measure.h declares. */
#include "measure.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

double now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static int compare_samples(const void *a, const void *b)
{
    double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

double median(double *samples, size_t count)
{
    qsort(samples, count, sizeof *samples, compare_samples);
    return samples[count / 2];
}

size_t resident_bytes(void)
{
    /* statm is cheaper, but the kernel updates it lazily. */
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    size_t kilobytes = 0;
    if (!file || fscanf(file, "%*[^\n] Rss: %zu", &kilobytes) != 1)
        abort();
    fclose(file);
    return kilobytes * 1024;
}

static void print_row(const char *what, double figure, const char *bound, double target, bool met)
{
    printf("  %-58s %9.2f   target %s %g: %s\n", what, figure, bound, target,
           met ? "met" : "MISSED");
}

void print_at_least(const char *what, double figure, double target)
{
    print_row(what, figure, ">=", target, figure >= target);
}

void print_at_most(const char *what, double figure, double target)
{
    print_row(what, figure, "<=", target, figure <= target);
}

void print_cost(const char *what, double ours, const char *peer_name, double peer, const char *unit,
                double target)
{
    double ratio = ours / peer, limit = target > 0 ? target : 2;
    printf("cost %6.2f %s %4.2f  %s: %.4g %s, %s %.4g\n", ratio,
           ratio <= limit ? "within" : "MISSES", limit, what, ours, unit, peer_name, peer);
    fflush(stdout);
}
