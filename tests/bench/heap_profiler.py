"""Times whole runs under the heap profiler: exact ones beside heaptrack, and sampled ones beside no
profiler. Usage: heap_profiler.py PROFILER.so HEAP_LOOPS [WORD], where WORD picks rows by name.

CPU time covers every process of a tool, and its report. Memory is the peak of the largest process.
The two sides take turns, and each figure is the median of its rounds."""
import shutil
import statistics
import sys
import tempfile

from heap_runs import python_workload, run_once
from measure import print_cost

profiler, loops, wanted = (sys.argv[1:] + [""])[:3]


def medians(rounds, ours, theirs):
    """Returns the CPU time and the memory of each side."""
    sides = zip(*[(ours(), theirs()) for _ in range(rounds)])
    return [[statistics.median(run[column] for run in side) for column in (0, 1)] for side in sides]


def under_heaptrack(command):
    with tempfile.TemporaryDirectory() as folder:
        return run_once(["heaptrack", "-o", folder + "/profile", *command])


def compare_exact(name, command, time_target, memory_target=None):
    name = "Exact heap profile of " + name
    if wanted not in name or not shutil.which("heaptrack") or not shutil.which(command[0]):
        return
    ours, theirs = medians(3, lambda: run_once(command, LD_PRELOAD=profiler),
                           lambda: under_heaptrack(command))
    print_cost(name, ours[0], "heaptrack", theirs[0], "s", time_target)
    if memory_target:
        print_cost(name + ", memory", ours[1], "heaptrack", theirs[1], "MB", memory_target)


def compare_sampled(name, command, target):
    name = "Sampled heap profile of " + name
    if wanted not in name:
        return
    variables = {"LD_PRELOAD": profiler, "HEAP_PROFILER_OPTIONS": "sample_bytes=512K"}
    ours, alone = medians(9, lambda: run_once(command, **variables), lambda: run_once(command))
    print_cost(name, ours[0], "no profiler", alone[0], "s", target)


compare_exact("Python's parser", python_workload("parser"), 0.2, 0.4)
compare_exact("Python's json", python_workload("json"), 0.25)
compare_exact("java -version", ["java", "-version"], 0.33)
compare_exact("64 fibers", [loops, "fibers", "1000000"], 0.33)
compare_exact("8 threads", [loops, "threads", "1000000"], 0.33)
compare_sampled("Python's parser", python_workload("parser"), 1.15)
compare_sampled("a loop of malloc and free", [loops, "plain", "100000000"], 1.25)
