"""Runs two Python programs under our leak checker, and under LeakSanitizer with each kind of stack.

Usage: leak_checker.py CHECKER.so LIBLSAN.so [ROUNDS [WORKLOAD...]]."""
import statistics
import sys

from heap_runs import python_workload, run_once


def print_ratio(what, ratio, target):
    verdict = "met" if ratio <= target else "MISSED"
    print(f"  our CPU time over {what}: {ratio:.3f} (at most {target}: {verdict})", flush=True)


def compare(workload, checker, sanitizer, rounds):
    def run(**variables):
        return run_once(python_workload(workload), **variables)[:2]

    def run_sanitizer(options):
        return run(LD_PRELOAD=sanitizer, LSAN_OPTIONS="exitcode=0:" + options)

    results = {"native": [], "leak_checker": [], "LeakSanitizer, frame pointers": []}
    native, ours, quick = results.values()
    for _ in range(rounds):
        native.append(run())
        ours.append(run(LD_PRELOAD=checker, LEAK_CHECKER_OPTIONS="exitcode=0"))
        quick.append(run_sanitizer("fast_unwind_on_malloc=1"))
    print(f"Leak checking of Python's {workload}: CPU time, peak memory")
    for name, runs in results.items():
        print("  {:<38}{:6.2f} s {:5.0f} MB".format(name, *statistics.median_low(runs)))
    print_ratio("that with frame pointers", statistics.median(a[0] / b[0] for a, b in zip(ours, quick)), 1.5)
    exact = run_sanitizer("fast_unwind_on_malloc=0")
    print("  {:<38}{:6.2f} s {:5.0f} MB".format("LeakSanitizer, exact, 30 frames", *exact))
    print_ratio("that with exact stacks", statistics.median_low(ours)[0] / exact[0], 0.1)


for name in sys.argv[4:] or ("json", "parser"):
    compare(name, sys.argv[1], sys.argv[2], int(sys.argv[3]) if sys.argv[3:] else 5)
