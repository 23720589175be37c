/* Runs examples/symbolize and its peers in turn on one file and one list of addresses, and compares
 * the CPU time and peak memory of the whole runs.
 * usage: symbolize_tools OURS FILE ADDRESSES TITLE */
#include "bench/measure.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum tool { OURS, LLVM, ADDR2LINE, TOOL_COUNT };
enum { ROUNDS = 3 };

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

/* Leaves out a tool that is not installed. */
static void print_against_best_tool(const char *what, double samples[TOOL_COUNT][ROUNDS],
                                    const char *unit, double target)
{
    static const char *const names[] = {[LLVM] = "llvm-symbolizer", [ADDR2LINE] = "addr2line -Cfi"};
    double llvm = median(samples[LLVM], ROUNDS), addr2line = median(samples[ADDR2LINE], ROUNDS);
    enum tool best = llvm > 0 && (llvm < addr2line || !(addr2line > 0)) ? LLVM : ADDR2LINE;
    if (llvm > 0 || addr2line > 0)
        print_cost(what, median(samples[OURS], ROUNDS), names[best],
                   best == LLVM ? llvm : addr2line, unit, target);
}

int main(int argc, char **argv)
{
    if (argc != 5)
        return 2;
    const char *file = argv[2], *addresses = argv[3];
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
    print_against_best_tool(argv[4], cpu_ms, "ms of CPU", 2.0 / 3);
    print_against_best_tool(argv[4], peak_mb, "MB at the peak", 1);
    return cpu_ms[OURS][0] > 0 ? 0 : 1;
}
