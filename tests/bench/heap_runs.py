"""Runs a Python program, and measures every process that it makes."""
import os
import pathlib
import subprocess
import sys
import tempfile
import time


def resident_megabytes(pid, parents_sizes=None):
    """Of a process and its descendants, now."""
    folder = pathlib.Path("/proc", str(pid))
    try:
        sizes = (folder / "statm").read_text().split()
        children = (folder / "task" / str(pid) / "children").read_text().split()
    except OSError:
        return 0  # It has just ended.
    # LeakSanitizer's tracer is a process that shares its parent's memory, and so its virtual size.
    pages = 0 if parents_sizes and sizes[0] == parents_sizes[0] else int(sizes[1])
    own = pages * os.sysconf("SC_PAGE_SIZE") / 2**20
    return own + sum(resident_megabytes(child, sizes) for child in children)


def run_once(command, **variables):
    environment = dict(os.environ, PYTHONMALLOC="malloc", PYTHONHASHSEED="0", **variables)
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        child = subprocess.Popen(command, env=environment, stdout=output, stderr=output)
        together = ended = 0
        while not ended:
            together = max(together, resident_megabytes(child.pid))
            time.sleep(0.02)
            ended, status, usage = os.wait4(child.pid, os.WNOHANG)
        output.seek(0)
        printed = output.read()
    if status != 0:
        sys.exit(f"{command} failed:\n{printed}")
    largest = usage.ru_maxrss / 1024
    return usage.ru_utime + usage.ru_stime, largest, max(largest, together), printed


def python_workload(name):
    return [sys.executable, pathlib.Path(__file__).with_name(f"heap_workload_{name}.py")]
