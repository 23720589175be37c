#!/bin/sh
# Checks the examples on real programs, and against LeakSanitizer, valgrind, pprof and perf.
# Usage: outside_tools.sh BUILD_DIR [programs|languages|redis|leaks|crashes|count|pprof|perf]...
# GO and PYTHON name those tools.
set -eu
build=$(realpath "$1")
source=$(pwd)
shift
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
export PYTHONMALLOC=malloc PYTHONHASHSEED=0
unset MAKEFLAGS MAKELEVEL

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

# Runs a command under an example, with the given options.
under() {
    example=$1 options=$2
    shift 2
    env "$(echo "$example" | tr a-z A-Z)_OPTIONS=$options" \
        LD_PRELOAD="$build/examples/$example.so" "$@"
}

# What an example may say about a correct program. The profilers must report.
report_is_right() {
    case $example in
    heap_profiler) grep -q '^allocations: [1-9]' report && ! grep -q ^incomplete report ;;
    cpu_profiler) grep -q '^samples: ' report ;;
    guard_sanitizer) ! grep -qv '^incomplete: ' report ;;
    crash_reporter) ! test -s report ;;
    esac
}

# Runs a command under the present example. The leak checker leaves the status alone.
as_guest() {
    case $example in
    alone) "$@" ;;
    leak_checker) under leak_checker exitcode=0 "$@" ;;
    *_profiler) under "$example" "${profiler_options:-}" "$@" ;;
    *) under "$example" "" "$@" ;;
    esac
}

# The output and the status must be the same under each example as alone.
same_from_each_example() {
    name=$1
    shift
    for example in alone heap_profiler guard_sanitizer cpu_profiler leak_checker crash_reporter; do
        status=0
        "$@" > output 2> report || status=$?
        echo "status $status" >> output
        if [ $example = alone ]; then
            test $status = "${expected_status:-0}" || fail "$name alone: $(tail output report)"
            cp output expected
        fi
        cmp -s expected output || fail "$name differs under $example: $(tail -n 5 output report)"
        report_is_right || fail "$name under $example: $(head report)"
    done
    echo "ok: $name is unchanged under each example"
}

same_under_each_example() {
    name=$1
    shift
    same_from_each_example "$name" as_guest "$@"
}

check_programs() {
    same_under_each_example python3 "$PYTHON" -c 'import concurrent.futures as f, json, pydoc
print(*f.ThreadPoolExecutor(4).map(lambda n: len(json.dumps(list(range(n)))), range(300)))'
    printf '#include <map>\nint f(std::map<int, int> &m) { return m[1]; }\n' > user.cpp
    g++ -E user.cpp -o user.ii
    same_under_each_example cc1plus "$(g++ -print-prog-name=cc1plus)" -quiet -O2 -fpreprocessed user.ii -o -
    cp -r "$source/include" repository
    same_under_each_example git sh -c 'cd repository && rm -rf .git && git init -q && git add . &&
        git write-tree && git grep --threads=4 -c sc_status'
    seq 300000 > numbers
    same_under_each_example xz xz -T4 --block-size=200K -1 -c numbers
    same_under_each_example sort sort --parallel=4 numbers
    same_under_each_example node node -e 'require("zlib").gzip("abc".repeat(1e6),
        (error, bytes) => console.log(bytes.length))'
    same_under_each_example "make -j2" sh -c 'rm -rf objects && make -s -j2 -C "$0" BUILD="$1" \
        "$1/src/host/guard.o" "$1/src/output/log.o" && cat objects/src/host/*.o' \
        "$source" "$scratch/objects"
}

# Each program has threads, a child process and a fault or error that it handles, and exits with 3.
check_languages() (
    expected_status=3 guests=$source/tests/examples/guests
    javac -d . "$guests/Guest.java"
    same_under_each_example Java java -cp . Guest
    rustc -O -g "$guests/guest.rs" -o rust_guest
    same_under_each_example Rust ./rust_guest
    same_under_each_example Perl perl "$guests/guest.pl"
    CGO_ENABLED=1 "$GO" build -o go_guest "$guests/guest.go"
    # Go ends by a raw system call, so its profiles come from dumps.
    profiler_options=dump_interval_ms=50
    same_under_each_example "Go with cgo" ./go_guest
    # Without cgo, Go makes its own threads and handles libc's signals.
    printf 'package main\nimport "time"\nfunc main() {
        for start := time.Now(); time.Since(start) < time.Second / 2; {} }' > pure.go
    CGO_ENABLED=0 "$GO" build -buildmode=pie -o pure_go pure.go
    under cpu_profiler $profiler_options ./pure_go 2> report && grep -q '^samples: ' report ||
        fail "Go without cgo: $(tail report)"
    echo "ok: Go without cgo bears the CPU profiler's dumps"
)

