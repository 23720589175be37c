"""Runs programs under our leak checker, and under LeakSanitizer with each kind of stack.

Usage: leak_checker.py CHECKER.so LIBLSAN.so [ROUNDS [WORKLOAD...]].
LeakSanitizer's exact stacks are so slow that it runs once, and only on the first workload."""
import statistics
import sys

from heap_runs import python_workload, run_once
from measure import print_cost

# Its blocks are all live at the end, so most of the cost is the search for leaks.
HOARD = "import ctypes; ctypes.pythonapi.Py_IncRef(ctypes.py_object([[n] for n in range(500000)]))"


def compare(workload, checker, sanitizer, rounds, with_exact_stacks):
    def seconds(**variables):
        command = [sys.executable, "-c", HOARD] if workload == "hoard" else python_workload(workload)
        return run_once(command, **variables)[0]

    def seconds_with_sanitizer(fast):
        return seconds(LD_PRELOAD=sanitizer, LSAN_OPTIONS=f"exitcode=0:fast_unwind_on_malloc={fast}")

    runs = [(seconds(LD_PRELOAD=checker, LEAK_CHECKER_OPTIONS="exitcode=0"), seconds_with_sanitizer(1))
            for _ in range(rounds)]
    ours, theirs = map(statistics.median, zip(*runs))
    what = f"leak check of Python's {workload}, CPU time"
    print_cost(what, ours, "LeakSanitizer with frame pointers", theirs, "s", 1.5)
    if with_exact_stacks:
        print_cost(what, ours, "LeakSanitizer with exact stacks", seconds_with_sanitizer(0), "s", 0.1)


for index, name in enumerate(sys.argv[4:] or ("json", "parser", "hoard")):
    compare(name, sys.argv[1], sys.argv[2], int(sys.argv[3]) if sys.argv[3:] else 5, index == 0)
