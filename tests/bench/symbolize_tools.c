/* Runs examples/symbolize and its peers in turn on one file and one list of addresses, and compares
 * the CPU time and peak memory of the whole runs.
 * usage: symbolize_tools OURS FILE ADDRESSES */
#include "bench/measure.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum tool { OURS, LLVM, ADDR2LINE, TOOL_COUNT };
enum { ROUNDS = 5 };

struct cost {
    double cpu_ms, peak_mb;
};

/* Returns no cost if the command fails, as it does when it is not installed. */
static struct cost run_tool(const char *const *command, const char *addresses)
{
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        dup2(open(addresses, O_RDONLY), STDIN_FILENO);
        dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
        dup2(STDOUT_FILENO, STDERR_FILENO);
        execvp(command[0], (char *const *)command);
        _exit(127);
    }
    int status;
    struct rusage usage;
    if (child < 0 || wait4(child, &status, 0, &usage) != child || status != 0)
        return (struct cost){0};
    struct timeval user = usage.ru_utime, system = usage.ru_stime;
    return (struct cost){
        .cpu_ms = (double)(user.tv_sec + system.tv_sec) * 1e3 +
                  (double)(user.tv_usec + system.tv_usec) / 1e3,
        .peak_mb = (double)usage.ru_maxrss / 1024,
    };
}

static double smaller(double a, double b)
{
    return a < b ? a : b;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    const char *file = argv[2], *addresses = argv[3];
    const char *names[] = {"sancommon", "llvm-symbolizer", "addr2line -Cfi"};
    const char *commands[TOOL_COUNT][5] = {
        [OURS] = {argv[1], file},
        [LLVM] = {"llvm-symbolizer-22", "-e", file},
        [ADDR2LINE] = {"addr2line", "-Cfi", "-e", file},
    };
    double cpu_ms[TOOL_COUNT][ROUNDS], peak_mb[TOOL_COUNT][ROUNDS];
    for (size_t round = 0; round < ROUNDS; round++) {
        for (size_t tool = 0; tool < TOOL_COUNT; tool++) {
            struct cost cost = run_tool(commands[tool], addresses);
            cpu_ms[tool][round] = cost.cpu_ms;
            peak_mb[tool][round] = cost.peak_mb;
        }
    }
    struct cost costs[TOOL_COUNT];
    for (size_t tool = 0; tool < TOOL_COUNT; tool++) {
        costs[tool] = (struct cost){median(cpu_ms[tool], ROUNDS), median(peak_mb[tool], ROUNDS)};
        if (costs[tool].cpu_ms > 0)
            printf("  %-16s %8.1f ms %7.1f MB\n", names[tool], costs[tool].cpu_ms,
                   costs[tool].peak_mb);
    }
    if (costs[OURS].cpu_ms > 0 && costs[LLVM].cpu_ms > 0 && costs[ADDR2LINE].cpu_ms > 0) {
        print_at_most("CPU time, as a share of the faster tool's",
                      costs[OURS].cpu_ms / smaller(costs[LLVM].cpu_ms, costs[ADDR2LINE].cpu_ms),
                      2.0 / 3);
        print_at_most("peak memory, as a share of the smaller tool's",
                      costs[OURS].peak_mb / smaller(costs[LLVM].peak_mb, costs[ADDR2LINE].peak_mb),
                      1);
    }
    return costs[OURS].cpu_ms > 0 ? 0 : 1;
}
