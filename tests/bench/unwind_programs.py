"""Runs real programs under unwind_preload.so, and prints the geometric means of its times.
Usage: unwind_programs.py PRELOAD"""
import os
import pathlib
import re
import shutil
import statistics
import subprocess
import sys

from measure import print_cost

BENCH = pathlib.Path(__file__).parent
TARGET = 1 / 3


def ask_compiler(option):
    return subprocess.check_output(["g++", option], text=True).strip()


def commands():
    yield [ask_compiler("-print-prog-name=cc1plus"), "-quiet", "-O2", "-D_GNU_SOURCE", "-imultiarch",
           ask_compiler("-print-multiarch"), BENCH / "unwind_workload.cpp", "-o", os.devnull]
    yield [sys.executable, BENCH / "unwind_workload.py"]
    yield ["gdb", "-batch", "-nx", "-ex", "info functions printf", "-ex", "info scope malloc",
           ask_compiler("-print-file-name=libc.so.6")]
    if shutil.which("cppcheck"):
        yield ["cppcheck", "--quiet", BENCH / "../../src/unwind/cfi_expression.c"]


def time_calls(command, preload):
    """Returns the mean nanoseconds of each way to take a stack, by its name."""
    run = subprocess.run(command, env={**os.environ, "LD_PRELOAD": preload, "PYTHONMALLOC": "malloc"},
                         stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    print(run.stderr, end="", flush=True)
    times = re.search(r"ns a stack: (.*)", run.stderr)
    if run.returncode != 0 or not times:
        sys.exit(f"{command[0]} failed")
    return {name: float(ns) for name, ns in re.findall(r"(\w+) ([\d.]+)", times[1])}


def main():
    runs = [time_calls(command, sys.argv[1]) for command in commands()]
    means = {name: statistics.geometric_mean(run[name] for run in runs) for name in runs[0]}
    for call in "sc_unwind", "sc_depot_capture":
        print_cost(f"{call} at each malloc of real programs", means[call],
                   "unw_backtrace", means["unw_backtrace"], "ns", TARGET)


main()
