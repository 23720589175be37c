#!/bin/sh
# Debugs generated code with a real gdb. Usage: check_gdb.sh BUILD
set -eu
build=$1
programs=$build/tests/programs

# debug FUNCTION PROGRAM [ARGUMENT]: stops there, shows the callers, and runs to the end.
debug() {
    function=$1
    shift
    log=$(timeout 60 gdb -nx -batch -iex 'set debuginfod enabled off' \
        -ex 'set breakpoint pending on' -ex 'set backtrace past-main on' \
        -ex "break $function" -ex run -ex backtrace \
        -ex delete -ex 'break _exit' -ex continue -ex "info address $function" --args "$@" 2>&1) || true
}

expect() {
    for pattern; do
        printf '%s\n' "$log" | grep -Eq "$pattern" && continue
        printf '%s\n\ngdb did not print: %s\n' "$log" "$pattern" >&2
        exit 1
    done
}

stopped='^#0 .*generated_call_back \(\) at greeting.script:[12]'
forgotten='^No symbol "generated_call_back"'

debug generated_call_back "$build/examples/jit"
expect "$stopped" '^#1 .* in main ' "$forgotten"
caller=$(printf '%s\n' "$log" | sed -n 's/^#1  0x[0-9a-f]*\([0-9a-f]\{3\}\) .*/\1/p')
echo "gdb: stops in the example's generated function, and shows main"

debug generated_call_back "$programs/jit_stripped"
expect "$stopped" "^#1  0x[0-9a-f]*$caller in \?\? " '^#[23] .*__libc_start_main' "$forgotten"
echo "gdb: does the same with the example stripped"

debug in_plugin "$programs/jit_debuggee" "$programs/jit_debuggee-plugin.so"
expect '^#0 .* in_plugin ' '^#1 .* in plugin_entry ' '^#2 .* inlined_step .*jit_module.c:4' \
    '^#3 .*compiled_first .*jit_module.c:10' '^#4 .* in main '
echo "gdb: sees an announced object, and a second copy of the library in a stripped plugin"
