"""Runs one Python program natively, under our heap profiler, and under the installed peers.

Usage: heap_profiler.py PROFILER.so LIBLSAN.so. CPU time covers every process of a tool, and its
report. Peak memory is that of its largest process, which favours heaptrack: it runs three."""
import os
import pathlib
import re
import shutil
import subprocess
import sys
import tempfile

WORKLOAD = [sys.executable, str(pathlib.Path(__file__).with_name("heap_workload.py"))]


def run_once(command, variables):
    environment = dict(os.environ, PYTHONMALLOC="malloc", PYTHONHASHSEED="0", **variables)
    child = subprocess.Popen(command, env=environment, text=True, errors="replace",
                             stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    printed = child.stdout.read()
    _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        sys.exit(f"{command} failed:\n{printed}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, printed


def measure(name, runs=1, prefix=(), **variables):
    """Prints and returns the seconds and megabytes of the median run."""
    results = sorted(run_once([*prefix, *WORKLOAD], variables) for _ in range(runs))
    seconds, megabytes, printed = results[runs // 2]
    count = re.search(r"allocations:\s*(\d+)", printed)
    counted = f"{count[1]:>10} allocations" if count else ""
    print(f"  {name:<38}{seconds:6.2f} s {megabytes:5.0f} MB {counted}", flush=True)
    return seconds, megabytes


def print_at_most(what, figure, target):
    print(f"  {what}: {figure:.2f} (at most {target}: {'met' if figure <= target else 'MISSED'})")


def main(profiler, leak_sanitizer):
    print("Heap profiling of Python: CPU time and peak memory")
    measure("native", runs=3)
    ours = measure("heap_profiler", runs=3, LD_PRELOAD=profiler)
    if shutil.which("heaptrack"):
        with tempfile.TemporaryDirectory() as folder:
            theirs = measure("heaptrack", prefix=["heaptrack", "-o", folder + "/profile"])
        print_at_most("our share of heaptrack's CPU time", ours[0] / theirs[0], 0.25)
        print_at_most("our share of heaptrack's peak memory", ours[1] / theirs[1], 0.5)
    if os.path.exists(leak_sanitizer):
        for name, fast in ("frame pointers", 1), ("exact, 30 frames", 0):
            measure(f"LeakSanitizer, {name}", LD_PRELOAD=leak_sanitizer,
                    LSAN_OPTIONS=f"exitcode=0:fast_unwind_on_malloc={fast}")


main(*sys.argv[1:])