ask_redis() {
    timeout 60 redis-cli -s "$scratch/redis.sock" "$@"
}

# Polls for up to a minute.
await_redis() {
    for _ in $(seq 600); do
        ask_redis info persistence 2> /dev/null | grep -q "$1" && return
        sleep 0.1
    done
    return 1
}

# Fills a server of our own, has it save from a forked child, and reads back what that saved.
serve_and_save() {
    rm -f dump.rdb redis.pid
    as_guest redis-server --port 0 --unixsocket "$scratch/redis.sock" --dir "$scratch" --save '' \
        --pidfile "$scratch/redis.pid" --enable-debug-command local --logfile redis.log &
    server=$!
    await_redis loading:0 && ask_redis debug populate 30000 && ask_redis rpush list $(seq 500) &&
        ask_redis eval "return redis.call('strlen', 'key:7')" 0 && ask_redis bgsave &&
        await_redis rdb_bgsave_in_progress:0 && await_redis rdb_last_bgsave_status:ok &&
        ask_redis debug reload nosave && ask_redis dbsize &&
        ask_redis debug digest && ask_redis shutdown nosave || kill -KILL "$(cat redis.pid)"
    wait $server
}

check_redis() {
    same_from_each_example "A Redis server" serve_and_save
    grep -qx 30001 expected || fail "Redis did not save its keys: $(cat expected)"
}

# Prints the kind and size of each leak in a report, and its total.
leaks_in() {
    sed -En 's/^((Ind|D)irect leak of .*) allocated from:/\1/p; s/^SUMMARY: \w+: //p' "$1" | sort
}

# Both unwind exactly and keep whole stacks, so they group the leaks alike. LeakSanitizer starts at
# the first malloc, and crashes if git calls signal before that, so libstdc++ is there to allocate.
# It does not scan the program's own mappings, so here we do not either.
same_leaks() {
    name=$1
    shift
    under leak_checker exitcode=0:max_leaks=100000:scan_mappings=0 "$@" > output 2> ours || fail "$name: $(tail ours)"
    LSAN_OPTIONS=exitcode=0:fast_unwind_on_malloc=0:malloc_context_size=256 \
        LD_PRELOAD=$(gcc -print-file-name=liblsan.so):libstdc++.so.6 "$@" > expected 2> theirs
    cmp -s expected output || fail "$name prints something else under leak_checker"
    ! grep ^incomplete ours || fail "$name was not checked"
    leaks_in theirs > expected
    leaks_in ours | diff expected - > differences || test -n "${may_find_more:-}" &&
        ! grep '^<.* leak of' differences || fail "$name: we (>) disagree: $(cat differences)"
    echo "ok: we and LeakSanitizer find $(grep leaked expected || echo no leak.) ($name)"
}

check_leaks() {
    same_leaks python3 "$PYTHON" -c 'import json, threading
threading.Thread(target=print, args=[json.dumps([1])]).start()'
    # A dangling pointer in a global may point into a block under LeakSanitizer's allocator and not
    # under libc's, and then hides it only there.
    (may_find_more=1 && same_leaks "python3 with its arenas" env -u PYTHONMALLOC "$PYTHON" -c 'import json')
    (unset PYTHONMALLOC && under leak_checker "" "$PYTHON" -c 'import json' 2> ours) && test ! -s ours ||
        fail "python3 has false leaks: $(tail -n 1 ours)"
    echo "ok: no block that python3's arenas hold is a leak"
    echo 'int f(int n) { return n < 2 ? n : f(n - 1) + f(n - 2); }' > user.c
    same_leaks cc1 "$(gcc -print-prog-name=cc1)" -quiet -O2 user.c -o -
    same_leaks git git -C "$source" log --stat -3
    seq 300000 > numbers
    same_leaks xz xz -T2 --block-size=200K -1 -c numbers
    same_leaks node node -e 'console.log(1)'
    same_leaks ls ls -l "$source/include/sancommon"
}

