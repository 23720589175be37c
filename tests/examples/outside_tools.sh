#!/bin/sh
# Checks the examples on real programs, and against valgrind, pprof and perf.
# Usage: outside_tools.sh BUILD_DIR [programs|count|pprof|perf]...; GO and PYTHON name those tools.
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

# The profilers must report, the sanitizer must not, and the output must be the same under all.
same_under_each_example() {
    name=$1
    shift
    "$@" > expected
    for example in heap_profiler guard_sanitizer cpu_profiler; do
        under $example "" "$@" > output 2> report || fail "$name under $example: $(tail report)"
        cmp -s expected output || fail "$name prints something else under $example"
        case $example in
        heap_profiler) grep -q '^allocations: [1-9]' report && ! grep -q ^incomplete report ;;
        guard_sanitizer) ! test -s report ;;
        cpu_profiler) grep -q '^samples: ' report ;;
        esac || fail "$name under $example: $(head report)"
    done
    echo "ok: $name is unchanged under each example"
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
        "$1/src/runtime/guard.o" "$1/src/output/log.o" && cat objects/src/runtime/*.o' \
        "$source" "$scratch/objects"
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

for part in ${*:-programs count pprof perf}; do
    check_$part
done
