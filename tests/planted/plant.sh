#!/bin/bash
# Usage: plant.sh COPY [NAME...]. Plants each bug, or each named one, in a copy of the project.
# Fails if an edit no longer applies, or if its check passes or fails for another reason.
set -euo pipefail

# An earlier copy's objects may still hold a bug.
rm -rf "$1"
mkdir -p "$1"
cp -Rp Makefile docs examples include src tests tools "$1"
cd "$1"
shift
wanted=" $* "
planted=0 missed=0

# plant NAME FILE OLD NEW EVIDENCE MAKE_ARGUMENT...
plant() {
    local name=$1 file=$2 old=$3 new=$4 evidence=$5 source verdict=caught
    shift 5
    [[ $wanted == "  " || $wanted == *" $name "* ]] || return 0
    source=$(cat "$file")
    printf '%s\n' "${source/"$old"/"$new"}" > "$file"
    if [[ $source != *"$old"* ]]; then
        verdict="NOT PLANTED: $file has changed"
    elif make -s BUILD=build "$@" > "$name.log" 2>&1; then
        verdict="NOT CAUGHT"
    elif ! grep -qE "$evidence" "$name.log"; then
        verdict="FAILED FOR ANOTHER REASON: see $PWD/$name.log"
    fi
    printf '%s\n' "$source" > "$file"
    printf '%-16s %s\n' "$name" "$verdict"
    planted=$((planted + 1))
    [ "$verdict" = caught ] || missed=$((missed + 1))
}

# Only the newest held lock is weighed.
plant lock-model src/mutex/order.c \
    'held != released && (fault' '!sci_next_held(self, held) && (fault' \
    'FAIL.*lock_reference' test-mutex TEST_ARGS='--filter "lock_reference/*"'

# A stack that is too deep is cut with no mark.
plant depot-model src/stackdepot/put.c \
    'marks.is_cut |= count > SC_STACK_MAX_DEPTH;' '' \
    'FAIL.*depot_model' test-stackdepot TEST_ARGS='--filter "depot_model/*"'

# A detached thread can be joined, or detached again.
plant registry-model src/thread_registry/lifecycle.c \
    'return SC_ALREADY_DETACHED;' 'return SC_OK;' \
    'FAIL.*model' test-thread_registry TEST_ARGS='--filter "model/*"'

# A dropped parent is taken for the thread that has its slot now.
plant history-model src/thread_registry/query.c \
    'thread->id == id ? thread' 'thread->id ? thread' \
    'FAIL.*history_model' test-report TEST_ARGS='--filter "history_model/*"'

# An export hides that it lost names.
plant injection src/profile/export.c \
    'status = walk->frames.failure;' 'status = SC_OK;' \
    'FAIL.*end_to_end' test-failures TEST_ARGS='--filter "end_to_end/*"'

# A profile's file stays open after a failure.
plant injection-leak src/profile/save.c \
    'sc_writer_close(&writer);' 'if (status == SC_OK) sc_writer_close(&writer);' \
    'FAIL.*first_calls' test-failures TEST_ARGS='--filter "first_calls/save*"'

# glibc's pthread_getattr_np allocates.
plant no-malloc src/platform/linux/libc/describe_thread.c \
    '#ifdef __GLIBC__' '#if 0' \
    'the library allocated' test-failures TEST_ARGS='--filter "no_malloc/holds*"'

# A match runs past the end of the name.
plant fuzzer src/options/patterns.c \
    'else if (!*name) {' 'else if (!*name && wants_end) {' \
    'heap-buffer-overflow' fuzz-suppressions FUZZ_SECONDS=60

# A bit is shifted into the sign of an int.
plant ubsan src/output/printf.c \
    'UINT64_C(1) << (8 * size_bytes - 1)' '(unsigned)(1 << (8 * size_bytes - 1))' \
    'runtime error: left shift' check-asan SANITIZER_SUITES=output TEST_ARGS='--filter "format/*"'

# The text of a failed check's operand overruns its buffer.
plant asan src/output/check.c \
    'char left[OPERAND_TEXT_BYTES]' 'char left[4]' \
    'AddressSanitizer: stack-buffer-overflow' \
    check-asan SANITIZER_SUITES=output TEST_ARGS='--filter "check/*"'

# The initializer's work is published with no order.
plant tsan src/mutex/once.c \
    'done, memory_order_release)' 'done, memory_order_relaxed)' \
    'data race' check-tsan SANITIZER_SUITES=mutex TEST_ARGS='--filter "once/*"'

# Each history leaks its snapshot.
plant soak src/thread_registry/query.c \
    'sci_unmap(snapshot->by_slot, ' 'sci_unmap(NULL, ' \
    'now.mapped_kb <= warm.mapped_kb' soak SOAK_SECONDS=0

[ "$planted" -gt 0 ] && [ "$missed" -eq 0 ]
