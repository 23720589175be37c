"""Runs Python programs under the CPU profiler or the guard sanitizer, and under their peers.

Usage: samplers.py cpu_profiler|guard_sanitizer EXAMPLE.so PEER.so...
Each row is the CPU time of a whole run, report included: the median of rounds that alternate.
A run that says it is incomplete has done less than its row claims, and fails the benchmark."""
import os
import statistics
import sys
import tempfile

from heap_runs import python_workload, run_once
from measure import print_cost


def compare(what, rounds, target, ours, peer_name, peer, workloads=("json", "parser")):
    if not os.path.exists(peer["LD_PRELOAD"]):
        print(f"{what}: {peer_name} is not installed")
        return
    for workload in workloads:
        command = python_workload(workload)
        our_runs, peer_runs = zip(*((run_once(command, **ours), run_once(command, **peer)) for _ in range(rounds)))
        # Where we take too long to repeat, the peer's short runs still need a median.
        peer_runs += tuple(run_once(command, **peer) for _ in range(rounds, 3))
        our_seconds, peer_seconds = (statistics.median(run[0] for run in runs) for runs in (our_runs, peer_runs))
        gaps = [line for run in our_runs for line in run[3].splitlines() if line.startswith("incomplete:")]
        if gaps:
            sys.exit(f"{what}, Python's {workload} did not measure what it names: {gaps[0]}")
        print_cost(f"{what}, Python's {workload}", our_seconds, peer_name, peer_seconds, "s", target)


def cpu_profiler(example, gperftools):
    with tempfile.TemporaryDirectory() as folder:
        compare("CPU profile", 15, 1.1, dict(LD_PRELOAD=example),
                "gperftools", dict(LD_PRELOAD=gperftools, CPUPROFILE=folder + "/profile"))


def guard_sanitizer(example, scudo, asan):
    compare("guard, one_in=5000", 5, 0.95, dict(LD_PRELOAD=example, GUARD_SANITIZER_OPTIONS="one_in=5000"),
            "Scudo with GWP-ASan", dict(LD_PRELOAD=scudo, SCUDO_OPTIONS="GWP_ASAN_SampleRate=5000"))
    # These keep few enough blocks live for all to be guarded.
    compare("guard, every block", 1, 15, dict(LD_PRELOAD=example),
            "ASan", dict(LD_PRELOAD=asan, ASAN_OPTIONS="detect_leaks=0"), ("strings", "messages"))


{"cpu_profiler": cpu_profiler, "guard_sanitizer": guard_sanitizer}[sys.argv[1]](*sys.argv[2:])