# Java turns faults into exceptions, and node does so for WebAssembly. Both also die on request.
check_crashes() {
    cat > Faults.java << 'END'
public class Faults {
    static int recurse(int n) { return recurse(n + 1) + 1; }
    static int length(String text) { return text.length(); }
    public static void main(String[] arguments) throws Exception {
        int caught = 0;
        try { recurse(0); } catch (StackOverflowError error) { caught++; }
        for (int i = 0; i < 300000; i++)
            try { length(i % 100000 == 99999 ? null : ""); } catch (NullPointerException error) { caught++; }
        if (arguments.length > 0)
            new ProcessBuilder("sh", "-c", "kill -QUIT $PPID; for i in $(seq 600); do " +
                "grep -q Full.thread.dump output && break; sleep 0.1; done").start().waitFor();
        System.out.println("caught " + caught);
    }
}
END
    under crash_reporter "" java Faults.java > output 2> report && grep -q '^caught 4$' output &&
        ! test -s report || fail "java: $(head report)"
    under crash_reporter "" java Faults.java quit > output 2> report && grep -q '^caught 4$' output &&
        grep -q '^Full thread dump' output && grep -q '^Thread T.*(VM Thread):' report &&
        ! grep ^incomplete report || fail "java with SIGQUIT: $(head report)"
    echo "ok: Java handles its own faults, and its SIGQUIT, under crash_reporter"
    # The module's one function loads from beyond its one page.
    under crash_reporter "" node -e 'const bytes = Buffer.from("0061736d0100000001040160000003020100" +
        "0503010001070501016600000a0c010a00418080042802001a0b", "hex");
        try { new WebAssembly.Instance(new WebAssembly.Module(bytes)).exports.f() }
        catch (error) { console.log(error.message) }' > output 2> report &&
        grep -q 'out of bounds' output && ! test -s report || fail "node: $(head output report)"
    under crash_reporter "" node -e 'process.abort()' 2> report || test $? = 134
    grep -q '^SUMMARY: crash_reporter: ABRT' report || fail "node's abort: $(head report)"
    echo "ok: node handles its own fault under crash_reporter, and its abort is reported"
}

check_count() {
    seq 100000 > numbers
    for command in "xz -1 -c numbers" "sed s/1/one/ numbers" "git hash-object numbers"; do
        ours=$(under heap_profiler "" $command 2>&1 > /dev/null | sed -n 's/^allocations: //p')
        theirs=$(valgrind $command 2>&1 > /dev/null |
            sed -n 's/.*total heap usage: \([0-9,]*\) allocs.*/\1/p' | tr -d ,)
        test "$ours" -eq "$theirs" || fail "$command: we count $ours, and valgrind $theirs"
        echo "ok: we and valgrind count $ours allocations in $command"
    done
}

pprof_shows() {
    pattern=$1
    shift
    "$GO" tool pprof "$@" > shown 2>&1 && grep -q "$pattern" shown || fail "pprof $*: $(cat shown)"
    echo "ok: pprof $1 shows '$pattern'"
}

check_pprof() {
    under heap_profiler profile_path=heap "$build/tests/programs/heap_workload" leak \
        > /dev/null 2>&1 || test $? = 3
    pprof_shows '^ *21000B .* leak_in_thread$' -top -unit=B heap.*
    pprof_shows '^ *3 .* leak_in_thread .*heap_workload.c:[1-9]' -top -lines -sample_index=inuse_objects heap.*
    under cpu_profiler profile_path=cpu "$build/tests/programs/cpu_workload" 50 \
        > /dev/null 2>&1 || test $? = 3
    pprof_shows '[0-9]ms .* heavy$' -top -noinlines cpu.*
}

# Both tools watch one run. Each of the top three must have the same rank, and nearly the same share.
check_perf() {
    perf record -q -e cpu-clock -o perf.data env LD_PRELOAD="$build/examples/cpu_profiler.so" \
        "$build/tests/programs/cpu_workload" 300 > /dev/null 2> report || test $? = 3
    awk '/%/ { print $3, $1 + 0 }' report | head -3 > ours
    perf report -i perf.data --stdio --sort symbol 2> /dev/null |
        awk '/^ +[0-9.]+%/ { print $3, $1 + 0 }' | head -3 > theirs
    paste ours theirs | awk '$1 == $3 && ($2 - $4) ^ 2 < 9 { agreed++ }
        { print "    " $1 " " $2 "% here, and " $3 " " $4 "% in perf" } END { exit agreed != 3 }' ||
        fail "perf disagrees"
    echo "ok: perf agrees on the top functions"
}

for part in ${*:-programs languages redis leaks crashes count pprof perf}; do
    check_$part
done
