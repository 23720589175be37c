"""Preloads examples/thread_history into real programs, and checks the reports against other tools.

strace sees every clone, so it knows the threads and their parents. gdb stops at each
pthread_create, so it knows the creation stacks.
"""
import json
import os
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

PYTHON_THREADS = """
import threading
def nest(depth):
    if depth:
        thread = threading.Thread(target=nest, args=(depth - 1,))
        thread.start()
        thread.join()
for _ in range(3):
    nest(3)
print('done')
"""
NODE_THREADS = """
const {Worker} = require('worker_threads');
new Worker("require('fs').readFile('/dev/null', () => console.log('read'))", {eval: true});
"""
GDB_SCRIPT = """
import json
stacks = []
class Creation(gdb.Breakpoint):
    def stop(self):
        frame, pcs = gdb.newest_frame(), []
        if 'thread_history' not in gdb.solib_name(frame.pc()):
            return False
        while frame:
            if frame.type() == gdb.NORMAL_FRAME:
                pcs.append(frame.pc())
            if (frame.name() or '').startswith('Builtins_'):  # gdb cannot unwind V8's own code.
                pcs.append(None)
                break
            frame = frame.older()
        stacks.append(pcs[1:])
        return False
for setting in 'backtrace past-main', 'backtrace past-entry', 'breakpoint pending':
    gdb.execute(f'set {setting} on')
Creation('-qualified pthread_create')
gdb.execute('run')
with open('stacks.json', 'w') as file:
    json.dump(stacks, file)
"""
OPTIONS = "THREAD_HISTORY_OPTIONS=json=1:no_symbols=1"
PROGRAMS = [
    ["xz", "-T4", "-1", "--block-size=1MiB", "-c", "lines"],
    ["sort", "--parallel=4", "-S", "500M", "lines"],
    ["/usr/bin/python3", "-c", PYTHON_THREADS],
    ["node", "-e", NODE_THREADS],
]


def require(condition, message):
    if not condition:
        sys.exit(f"check-history: {message}")


def run(command, folder, **variables):
    return subprocess.run(command, cwd=folder, env={**os.environ, **variables}, timeout=120,
                          capture_output=True, check=False)


def check_output(command, library, folder):
    plain = run(command, folder)
    watched = run(command, folder, LD_PRELOAD=library)
    require(plain.returncode == watched.returncode == 0 and plain.stdout == watched.stdout,
            f"{command[0]}: its output or status changed")
    require(b"\n    #0 0x" in watched.stderr, f"{command[0]}: no stack in its report")


def groups_in(errors):
    return json.loads(re.search(rb'{"pid":.*', errors)[0])["history"]["groups"]


def check_parents(command, library, folder):
    traced = run(["strace", "-ff", "-otrace", "-etrace=clone,clone3", "-esignal=none",
                  f"-ELD_PRELOAD={library}", f"-E{OPTIONS}", *command], folder)
    parents = {}
    for log in Path(folder).glob("trace.*"):
        for child in re.findall(r"CLONE_THREAD.* = (\d+)", log.read_text()):
            parents[int(child)] = int(log.suffix[1:])
        log.unlink()
    threads = [thread for group in groups_in(traced.stderr) for thread in group["threads"]]
    os_ids = {thread["number"]: thread.get("os_id") for thread in threads}
    reported = {thread.get("os_id"): os_ids.get(thread.get("parent")) for thread in threads[1:]}
    require(parents and len(threads) == len(parents) + 1 and reported == parents,
            f"{command[0]}: parents are {reported}, but strace saw {parents}")
    return len(parents)


def check_stacks(command, library, folder):
    Path(folder, "stacks.py").write_text(GDB_SCRIPT)
    debugged = run(["gdb", "-batch", "-nx", "-iex", "set debug-file-directory /none",
                    "-ex", f"set exec-wrapper env LD_PRELOAD={library} {OPTIONS}",
                    "-x", "stacks.py", "--args", *command], folder)
    seen = Counter(map(tuple, json.loads(Path(folder, "stacks.json").read_text())))
    groups = groups_in(debugged.stderr)[1:]
    stacks = {tuple(int(frame["pc"], 16) + 1 for frame in group["stack"]["frames"]):
              len(group["threads"]) for group in groups}
    require(len(stacks) == len(groups), f"{command[0]}: a stack is printed twice")
    require(all("/libc.so" in str(group["stack"]["frames"][-2:]) for group in groups),
            f"{command[0]}: a stack ends before libc's start-up")
    reported = Counter()
    for stack, count in stacks.items():
        partial = (known for known in seen if known == (*stack[:len(known) - 1], None))
        reported[next(partial, stack)] += count
    require(reported == seen, f"{command[0]}: stacks are {reported}, but gdb saw {seen}")
    return len(stacks)


def main():
    with tempfile.TemporaryDirectory() as folder:
        numbers = random.Random(1)
        Path(folder, "lines").write_text(
            "".join(f"{numbers.getrandbits(32)}\n" for _ in range(600_000)))
        for command in PROGRAMS:
            check_output(command, sys.argv[1], folder)
            threads = check_parents(command, sys.argv[1], folder)
            stacks = check_stacks(command, sys.argv[1], folder)
            print(f"{command[0]}: {threads} threads equal strace's, {stacks} stacks agree with gdb's")


main()
