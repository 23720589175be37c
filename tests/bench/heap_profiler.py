"""Runs two Python programs natively, under our heap profiler, and under the installed peers.

Usage: heap_profiler.py PROFILER.so LIBLSAN.so. CPU time covers every process of a tool, and its
report. Peak memory is given for the largest process, and for all of a tool's processes at once."""
import os
import re
import shutil
import statistics
import sys
import tempfile

from heap_runs import python_workload, run_once

ROUNDS = 5


def print_row(name, results):
    """Prints the run with the median CPU time."""
    seconds, largest, together, printed = sorted(results)[len(results) // 2]
    count = re.search(r"allocations:\s*(\d+)", printed)
    counted = f"{count[1]:>10} allocations" if count else ""
    print(f"  {name:<38}{seconds:6.2f} s {largest:5.0f} MB {together:5.0f} MB {counted}", flush=True)


def print_shares(ours, theirs):
    """Each is the median of the ratios within a round, since a machine's speed drifts."""
    targets = ("heaptrack's CPU time", 0.25), ("its largest process", 0.5), ("all its processes", 0.5)
    for column, (what, target) in enumerate(targets):
        share = statistics.median(a[column] / b[column] for a, b in zip(ours, theirs))
        verdict = "met" if share <= target else "MISSED"
        print(f"  our share of {what}: {share:.2f} (at most {target}: {verdict})")


def compare(workload, profiler, leak_sanitizer):
    command = python_workload(workload)
    print(f"Heap profiling of Python's {workload}: CPU time, largest process, all processes")
    native, ours, theirs = [], [], []
    for _ in range(ROUNDS):
        native.append(run_once(command))
        ours.append(run_once(command, LD_PRELOAD=profiler))
        if shutil.which("heaptrack"):
            with tempfile.TemporaryDirectory() as folder:
                theirs.append(run_once(["heaptrack", "-o", folder + "/profile", *command]))
    print_row("native", native)
    print_row("heap_profiler", ours)
    if theirs:
        print_row("heaptrack", theirs)
        print_shares(ours, theirs)
    if os.path.exists(leak_sanitizer):
        for name, fast in ("frame pointers", 1), ("exact, 30 frames", 0):
            options = f"exitcode=0:fast_unwind_on_malloc={fast}"
            print_row(f"LeakSanitizer, {name}",
                      [run_once(command, LD_PRELOAD=leak_sanitizer, LSAN_OPTIONS=options)])


compare("json", *sys.argv[1:])
compare("parser", *sys.argv[1:])
